"""ITML's penalty on a distance that breaks its bound."""

from typing import Any

import numpy as np

from kcml_framework.extend import Constraints, Doublets, Loss, Unlisted, Vector, namespace, portable


class LogDetSlack(Loss):
    """Penalise ``q - log(q) - 1``, with ``q = distance / bound``, where the bound is broken."""

    @portable
    def value(self, scores: Vector, targets: Vector) -> Any:
        ratios = _ratios(scores, targets)
        with np.errstate(divide="ignore"):
            return ratios - 1 - namespace(scores).log(ratios)

    @portable
    def derivative(self, scores: Vector, targets: Vector) -> Any:
        with np.errstate(divide="ignore"):
            return (1 - 1 / _ratios(scores, targets)) / targets

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        with np.errstate(divide="ignore"):
            return np.where(slopes <= 0, -np.log1p(np.maximum(-slopes * targets, -1.0)), np.inf)

    def expression(self, scores: Any, targets: Vector) -> Any:
        import cvxpy as cp

        # The penalty of the best slack value that the score reaches.
        slack = cp.Variable(len(targets))
        ratios = cp.multiply(slack, 1 / targets)
        return ratios - 1 - cp.log(ratios), [slack <= scores]

    def refusal(self, constraints: Constraints | Unlisted) -> str | None:
        if not isinstance(constraints, Doublets) or constraints.bounds is None:
            return "it divides each distance by its bound, so it needs doublets with bounds"
        if not constraints.bounds.all():
            return "it divides each distance by its bound, so no bound may be zero"
        return None


def _ratios(scores: Vector, targets: Vector) -> Any:
    return namespace(scores).where(scores < targets, (scores / targets).clip(0.0), 1.0)
