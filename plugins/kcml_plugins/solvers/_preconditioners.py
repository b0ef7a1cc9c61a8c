"""Preconditioners: coordinates for M in which the Hessian is near the identity.

The Hessian of the summed loss is about ``D ↦ S D S``, where S is the pairs' scatter weighted by the
loss's curvature; that of the regularizer is about ``D ↦ K D K``. Most of these whiten by K + S.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from kcml_framework.support.arrays import (
    namespace,
    positive_or,
    psd_factor,
    symmetric_part,
)
from kcml_framework.support.linalg import eigh, svd
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Mask, Matrix, Vector

# Directions this flat, relative to the features' own spreads, are ones in which no pair differs.
FLAT = 1e-11
# This share of the mean curvature is added to that of each row of a factor, for the short ones.
_SHORT_ROW = 0.1
# With no curvature to go by, the first step tried changes the factor by this share.
_FIRST_MOVE = 0.1


def whitening(scatter: Matrix) -> tuple[Matrix, Matrix]:
    """Return B with ``B.T @ scatter @ B = I``, and its inverse. Flat directions stay small."""
    sizes = np.sqrt(np.maximum(np.diag(scatter), 0.0))
    sizes = positive_or(sizes, sizes.max() or 1.0)
    values, vectors = eigh(scatter / sizes / sizes[:, None])
    roots = np.sqrt(np.where(values > FLAT, values, max(values[-1], 1.0)))
    return vectors / roots / sizes[:, None], (vectors * roots * sizes[:, None]).T


class Preconditioner(ABC):
    """A map from a flat vector to M, centred on the current point."""

    origin: Vector

    @abstractmethod
    def point(self, position: Vector) -> tuple[Matrix, Matrix | None]:
        """Return M, and its factor L if these coordinates have one."""

    @abstractmethod
    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        """Turn a gradient in M into one in these coordinates."""

    def moved(self, send: Callable[[Any], Any]) -> Self:
        """Return a copy with ``send`` applied to each array, for positions on a device."""
        other = copy.copy(self)
        vars(other).update({name: _moved(value, send) for name, value in vars(self).items()})
        return other


def _moved(value: object, send: Callable[[Any], Any]) -> Any:
    if isinstance(value, PartialWhitening):
        return PartialWhitening(*(_moved(part, send) for part in value))
    return send(value) if isinstance(value, np.ndarray) else value


def _flat(array: Matrix) -> Vector:
    return array.reshape(-1)


class SymmetricPreconditioner(Preconditioner):
    """All symmetric matrices, in a basis where each entry is scaled by its own curvature."""

    def __init__(self, M: Matrix, basis: Matrix, curvatures: Matrix) -> None:
        self._M = M
        self._basis = basis
        self._scales = 1 / np.sqrt(curvatures + 1e-12)
        self.origin = np.zeros(M.size)

    @classmethod
    def of_model(cls, M: Matrix, K: Matrix, S: Matrix) -> Self:
        """Return the coordinates in which both K and S are diagonal."""
        whiten, _ = whitening(K + S)
        shares, rotation = eigh(whiten.T @ K @ whiten)
        shares = np.clip(shares, 0.0, 1.0)
        return cls(
            M, whiten @ rotation, np.outer(shares, shares) + np.outer(1 - shares, 1 - shares)
        )

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = self._basis @ (position.reshape(self._M.shape) * self._scales) @ self._basis.T
        return self._M + symmetric_part(change), None

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        return _flat(self._basis.T @ gradient @ self._basis * self._scales)


class FactorPreconditioner(Preconditioner):
    """PSD matrices as ``L.T @ L``, with L whitened and each entry scaled by its own curvature."""

    def __init__(self, M: Matrix, K: Matrix, S: Matrix, gradient: Matrix) -> None:
        whiten, inverse = whitening(K + S)
        _, roots, rotation = svd(psd_factor(M) @ inverse.T)
        self._basis = whiten @ rotation.T
        slopes = np.linalg.norm(self._basis.T @ gradient @ self._basis, axis=0)
        curvatures = 2 * (roots[:, None] ** 2 + slopes)
        self._scales = 1 / np.sqrt(curvatures + (1e-12 * curvatures.max() or 1.0))
        self.origin = (np.diag(roots) / self._scales).ravel()

    def point(self, position: Vector) -> tuple[Matrix, Matrix]:
        L = (position.reshape(self._scales.shape) * self._scales) @ self._basis.T
        return L.T @ L, L

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        assert L is not None
        return _flat(2 * (L @ gradient @ self._basis) * self._scales)


class WeightPreconditioner(Preconditioner):
    """The entries of a diagonal M, each scaled by its curvature."""

    def __init__(self, M: Vector, sizes: Vector) -> None:
        self._sizes = sizes
        self.origin = M * sizes

    def point(self, position: Vector) -> tuple[Vector, None]:
        return position / self._sizes, None

    def pull_back(self, gradient: Vector, position: Vector, L: Matrix | None) -> Vector:
        return gradient / self._sizes


class RootPreconditioner(Preconditioner):
    """The entries of a diagonal M as squares, so that none is negative."""

    def __init__(self, M: Vector, sizes: Vector, gradient: Vector) -> None:
        curvatures = 4 * M * sizes + 2 * np.abs(gradient) / sizes
        self._squares = 1 / (sizes * (curvatures + (1e-12 * curvatures.max() or 1.0)))
        self.origin = np.sqrt(np.maximum(M, 0.0) / self._squares)

    def point(self, position: Vector) -> tuple[Vector, None]:
        return self._squares * position**2, None

    def pull_back(self, gradient: Vector, position: Vector, L: Matrix | None) -> Vector:
        return _flat(2 * self._squares * position * gradient)


class ScalarPreconditioner(Preconditioner):
    """A factor of M, or the roots of its diagonal, scaled so that a first step is a short one."""

    def __init__(self, root: Matrix, linear: bool, gradient: Matrix) -> None:
        self._shape = root.shape
        self._linear = linear
        self._scale = 1.0
        slopes = self.pull_back(gradient, root.ravel(), root).reshape(-1, root.shape[-1])
        # A feature on which nothing acts, such as a constant one, must not lengthen the step.
        acted_on = np.abs(slopes).max(axis=0) > FLAT * np.abs(slopes).max()
        size = np.linalg.norm(root[..., acted_on])
        slope = np.linalg.norm(slopes)
        self._scale = float(np.sqrt(_FIRST_MOVE * size / (slope or 1.0))) or 1.0
        self.origin = root.ravel() / self._scale

    def point(self, position: Vector) -> tuple[Matrix, Matrix | None]:
        root = self._scale * position.reshape(self._shape)
        if root.ndim == 1:
            return root**2, None
        return (root.T @ root, root) if self._linear else (root, None)

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        root = self._scale * position.reshape(self._shape)
        if self._linear:
            gradient = 2 * (root * gradient if root.ndim == 1 else root @ gradient)
        return _flat(self._scale * gradient)


class KroneckerPreconditioner(Preconditioner):
    """Changes of a factor whose Hessian is about ``D ↦ A D B + stiffness D``."""

    def __init__(self, L: Matrix, A: Matrix, B: Matrix, stiffness: float) -> None:
        (left, outputs), (right, inputs) = parallel_map(eigh, [A, B])
        # The products that these coordinates serve are in float32 too.
        self._left = outputs.astype(np.float32)
        self._right = inputs.astype(np.float32)
        self._scales = 1 / np.sqrt(np.maximum(np.outer(left, right), 0.0) + stiffness)
        self._L = L
        self.origin = np.zeros(L.size)

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = self._narrowed(position.reshape(self._L.shape) * self._scales)
        return self._L + self._left @ change @ self._right.T, None

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        return _flat(self._left.T @ self._narrowed(gradient) @ self._right * self._scales)

    def _narrowed(self, array: Matrix) -> Any:
        return namespace(array).asarray(array, dtype=self._left.dtype)


class LowRankPreconditioner(Preconditioner):
    """Changes of a factor with few rows. The whitening is exact only in its leading directions.

    Only the ``varying`` features move: weight on a constant one would use up a row of the factor.
    """

    def __init__(
        self, L: Matrix, whiten: "PartialWhitening", gradient: Matrix, varying: Mask
    ) -> None:
        rotation, roots, _ = svd(whiten.inverse(L))
        slope = np.linalg.norm(whiten.forward(gradient)) / (np.linalg.norm(roots) or 1.0)
        curvatures = 2 * (roots**2 + _SHORT_ROW * np.mean(roots**2)) + slope
        self._L = L
        self._whiten = whiten
        self._varying = varying * 1.0
        self._mixing = rotation / np.sqrt(positive_or(curvatures, 1.0))
        self.origin = np.zeros(L.size)

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = self._whiten.transposed(position.reshape(self._L.shape))
        return self._L + self._mixing @ change * self._varying, None

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        return _flat(self._mixing.T @ self._whiten.forward(gradient * self._varying))


class PartialWhitening(NamedTuple):
    """A whitening B that scales the features, and then the leading orthonormal ``directions``."""

    sizes: Vector
    directions: Matrix
    #: The spread along each direction, and the one taken for all other directions.
    roots: Vector
    rest: float

    def forward(self, rows: Matrix) -> Matrix:
        """Return ``rows @ B``."""
        return self._power(rows / self.sizes, -1)

    def transposed(self, rows: Matrix) -> Matrix:
        """Return ``rows @ B.T``."""
        return self._power(rows, -1) / self.sizes

    def inverse(self, rows: Matrix) -> Matrix:
        """Undo :meth:`transposed`."""
        return self._power(rows * self.sizes, 1)

    def _power(self, rows: Matrix, power: int) -> Matrix:
        along = rows @ self.directions.T * (self.roots**power - self.rest**power)
        return rows * self.rest**power + along @ self.directions
