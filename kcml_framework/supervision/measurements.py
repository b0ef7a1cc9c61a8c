"""Deciding that labels which were given as classes are measurements, and so a numeric target."""

import numpy as np
from scipy.stats import rankdata

from kcml_framework.compute.neighbors.search import class_neighbors
from kcml_framework.registry import advised
from kcml_framework.supervision.base import rated_rows
from kcml_framework.support.types import Indices, Labels, Matrix

TAKEN_AS_TARGET = "The labels look like measurements, so they are a numeric target."

# With more rows than this, fractions that mostly differ are no accident.
_FEW_ROWS = 10
# Other numbers may be a measurement if there are this many distinct ones. Whole ones must also
# leave this share of their range unused, and this share of them must occur once.
_MANY_VALUES = 20
_UNUSED_SHARE = 0.1
_SINGLE_SHARE = 0.1
# They are taken for one if neighbouring rows' values agree by this many standard errors.
_ORDER_EVIDENCE = 4.0


class MeasurementsError(ValueError):
    """Labels that should be classes look like a numeric target."""


def are_measurements(values: Labels, X: Matrix, rows: Indices) -> bool:
    """Say whether the numbers that label these rows of X are measurements, and not names.

    They are if they are fractions that mostly differ; or if they are many, unlike a numbering of
    classes, and rows that are near have values that are near.
    """
    names, labels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if (names % 1).any():
        if 2 * len(names) > len(rows) > _FEW_ROWS:
            return True
    elif (
        len(names) > (1 - _UNUSED_SHARE) * (float(names[-1]) - float(names[0]) + 1)
        or np.mean(sizes == 1) < _SINGLE_SHARE
    ):
        return False
    if len(names) < _MANY_VALUES:
        return False
    sample = rated_rows(len(rows))
    nearest = class_neighbors(rankdata(X[rows[sample]], axis=0), labels[sample], 0, 1)[1][:, 0]
    ranks = rankdata(labels[sample]) - (len(sample) + 1) / 2
    return ranks @ ranks[nearest] * np.sqrt(len(sample)) > _ORDER_EVIDENCE * (ranks @ ranks)


def refuse_fractions(labels: Labels) -> None:
    """Refuse numbers that are not all whole."""
    fractional = labels != np.round(labels)
    if fractional.any():
        raise continuous_error(f"it holds {labels[fractional][0]}")


def refuse_all_distinct(names: Labels, n_rows: int) -> None:
    """Refuse labels that differ in every row."""
    if len(names) == n_rows:
        raise (MeasurementsError if names.dtype.kind in "iuf" else ValueError)(
            "Every row is in a class of its own, so no two rows are similar. `y` looks "
            "continuous or like an ID: give class labels, or for a numeric target use "
            f"{advised('target')}."
        )


def continuous_error(evidence: str) -> ValueError:
    """Return the error for numbers given in place of classes."""
    return MeasurementsError(
        f"Unknown label type: `y` looks continuous ({evidence}), and class labels are needed. For "
        f"a numeric target use {advised('target')}. To tune or compare on it, use "
        '`scoring="r2"`. Bin it for other methods or, if these do name classes, pass '
        "`y.astype(str)`."
    )
