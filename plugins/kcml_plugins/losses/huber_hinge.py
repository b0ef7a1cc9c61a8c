"""The hinge loss with its corner rounded."""

from typing import Any

import numpy as np

from kcml_framework.extend import Box, BoxLoss, Vector, check_number, parameters


@parameters
class HuberHinge(BoxLoss):
    """Penalise a shortfall u: ``u² / (2 delta)`` up to ``delta``, ``u - delta / 2`` beyond."""

    delta: float = 0.5

    def validate(self) -> None:
        check_number("delta", self.delta)

    def value(self, scores: Vector, targets: Vector) -> Vector:
        shortfalls = np.maximum(targets - scores, 0.0)
        rounded = np.minimum(shortfalls, self.delta)
        return rounded**2 / (2 * self.delta) + (shortfalls - rounded)

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        return -np.clip((targets - scores) / self.delta, 0.0, 1.0)

    def box(self) -> Box:
        return Box(upper=1.0, curvature=self.delta)

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        return cp.huber(cp.pos(targets - scores), self.delta) / (2 * self.delta)
