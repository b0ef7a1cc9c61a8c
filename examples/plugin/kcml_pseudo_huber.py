"""A KCML plugin: one loss, and one method that uses it."""

import numpy as np

from kcml_framework import Loss, Method, Recipe, Vector, check_number, hookimpl, parameters


class PseudoHuberHinge(Loss):
    """Penalise a shortfall u by ``sqrt(u² + delta²) - delta``."""

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = delta

    def validate(self) -> None:
        check_number("delta", self.delta)

    def value(self, scores: Vector, targets: Vector) -> Vector:
        return np.hypot(np.maximum(targets - scores, 0.0), self.delta) - self.delta

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        shortfalls = np.maximum(targets - scores, 0.0)
        return -shortfalls / np.hypot(shortfalls, self.delta)

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        inside = (slopes >= -1) & (slopes <= 0)
        arc = 1 - np.sqrt(np.maximum(1 - slopes**2, 0.0))
        return np.where(inside, slopes * targets + self.delta * arc, np.inf)


@parameters
class PseudoHuberMetric(Method):
    """Learn a PSD metric from nearest triplets under the pseudo-Huber hinge."""

    delta: float = 1.0

    def recipe(self) -> Recipe:
        return Recipe("frobenius", PseudoHuberHinge(self.delta), "nearest_triplets")


@hookimpl
def kcml_losses() -> dict[str, type]:
    return {"pseudo_huber_hinge": PseudoHuberHinge}


@hookimpl
def kcml_methods() -> dict[str, type]:
    return {"pseudo_huber": PseudoHuberMetric}
