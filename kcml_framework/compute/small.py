"""The products and the search in plain NumPy, for data so small that compiling would be most of it.

Which way is taken depends on sizes alone, so a fit is the same whatever has been compiled before.
"""

import numpy as np
from scipy.spatial.distance import cdist

from kcml_framework.compute.geometry import PlainGeometry
from kcml_framework.support.arrays import (
    pair_differences,
)
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

#: Work that needs arrays of at most this many entries is done here.
MOST_ENTRIES = 2**16
#: Distances that agree to 37 bits are ties, so that scaling does not reorder equal ones.
DROPPED_BITS = 16


def is_small(n_entries: int) -> bool:
    """Say whether work over this many entries is to be done without a compiled loop."""
    return n_entries <= MOST_ENTRIES


def rounded(distances: Matrix) -> Matrix:
    """Return float64 distances without their last bits."""
    bits = distances.view(np.int64) + (1 << (DROPPED_BITS - 1))
    return (bits >> DROPPED_BITS << DROPPED_BITS).view(np.float64)


def nearest_allowed(queries: Matrix, X: Matrix, wanted: list[tuple[Mask, int]]) -> list[Indices]:
    """For each mask and k, list each query's k nearest allowed rows, with -1 for too few."""
    distances = rounded(cdist(queries, X, "sqeuclidean"))
    found = []
    for allowed, k in wanted:
        left = np.where(allowed, distances, np.inf)
        own = np.arange(len(queries))
        nearest = np.full((len(queries), k), -1)
        for place in range(min(k, len(X))):
            best = left.argmin(axis=1)
            nearest[:, place] = np.where(np.isfinite(left[own, best]), best, -1)
            left[own, best] = np.inf
        found.append(nearest)
    return found


class DenseGeometry(PlainGeometry):
    """The products from the pairs' differences, which it holds in place of the rows."""

    def __init__(self, X: Matrix, pairs: Indices) -> None:
        self._X = pair_differences(X, pairs)

    def _products(self, left: Matrix, right: Matrix) -> Vector:
        return np.einsum("pf,pf->p", left, right)

    def _pulls(self, mapped: Matrix, weights: Vector) -> Matrix:
        return mapped * weights[:, None]
