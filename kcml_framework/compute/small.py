"""The products and the search in plain NumPy, for data so small that compiling would be most of it.

Which way is taken depends on sizes alone, so a fit is the same whatever has been compiled before.
"""

import numpy as np
from scipy.spatial.distance import cdist

from kcml_framework.compute.geometry import Geometry
from kcml_framework.support.arrays import (
    pair_differences,
    squared_lengths,
    symmetric_part,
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


class DenseGeometry(Geometry):
    """The products from the pairs' differences, which it holds."""

    def __init__(self, X: Matrix, pairs: Indices) -> None:
        self._Z = pair_differences(X, pairs)

    def distances(self, M: Matrix) -> Vector:
        return np.einsum("pf,pf->p", self._Z @ M, self._Z)

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._Z @ L.T
        return squared_lengths(mapped)

    def scatter(self, weights: Vector) -> Matrix:
        return symmetric_part(self._Z.T * weights @ self._Z)

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        return L @ self._Z.T * weights @ self._Z

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        return self._Z**2 @ diagonal

    def diagonal_scatter(self, weights: Vector) -> Vector:
        return weights @ self._Z**2
