"""The hinge loss."""

from typing import Any

import numpy as np

from kcml_framework.extend import Box, BoxLoss, Vector


class Hinge(BoxLoss):
    """Penalise the shortfall: ``max(0, target - score)``."""

    def value(self, scores: Vector, targets: Vector) -> Vector:
        return np.maximum(targets - scores, 0.0)

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        return np.where(scores < targets, -1.0, 0.0)

    def box(self) -> Box:
        return Box(upper=1.0, curvature=0.0)

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        return cp.pos(targets - scores)
