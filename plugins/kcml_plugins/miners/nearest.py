"""Doublets and triplets of each row's nearest rows, in its own class and in the others."""

import numpy as np

from kcml_framework.extend import (
    Doublets,
    Indices,
    Matrix,
    Miner,
    Triplets,
    parameters,
    require_memory,
)
from kcml_framework.support.arrays import neighbor_pairs
from kcml_framework.support.checks import Count


@parameters
class NearestMiner(Miner):
    """Mines each row's ``n_similar`` nearest rows of its class and ``n_dissimilar`` of others."""

    n_similar: Count = 2
    n_dissimilar: Count = 2

    def neighbors_wanted(self) -> tuple[int, int]:
        return self.n_similar, self.n_dissimilar

    def neighbors(self, X: Matrix, y: Indices) -> tuple[Indices, Indices]:
        """Return the two lists of each row, nearest first, with -1 where there are too few."""
        sizes = np.bincount(y)
        n_similar = min(self.n_similar, int(sizes.max()) - 1)
        return self.backend.class_neighbors(
            X, y, n_similar, min(self.n_dissimilar, len(y) - int(sizes.min()))
        )


def doublets_of(similar: Indices, dissimilar: Indices) -> Doublets:
    """Pair each row with each of its neighbours."""
    near = neighbor_pairs(similar)
    far = neighbor_pairs(dissimilar)
    return Doublets(np.concatenate([near, far]), np.arange(len(near) + len(far)) < len(near))


def triplets_of(similar: Indices, dissimilar: Indices) -> Triplets:
    """Join each row with every choice of one similar and one dissimilar neighbour."""
    count = similar.size * dissimilar.shape[1]
    require_memory(80 * count, f"Listing {count:,} triplets", "Mine fewer neighbours.")
    anchors = np.arange(len(similar))[:, None, None]
    columns = np.broadcast_arrays(anchors, similar[:, :, None], dissimilar[:, None, :])
    present = (columns[1] >= 0) & (columns[2] >= 0)
    return Triplets(np.column_stack([column[present] for column in columns]))


class NearestDoublets(NearestMiner):
    """Pair each row with its ``n_similar`` nearest of its class and ``n_dissimilar`` of others."""

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Doublets:
        return doublets_of(*self.neighbors(X, y))


class NearestTriplets(NearestMiner):
    """Make ``n_similar * n_dissimilar`` triplets of each row and its nearest rows of both kinds."""

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Triplets:
        return triplets_of(*self.neighbors(X, y))
