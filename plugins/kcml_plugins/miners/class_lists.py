"""The lists of labelled rows, as NCA, MCML and SupCon take them."""

from functools import cached_property

import numpy as np

from kcml_framework.extend import Indices, Lists, Matrix
from kcml_framework.support.arrays import other_rows, sort_by_class
from kcml_plugins.miners._candidates import PARTS, Candidates, ListMiner, near_and_sampled
from kcml_plugins.miners.nearest import doublets_of


class ClassLists(ListMiner):
    """Give each row a list of the others, in which its classmates are equally relevant.

    Up to 1,024 rows all are listed. Beyond that a list has 36, or ``n_candidates``, and is made
    again as the metric moves: a sixth are the nearest classmates, half the nearest of other
    classes, and a sixth of each kind is drawn at random to stand for the rest.
    """

    usual = 36
    #: A list has this many parts. Of those, so many are the nearest classmates, random classmates,
    #: and random rows of other classes. The rest are the nearest of other classes.
    n_parts = PARTS
    shares = (1, 1, 1)
    #: Whether the nearest rows are sought again for each list.
    searches_again = True

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> "ClassCandidates":
        width = self.width(len(y))
        n_near, n_mates, n_far = (max(width * share // self.n_parts, 1) for share in self.shares)
        n_nearest = n_near, max(width - n_near - n_mates - n_far, 1)
        kept = not self.searches_again and width < len(y) - 1
        found = self.backend.class_neighbors(X, y, *(n_nearest if kept else (1, 1)))
        unit = doublets_of(*(rows[:, :1] for rows in found))
        lists = ClassCandidates(y, width, unit, self.backend, random.randint(2**31))
        lists.n_nearest = n_nearest
        lists.n_random = (n_mates, n_far)
        lists.nearest = found if kept else None
        return lists


class BroadLists(ClassLists):
    """Give each row a list of the others that is mostly a random sample, as suits cosines.

    Up to 1,024 rows all are listed. Beyond that a list has 96, or ``n_candidates``. Of those, 4 are
    the nearest classmates and 16 the nearest of other classes, before any learning. The rest stand
    for all other rows, and are drawn again for each round: 20 classmates, and 56 of other classes.
    """

    usual = 96
    n_parts = 24
    shares = (1, 5, 14)
    searches_again = False


class ClassCandidates(Candidates):
    """The lists of labelled rows. A row alone in its class is the anchor of none."""

    #: How many classmates and rows of other classes a list has, of the nearest and at random.
    n_nearest: tuple[int, int]
    n_random: tuple[int, int]
    #: The nearest of both kinds, if they are not to be sought again.
    nearest: tuple[Indices, Indices] | None

    @cached_property
    def _anchors(self) -> Indices:
        return np.flatnonzero(np.bincount(self.y)[self.y] > 1)

    def whole(self) -> Lists:
        y = self.y
        anchors = self._anchors[:, None]
        others = other_rows(len(y))[self._anchors]
        return Lists(np.hstack([anchors, others]), y[others] == y[anchors])

    def near(self, mapped: Matrix, seed: int) -> Lists:
        y = self.y
        anchors = self._anchors
        n_mates, n_far = self.n_random
        random = np.random.RandomState([self._seed, seed])
        search = self.backend.class_neighbors
        similar, dissimilar = self.nearest or search(mapped[: len(y)], y, *self.n_nearest)
        # In the rows sorted by class, a pool is a range less one row, or all rows less a range.
        order, starts, ends = sort_by_class(y)
        places = np.argsort(order)
        sizes = (ends - starts)[places[anchors]]
        own = places[anchors, None]
        start = starts[own]
        near = places[similar[anchors]]
        mates, mate_counts = near_and_sampled(
            near - start - (near > own), sizes - 1, n_mates, random
        )
        near = places[dissimilar[anchors]]
        others, counts = near_and_sampled(
            near - sizes[:, None] * (near >= start), len(y) - sizes, n_far, random
        )
        mates += start + (mates + start >= own)
        others += sizes[:, None] * (others >= start)
        relevance = np.hstack([mate_counts, 0 * counts])
        counts = np.hstack([mate_counts, counts])
        return Lists(order[np.hstack([own, mates, others])], relevance, counts)
