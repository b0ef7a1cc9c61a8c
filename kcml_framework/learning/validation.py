"""Checking a user's rows, labels and tuples."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from kcml_framework.support.arrays import Indices, Labels, Matrix, untensored
from kcml_framework.support.memory import require_memory

#: What scikit-learn's validation should let through, for :func:`dense_finite` to finish.
LENIENT: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
}


def check_rows(X: Any) -> Matrix:
    """Return X as a dense, finite array of float32 or float64."""
    return dense_finite(check_array(untensored(X), **LENIENT), getattr(X, "columns", None))


def dense_finite(X: Any, names: Any = None) -> Matrix:
    """Make a sparse X dense, and refuse NaN or infinity, saying where it is."""
    if sparse.issparse(X):
        require_memory(
            24 * X.shape[0] * X.shape[1],
            f"Making a sparse {X.shape[0]:,} × {X.shape[1]:,} matrix dense",
            "Use fewer dimensions, for example with TruncatedSVD.",
        )
        X = X.toarray()
    finite = np.isfinite(X)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        what = "NaN" if np.isnan(X[row, column]) else "infinity"
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(
            f"X contains {what} at row {row}, column {column}{name}; {(~finite).sum():,} values "
            "in all are not finite. Drop those rows or fill them, for example with SimpleImputer."
        )
    return np.asarray(X)


def check_labels(y: Any, n_rows: int) -> tuple[Labels, Indices]:
    """Return the classes, and each row's class as a number from 0."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = untensored(y)
    # As an array of text, a list that mixes words with NaN would gain a class called "nan".
    labels = column_or_1d(np.array(y, object) if isinstance(y, list | tuple) else y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has {len(labels)} labels. The lengths must be the same."
        )
    if labels.dtype == object:
        labels = _plain_labels(labels)
    if labels.dtype.kind == "f":
        if not np.isfinite(labels).all():
            raise _missing_label(int(np.argmin(np.isfinite(labels))), "NaN or infinity")
        if (fractional := labels != np.round(labels)).any():
            raise ValueError(
                f"Unknown label type: y is continuous (it holds {labels[fractional][0]}), and "
                "class labels are needed. Bin it, or pass pairs or triplets to fit_constraints."
            )
    classes, numbers = np.unique(labels, return_inverse=True)
    return classes, numbers


def check_classes(classes: Labels, numbers: Indices) -> None:
    """Refuse labels from which no constraint can be made."""
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({classes.tolist()[0]!r}). A metric is learned by telling "
            "classes apart, so give rows of at least two."
        )
    if len(classes) == len(numbers):
        raise ValueError(
            "Every row is in a class of its own, so no two rows are similar. y looks continuous "
            "or like an ID; give class labels."
        )


def check_tuples(tuples: Any, width: int, n_features: int | None = None) -> Matrix:
    """Return pairs or triplets of points as a finite float64 array of shape (N, width, d)."""
    points = np.asarray(untensored(tuples), np.float64)
    if points.ndim != 3 or points.shape[1] != width or n_features not in (None, points.shape[2]):
        raise ValueError(
            f"Expected points in an array of shape (N, {width}, {n_features or 'd'}), got shape "
            f"{points.shape}. If these are row numbers, pass X[indices]."
        )
    if not points.size:
        raise ValueError(f"There are no points: the array has shape {points.shape}.")
    if not np.isfinite(points).all():
        number, point, column = np.argwhere(~np.isfinite(points))[0]
        raise ValueError(
            f"Tuple {number} has NaN or infinity at point {point}, column {column}. "
            "Drop it or fill the value."
        )
    return points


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


def _missing_label(row: int, what: str) -> ValueError:
    return ValueError(f"y contains {what} at row {row}. Drop the rows that have no label.")
