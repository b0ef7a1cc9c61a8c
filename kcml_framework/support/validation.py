"""Checking a user's arrays: rows, tuples, embeddings, row numbers, labels and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.arrays import LARGE_BLOCK, blocks, distinct_copies
from kcml_framework.support.memory import require_memory
from kcml_framework.support.types import Indices, Labels, Mask, Matrix, Vector

_FLOATS = [np.float64, np.float32]


def check_rows(X: ArrayLike) -> Matrix:
    """Return X as a dense, finite array of float32 or float64."""
    rows = from_tensor(X)
    # For one row, scikit-learn's check would take longer than the map.
    if not (type(rows) is np.ndarray and rows.ndim == 2 and rows.size and rows.dtype in _FLOATS):
        rows = check_array(rows, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False)
    if sparse.issparse(rows):
        require_memory(
            24 * rows.shape[0] * rows.shape[1],
            f"Making a sparse {rows.shape[0]:,} × {rows.shape[1]:,} matrix dense",
            "Use fewer dimensions, for example with TruncatedSVD.",
        )
        rows = rows.toarray()
    finite = np.isfinite(rows)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        what = "NaN" if np.isnan(rows[row, column]) else "infinity"
        name = f" ({X.columns[column]!r})" if hasattr(X, "columns") else ""
        raise ValueError(
            f"X contains {what} at row {row}, column {column}{name}; {(~finite).sum():,} values in "
            "all are not finite. Drop those rows or fill them, for example with SimpleImputer."
        )
    return rows


def check_tuples(tuples: ArrayLike, width: int, n_features: int | None = None) -> Matrix:
    """Return pairs or triplets of points as a finite float64 array of shape (N, width, d)."""
    points = np.asarray(from_tensor(tuples), np.float64)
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


def distinct_rows(points: Matrix) -> tuple[Matrix, Indices]:
    """List each point of some tuples once, and return the tuples as numbers of those rows."""
    rows = points.reshape(-1, points.shape[2])
    first, places = distinct_copies(rows)
    rows, again = np.unique(rows[first], axis=0, return_inverse=True)
    return rows, again.ravel()[places].reshape(points.shape[:2])


def embedding_table(X: ArrayLike, name: str) -> Any:
    """Return rows of numbers, unconverted if they are an array: it may be huge, or on disk."""
    X = from_tensor(X)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "fiu":
        return X
    try:
        return check_rows(X)
    except ValueError as error:
        raise ValueError(f"The {name} must be a table with a row for each. {error}") from None


def finite_blocks(X: Matrix, name: str, dtype: Any) -> Iterator[tuple[slice, Matrix]]:
    """Yield the rows a block at a time in this type, and refuse NaN or infinity."""
    for block in blocks(len(X), LARGE_BLOCK // X.shape[1]):
        with np.errstate(over="ignore"):
            rows = np.asarray(X[block], dtype)
        finite = np.isfinite(rows)
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise ValueError(
                f"Row {block.start + row} of the {name} has {X[block.start + row, column]} in "
                f"column {column}, which is not a finite {rows.dtype}. Drop it or embed it again."
            )
        yield block, rows


def check_pair_labels(labels: ArrayLike, n_pairs: int) -> Mask:
    """Turn +1/-1 or booleans into a mask of the similar pairs, and refuse anything else."""
    values = plain_labels(labels)
    _check_length("pair labels", values, n_pairs)
    if values.dtype == bool:
        return values.copy()
    valid = np.isin(values, (1, -1)) if values.dtype.kind in "iuf" else np.zeros(n_pairs, bool)
    if not valid.all():
        first = int(np.argmin(valid))
        raise ValueError(
            f"Pair labels must be +1 (similar) and -1 (dissimilar), or booleans, but pair {first} "
            f"has {values.tolist()[first]!r}. If 1 means similar and 0 not, pass y == 1."
        )
    return values == 1


def check_amounts(name: str, values: ArrayLike, length: int) -> Vector:
    """Return one finite, non-negative number for each constraint, or say which is not."""
    try:
        numbers = np.array(from_tensor(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The {name} must be one number for each constraint ({error}).") from None
    _check_length(name, numbers, length)
    valid = np.isfinite(numbers) & (numbers >= 0)
    if not valid.all():
        first = int(np.argmin(valid))
        raise ValueError(
            f"The {name} must be finite and not negative, but entry {first} is {numbers[first]}."
        )
    return numbers


def _check_length(name: str, values: Any, length: int) -> None:
    if values.shape != (length,):
        raise ValueError(
            f"There are {length} constraints, but the {name} have shape {values.shape}. "
            "The lengths must be the same."
        )


def check_range(indices: Indices, n_rows: float) -> None:
    """Refuse row numbers that an X of ``n_rows`` rows does not have."""
    if indices.size and indices.max() >= n_rows:
        first = int(np.argmax((indices >= n_rows).any(axis=1)))
        raise ValueError(
            f"Constraint {first} names row {indices[first].max()}, which is out of range: "
            f"X has {n_rows} rows, numbered from 0."
        )


def check_row_numbers(indices: ArrayLike, width: int, n_rows: float = np.inf) -> Indices:
    """Return an (N, width) array of row numbers, or say which is not one."""
    try:
        values = np.asarray(from_tensor(indices))
    except ValueError:
        raise ValueError(
            f"Constraints must be row numbers in an array of shape (N, {width}), but they differ "
            "in length."
        ) from None
    if values.size == 0:
        return np.empty((0, width), np.int64)
    if values.ndim != 2 or values.shape[1] != width or values.dtype.kind not in "iuf":
        raise ValueError(
            f"Constraints must be row numbers in an array of shape (N, {width}), got "
            f"{values.dtype} of shape {values.shape}."
        )
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.int64, order="C")
    wrong = (numbers < 0) | (numbers != values)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"Row numbers must be whole and not negative, but constraint {row} has "
            f"{values[row, column]}."
        )
    check_range(numbers, n_rows)
    return numbers


def check_weights(sample_weight: ArrayLike | None, length: int) -> Vector:
    """Return a weight for each case, of which at least one is above zero."""
    if sample_weight is None:
        return np.ones(length)
    weights = check_amounts("weights", sample_weight, length)
    if not weights.any():
        raise ValueError("Every weight is zero. Give at least one above zero.")
    return weights


def plain_labels(y: ArrayLike) -> Labels:
    """Return the labels as an array of their own type, and not of objects."""
    labels = np.asarray(from_tensor(y))
    return np.array(labels.tolist()) if labels.dtype == object else labels
