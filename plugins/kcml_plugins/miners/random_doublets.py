"""Doublets drawn from all pairs."""

import numpy as np

from kcml_framework.extend import Doublets, Indices, Matrix, Miner, check_count, parameters
from kcml_framework.supervision.classes import draw_pairs


@parameters
class RandomDoublets(Miner):
    """Draw ``n_pairs`` pairs, half from the similar pairs and half from the dissimilar ones.

    The default is four for each row, and at least 2,000. Pairs are drawn with replacement. No
    class gives more similar pairs than one of twice the median size would.
    """

    n_pairs: int | None = None

    def validate(self) -> None:
        check_count("n_pairs", self.n_pairs, least=2, optional=True)

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Doublets:
        return draw_pairs(y, self.n_pairs, random)
