"""What the built-in regularizers share: a weight, and for some a fixed matrix."""

from abc import abstractmethod

import numpy as np

from kcml_framework import Matrix, Quadratic, QuadraticRegularizer, Regularizer, check_number


class Weighted(Regularizer):
    """A regularizer that is multiplied by ``weight``."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def validate(self) -> None:
        check_number("weight", self.weight, zero=True)


class Linear(Weighted, QuadraticRegularizer):
    """``weight * <P, M>`` for a fixed PSD matrix P."""

    @abstractmethod
    def matrix(self, n_features: int) -> Matrix:
        """Return P."""

    def quadratic(self, n_features: int) -> Quadratic:
        return Quadratic(0.0, np.zeros((n_features,) * 2), self.weight * self.matrix(n_features))


class Scatter(Linear):
    """A weighted sum of squared distances, whose pairs ``bind`` chooses."""

    scatter_: Matrix

    def matrix(self, n_features: int) -> Matrix:
        if not hasattr(self, "scatter_"):
            raise ValueError(f"{self!r} depends on the data. Use the one that bind returns.")
        return self.scatter_

    def outside_span(self, multiple: float) -> float:
        return 0.0
