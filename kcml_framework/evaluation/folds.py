"""Splitting the rows, and scoring a metric on the part that was held out."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import GroupKFold, StratifiedKFold, check_cv

from kcml_framework.evaluation.scores import vote
from kcml_framework.neighbors import nearest_neighbors
from kcml_framework.registry import carrying_plugins
from kcml_framework.support.arrays import Indices, Matrix, Vector
from kcml_framework.support.checks import check_count
from kcml_framework.support.progress import report_progress

Result = TypeVar("Result")


class Fold(NamedTuple):
    """The row numbers of one split."""

    train: Indices
    test: Indices


class OpenFold(Fold):
    """A split whose test rows seek neighbours among all other rows, not only the training ones."""


def make_folds(cv: Any, X: Matrix, y: Indices, groups: Any, random_state: Any) -> list[Fold]:
    """Split by a scikit-learn ``cv``. A number means shuffled stratified folds, or whole groups."""
    if groups is not None and len(groups) != len(y):
        raise ValueError(
            f"X has {len(y)} rows but groups has {len(groups)}. The lengths must be the same."
        )
    rows = np.arange(len(y))
    if not isinstance(cv, Integral):
        splits = check_cv(cv).split(X, y, groups)
    else:
        check_count("cv", cv, least=2)
        if groups is None:
            sizes = np.bincount(y)
            padded = np.append(
                y, np.repeat(np.arange(len(sizes)), np.maximum(min(cv, sizes.max()) - sizes, 0))
            )
            kind = StratifiedKFold(cv, shuffle=True, random_state=random_state)
            splits = ((a[a < len(y)], b[b < len(y)]) for a, b in kind.split(padded, padded))
        else:
            splits = GroupKFold(cv, shuffle=True, random_state=random_state).split(X, y, groups)
    folds = [Fold(rows[train], rows[test]) for train, test in splits]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError(f"cv={cv!r} gave no splits, or an empty one.")
    return folds


def held_out_accuracy(mapped: Matrix, y: Indices, fold: Fold, ks: Sequence[int]) -> Vector:
    """Return the k-NN accuracy on the fold's test rows, for each k.

    If whole classes were held out, no training row can name them, and each test row is classified
    by the other test rows instead.
    """
    rows, own = fold.train, None
    if isinstance(fold, OpenFold):
        rows, own = np.arange(len(y)), fold.test
    elif not np.isin(y[fold.test], y[fold.train]).any():
        rows, own = fold.test, np.arange(len(fold.test))
    most = max(min(max(ks), len(rows) - (own is not None)), 1)
    neighbors = nearest_neighbors(mapped[fold.test], mapped[rows], most, own)
    labels = np.where(neighbors >= 0, y[rows][neighbors], -1)
    return np.array([np.mean(vote(labels[:, :k]) == y[fold.test]) for k in ks])


def run_jobs(
    description: str,
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
) -> Iterator[Result]:
    """Call ``function`` on each job's arguments through joblib, with a progress bar."""
    calls = (delayed(carrying_plugins(function))(*job) for job in jobs)
    try:
        runner = Parallel(n_jobs, return_as="generator")
    except ValueError:  # Some backends can only return all results at once.
        runner = Parallel(n_jobs)
    return report_progress(description, runner(calls), len(jobs))
