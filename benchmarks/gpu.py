"""Time fits on a PyTorch device beside the same machine's cores, from NumPy arrays.

    python benchmarks/gpu.py DATA [--cases NAME ...] [--device cuda]

It needs the gpu extra. Each time is the median of a few whole fits, after a first one.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cases_scale import clusters, load_compiled
from data import first_split, read
from kcml_framework.extend import Indices, Matrix
from kcml_plugins.methods import LMNN, NCA, DoubletSVM, TripletSVM
from measuring import timed
from reporting import arguments, print_machine, print_table, remembered

REPEATS = 3
#: The cores would take minutes over more rows than this.
MOST_ROWS = 100_000

Data = Callable[[Path], tuple[Any, ...]]


def pixels(folder: Path) -> tuple[Matrix, Indices]:
    X, y, n_train = read(folder, "mnist")
    return X[:n_train].astype(np.float32), y[:n_train]


def generated(n_rows: int, folder: Path) -> tuple[Matrix, Indices]:
    X, y = clusters(n_rows, 384, 100)
    return X.astype(np.float32), y


scores = partial(first_split, name="mnist")
CASES: dict[str, tuple[Any, Data]] = {
    "triplet_svm-mnist": (TripletSVM(), scores),
    "triplet_svm-pixels": (TripletSVM(), pixels),
    "triplet_svm-banking77": (TripletSVM(), partial(first_split, name="banking77")),
    "triplet_svm-300000": (TripletSVM(), partial(generated, 300_000)),
    "triplet_svm-million": (TripletSVM(), partial(generated, 1_000_000)),
    "doublet_svm-mnist": (DoubletSVM(), scores),
    "lmnn-mnist": (LMNN(tol=0.01), scores),
    "nca-mnist": (NCA(), scores),
}


def measure(name: str, folder: Path, device: str) -> list[str]:
    learner, load = CASES[name]
    X, y = load(folder)[:2]
    fit = partial(learner.fit, X, y)
    learner.set_params(device=device)
    first, _ = timed(fit)
    seconds, _ = timed(fit, REPEATS)
    there = learner.solution_
    cells = [f"{len(X):,} × {X.shape[1]}", f"{seconds:.2f}", f"{first:.2f}", str(there.n_iter)]
    if len(X) > MOST_ROWS:
        return [*cells, "", "", ""]
    load_compiled(learner.set_params(device=None), X, y)
    on_cores, _ = timed(fit, REPEATS)
    apart = abs(there.objective / learner.solution_.objective - 1)
    return [*cells, f"{on_cores:.2f}", f"{on_cores / seconds:.1f}", f"{apart:.0e}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    print_machine()
    on_gpu = options.device.startswith("cuda")
    print(torch.cuda.get_device_name(options.device) if on_gpu else "CPU", torch.__version__)
    rows = (
        [
            name,
            *remembered(
                options.out / "gpu" / options.device / f"{name}.json",
                partial(measure, name, options.data, options.device),
            ),
        ]
        for name in options.cases
    )
    header = ["Case", "Rows", "Device, s", "First fit", "Steps", "Cores, s", "Ratio"]
    print_table("On a device", [*header, "Objectives differ by"], rows)


if __name__ == "__main__":
    main()
