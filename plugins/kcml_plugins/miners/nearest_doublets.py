"""The paper's doublets."""

import numpy as np

from kcml_framework.extend import Doublets, Indices, Matrix
from kcml_plugins.miners._nearest import NearestMiner, doublets_of


class NearestDoublets(NearestMiner):
    """Pair each row with its ``n_similar`` nearest of its class and ``n_dissimilar`` of others."""

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Doublets:
        return doublets_of(*self.neighbors(X, y))
