"""What the built-in regularizers share: a weight, and for some a fixed matrix."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np

from kcml_framework.extend import (
    Binding,
    DiagonalQuadratic,
    DiagonalSpace,
    Indices,
    Matrix,
    Quadratic,
    QuadraticRegularizer,
    Regularizer,
    Space,
    Vector,
    check_number,
    parameters,
)
from kcml_plugins.regularizers._forms import PairsOnFactor


@parameters
class Weighted(Regularizer):
    """A regularizer that is multiplied by ``weight``."""

    weight: float = 1.0

    def validate(self) -> None:
        check_number("weight", self.weight, zero=True)


class Linear(Weighted, QuadraticRegularizer):
    """``weight * <P, M>`` for a fixed PSD matrix P."""

    remedy = "Add Frobenius() to the regularizer."

    @abstractmethod
    def matrix(self, n_features: int) -> Matrix:
        """Return P."""

    def quadratic(self, n_features: int) -> Quadratic:
        return Quadratic(0.0, np.zeros((n_features,) * 2), self.weight * self.matrix(n_features))


class Scatter(Linear):
    """A weighted sum of the squared distances of pairs that depend on the data."""

    scatter_: Matrix

    @abstractmethod
    def pairs(self, data: Binding) -> tuple[Indices, Vector]:
        """Return the pairs of rows, and their weights."""

    def bind(self, data: Binding) -> Self:
        pairs, weights = self.pairs(data)
        bound = copy.copy(self)
        bound.scatter_ = data.geometry(pairs).scatter(weights)
        return bound

    def matrix(self, n_features: int) -> Matrix:
        if not hasattr(self, "scatter_"):
            raise ValueError(f"{self!r} depends on the data. Use the one that bind returns.")
        return self.scatter_

    def outside_span(self, multiple: float) -> float:
        return 0.0

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        pairs, weights = self.pairs(data)
        geometry = data.geometry(pairs)
        if isinstance(space, DiagonalSpace):
            slopes = geometry.diagonal_scatter(self.weight * weights)
            return DiagonalQuadratic(self, Quadratic(0.0, np.zeros(len(slopes)), slopes))
        return None if space.linear else PairsOnFactor(self, geometry, self.weight * weights)
