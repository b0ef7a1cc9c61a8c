"""Is the user better off? Held-out neighbours under each fit, beside those under its start.

    python benchmarks/gain.py DATA [--parts labels methods scant unseen] [--sets NAME ...]

Every learner is at its defaults, and sees only the training rows.
"""

import argparse
import functools
import warnings
from typing import Any

import numpy as np
from sklearn.covariance import ShrunkCovariance

from data import PAPER_SETS, Split, first_split, read, splits
from gain_cases import CASES
from kcml_framework import (
    Euclidean,
    MetricLearnerCV,
    NoGainWarning,
    equal_error_rate,
    knn_error,
    registered,
)
from kcml_framework.extend import Indices, Matrix
from kcml_framework.registry import resolve
from kcml_framework.supervision.classes import draw_pairs
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.methods import DoubletSVM, TripletSVM
from reporting import arguments, print_table, remembered, run_parts

SETS = (*PAPER_SETS, "banking77")
SVMS = (TripletSVM, DoubletSVM)
#: The kernel classifier's matrix has (4 × rows)² entries.
KERNEL_ROWS = 2500
SHRINKAGES = (0.01, 0.1, 0.5)
SEEDS = 5


def fitted(learner: Any, split: Split, k: int) -> dict[str, Any]:
    """Return the k-NN test error in %, and what the fit said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learner.fit(split.X, split.y)
    train, test = learner.transform(split.X), learner.transform(split.X_test)
    return {
        "error": 100 * knn_error(train, split.y, test, split.y_test, k),
        "warned": any(each.category is NoGainWarning for each in caught),
        "doubtful": learner.doubtful_.tolist(),
    }


def redrawn(split: Split, share: float) -> Split:
    """Give this share of the training rows a class drawn at random, which may be their own."""
    random, y = np.random.RandomState(0), split.y.copy()
    rows = random.permutation(len(y))[: round(share * len(y))]
    y[rows] = random.randint(y.max() + 1, size=len(rows))
    return split._replace(y=y)


def with_and_without(split: Split, k: int, truth: Indices) -> list[float]:
    """Return Euclidean's error, each SVM's with and without cleaning, and what was left out."""
    errors = [fitted(Euclidean(), split, k)["error"]]
    for method in SVMS:
        result = fitted(method(), split, k)
        plain = fitted(method(clean=False), split, k) if result["doubtful"] else result
        errors += [result["error"], plain["error"]]
    wrong, doubtful = split.y != truth, result["doubtful"]
    return [*errors, len(doubtful), int(wrong[doubtful].sum()), int(wrong.sum())]


def print_labels(options: argparse.Namespace) -> None:
    for share, k, names in (
        (0.2, 9, SETS),
        (0.0, 3, SETS),
        (0.1, 15, ["letter"]),
        (0.4, 15, ["letter"]),
    ):
        rows, means = [], []
        for name in (name for name in options.sets if name in names):
            results = [
                remembered(
                    options.out / "gain" / f"labels-{share}-{name}-{number}.json",
                    functools.partial(with_and_without, redrawn(split, share), k, split.y),
                )
                for number, split in enumerate(splits(options.data, name))
            ]
            *errors, doubtful, caught, wrong = np.mean(results, axis=0)
            means.append(errors)
            found = f"{caught / wrong:.0%} / {caught / doubtful:.0%}" if caught else ""
            rows.append([name, *(f"{error:.2f}" for error in errors), f"{doubtful:.0f}", found])
        if rows:
            rows.append(["mean", *(f"{error:.2f}" for error in np.mean(means, axis=0)), "", ""])
            header = ["Data", "Euclidean", "TripletSVM", "uncleaned", "DoubletSVM", "uncleaned"]
            title = f"{k}-NN error in %, with {share:.0%} of the training labels redrawn"
            print_table(title, [*header, "Left out", "Recall / precision"], rows)


def print_methods(options: argparse.Namespace) -> None:
    names = [name for name in registered("method") if "classes" in resolve("method", name).takes()]
    columns = {}
    for name in (name for name in options.sets if len(read(options.data, name)[1]) > 1000):
        split, columns[name] = first_split(options.data, name), []
        for method in ("euclidean", *names):
            if method == "kernel_classifier" and len(split.y) > KERNEL_ROWS:
                columns[name].append("")
                continue
            learner = Euclidean() if method == "euclidean" else resolve("method", method)
            path = options.out / "gain" / f"methods-{name}-{method}.json"
            result = remembered(path, functools.partial(fitted, learner, split, 1))
            columns[name].append(f"{result['error']:.2f}" + " w" * result["warned"])
    rows = zip(("euclidean", *names), *columns.values(), strict=True)
    print_table("1-NN error in %; w marks a NoGainWarning", ["Method", *columns], rows)


def print_scant(options: argparse.Namespace) -> None:
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for title, case in CASES.items():
            runs = (case(np.random.RandomState(seed)) for seed in range(SEEDS))
            for results in zip(*runs, strict=True):
                ours, plain = 100 * np.array([result[1:] for result in results]).T
                error = np.std(ours - plain, ddof=1) / np.sqrt(SEEDS)
                gain = f"{np.mean(ours - plain):+.1f} ± {error:.1f}"
                rows.append([title, results[0][0], f"{plain.mean():.1f}", gain])
    print_table("1-NN accuracy in %", ["Case", "Learner", "Euclidean", "Gain"], rows)


def whitened(X: Matrix, y: Indices, rows: Matrix, shrinkage: float) -> Matrix:
    """Return the rows for cosine scores after shrunk within-class whitening, without KCML."""
    residuals = np.vstack([X[y == each] - X[y == each].mean(axis=0) for each in np.unique(y)])
    precision = ShrunkCovariance(shrinkage=shrinkage).fit(residuals).precision_
    return unit_rows((rows - X.mean(axis=0)) @ np.linalg.cholesky(precision))


def verify(X: Matrix, y: Indices, seed: int) -> dict[str, Any]:
    """Learn from two thirds of the classes; return equal error rates on pairs of the others."""
    random = np.random.RandomState(seed)
    seen = random.permutation(y.max() + 1)[y] < 2 * (y.max() + 1) // 3
    (X, rows), (y, labels) = (X[seen], X[~seen]), (y[seen], y[~seen])
    pairs = draw_pairs(np.unique(labels, return_inverse=True)[1], 200_000, random)
    tuned = MetricLearnerCV(scoring="eer").fit(X, y, groups=y)
    spaces = [rows, *(whitened(X, y, rows, share) for share in SHRINKAGES), tuned.transform(rows)]
    first, second = pairs.indices.T
    distances = (np.linalg.norm(space[first] - space[second], axis=1) for space in spaces)
    rates = [100 * equal_error_rate(each, pairs.similar) for each in distances]
    return {"rates": rates, "chosen": tuned.best_params_}


def print_unseen(options: argparse.Namespace) -> None:
    rows = []
    for name in (name for name in options.sets if name in ("letter", "banking77")):
        X, y, _ = read(options.data, name)
        results = [
            remembered(
                options.out / "gain" / f"unseen-{name}-{seed}.json",
                functools.partial(verify, X.astype(np.float32), y, seed),
            )
            for seed in range(3)
        ]
        rates = np.mean([result["rates"] for result in results], axis=0)
        chosen = ", ".join(result["chosen"]["method"] for result in results)
        rows.append([name, *(f"{rate:.2f}" for rate in rates), chosen])
    header = ["Data", "Euclidean", *(f"Whitening, {share}" for share in SHRINKAGES)]
    print_table("Equal error rate in % on unseen classes", [*header, "Tuned", "Chosen"], rows)


def main() -> None:
    parts = {
        "labels": print_labels,
        "methods": print_methods,
        "scant": print_scant,
        "unseen": print_unseen,
    }
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    run_parts(parser, parts)


if __name__ == "__main__":
    main()
