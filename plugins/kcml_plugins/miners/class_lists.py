"""The lists of NCA and MCML."""

from functools import cached_property

import numpy as np

from kcml_framework.extend import Indices, Lists, Matrix
from kcml_framework.support.arrays import other_rows
from kcml_plugins.miners._candidates import PARTS, Candidates, ListMiner, near_and_sampled
from kcml_plugins.miners._nearest import doublets_of


class ClassLists(ListMiner):
    """Give each row a list of the others, in which its classmates are equally relevant.

    Up to 1,024 rows all are listed. Beyond that a list has 36, or ``n_candidates``, and is made
    again as the metric moves: a sixth are the nearest classmates, half the nearest of other
    classes, and a sixth of each kind is drawn at random to stand for the rest.
    """

    usual = 36

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> "ClassCandidates":
        unit = doublets_of(*self.backend.class_neighbors(X, y, 1, 1))
        return ClassCandidates(y, self.width(len(y)), unit, self.backend, random.randint(2**31))


class ClassCandidates(Candidates):
    """The lists of labelled rows. A row alone in its class is the anchor of none."""

    @cached_property
    def _anchors(self) -> Indices:
        return np.flatnonzero(np.bincount(self.y)[self.y] > 1)

    def whole(self) -> Lists:
        y, anchors = self.y, self._anchors[:, None]
        others = other_rows(len(y))[self._anchors]
        return Lists(np.hstack([anchors, others]), y[others] == y[anchors])

    def near(self, mapped: Matrix, seed: int) -> Lists:
        y, anchors, part = self.y, self._anchors, max(self._width // PARTS, 1)
        random = np.random.RandomState([self._seed, seed])
        n_others = max(self._width - 3 * part, 1)
        similar, dissimilar = self.backend.class_neighbors(mapped[: len(y)], y, part, n_others)
        # In the rows sorted by class, a pool is a range less one row, or all rows less a range.
        order = np.argsort(y, kind="stable")
        places = np.argsort(order)
        sizes = np.bincount(y)[y[anchors]]
        start, own = np.searchsorted(y[order], y[anchors])[:, None], places[anchors, None]
        near = places[similar[anchors]]
        mates, mate_counts = near_and_sampled(near - start - (near > own), sizes - 1, part, random)
        near = places[dissimilar[anchors]]
        others, counts = near_and_sampled(
            near - sizes[:, None] * (near >= start), len(y) - sizes, part, random
        )
        mates += start + (mates + start >= own)
        others += sizes[:, None] * (others >= start)
        relevance, counts = np.hstack([mate_counts, 0 * counts]), np.hstack([mate_counts, counts])
        return Lists(order[np.hstack([own, mates, others])], relevance, counts)
