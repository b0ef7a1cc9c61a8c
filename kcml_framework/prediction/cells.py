"""Cutting many cases into k-means cells, each of which has a model of the cases round it."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from kcml_framework.supervision.base import shuffled
from kcml_framework.support.arrays import (
    by_blocks,
    members_of,
    squared_lengths,
)
from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Indices, Matrix

#: Up to this many cases are one cell.
MOST_CASES = 3000
# A cell of more cases than this is split, at most so many times.
_LARGEST_CELL = 2000
_MOST_SPLITS = 10
_SAMPLE_PER_CELL = 50


class Layout(NamedTuple):
    """The size of the cells. A model file keeps it, since the predictions depend on it."""

    #: A cell has about so many cases of its own, and is fitted on these: its own, and the ones
    #: nearest to its edge.
    own: int = 200
    around: int = 500
    #: Those are sought in so many of the nearest cells.
    n_near: int = 24
    #: The steps of k-means.
    n_steps: int = 3


class Cells:
    """The cells of centred cases."""

    def __init__(self, cases: Matrix, layout: Layout) -> None:
        self._cases = cases
        self._layout = layout
        self._centres = cases[:1]
        if len(cases) > MOST_CASES:
            from sklearn.cluster import k_means

            count = len(cases) // layout.own
            sample = cases[shuffled(len(cases))[: _SAMPLE_PER_CELL * count]]
            settings = {"init": "random", "n_init": 1, "max_iter": layout.n_steps}
            # On several threads, the sums of k-means depend on which thread finishes first.
            with threadpool_limits(1, "openmp"):
                self._centres = k_means(sample, count, random_state=0, **settings)[0]
        self._homes, self._depths = self._nearest(cases)
        for _ in range(_MOST_SPLITS if len(cases) > MOST_CASES else 0):
            large = np.flatnonzero(np.bincount(self._homes) > _LARGEST_CELL)
            if not len(large):
                break
            parts = [cases[self._homes == cell][layout.own :: layout.own] for cell in large]
            self._centres = np.vstack([self._centres, *parts])
            self._homes, self._depths = self._nearest(cases)
        self._own = members_of(self._homes, len(self._centres))

    def of(self, rows: Matrix) -> list[tuple[int, Indices]]:
        """Return each cell that holds some of these rows, with their numbers."""
        parts = members_of(self._nearest(rows)[0])
        return [(cell, part) for cell, part in enumerate(parts) if len(part)]

    def members(self, cell: int) -> Indices:
        """Return the cases that a cell's model is fitted on."""
        centre = self._centres[cell]
        _, around, n_near, _ = self._layout
        gaps = np.linalg.norm(self._centres - centre, axis=1)
        parts = [self._own[each] for each in np.argsort(gaps, kind="stable")[:n_near]]
        near = np.concatenate(parts)
        homes = self._homes[near]
        # A cell at a time, the cases stay in the cache.
        products = np.concatenate([self._cases[part] @ centre for part in parts])
        # Twice each case's distance from the plane between its own cell and this one.
        margins = centre @ centre - 2 * products - self._depths[near]
        margins /= np.maximum(gaps[homes], NEGLIGIBLE)
        return np.union1d(near[np.argsort(margins)[:around]], self._own[cell])

    def _nearest(self, rows: Matrix) -> tuple[Indices, Matrix]:
        """Return each row's nearest centre, and their squared distance less the row's square."""
        lengths = squared_lengths(self._centres)

        def nearest(block: Matrix) -> Matrix:
            depths = lengths - 2 * (block @ self._centres.T)
            return np.column_stack([depths.argmin(axis=1), depths.min(axis=1)])

        cells, depths = by_blocks(nearest, rows, np.float64).T
        return cells.astype(np.int64), depths
