"""The reducers that are multiples of the weighted sum, and so go with every solver."""

from typing import Any

from kcml_framework.extend import Constraints, Matrix, Reducer, Unlisted, Vector


class Sum(Reducer):
    """Add the losses up: ``Σ w loss``."""

    def value(self, losses: Vector, weights: Vector) -> float:
        return float(weights @ losses)

    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        return weights.copy()

    def factor(self, constraints: Constraints | Unlisted, X: Matrix) -> float:
        return 1.0

    def expression(self, losses: Any, weights: Vector) -> Any:
        return weights @ losses


class Mean(Reducer):
    """Average the losses: ``Σ w loss / Σ w``, over all constraints, listed or not."""

    def value(self, losses: Vector, weights: Vector) -> float:
        return float(weights @ losses / weights.sum())

    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        return weights / float(weights.sum())

    def factor(self, constraints: Constraints | Unlisted, X: Matrix) -> float:
        return 1 / constraints.total_weight(X)

    def expression(self, losses: Any, weights: Vector) -> Any:
        return weights @ losses / weights.sum()
