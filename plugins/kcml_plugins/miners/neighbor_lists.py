"""The lists of MLKR."""

from typing import Any

import numpy as np

from kcml_framework.extend import Doublets, Indices, Lists, Matrix, TargetLists
from kcml_framework.support.arrays import neighbor_pairs, other_rows
from kcml_plugins.miners._candidates import PARTS, Candidates, ListMiner, near_and_sampled

# The distances to this many neighbours set the unit, and so how many rows a first guess averages.
_UNIT_NEIGHBORS = 5


class NeighborLists(ListMiner):
    """Give each row a list of the others, with the differences of their numeric targets.

    Up to 1,024 rows all are listed. Beyond that a list has 48, or ``n_candidates``, and is made
    again as the metric moves: the nearest rows, and a sixth drawn at random to stand for the rest.
    """

    takes = "target"
    usual = 48

    def mine(self, X: Matrix, y: Any, random: np.random.RandomState) -> "TargetCandidates":
        rows = np.arange(len(y))
        pairs = neighbor_pairs(self.backend.nearest_neighbors(X, X, _UNIT_NEIGHBORS, excluded=rows))
        unit = Doublets(pairs, np.ones(len(pairs), bool))
        return TargetCandidates(y, self.width(len(y)), unit, self.backend, random.randint(2**31))


class TargetCandidates(Candidates):
    """The lists of rows that have a numeric target."""

    kind = TargetLists

    def whole(self) -> Lists:
        return self._lists(other_rows(len(self.y)), None)

    def near(self, mapped: Matrix, seed: int) -> Lists:
        rows = np.arange(len(self.y))
        part = max(self._width // PARTS, 1)
        X = mapped[: len(rows)]
        own = rows[:, None]
        near = self.backend.nearest_neighbors(X, X, max(self._width - part, 1), excluded=rows)
        sizes = np.full(len(rows), len(rows) - 1)
        random = np.random.RandomState([self._seed, seed])
        others, counts = near_and_sampled(near - (near > own), sizes, part, random)
        return self._lists(others + (others >= own), counts)

    def _lists(self, others: Indices, counts: Matrix | None) -> Lists:
        differences = self.y[others] - self.y[:, None]
        return TargetLists(np.column_stack([np.arange(len(others)), others]), differences, counts)
