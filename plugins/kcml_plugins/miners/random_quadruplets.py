"""LSML's quadruplets."""

import numpy as np

from kcml_framework.extend import Indices, Matrix, Miner, Quadruplets, parameters
from kcml_framework.supervision.classes import draw_pairs
from kcml_framework.support.checks import OptionalCount


@parameters
class RandomQuadruplets(Miner):
    """Draw ``n_quadruplets``, each a random similar pair and a random dissimilar one.

    The pairs are those of :class:`RandomDoublets`; the default is two quadruplets for each row, and
    at least 1,000.
    """

    n_quadruplets: OptionalCount = None

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Quadruplets:
        pairs = draw_pairs(y, self.n_quadruplets and 2 * self.n_quadruplets, random)
        return Quadruplets(np.hstack([pairs.indices[pairs.similar], pairs.indices[~pairs.similar]]))
