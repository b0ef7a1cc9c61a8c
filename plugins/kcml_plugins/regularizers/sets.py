"""Sets of matrices that are defined by their eigenvalues."""

from abc import abstractmethod
from typing import Any

import numpy as np

from kcml_framework.extend import (
    Binding,
    DiagonalSpace,
    FeasibleSet,
    Matrix,
    Regularizer,
    Space,
    Vector,
    check_number,
    eigenvalues_of,
    map_eigenvalues,
    parameters,
    portable,
)


class SpectralSet(FeasibleSet):
    """A set whose projection moves only the eigenvalues. A vector stands for a diagonal M."""

    @abstractmethod
    def nearest(self, eigenvalues: Vector) -> Vector:
        """Return the nearest eigenvalues that the set allows."""

    def project(self, M: Matrix) -> Matrix:
        return map_eigenvalues(self.nearest, M)

    @portable
    def value(self, M: Matrix) -> float:
        return super().value(eigenvalues_of(M))

    @portable
    def prox(self, M: Matrix, step: float) -> Matrix:
        return self.project(M)

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        return self if isinstance(space, DiagonalSpace) else None


@parameters
class TraceBall(SpectralSet):
    """Keep M among the PSD matrices whose trace is at most ``radius``. It favours a low rank.

    Parameters
    ----------
    radius : float
        The bound, in the scaled space. There the starting metric is the identity, whose trace is
        the number of features.
    """

    radius: float = 1.0

    def validate(self) -> None:
        check_number("radius", self.radius)

    def nearest(self, eigenvalues: Vector) -> Vector:
        # Lower all by the least amount that brings their positive parts within the radius.
        excesses = np.cumsum(np.sort(eigenvalues)[::-1]) - self.radius
        shift = max((excesses / np.arange(1, len(eigenvalues) + 1)).max(), 0.0)
        kept = np.maximum(eigenvalues - shift, 0.0)
        return kept * (self.radius / max(kept.sum(), self.radius))

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        return 1.0, self.radius * max(float(eigenvalues_of(H).max()), 0.0)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        if M.ndim == 1:
            return 0.0, [M >= 0, cp.sum(M) <= self.radius]
        return 0.0, [M >> 0, cp.trace(M) <= self.radius]

    restricted = SpectralSet.restricted


@parameters
class EigenvalueBox(SpectralSet):
    """Keep every eigenvalue of M from ``lower`` to ``upper``, which bounds the distortion.

    Parameters
    ----------
    lower : float
        No direction shrinks to less than this, in squared distance in the scaled space.
    upper : float
        No direction grows to more than this. The starting metric has 1 in every direction.
    """

    lower: float = 0.0
    upper: float = 1.0

    def validate(self) -> None:
        check_number("lower", self.lower, zero=True)
        check_number("upper", self.upper)
        if self.lower > self.upper:
            raise ValueError(f"{self!r} is empty: lower must be at most upper.")

    def nearest(self, eigenvalues: Vector) -> Vector:
        return np.clip(eigenvalues, self.lower, self.upper)

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        values = eigenvalues_of(H)
        return 1.0, float(np.maximum(self.lower * values, self.upper * values).sum())

    def expression(self, M: Any) -> Any:
        if M.ndim == 1:
            return 0.0, [self.lower <= M, self.upper >= M]
        identity = np.eye(M.shape[0])
        return 0.0, [M >> self.lower * identity, M << self.upper * identity]

    restricted = SpectralSet.restricted
