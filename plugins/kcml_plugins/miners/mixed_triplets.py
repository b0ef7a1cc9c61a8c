"""Triplets for retrieval."""

import numpy as np

from kcml_framework.extend import Indices, Matrix, Triplets
from kcml_plugins.miners.nearest import NearestMiner, triplets_of


class MixedTriplets(NearestMiner):
    """Make triplets of ``n_similar`` random classmates and the ``n_dissimilar`` nearest others.

    Random similar rows draw a whole class together, as retrieval needs; nearest ones only tidy each
    row's neighbourhood, which is all that k-NN needs.
    """

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Triplets:
        counts = np.bincount(y)
        _, dissimilar = self.backend.class_neighbors(
            X, y, 0, min(self.n_dissimilar, len(y) - int(counts.min()))
        )
        # Shuffle each class into a ring, and give each row those that follow it.
        order = np.lexsort([random.permutation(len(y)), y])
        places = np.argsort(order)[:, None]
        starts = (np.cumsum(counts) - counts)[y, None]
        steps = np.arange(1, min(self.n_similar + 1, counts.max()))
        sizes = counts[y, None]
        similar = order[starts + (places - starts + steps) % sizes]
        return triplets_of(np.where(steps < sizes, similar, -1), dissimilar)
