"""The capped trace norm."""

import numpy as np

from kcml_framework.extend import Regularizer, SpectralRegularizer, Vector, check_number, parameters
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

    cap: float = 1.0
    weight: float = 1.0

    def validate(self) -> None:
        check_number("cap", self.cap)
        check_number("weight", self.weight, zero=True)

    def function(self, eigenvalues: Vector) -> Vector:
        return self.weight * np.minimum(eigenvalues, self.cap)

    def derivative(self, eigenvalues: Vector) -> Vector:
        return np.where(eigenvalues < self.cap, self.weight, 0.0)

    def convex_relative(self) -> Regularizer:
        return Trace(self.weight)
