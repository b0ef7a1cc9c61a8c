"""Splitting the rows."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from kcml_framework.support.arrays import Indices, Labels
from kcml_framework.support.checks import check_count

USUAL_FOLDS = 5


class Fold(NamedTuple):
    """The row numbers of one split."""

    train: Indices
    test: Indices


class OpenFold(Fold):
    """A split whose test rows seek neighbours among all other rows, not only the training ones."""


def make_folds(
    cv: Any, X: Any, y: Labels, groups: Any, random_state: Any, stratify: bool = True
) -> list[Fold]:
    """Split by a scikit-learn ``cv``. A number, or None, means shuffled folds or whole groups."""
    if groups is not None and len(groups) != len(y):
        raise ValueError(
            f"X has {len(y)} rows but groups has {len(groups)}. The lengths must be the same."
        )
    rows, cv = np.arange(len(y)), USUAL_FOLDS if cv is None else cv
    if not isinstance(cv, Integral):
        splits = check_cv(cv).split(X, y, groups)
    else:
        check_count("cv", cv, least=2)
        shuffled = {"shuffle": True, "random_state": random_state}
        if groups is not None:
            splits = GroupKFold(cv, **shuffled).split(rows, y, groups)
        elif stratify:
            # Padding the small classes keeps scikit-learn from warning of them.
            names, sizes = np.unique(y, return_counts=True)
            padded = np.append(
                y, np.repeat(names, np.maximum(min(int(cv), int(sizes.max())) - sizes, 0))
            )
            parts = StratifiedKFold(cv, **shuffled).split(padded, padded)
            splits = ((train[train < len(y)], test[test < len(y)]) for train, test in parts)
        else:
            splits = KFold(cv, **shuffled).split(rows)
    folds = [Fold(rows[train], rows[test]) for train, test in splits]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError(f"cv={cv!r} gave no splits, or an empty one.")
    return folds
