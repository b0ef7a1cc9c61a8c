"""The capped trace norm."""

import numpy as np

from kcml_framework.extend import Regularizer, SpectralRegularizer, Vector, check_number
from kcml_plugins.regularizers.trace import Trace


class CappedTrace(SpectralRegularizer):
    """Penalise ``Σ min(λ, cap)``: a low rank, without shrinking the large eigenvalues. Not convex.

    Parameters
    ----------
    cap : float, default=1.0
        An eigenvalue above this, in the scaled space, costs no more.
    weight : float, default=1.0
        What the penalty is multiplied by.
    """

    convex = False
    remedy = "Add Frobenius() to the regularizer."

    def __init__(self, cap: float = 1.0, weight: float = 1.0) -> None:
        self.cap = cap
        self.weight = weight

    def validate(self) -> None:
        check_number("cap", self.cap)
        check_number("weight", self.weight, zero=True)

    def function(self, eigenvalues: Vector) -> Vector:
        return self.weight * np.minimum(eigenvalues, self.cap)

    def derivative(self, eigenvalues: Vector) -> Vector:
        return np.where(eigenvalues < self.cap, self.weight, 0.0)

    def convex_relative(self) -> Regularizer:
        return Trace(self.weight)
