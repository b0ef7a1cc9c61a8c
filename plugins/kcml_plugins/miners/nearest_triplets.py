"""The paper's triplets."""

import numpy as np

from kcml_framework.extend import Indices, Matrix, Triplets
from kcml_plugins.miners._nearest import NearestMiner, triplets_of


class NearestTriplets(NearestMiner):
    """Make ``n_similar * n_dissimilar`` triplets of each row and its nearest rows of both kinds."""

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Triplets:
        return triplets_of(*self.neighbors(X, y))
