"""A KCML plugin: a loss, a method that uses it, and a loss over lists."""

import numpy as np
from scipy.special import logsumexp

from kcml_framework.extend import (
    ListLoss,
    Loss,
    Matrix,
    Method,
    Recipe,
    Vector,
    check_number,
    hookimpl,
    parameters,
)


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


class NPair(ListLoss):
    """Penalise ``log(1 + Σ exp(score - aim))`` over the candidates of no relevance.

    The aim is the mean score of the relevant ones.
    """

    def value(self, scores: Matrix, targets: Matrix) -> Vector:
        return np.logaddexp(0.0, logsumexp(self._leads(scores, targets), axis=1))

    def derivative(self, scores: Matrix, targets: Matrix) -> Matrix:
        shares = np.exp(self._leads(scores, targets) - self.value(scores, targets)[:, None])
        return shares - targets * shares.sum(axis=1, keepdims=True)

    def _leads(self, scores: Matrix, targets: Matrix) -> Matrix:
        aims = (targets * scores).sum(axis=1, keepdims=True)
        return np.where(targets > 0, -np.inf, scores - aims)


@hookimpl
def kcml_losses() -> dict[str, type]:
    return {"pseudo_huber_hinge": PseudoHuberHinge, "n_pair": NPair}


@hookimpl
def kcml_methods() -> dict[str, type]:
    return {"pseudo_huber": PseudoHuberMetric}
