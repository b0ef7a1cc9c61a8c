"""Checking the row numbers, labels and weights that constraints are made of."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.types import Indices, Mask, Vector


def check_pair_labels(labels: ArrayLike, n_pairs: int) -> Mask:
    """Turn +1/-1 or booleans into a mask of the similar pairs, and refuse anything else."""
    values = np.asarray(from_tensor(labels))
    if values.dtype == object:
        values = np.array(values.tolist())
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
