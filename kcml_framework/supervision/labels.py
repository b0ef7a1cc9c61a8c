"""Checking a user's labels and targets, and telling classes from measurements."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.utils import column_or_1d

from kcml_framework.compute.neighbors.search import class_neighbors
from kcml_framework.registry import advised
from kcml_framework.supervision.base import rated_rows
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.types import Indices, Labels, Mask, Matrix, Vector

#: The label of a row that has none.
UNLABELLED = -1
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


def check_labels(y: Any, n_rows: int) -> tuple[Labels, Indices]:
    """Return the classes, and each row's class as a number from 0."""
    labels = _column(y, n_rows)
    if labels.dtype == object:
        labels = _plain_labels(labels)
    if labels.dtype.kind == "f":
        _refuse_gaps(labels)
        fractions = labels[labels % 1 != 0]
        if len(fractions):
            raise continuous_error(f"it holds {fractions[0]}")
    classes, numbers = np.unique(labels, return_inverse=True)
    return classes, numbers


def check_classes(classes: Labels, numbers: Indices) -> None:
    """Refuse labels from which no constraint can be made."""
    if len(classes) < 2:
        raise ValueError(
            f"`y` has only one class ({classes.tolist()[0]!r}). A metric is learned by telling "
            "classes apart, so give rows of at least two."
        )
    if len(classes) == len(numbers):
        raise (MeasurementsError if classes.dtype.kind in "iuf" else ValueError)(
            "Every row is in a class of its own, so no two rows are similar. `y` looks "
            "continuous or like an ID: give class labels, or for a numeric target use "
            f"{advised('target')}."
        )


def check_target(y: ArrayLike, n_rows: int) -> Vector:
    """Return a finite number for each row."""
    values = _column(y, n_rows)
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"`y` must be a number for each row, and holds {values.tolist()[0]!r}. For class "
            f"labels use a method such as {advised('classes')}."
        ) from None
    _refuse_gaps(numbers)
    return numbers


def check_groups(groups: ArrayLike, n_rows: int) -> Indices:
    """Return a number for each row's group. A row with a gap is a group of its own."""
    import pandas as pd

    if np.shape(groups) != (n_rows,):
        raise ValueError(f"`groups` must have one entry for each of the {n_rows:,} rows.")
    codes = pd.factorize(np.asarray(from_tensor(groups), object))[0]
    return np.where(codes < 0, n_rows + np.arange(n_rows), codes)


def unlabelled_marks(y: ArrayLike, n_rows: int, mark: object = UNLABELLED) -> Mask:
    """Say which labels are the mark, which NumPy turns into text if the other labels are text."""
    spellings = {str(mark), *([str(float(mark))] if isinstance(mark, Real) else [])}
    return np.array([str(label) in spellings for label in _column(y, n_rows).tolist()])


def _column(y: ArrayLike, n_rows: int) -> Labels:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = from_tensor(y)
    # As an array of text, a list that mixes words with NaN would gain a class called "nan".
    y = np.array(y, object) if isinstance(y, list | tuple) else y
    shape: tuple[int, ...] = getattr(y, "shape", ())
    labels = None if len(shape) == 2 and shape[1] > 1 else column_or_1d(y, warn=True)
    if labels is None or (labels.dtype == object and any(map(_is_collection, labels))):
        raise ValueError(
            "y looks multi-label: a row has a set of labels, or several columns, and one for each "
            "row is needed. Choose one, as with y.argmax(axis=1) for a one-hot matrix, or mark "
            "rows that share labels as similar pairs and pass those to fit_constraints."
        )
    if len(labels) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has {len(labels)} labels. The lengths must be the same."
        )
    return labels


def _is_collection(label: object) -> bool:
    return isinstance(label, set | frozenset | list | tuple | dict | np.ndarray)


def _plain_labels(labels: Labels) -> Labels:
    values = labels.tolist()
    is_text = [isinstance(value, str) for value in values]
    if all(is_text):
        return labels
    for row, value in enumerate(values):
        # The missing values of Python, NumPy and pandas.
        if not is_text[row] and str(value) in ("None", "nan", "<NA>", "NaT"):
            raise _missing_label(row, f"a missing value ({value}, as NaN)")
    if any(is_text):
        raise ValueError("y mixes text and numbers. Make them one type, as with y.astype(str).")
    return np.array(values)


def _refuse_gaps(numbers: Vector) -> None:
    finite = np.isfinite(numbers)
    if not finite.all():
        raise _missing_label(int(finite.argmin()), "NaN or infinity")


def _missing_label(row: int, what: str) -> ValueError:
    return ValueError(f"`y` contains {what} at row {row}. Drop the rows that have no label.")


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


def continuous_error(evidence: str) -> ValueError:
    """Return the error for numbers given in place of classes."""
    return MeasurementsError(
        f"Unknown label type: `y` looks continuous ({evidence}), and class labels are needed. For "
        f"a numeric target use {advised('target')}. To tune or compare on it, use "
        '`scoring="r2"`. Bin it for other methods or, if these do name classes, pass '
        "`y.astype(str)`."
    )
