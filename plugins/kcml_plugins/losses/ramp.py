"""The ramp loss."""

import numpy as np

from kcml_framework.extend import Loss, Vector, check_number, parameters
from kcml_plugins.losses.hinge import Hinge


@parameters
class Ramp(Loss):
    """Penalise ``min(cap, max(0, target - score))``, which gives up on outliers. Not convex.

    Parameters
    ----------
    cap : float
        The most that one constraint can cost.
    """

    convex = False

    cap: float = 2.0

    def validate(self) -> None:
        check_number("cap", self.cap)

    def value(self, scores: Vector, targets: Vector) -> Vector:
        return np.clip(targets - scores, 0.0, self.cap)

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        return np.where((scores < targets) & (targets - scores < self.cap), -1.0, 0.0)

    def prox(self, scores: Vector, targets: Vector, steps: Vector) -> Vector:
        # The hinge's prox, unless staying at the cap costs less.
        moves = np.clip(targets - scores, 0.0, steps)
        costs = np.maximum(targets - scores - moves, 0.0) + moves**2 / (2 * steps)
        return scores + moves * (costs < self.cap)

    def convex_relative(self) -> Loss:
        return Hinge()
