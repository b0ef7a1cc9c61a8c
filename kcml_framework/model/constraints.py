"""Constraint sets: which rows should be close, and which far."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score

from kcml_framework.support.arrays import Indices, Mask, Matrix, Vector, untensored


class Constraints(ABC):
    """A listed set of constraints, each scoring a signed sum of squared distances plus a bias.

    Every array attribute has one entry for each constraint, so that a set can be indexed like an
    array: ``constraints[:10]``, ``constraints[mask]``.
    """

    indices: Indices
    weights: Vector

    def __init__(self, indices: ArrayLike, width: int, weights: ArrayLike | None) -> None:
        self.indices = check_row_numbers(indices, width)
        self.weights = np.ones(len(self)) if weights is None else self._numbers("weights", weights)

    @abstractmethod
    def terms(self) -> tuple[Indices, Matrix]:
        """Return each score's pairs of rows, shape (N, T, 2), and their coefficients, (N, T)."""

    @abstractmethod
    def similar_pairs(self) -> Indices:
        """Return the ordered pairs that should be close, with repeats."""

    @abstractmethod
    def agreement(self, distances: Matrix) -> float:
        """Rate from 0 to 1 how well the distances of :meth:`terms` agree with the constraints."""

    def targets(self, margin: float) -> Vector:
        """Return the value that each score should reach."""
        return np.full(len(self), float(margin))

    def bias_terms(self) -> tuple[Vector, Indices] | None:
        """Return the sign of the bias in each score and which bias it is, or None for no bias."""
        return None

    def check_rows(self, n_rows: int) -> None:
        """Refuse row numbers that an X of ``n_rows`` rows does not have."""
        _check_range(self.indices, n_rows)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, selection: Indices | Mask | slice) -> Self:
        subset = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(subset, name, value[selection])
        return subset

    def __repr__(self) -> str:
        return f"<{len(self):,} {type(self).__name__}>"

    def _numbers(self, name: str, values: ArrayLike) -> Vector:
        return check_amounts(name, values, len(self))


class Doublets(Constraints):
    """Pairs of rows, each marked similar or not.

    Parameters
    ----------
    indices : array of shape (N, 2)
        Row numbers, counted from 0.
    similar : array of shape (N,)
        True or +1 for a similar pair, False or -1 for a dissimilar one.
    bounds : array of shape (N,), optional
        A squared distance for each pair, which a similar pair should stay below and a dissimilar
        one above. Without bounds, one threshold is learned for all pairs.
    weights : array of shape (N,), optional
        A weight of 2 counts a pair twice.
    """

    def __init__(
        self,
        indices: ArrayLike,
        similar: ArrayLike,
        bounds: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(indices, 2, weights)
        self.similar = check_pair_labels(similar, len(self))
        self.bounds = None if bounds is None else self._numbers("bounds", bounds)

    @property
    def signs(self) -> Vector:
        """The paper's h: -1 for a similar pair and +1 for a dissimilar one."""
        return np.where(self.similar, -1.0, 1.0)

    def terms(self) -> tuple[Indices, Matrix]:
        return self.indices[:, None, :], self.signs[:, None]

    def similar_pairs(self) -> Indices:
        return self.indices[self.similar]

    def agreement(self, distances: Matrix) -> float:
        if self.similar.all() or not self.similar.any():
            return 0.5
        return float(roc_auc_score(self.similar, -distances[:, 0], sample_weight=self.weights))

    def targets(self, margin: float) -> Vector:
        return super().targets(margin) if self.bounds is None else self.signs * self.bounds

    def bias_terms(self) -> tuple[Vector, Indices] | None:
        return (self.signs, np.zeros(len(self), np.int64)) if self.bounds is None else None


class Triplets(Constraints):
    """Rows (anchor, near, far): the anchor should be closer to the second than to the third.

    Parameters
    ----------
    indices : array of shape (N, 3)
        Row numbers, counted from 0.
    weights : array of shape (N,), optional
        A weight of 2 counts a triplet twice.
    """

    def __init__(self, indices: ArrayLike, weights: ArrayLike | None = None) -> None:
        super().__init__(indices, 3, weights)

    def terms(self) -> tuple[Indices, Matrix]:
        pairs = np.take(self.indices, [[0, 2], [0, 1]], axis=1)
        return pairs, np.broadcast_to([1.0, -1.0], (len(self), 2))

    def similar_pairs(self) -> Indices:
        return self.indices[:, :2]

    def agreement(self, distances: Matrix) -> float:
        outcomes = np.sign(distances[:, 0] - distances[:, 1])
        return float(np.average(outcomes, weights=self.weights) + 1) / 2


class LazyConstraints(ABC):
    """Triplets that are too many to list, of which the violated ones can be found for any M."""

    @property
    @abstractmethod
    def fixed(self) -> Doublets:
        """Pairs that do not depend on M. They set the scale, and ``pull`` acts on them."""

    @abstractmethod
    def find(self, X: Matrix, M: Matrix, margin: float, size: int, seed: int) -> Triplets:
        """List every triplet whose score under M is below ``margin``, and some that nearly are.

        If there are many more than ``size``, return instead a random sample of about that size,
        with weights above 1 that make it stand for them all. An infinite ``margin`` asks for every
        triplet.
        """

    def similar_pairs(self) -> Indices:
        """Return the ordered pairs that should be close."""
        return self.fixed.similar_pairs()


def check_pair_labels(labels: ArrayLike, n_pairs: int) -> Mask:
    """Turn +1/-1 or booleans into a mask of the similar pairs, and refuse anything else."""
    values = np.asarray(untensored(labels))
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
    return np.asarray(values == 1)


def check_amounts(name: str, values: ArrayLike, length: int) -> Vector:
    """Return one finite, non-negative number for each constraint, or say which is not."""
    try:
        numbers = np.array(untensored(values), dtype=np.float64)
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


def _check_range(indices: Indices, n_rows: float) -> None:
    if indices.size and indices.max() >= n_rows:
        first = int(np.argmax((indices >= n_rows).any(axis=1)))
        raise ValueError(
            f"Constraint {first} names row {indices[first].max()}, which is out of range: "
            f"X has {n_rows} rows, numbered from 0."
        )


def check_row_numbers(indices: ArrayLike, width: int, n_rows: float = np.inf) -> Indices:
    """Return an (N, width) array of row numbers, or say which is not one."""
    try:
        values = np.asarray(untensored(indices))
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
    _check_range(numbers, n_rows)
    return numbers
