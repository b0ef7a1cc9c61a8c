"""The squared hinge loss."""

from typing import Any

import numpy as np

from kcml_framework.extend import Box, BoxLoss, Vector


class SquaredHinge(BoxLoss):
    """Penalise the square of the shortfall: ``max(0, target - score) ** 2``."""

    def value(self, scores: Vector, targets: Vector) -> Vector:
        return np.maximum(targets - scores, 0.0) ** 2

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        return -2.0 * np.maximum(targets - scores, 0.0)

    def box(self) -> Box:
        return Box(upper=np.inf, curvature=0.5)

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        return cp.square(cp.pos(targets - scores))
