"""Test error of MetricLearnerCV() with its defaults: the paper's 13 sets, and text embeddings.

python benchmarks/tuning.py DATA [--sets NAME ...]
"""

import functools
import time
from typing import Any

import numpy as np

from data import PAPER_SETS, Split, first_split, splits, standard_error
from kcml_framework import MetricLearnerCV, knn_error, map_at_r
from paper_figures import PAPER
from reporting import arguments, print_machine, print_table, remembered


def tune(split: Split, scoring: str = "accuracy", retrieval: bool = False) -> dict[str, Any]:
    """Fit on the training part alone, then score on the test part."""
    started = time.perf_counter()
    model = MetricLearnerCV(scoring=scoring).fit(split.X, split.y)
    seconds = time.perf_counter() - started
    train, test = model.transform(split.X), model.transform(split.X_test)
    return {
        "error": 1 - model.score(split.X_test, split.y_test),
        "one_nn": knn_error(train, split.y, test, split.y_test),
        "map_at_r": map_at_r(test, split.y_test, train, split.y) if retrieval else None,
        "chosen": model.best_params_,
        "n_test": len(test),
        "seconds": seconds,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=[*PAPER_SETS, "banking77"])
    options = parser.parse_args()
    folder = options.out / "tuning"
    print_machine()
    rows, means = [], []
    for name in (name for name in options.sets if name in PAPER_SETS):
        folds = [
            remembered(folder / f"{name}-{number}.json", functools.partial(tune, split))
            for number, split in enumerate(splits(options.data, name))
        ]
        errors = [fold["error"] for fold in folds]
        one_nn = np.mean([fold["one_nn"] for fold in folds])
        means.append((100 * np.mean(errors), 100 * one_nn, np.nanmin(PAPER[name])))
        spread = 100 * standard_error(errors, folds[0]["n_test"])
        tuned, nearest, best = (f"{value:.2f}" for value in means[-1])
        seconds = np.median([fold["seconds"] for fold in folds])
        rows.append([name, f"{tuned} ± {spread:.2f}", nearest, best, f"{seconds:.0f}"])
    if rows:
        rows.append(["mean", *(f"{value:.2f}" for value in np.mean(means, axis=0)), ""])
        header = ["Data", "Chosen k", "1-NN", "Paper's best entry", "Seconds a fit"]
        print_table("MetricLearnerCV(): test error in %", header, rows)
    if "banking77" in options.sets:
        print_embeddings(first_split(options.data, "banking77"), folder)


def print_embeddings(split: Split, folder: Any) -> None:
    plain = map_at_r(split.X_test, split.y_test, split.X, split.y)
    rows = [
        ["Euclidean, 3-NN", f"{100 * knn_error(*split, k=3):.2f}", f"{100 * plain:.1f}", "", ""]
    ]
    for scoring in ("accuracy", "map_at_r"):
        path = folder / f"banking77-{scoring}.json"
        result = remembered(path, functools.partial(tune, split, scoring, retrieval=True))
        scores = f"{100 * result['error']:.2f}", f"{100 * result['map_at_r']:.1f}"
        chosen = ", ".join(f"{name}={value}" for name, value in result["chosen"].items())
        rows.append([f'scoring="{scoring}"', *scores, chosen, f"{result['seconds']:.0f}"])
    print_table("banking77, in %", ["Model", "Error", "MAP@R", "Chosen", "Seconds"], rows)


if __name__ == "__main__":
    main()
