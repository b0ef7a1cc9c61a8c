"""Preconditioners: coordinates for M in which the Hessian is near the identity.

The Hessian of the summed loss is about ``D ↦ S D S``, where S is the pairs' scatter weighted by the
loss's curvature; that of the regularizer is about ``D ↦ K D K``. Most of these whiten by K + S.
"""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

from kcml_framework.extend import namespace
from kcml_framework.support.array_api import norm
from kcml_framework.support.arrays import positive_or, product
from kcml_framework.support.linalg import eigh, psd_factor, svd, symmetric_part
from kcml_framework.support.types import Matrix, Vector

# Directions this flat, relative to the features' own spreads, are ones in which no pair differs.
FLAT = 1e-11
# With no curvature to go by, the first step tried changes the factor by this share.
_FIRST_MOVE = 0.1


def whitening(scatter: Matrix) -> tuple[Matrix, Matrix]:
    """Return B with ``B.T @ scatter @ B = I``, and its inverse. Flat directions stay small."""
    sizes = scatter.diagonal().clip(min=0.0) ** 0.5
    sizes = positive_or(sizes, sizes.max() or 1.0)
    values, vectors = eigh(scatter / sizes / sizes[:, None])
    roots = namespace(values).where(values > FLAT, values, max(values[-1], 1.0)) ** 0.5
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


class TwoSidedPreconditioner(Preconditioner):
    """Changes ``left @ D @ right.T``, with each entry of D scaled by its own curvature.

    They are symmetric if both bases are the same, and in the bases' precision.
    """

    def __init__(self, M: Matrix, left: Matrix, right: Matrix, curvatures: Matrix) -> None:
        self._M = M
        self._left = left
        self._right = right
        self._scales = 1 / (curvatures + 1e-12) ** 0.5
        self._rounded = partial(namespace(M).asarray, dtype=left.dtype)
        self.origin = 0 * M.ravel()

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = self._rounded(position.reshape(self._M.shape) * self._scales)
        change = product(self._left, change, self._right.T)
        return self._M + (symmetric_part(change) if self._left is self._right else change), None

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        return (product(self._left.T, self._rounded(gradient), self._right) * self._scales).ravel()


class FactorPreconditioner(Preconditioner):
    """PSD matrices as ``L.T @ L``, with L whitened and each entry scaled by its own curvature."""

    def __init__(self, M: Matrix, K: Matrix, S: Matrix, gradient: Matrix) -> None:
        whiten, inverse = whitening(K + S)
        _, roots, rotation = svd(psd_factor(M) @ inverse.T)
        self._basis = whiten @ rotation.T
        slopes = namespace(M).linalg.norm(product(self._basis.T, gradient, self._basis), axis=0)
        curvatures = 2 * (roots[:, None] ** 2 + slopes)
        self._scales = 1 / (curvatures + (1e-12 * curvatures.max() or 1.0)) ** 0.5
        self.origin = (namespace(M).diag(roots) / self._scales).ravel()

    def point(self, position: Vector) -> tuple[Matrix, Matrix]:
        L = product(position.reshape(self._scales.shape) * self._scales, self._basis.T)
        return L.T @ L, L

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        assert L is not None
        return (2 * product(L, gradient, self._basis) * self._scales).ravel()


class ScaledPreconditioner(Preconditioner):
    """The entries of ``root``, each in a unit of its own.

    If ``squared``, that is a factor of M, or the roots of its diagonal; otherwise it is M itself.
    """

    def __init__(self, root: Matrix, squared: bool, units: Any) -> None:
        self._shape = root.shape
        self._squared = squared
        self._units = units
        self.origin = (root / units).ravel()

    @classmethod
    def cautious(cls, root: Matrix, squared: bool, gradient: Matrix, units: Any = 1.0) -> Self:
        """Return the coordinates in that multiple of ``units`` at which a first step is short."""
        plain = cls(root, squared, units)
        slopes = plain.pull_back(gradient, plain.origin, root).reshape(-1, root.shape[-1])
        # A feature on which nothing acts, such as a constant one, must not lengthen the step.
        acted_on = (abs(slopes) > FLAT * abs(slopes).max()).any(axis=0)
        step = math.sqrt(_FIRST_MOVE * norm((root / units)[..., acted_on]) / (norm(slopes) or 1.0))
        return cls(root, squared, (step or 1.0) * units)

    def point(self, position: Vector) -> tuple[Matrix, Matrix | None]:
        root = self._units * position.reshape(self._shape)
        if not self._squared:
            return root, None
        return (root**2, None) if root.ndim == 1 else (root.T @ root, root)

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        if self._squared:
            root = self._units * position.reshape(self._shape)
            gradient = 2 * (root * gradient if root.ndim == 1 else root @ gradient)
        return (self._units * gradient).ravel()
