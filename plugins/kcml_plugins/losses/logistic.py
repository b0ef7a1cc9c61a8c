"""The logistic loss."""

from typing import Any

import numpy as np
from scipy.special import entr, expit

from kcml_framework.extend import Loss, Vector


class Logistic(Loss):
    """Penalise ``log(1 + exp(target - score))``."""

    def value(self, scores: Vector, targets: Vector) -> Vector:
        return np.logaddexp(0.0, targets - scores)

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        return -np.asarray(expit(targets - scores))

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        return np.asarray(slopes * targets - entr(-slopes) - entr(1 + slopes))

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        return cp.logistic(targets - scores)
