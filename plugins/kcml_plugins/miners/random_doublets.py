"""Doublets drawn from all pairs."""

from typing import Annotated

import numpy as np

from kcml_framework.extend import Doublets, Indices, Matrix, Miner, parameters
from kcml_framework.supervision.classes import draw_pairs
from kcml_framework.support.checks import at_least


@parameters
class RandomDoublets(Miner):
    """Draw ``n_pairs`` pairs, half from the similar pairs and half from the dissimilar ones.

    The default is four for each row, and at least 2,000. Pairs are drawn with replacement. No
    class gives more similar pairs than one of twice the median size would.
    """

    n_pairs: Annotated[int | None, at_least(2, optional=True)] = None

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Doublets:
        return draw_pairs(y, self.n_pairs, random)
