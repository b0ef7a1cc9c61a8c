"""The exponential loss."""

from typing import Any

from scipy.special import entr

from kcml_framework.extend import Loss, Vector, namespace, portable


class Exponential(Loss):
    """Penalise ``exp(target - score)``, as boosting does."""

    @portable
    def value(self, scores: Vector, targets: Vector) -> Any:
        return namespace(scores).exp(targets - scores)

    @portable
    def derivative(self, scores: Vector, targets: Vector) -> Any:
        return -namespace(scores).exp(targets - scores)

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        return slopes * (targets + 1) - entr(-slopes)

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        return cp.exp(targets - scores)
