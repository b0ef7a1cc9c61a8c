"""The capped trace norm."""

import numpy as np

from kcml_framework.extend import Regularizer, SpectralRegularizer, Vector, parameters
from kcml_framework.support.domains import NonNegative, Positive
from kcml_plugins.regularizers.trace import Trace


@parameters
class CappedTrace(SpectralRegularizer):
    """Penalise ``Σ min(λ, cap)``: a low rank, without shrinking the large eigenvalues. Not convex.

    Parameters
    ----------
    cap : float
        An eigenvalue above this, in the scaled space, costs no more.
    weight : float
        What the penalty is multiplied by.
    """

    convex = False
    remedy = "Add Frobenius() to the regularizer."

    cap: Positive = 1.0
    weight: NonNegative = 1.0

    def function(self, eigenvalues: Vector) -> Vector:
        return self.weight * np.minimum(eigenvalues, self.cap)

    def derivative(self, eigenvalues: Vector) -> Vector:
        return np.where(eigenvalues < self.cap, self.weight, 0.0)

    def convex_relative(self) -> Regularizer:
        return Trace(self.weight)
