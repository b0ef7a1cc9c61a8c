"""The forms that several penalties take on a diagonal or on a factor L, without a d × d matrix."""

import numpy as np

from kcml_framework.extend import (
    DiagonalQuadratic,
    DiagonalSpace,
    Geometry,
    Matrix,
    Quadratic,
    Regularizer,
    Restricted,
    Space,
    Vector,
    parameters,
    portable,
)


def isotropic(
    source: Regularizer,
    space: Space,
    curvature: float = 0.0,
    centre: float = 0.0,
    slope: float = 0.0,
) -> Regularizer | None:
    """Return ``curvature / 2 * ‖M - centre I‖² + slope * trace(M)`` in the space."""
    if isinstance(space, DiagonalSpace):
        ones = np.ones(space.n_features)
        return DiagonalQuadratic(source, Quadratic(curvature, centre * ones, slope * ones))
    constant = curvature / 2 * centre**2 * space.n_features
    slope -= curvature * centre
    return None if space.linear else _IsotropicOnFactor(source, curvature, slope, constant)


@parameters
class PairsOnFactor(Restricted):
    """A weighted sum of the pairs' squared distances."""

    source: Regularizer
    geometry: Geometry
    weights: Vector

    @portable
    def value(self, M: Matrix) -> float:
        return float(self.weights @ self.geometry.factor_distances(M))

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return 2 * self.geometry.factor_scatter(M, self.weights)


@parameters
class _IsotropicOnFactor(Restricted):
    source: Regularizer
    curvature: float
    slope: float
    constant: float

    @portable
    def value(self, M: Matrix) -> float:
        gram = M @ M.T
        # The curvature goes first, so that one of zero never meets a square that has overflowed.
        return float(
            (self.curvature / 2 * gram * gram).sum() + self.slope * gram.trace() + self.constant
        )

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return 2 * (self.curvature * (M @ M.T) @ M + self.slope * M)
