"""The time of reducers, sets and spectral regularizers; and the errors of BoostMetric and GMML.

python benchmarks/compositions.py DATA [--parts times errors]
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from data import PAPER_SETS, Split, read, splits
from kcml_framework import Euclidean, MetricLearner, knn_error
from kcml_plugins.methods import GMML, BoostMetric
from kcml_plugins.regularizers import EigenvalueBox, Frobenius, TraceBall, VonNeumann
from reporting import arguments, print_table, run_parts

SETS, REPEATS = ("satellite", "letter"), 3
SETTLED_ON = (
    "parkinsons",
    "sonar",
    "segmentation",
    "ilpd",
    "transfusion",
    "cardiotocography",
    "usps",
)
PRIOR = Frobenius(prior="identity")


def compositions(n_features: int) -> Iterator[tuple[str, dict[str, Any]]]:
    for reducer in ("mean", "max", "top_share", "log_sum_exp"):
        for C in (1, 10, 100):
            yield f"`{reducer}`, C = {C}", {"reducer": reducer, "C": C}
    ball, box = TraceBall(n_features / 2), EigenvalueBox(0.5, 2.0)
    yield "`TraceBall(d / 2)`", {"regularizer": ball}
    yield "The prior + `TraceBall(d / 2)`", {"regularizer": PRIOR + ball}
    yield "`EigenvalueBox(0.5, 2)`", {"regularizer": box}
    yield "The prior + `EigenvalueBox(0.5, 2)`", {"regularizer": PRIOR + box}
    yield "`VonNeumann()`", {"regularizer": VonNeumann()}


def timed(X: np.ndarray, y: np.ndarray, **settings: Any) -> tuple[float, Any]:
    learner, started = MetricLearner(**{"regularizer": PRIOR} | settings), time.perf_counter()
    learner.fit(X, y)
    return time.perf_counter() - started, learner.solution_


def cell(X: np.ndarray, y: np.ndarray, settings: dict[str, Any]) -> str:
    """Take the two fits in turn, and give the ratio of their best times."""
    runs = [(timed(X, y, **settings), timed(X, y)) for _ in range(REPEATS)]
    seconds, plain = (min(each[0] for each in side) for side in zip(*runs, strict=True))
    solution, identity = runs[0][0][1], np.eye(X.shape[1])
    sizes = (np.linalg.norm(solution.M - M) / np.linalg.norm(identity) for M in (0, identity))
    state = "" if solution.converged else ", not converged"
    return "{:.1f} ({:.2f}, {:.2f}){}".format(seconds / plain, *sizes, state)


def print_times(options: argparse.Namespace) -> None:
    columns = []
    for name in SETS:
        X, y, _ = read(options.data, name)
        X = X.astype(np.float64)
        columns.append({label: cell(X, y, each) for label, each in compositions(X.shape[1])})
    print_table(
        "Time over that of the prior under a plain sum (M's distance from 0, and from the prior)",
        ["Composition", *SETS],
        [[label, *(column[label] for column in columns)] for label in columns[0]],
    )


def error(learner: Any, split: Split) -> float:
    mapped = learner.fit(split.X, split.y).transform
    return 100 * knn_error(mapped(split.X), split.y, mapped(split.X_test), split.y_test)


def print_errors(options: argparse.Namespace) -> None:
    learners, rows = (Euclidean(), BoostMetric(), GMML()), {}
    for name in PAPER_SETS:
        folds = [[error(each, split) for each in learners] for split in splits(options.data, name)]
        rows[name] = np.mean(folds, axis=0)
    others = [rows[name] for name in PAPER_SETS if name not in SETTLED_ON]
    rows |= {
        "mean": np.mean(list(rows.values()), axis=0),
        "mean of the other six": np.mean(others, axis=0),
    }
    print_table(
        "1-NN error in %",
        ["Data", *(type(each).__name__ for each in learners)],
        [[name, *(f"{each:.2f}" for each in row)] for name, row in rows.items()],
    )


if __name__ == "__main__":
    run_parts(arguments(__doc__), {"times": print_times, "errors": print_errors})
