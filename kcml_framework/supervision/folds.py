"""Splitting the rows. Equal rows never straddle a split that is drawn here."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from kcml_framework.support.arrays import numbered
from kcml_framework.support.checks import check_count
from kcml_framework.support.types import Indices, Labels, Mask, Seed, Vector

USUAL_FOLDS = 5
# Fewer later rows than this say nothing of the rows to come.
_FEWEST_LATER = 10


@dataclass(frozen=True, eq=False)
class Fold:
    """The row numbers of one split. It unpacks as scikit-learn's do."""

    train: Indices
    test: Indices
    #: A number for each row of X, the same for equal rows; None if all rows differ.
    copies: Indices | None = None
    #: Whether a test row seeks neighbours among all other rows, and not only the training ones.
    searches_all: bool = False

    def __iter__(self) -> Iterator[Indices]:
        return iter((self.train, self.test))

    @classmethod
    def apart(cls, train: Indices, test: Indices, copies: Indices | None) -> "Fold":
        """Return the split, less the training rows that equal a test row."""
        if copies is not None:
            train = train[~np.isin(copies[train], copies[test])]
        return cls(train, test, copies)

    def copies_among(self, rows: Indices) -> Indices | None:
        """Return ``copies`` for these rows."""
        return None if self.copies is None else self.copies[rows]

    @property
    def distinct_test(self) -> Indices:
        """The test rows, with only the first of equal ones."""
        if self.copies is None:
            return self.test
        return self.test[np.sort(np.unique(self.copies[self.test], return_index=True)[1])]


def make_folds(
    cv: Any,
    X: Any,
    y: Labels,
    groups: Any,
    random_state: Any,
    stratify: bool = True,
    copies: Indices | None = None,
) -> list[Fold]:
    """Split by a scikit-learn ``cv``. A number, or None, means shuffled folds or whole groups."""
    if groups is not None and len(groups) != len(y):
        raise ValueError(
            f"X has {len(y)} rows but groups has {len(groups)}. The lengths must be the same."
        )
    rows = np.arange(len(y))
    cv = USUAL_FOLDS if cv is None else cv
    if not isinstance(cv, Integral):
        splits = _seeded(check_cv(cv), random_state).split(X, y, groups)
        folds = [Fold(rows[train], rows[test], copies) for train, test in splits]
    else:
        check_count("cv", cv, least=2)
        if groups is not None:
            splits = GroupKFold(cv, shuffle=True, random_state=random_state).split(rows, y, groups)
        elif copies is None:
            splits = _shuffled(int(cv), y if stratify else None, len(y), random_state)
        else:
            splits = _with_copies(int(cv), y if stratify else None, copies, random_state)
        folds = [Fold.apart(train, test, copies) for train, test in splits]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError(f"cv={cv!r} gave no splits, or an empty one.")
    return folds


def _seeded(splitter: Any, random_state: Seed) -> Any:
    """Return a splitter that draws the same splits each time that it is given."""
    if not hasattr(splitter, "random_state"):
        return splitter
    splitter = copy.deepcopy(splitter)
    if splitter.random_state is None and getattr(splitter, "shuffle", True):
        splitter.random_state = random_state
    return splitter


def _shuffled(
    n_folds: int, classes: Labels | None, n_rows: int, random_state: Seed
) -> Iterable[tuple[Indices, Indices]]:
    if classes is None:
        return KFold(n_folds, shuffle=True, random_state=random_state).split(range(n_rows))
    # Padding the small classes keeps scikit-learn from warning of them.
    names, sizes = np.unique(classes, return_counts=True)
    lacking = np.maximum(min(n_folds, int(sizes.max())) - sizes, 0)
    padded = np.append(classes, np.repeat(names, lacking))
    parts = StratifiedKFold(n_folds, shuffle=True, random_state=random_state).split(padded, padded)
    return [(train[train < n_rows], test[test < n_rows]) for train, test in parts]


def _with_copies(
    n_folds: int, classes: Labels | None, copies: Indices, random_state: Seed
) -> Iterator[tuple[Indices, Indices]]:
    """Split the distinct rows, and keep each with its copies."""
    firsts = np.unique(copies)
    classes = None if classes is None else classes[firsts]
    if classes is not None and np.unique(classes, return_counts=True)[1].max() < n_folds:
        classes = None
    for _, test in _shuffled(n_folds, classes, len(firsts), random_state):
        held = np.isin(copies, firsts[test])
        yield np.flatnonzero(~held), np.flatnonzero(held)


def later_fold(times: Vector | None, groups: Indices | None = None) -> Fold | None:
    """Return the split that holds out the latest fifth, if there are times and rows enough.

    A group that has rows on both sides keeps only its earlier ones, or only its later ones.
    """
    if times is None or len(dated := times[~np.isnan(times)]) < _FEWEST_LATER:
        return None
    cut = np.quantile(dated, 1 - 1 / USUAL_FOLDS, method="higher")
    test = times >= cut if cut > dated.min() else times > cut
    train = ~test
    if groups is not None:
        groups = numbered(groups)
        both = np.isin(groups, groups[train]) & np.isin(groups, groups[test])
        train = train & ~(both & (groups % 2 == 1))
        test = test & ~(both & (groups % 2 == 0))
    fold = Fold(np.flatnonzero(train), np.flatnonzero(test))
    return fold if min(map(len, fold)) >= _FEWEST_LATER else None


def group_folds(groups: Indices, rows: Indices) -> Iterator[tuple[Indices, Mask]]:
    """Part these rows by their groups, about a fifth of all rows at a time.

    Yield the rows of all other groups, and which of ``rows`` are in the part.
    """
    count = max(round(USUAL_FOLDS * len(rows) / len(groups)), 1)
    parts = numbered(groups[rows]) % count
    for own in (parts == part for part in np.unique(parts)):
        yield np.flatnonzero(~np.isin(groups, groups[rows[own]])), own
