"""The logistic loss."""

from typing import Any

import numpy as np
from scipy.special import entr, expit

from kcml_framework.extend import Loss, Vector, namespace, portable


class Logistic(Loss):
    """Penalise ``log(1 + exp(target - score))``."""

    @portable
    def value(self, scores: Vector, targets: Vector) -> Any:
        xp = namespace(scores)
        shortfalls = targets - scores
        # NumPy's own logaddexp is not vectorised, and takes three times as long.
        return shortfalls.clip(0) + xp.log1p(xp.exp(-abs(shortfalls)))

    @portable
    def derivative(self, scores: Vector, targets: Vector) -> Any:
        xp = namespace(scores)
        return -(expit if xp is np else xp.sigmoid)(targets - scores)

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        return slopes * targets - entr(-slopes) - entr(1 + slopes)

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        return cp.logistic(targets - scores)
