"""Similar pairs alone whose rows are each other's nearest, as the records of one thing are.

A random pair is no test of such a match, since nearly every one is far apart. What can be taken for
a row's twin is its nearest other row, its rival. So rivals are the dissimilar pairs, and the score
is how often the twin comes first. Among classes the nearest rows are mostly alike, and so cannot
serve.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.supervision.base import Rating, rated_rows
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.given import Given, Retrieved
from kcml_framework.support.arrays import positive_or
from kcml_framework.support.types import Indices, Matrix

# Pairs are twins if this share of their rows have their match nearest. In a class of five rows it
# would be a quarter. With fewer rows than the second number, that could be chance.
_LEAST_FOUND = 1 / 3
_FEWEST_ROWS = 20


class Twins(Retrieved):
    """Pairs of rows that match."""

    measure = "share of the marked rows that have their match nearest"

    def describe(self) -> str:
        return f"{self.size:,} matching pairs"

    def error_name(self, scoring: str, k: int) -> str:
        usual = super().error_name(scoring, k)
        return "share whose match is not nearest" if scoring == "accuracy" else usual

    def completed(self, X: Matrix | None = None) -> Given:
        """Return the matches with each row's rivals in X, as dissimilar pairs."""
        if X is None:
            return super().completed()
        rows = np.unique(self.constraints.indices)
        things = self.linked()
        # A row's nearest are enough to hold all of its matches, and two rivals.
        counts = np.bincount(things)[things[rows], None] + 1
        near = _nearest(X, rows, counts.max())
        rivals = (things[near] != things[rows, None]) & (np.arange(near.shape[1]) < counts)
        return self._with_dissimilar(np.column_stack([rows[np.nonzero(rivals)[0]], near[rivals]]))

    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        rows = np.unique(self.constraints.indices)
        return self._found(X, rows[rated_rows(len(rows))], backend)

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        return [self._found(X, np.unique(self.tested(fold).indices))] * len(ks)

    def scores(self, X: Matrix, fold: Fold, ks: Sequence[int], scoring: str) -> list[Rating]:
        if scoring == self.scorings[0]:
            return self.held_out(X, fold, ks)
        return Twins(self.tested(fold), self.n_rows).completed(X).scores(X, fold, ks, scoring)

    def _found(self, X: Matrix, rows: Indices, backend: Backend | None = None) -> Rating:
        things = self.linked()
        nearest = _nearest(X, rows, 1, backend)[:, 0]
        return Rating.of(things[nearest] == things[rows], things[rows])


def _nearest(X: Matrix, rows: Indices, k: int, backend: Backend | None = None) -> Indices:
    """Return each of these rows' nearest others."""
    return backend_for(backend).nearest_neighbors(X[rows], X, min(k, len(X) - 1), rows)


def with_twins_known(supervision: Any, X: Matrix) -> Any:
    """Return similar pairs alone as :class:`Twins`, if they are so as given or standardised."""
    plain = type(supervision) is Given and supervision.only_similar
    if not plain or len(np.unique(supervision.constraints.indices)) < _FEWEST_ROWS:
        return supervision
    twins = Twins(supervision.constraints, supervision.n_rows)
    scaled = (X / each for each in (1.0, positive_or(X.std(axis=0), 1.0)))
    few = np.bincount(twins.linked()).max() <= _FEWEST_ROWS
    return (
        twins
        if few and any(twins.rate(rows).value >= _LEAST_FOUND for rows in scaled)
        else supervision
    )
