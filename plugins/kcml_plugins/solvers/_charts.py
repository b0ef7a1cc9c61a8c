"""Coordinates for M in which the Hessian is near the identity, so that L-BFGS needs few steps.

The Hessian of the summed loss is about ``D ↦ S D S``, where S is the pairs' scatter weighted by the
loss's curvature; that of the regularizer is about ``D ↦ K D K``. Both charts whiten by K + S.
"""

from abc import ABC, abstractmethod

import numpy as np

from kcml_framework import Matrix, Vector, positive_part, psd_factor, symmetric_part

# Directions this flat, relative to the features' own spreads, are ones in which no pair differs.
_FLAT = 1e-11


def whitening(scatter: Matrix) -> tuple[Matrix, Matrix]:
    """Return B with ``B.T @ scatter @ B = I``, and its inverse. Flat directions stay small."""
    sizes = np.sqrt(np.maximum(np.diag(scatter), 0.0))
    sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
    values, vectors = np.linalg.eigh(scatter / sizes / sizes[:, None])
    roots = np.sqrt(np.where(values > _FLAT, values, max(values[-1], 1.0)))
    return vectors / roots / sizes[:, None], (vectors * roots * sizes[:, None]).T


class Chart(ABC):
    """A map from a flat vector to M, centred on the current point."""

    origin: Vector

    @abstractmethod
    def point(self, position: Vector) -> tuple[Matrix, Matrix | None]:
        """Return M, and its factor L if the chart has one."""

    @abstractmethod
    def pull_back(self, gradient: Matrix, L: Matrix | None) -> Vector:
        """Turn a gradient in M into one in the chart's coordinates."""


class SymmetricChart(Chart):
    """All symmetric matrices, in the basis that makes both K and S diagonal."""

    def __init__(self, M: Matrix, K: Matrix, S: Matrix) -> None:
        whiten, _ = whitening(K + S)
        shares, rotation = np.linalg.eigh(whiten.T @ K @ whiten)
        shares = np.clip(shares, 0.0, 1.0)
        curvatures = np.outer(shares, shares) + np.outer(1 - shares, 1 - shares)
        self._M, self._basis = M, whiten @ rotation
        self._scales = 1 / np.sqrt(curvatures + 1e-12)
        self.origin = np.zeros(M.size)

    def point(self, position: Vector) -> tuple[Matrix, None]:
        change = self._basis @ (position.reshape(self._M.shape) * self._scales) @ self._basis.T
        return self._M + symmetric_part(change), None

    def pull_back(self, gradient: Matrix, L: Matrix | None) -> Vector:
        return np.ravel(self._basis.T @ gradient @ self._basis * self._scales)


class FactorChart(Chart):
    """PSD matrices as ``L.T @ L``, with L whitened and each entry scaled by its own curvature."""

    def __init__(self, M: Matrix, K: Matrix, S: Matrix, gradient: Matrix) -> None:
        whiten, inverse = whitening(K + S)
        _, roots, rotation = np.linalg.svd(psd_factor(M) @ inverse.T)
        self._basis = whiten @ rotation.T
        slopes = np.linalg.norm(self._basis.T @ gradient @ self._basis, axis=0)
        curvatures = 2 * (roots[:, None] ** 2 + slopes)
        self._scales = 1 / np.sqrt(curvatures + (1e-12 * curvatures.max() or 1.0))
        self.origin = (np.diag(roots) / self._scales).ravel()

    def point(self, position: Vector) -> tuple[Matrix, Matrix]:
        L = (position.reshape(self._scales.shape) * self._scales) @ self._basis.T
        return L.T @ L, L

    def pull_back(self, gradient: Matrix, L: Matrix | None) -> Vector:
        assert L is not None
        return np.ravel(2 * (L @ gradient @ self._basis) * self._scales)


def linear_gain(M: Matrix, S: Matrix, gradient: Matrix, constrained: bool) -> float:
    """Return what a move as long as M itself would gain, were the objective linear.

    By convexity no such move gains more. Lengths are measured in the pairs' whitened coordinates.
    """
    whiten, inverse = whitening(S)
    point, slope = inverse @ M @ inverse.T, whiten.T @ gradient @ whiten
    if not constrained:
        return float(np.linalg.norm(slope) * np.linalg.norm(point))
    downhill = positive_part(-symmetric_part(slope))
    return float(np.linalg.norm(downhill) * np.linalg.norm(point) + abs(np.vdot(slope, point)))


def projected_step(M: Matrix, curvature: Matrix, gradient: Matrix) -> tuple[Matrix, float]:
    """Return the change of a Newton-like step projected on the PSD cone, and its predicted gain.

    Unlike a step on the factor, it can raise the rank; it is zero only at the optimum.
    """
    whiten, inverse = whitening(curvature)
    point, slope = inverse @ M @ inverse.T, whiten.T @ gradient @ whiten
    change = positive_part(symmetric_part(point - slope)) - point
    gain = -np.vdot(slope, change) - np.vdot(change, change) / 2
    return symmetric_part(whiten @ change @ whiten.T), float(gain)
