"""Do the published methods gain at their defaults? 1-NN error beside Euclidean distance's.

    python benchmarks/defaults.py DATA [--parts labels pairs] [--sets NAME ...]

Each cell is the change of the error in points, with its standard error over the test rows, each of
which both distances classify. A star marks a loss of more than two standard errors.
"""

import argparse
import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from data import PAPER_SETS, Split, splits
from kcml_framework import Euclidean
from kcml_framework.supervision.classes import draw_pairs
from kcml_plugins.methods import ITML, LDML, MCML, SEAML
from reporting import arguments, print_table, remembered, run_parts

SETS = (*PAPER_SETS, "banking77")
FROM_LABELS = {
    "ITML": ITML(),
    "SEAML": SEAML(),
    "LDML, local": LDML(prior="identity", miner="nearest_doublets"),
    "MCML, local": MCML(prior="identity", miner="nearest_triplets"),
}
FROM_PAIRS = {"ITML": ITML(), "ITML, C=1": ITML(C=1), "SEAML": SEAML(), "SEAML, C=1": SEAML(C=1)}
#: Pairs are drawn among at most this many of the training rows.
PAIRED_ROWS = 6000

Fit = Callable[[Any, Split], Any]


def misses(learner: Any, fit: Fit, folder: Path, name: str) -> list[int]:
    """Return 1 for each test row that its nearest training row names wrongly, and else 0."""
    found = []
    for split in splits(folder, name):
        fitted = fit(clone(learner), split)
        nearest = KNeighborsClassifier(1, algorithm="brute").fit(fitted.transform(split.X), split.y)
        found += (1 * (nearest.predict(fitted.transform(split.X_test)) != split.y_test)).tolist()
    return found


def print_changes(
    options: argparse.Namespace, title: str, learners: dict[str, Any], fit: Fit
) -> None:
    rows, means = [], []
    for name in options.sets:
        start, *others = (
            100
            * np.array(
                remembered(
                    options.out / "defaults" / f"{title}-{name}-{key}.json",
                    functools.partial(misses, learner, fit, options.data, name),
                )
            )
            for key, learner in ({"Euclidean": Euclidean()} | learners).items()
        )
        changes = np.array(others) - start
        errors = changes.std(axis=1, ddof=1) / np.sqrt(len(start))
        means.append([start.mean(), *changes.mean(axis=1)])
        cells = (
            f"{change:+.2f} ± {error:.2f}" + " *" * int(change > 2 * error)
            for change, error in zip(changes.mean(axis=1), errors, strict=True)
        )
        rows.append([name, f"{start.mean():.2f}", *cells])
    plain, *gains = np.mean(means, axis=0)
    rows.append(["mean", f"{plain:.2f}", *map("{:+.2f}".format, gains)])
    print_table(f"From {title}", ["Data", "Euclidean", *learners], rows)


def print_labels(options: argparse.Namespace) -> None:
    print_changes(options, "labels", FROM_LABELS, lambda each, split: each.fit(split.X, split.y))


def fit_pairs(count: int, learner: Any, split: Split) -> Any:
    pairs = draw_pairs(split.y[:PAIRED_ROWS], count, np.random.RandomState(0))
    return learner.fit_constraints(split.X[:PAIRED_ROWS], pairs)


def print_pairs(options: argparse.Namespace) -> None:
    for count in (100, 1000, 10_000):
        print_changes(options, f"{count} pairs", FROM_PAIRS, functools.partial(fit_pairs, count))


def main() -> None:
    warnings.simplefilter("ignore")
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    run_parts(parser, {"labels": print_labels, "pairs": print_pairs})


if __name__ == "__main__":
    main()
