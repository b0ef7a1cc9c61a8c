"""The k-NN vote, by which every distance is scored."""

from typing import Any, NamedTuple, Self

import numpy as np

from kcml_framework.supervision.copies import nearest_others
from kcml_framework.support.arrays import majority
from kcml_framework.support.types import Indices, Labels, Matrix

# Added to the votes of the class that wins, so that the largest chance is the prediction's.
_TIE_BREAK = 1e-9


class NearestVote(NamedTuple):
    """The classes or the targets of each query's nearest rows, nearest first."""

    values: Any
    #: For targets, what each counts for. Classes count alike.
    weights: Matrix | None

    @classmethod
    def of(
        cls,
        y: Labels,
        queries: Matrix,
        X: Matrix,
        k: int,
        own: Indices | None = None,
        copies: Indices | None = None,
    ) -> Self:
        """Search X, whose rows have the class numbers or the float targets y.

        ``own`` names each query's own row, or -1. That is passed over, and so are its ``copies``.
        """
        near = nearest_others(queries, X, k, own, copies)
        return cls(y[near], _closeness(queries, X, near) if y.dtype.kind == "f" else None)

    def result(self, k: int | None = None) -> Labels:
        """Return the commonest class of the first k, or the weighted mean of their targets."""
        if self.weights is None:
            return majority(self.values[:, :k])
        return np.average(self.values[:, :k], axis=1, weights=self.weights[:, :k])

    def shares(self, n_classes: int) -> Matrix:
        """Return each class's share of the votes."""
        rows = np.arange(len(self.values))
        votes = np.zeros((len(rows), n_classes))
        np.add.at(votes, (rows[:, None], self.values), 1.0)
        votes[rows, self.result()] += _TIE_BREAK
        votes /= votes.sum(axis=1, keepdims=True)
        return votes


def _closeness(queries: Matrix, X: Matrix, neighbors: Indices) -> Matrix:
    """Weigh each query's neighbours by 1 / distance; those at no distance take all the weight."""
    distances = np.column_stack([np.linalg.norm(X[each] - queries, axis=1) for each in neighbors.T])
    exact = distances == 0
    return np.where(exact.any(axis=1, keepdims=True), exact, 1 / np.where(exact, 1.0, distances))
