"""Preconditioners: coordinates for M in which the Hessian is near the identity.

The Hessian of the summed loss is about ``D ↦ S D S``, where S is the pairs' scatter weighted by the
loss's curvature; that of the regularizer is about ``D ↦ K D K``. Most of these whiten by K + S.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

from kcml_framework.extend import namespace
from kcml_framework.support.array_api import is_tensor, norm
from kcml_framework.support.arrays import positive_or, psd_factor, symmetric_part
from kcml_framework.support.linalg import eigh, svd
from kcml_framework.support.threads import parallel_map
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


class SymmetricPreconditioner(Preconditioner):
    """All symmetric matrices, in a basis where each entry is scaled by its own curvature."""

    def __init__(self, M: Matrix, basis: Matrix, curvatures: Matrix) -> None:
        self._M = M
        self._basis = basis
        self._scales = 1 / (curvatures + 1e-12) ** 0.5
        self.origin = 0 * M.ravel()

    @classmethod
    def of_model(cls, M: Matrix, K: Matrix, S: Matrix) -> Self:
        """Return the coordinates in which both K and S are diagonal."""
        whiten, _ = whitening(K + S)
        shares, rotation = eigh(whiten.T @ K @ whiten)
        shares = shares.clip(0.0, 1.0)
        outer = namespace(M).outer
        return cls(M, whiten @ rotation, outer(shares, shares) + outer(1 - shares, 1 - shares))

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = self._basis @ (position.reshape(self._M.shape) * self._scales) @ self._basis.T
        return self._M + symmetric_part(change), None

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        return (self._basis.T @ gradient @ self._basis * self._scales).ravel()


class FactorPreconditioner(Preconditioner):
    """PSD matrices as ``L.T @ L``, with L whitened and each entry scaled by its own curvature."""

    def __init__(self, M: Matrix, K: Matrix, S: Matrix, gradient: Matrix) -> None:
        whiten, inverse = whitening(K + S)
        _, roots, rotation = svd(psd_factor(M) @ inverse.T)
        self._basis = whiten @ rotation.T
        slopes = namespace(M).linalg.norm(self._basis.T @ gradient @ self._basis, axis=0)
        curvatures = 2 * (roots[:, None] ** 2 + slopes)
        self._scales = 1 / (curvatures + (1e-12 * curvatures.max() or 1.0)) ** 0.5
        self.origin = (namespace(M).diag(roots) / self._scales).ravel()

    def point(self, position: Vector) -> tuple[Matrix, Matrix]:
        L = (position.reshape(self._scales.shape) * self._scales) @ self._basis.T
        return L.T @ L, L

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        assert L is not None
        return (2 * (L @ gradient @ self._basis) * self._scales).ravel()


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


class KroneckerPreconditioner(Preconditioner):
    """Changes of a factor whose Hessian is about ``D ↦ A D B + stiffness D``."""

    def __init__(self, L: Matrix, A: Matrix, B: Matrix, stiffness: float) -> None:
        (left, outputs), (right, inputs) = (map if is_tensor(L) else parallel_map)(eigh, [A, B])
        # The products that these coordinates serve are in float32 too.
        self._left = _narrowed(outputs)
        self._right = _narrowed(inputs)
        self._scales = 1 / ((left[:, None] * right).clip(min=0.0) + stiffness) ** 0.5
        self._L = L
        self.origin = 0 * L.ravel()

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = _narrowed(position.reshape(self._L.shape) * self._scales)
        return self._L + self._left @ change @ self._right.T, None

    def pull_back(self, gradient: Matrix, position: Vector, L: Matrix | None) -> Vector:
        return (self._left.T @ _narrowed(gradient) @ self._right * self._scales).ravel()


def _narrowed(array: Matrix) -> Matrix:
    xp = namespace(array)
    return xp.asarray(array, dtype=xp.float32)
