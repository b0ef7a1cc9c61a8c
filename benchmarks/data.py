"""The benchmark data sets: loading, splitting and the paper's preprocessing."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold

from kcml_framework.extend import Indices, Matrix

UCI = (
    *("parkinsons", "sonar", "segmentation", "breast_tissue", "ilpd"),
    *("satellite", "transfusion", "spectf", "cardiotocography", "letter"),
)
DIGITS = ("mnist", "usps", "semeion")
PAPER_SETS = UCI + DIGITS
PCA_DIMENSIONS = 100


class Split(NamedTuple):
    X: Matrix
    y: Indices
    X_test: Matrix
    y_test: Indices


def read(folder: Path, name: str) -> tuple[Matrix, Indices, int]:
    """Return X, y and the size of the official training part, which is 0 if there is none."""
    path = folder / f"{name}.npz"
    if not path.is_file():
        raise SystemExit(f"{path} is missing. docs/results/data.md says how to make it.")
    with np.load(path, allow_pickle=False) as archive:
        return archive["X"], archive["y"].astype(np.int64), int(archive["n_train"])


def splits(folder: Path, name: str) -> Iterator[Split]:
    """Yield the official split or ten shuffled folds, with gaps filled and digits reduced.

    Both steps are fitted on the training part alone.
    """
    X, y, n_train = read(folder, name)
    official = [(slice(n_train), slice(n_train, None))]
    for train, test in official if n_train else KFold(10, shuffle=True, random_state=0).split(X):
        rows, test_rows = X[train].astype(np.float64), X[test].astype(np.float64)
        reduce = PCA(PCA_DIMENSIONS, svd_solver="covariance_eigh")
        step = (reduce if name in DIGITS else SimpleImputer()).fit(rows)
        yield Split(step.transform(rows), y[train], step.transform(test_rows), y[test])


def first_split(folder: Path, name: str) -> Split:
    """Return the official split, or the first fold."""
    return next(splits(folder, name))


def standard_error(errors: list[float], n_test: int) -> float:
    """Return the standard error of a mean error: over folds, or binomial for a single split."""
    if len(errors) > 1:
        return float(np.std(errors, ddof=1) / np.sqrt(len(errors)))
    return float(np.sqrt(errors[0] * (1 - errors[0]) / n_test))
