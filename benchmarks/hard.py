"""Time every convex method on heavy-tailed tables, against Gaussian clusters of the same shape.

    python benchmarks/hard.py DATA [--shapes 10000x20 ...] [--methods NAME ...] [--limit SECONDS]

Each fit has a process of its own, and is stopped at the limit. `adult` needs DATA/raw/adult.csv.
"""

import argparse
import functools
import multiprocessing
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework import Method, registered
from kcml_framework.extend import Indices, Matrix
from kcml_framework.registry import resolve
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training
from measuring import timed
from reporting import arguments, print_machine, print_table, remembered

#: Most rows are in one class, and the rarest have a few dozen.
SHARES = (0.78, 0.15, 0.055, 0.009, 0.003, 0.003)
KINDS = ("log-normal", "cauchy", "zero-inflated")


def generated(kind: str, n_rows: int, n_columns: int, y: Any = None) -> tuple[Matrix, Indices]:
    """Every kind has the same classes about the same centres."""
    random = np.random.default_rng(0)
    y = random.choice(len(SHARES), n_rows, p=SHARES) if y is None else y
    centres = random.normal(scale=np.sqrt(20 / n_columns), size=(y.max() + 1, n_columns))[y]
    X = centres + random.normal(size=centres.shape)
    if kind == "cauchy":
        return centres + random.standard_cauchy(X.shape) / 4, y
    if kind == "zero-inflated":
        return np.exp(X) * (random.random(X.shape) < np.linspace(0.05, 1, n_columns)), y
    return np.exp(2 * X) if kind == "log-normal" else X, y


def table(folder: Path, shape: str, kind: str) -> tuple[Matrix, Indices]:
    if shape != "adult":
        return generated(kind, *map(int, shape.split("x")))
    adult = read_training(folder / "raw" / "adult.csv", "last", ReadOptions())
    y = np.unique(adult.y, return_inverse=True)[1]
    return generated(kind, *adult.X.shape, y) if kind == "gaussian" else (adult.X, y)


def fit(name: str, X: Matrix, y: Indices, line: Any) -> None:
    learner = resolve("method", name)
    warnings.simplefilter("ignore")
    seconds, _ = timed(lambda: learner.fit(X, y))
    seconds = min(seconds, timed(lambda: learner.fit(X, y))[0]) if seconds < 1 else seconds
    line.send([seconds, learner.solution_.converged])


def measure(name: str, X: Matrix, y: Indices, limit: float) -> list[Any]:
    """Return the seconds, or None at the limit, and whether the fit converged."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=fit, args=(name, X, y, theirs))
    process.start()
    process.join(limit)
    process.kill()
    return ours.recv() if ours.poll() else [None, False]


def row(name: str, shape: str, options: argparse.Namespace) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # This loads the compiled code.
        resolve("method", name).set_params(max_iter=50).fit(*generated("log-normal", 1100, 5))
    kinds = ("gaussian", *(["adult"] if shape == "adult" else KINDS))
    results = [measure(name, *table(options.data, shape, kind), options.limit) for kind in kinds]
    (base, _), *others = results
    if base is None:
        return ["unfinished", *[""] * len(others)]
    cells = [
        f"over {options.limit / base:.0f}"
        if seconds is None
        else f"{seconds / base:.1f}{' !' * (not ok)}"
        for seconds, ok in others
    ]
    return [f"{base:.2g}", *cells]


def main() -> None:
    convex = [
        name
        for name, entry in registered("method").items()
        if issubclass(entry.part, Method)
        and "matches" not in entry.part().takes()
        and resolve("loss", entry.part().recipe().loss).convex
    ]
    parser = arguments(__doc__)
    parser.add_argument("--shapes", nargs="+", default=["10000x20", "50000x10", "adult"])
    parser.add_argument("--methods", nargs="+", choices=convex, default=convex)
    parser.add_argument("--limit", type=float, default=180)
    options = parser.parse_args()
    print_machine()
    for shape in options.shapes:
        place = options.out / "hard" / shape
        rows = (
            [
                name,
                *remembered(place / f"{name}.json", functools.partial(row, name, shape, options)),
            ]
            for name in options.methods
        )
        kinds = ["adult"] if shape == "adult" else KINDS
        print_table(shape, ["Method", "Gaussian, seconds", *kinds], rows)


if __name__ == "__main__":
    main()
