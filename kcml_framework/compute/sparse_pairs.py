"""The products over pairs that differ in few features, as neighbours in a one-hot table do.

A pair that differs in k features costs k², whatever the width of the table.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from kcml_framework.compute.geometry import Geometry, SparseDifferences
from kcml_framework.compute.jit import kernel
from kcml_framework.compute.native_geometry import NativeGeometry
from kcml_framework.support.arrays import blocks, evenly_spaced, pair_differences
from kcml_framework.support.linalg import symmetric_part
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.types import Indices, Matrix, Vector

# Meeting an entry of M takes about as long as this many multiplications of a dense product in
# float32, and as gathering one feature of a pair does there. A pair costs this many entries more.
_SLOWNESS = 16
_HANDLING = 36
# At most this many evenly spaced pairs are looked at, to choose.
_SAMPLE = 512
_TASK_PAIRS = 2**14
# A factor this many times as wide as it is high is not worth multiplying out.
_THIN = 4


def differ_sparsely(X: Matrix, pairs: Indices) -> bool:
    """Say whether visiting the features in which the pairs differ beats the dense products."""
    size = X.shape[1]
    rows_a_pair = min(len(X) / max(len(pairs), 1), 1)
    allowance = size**2 * rows_a_pair / _SLOWNESS + size - _HANDLING
    if allowance <= 0 or not len(pairs):
        return False
    counts = np.count_nonzero(pair_differences(X, evenly_spaced(pairs, _SAMPLE)), axis=1)
    return bool(np.mean(counts**2) <= allowance)


class SparseGeometry(NativeGeometry):
    """The products with a whole M from each pair's non-zero differences, always in float64."""

    @cached_property
    def sparse_differences(self) -> SparseDifferences:  # type: ignore[override]
        rows = sparse.csr_array(self._X, dtype=np.float64)
        parts = (self._pairs[block] for block in self._pair_blocks)
        table = sparse.vstack([rows[each[:, 0]] - rows[each[:, 1]] for each in parts])
        return SparseDifferences(table.indptr, table.indices.astype(np.uint32), table.data)

    def rough(self, X: Matrix) -> Geometry:
        return self

    def factor_distances(self, L: Matrix) -> Vector:
        if L.shape[1] > _THIN * len(L):
            return super().factor_distances(L)
        return np.maximum(self.distances(L.T @ L), 0.0)

    def distances(self, M: Matrix) -> Vector:
        distances = np.empty(len(self._pairs))
        differences = self.sparse_differences
        M = np.ascontiguousarray(symmetric_part(M), np.float64)
        parallel_run(
            lambda block: _distances_kernel(differences, M, block.start, distances[block]),
            blocks(len(distances), _TASK_PAIRS),
        )
        return distances

    def scatter(self, weights: Vector) -> Matrix:
        amounts = np.ascontiguousarray(weights, np.float64)
        size = self._X.shape[1]
        differences = self.sparse_differences
        shares = parallel_map(
            lambda block: _scatter_kernel(differences, amounts[block], block.start, size),
            blocks(len(amounts), max(_TASK_PAIRS, size**2 // 4)),
        )
        lower = sum(shares, np.zeros((size, size)))
        return lower + np.tril(lower, -1).T


@kernel
def sparse_distance(M: Matrix, features: Indices, values: Vector) -> float:
    """Return ``z @ M @ z`` from M's lower triangle, where z has these values in rising features."""
    total = 0.0
    for one in range(len(features)):
        row = M[features[one]]
        product = row[features[one]] * values[one] / 2
        for other in range(one):
            product += row[features[other]] * values[other]
        total += product * values[one]
    return 2 * total


@kernel
def add_sparse_outer(M: Matrix, features: Indices, values: Vector, weight: float) -> None:
    """Add ``weight * outer(z, z)`` to M's lower triangle, for z as in :func:`sparse_distance`."""
    for one in range(len(features)):
        row = M[features[one]]
        amount = weight * values[one]
        for other in range(one + 1):
            row[features[other]] += amount * values[other]


@kernel
def _distances_kernel(pairs: SparseDifferences, M: Matrix, top: int, distances: Vector) -> None:
    starts, features, values = pairs
    for place in range(len(distances)):
        start = starts[top + place]
        stop = starts[top + place + 1]
        distances[place] = sparse_distance(M, features[start:stop], values[start:stop])


@kernel
def _scatter_kernel(pairs: SparseDifferences, weights: Vector, top: int, size: int) -> Matrix:
    starts, features, values = pairs
    lower = np.zeros((size, size))
    for place in range(len(weights)):
        if weights[place] != 0.0:
            start = starts[top + place]
            stop = starts[top + place + 1]
            add_sparse_outer(lower, features[start:stop], values[start:stop], weights[place])
    return lower
