"""The two heavy products over a list of pairs: their distances, and their weighted scatter.

Neither forms the pairs' differences as one array. Each costs one product of X with a d × d matrix,
and O(d) for each pair.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from kcml_framework.support.arrays import Indices, Matrix, Vector, blocks, symmetric_part
from kcml_framework.support.jit import kernel
from kcml_framework.support.resources import current_device, parallel_map, parallel_run
from kcml_framework.support.tensors import block_entries, to_device

# Waking a thread pays only for a millisecond or more of work: this many entries of X gathered, or
# this many multiplications, of which gathering an entry costs about 16.
_TASK_ENTRIES = 2**21
_TASK_PRODUCTS = 16 * _TASK_ENTRIES
# Fewer rows than this make a poor matrix product.
_TASK_ROWS = 2048


class Geometry(ABC):
    """Distances and scatter of fixed pairs of rows."""

    @abstractmethod
    def distances(self, M: Matrix) -> Vector:
        """Return ``z @ M @ z`` for the difference z of each pair."""

    @abstractmethod
    def factor_distances(self, L: Matrix) -> Vector:
        """Return the distances under ``M = L.T @ L``, faster and never negative."""

    @abstractmethod
    def scatter(self, weights: Vector) -> Matrix:
        """Return the sum of ``weight * outer(z, z)`` over the pairs."""


def pair_geometry(X: Matrix, pairs: Indices) -> Geometry:
    """Return the geometry of these pairs of rows, on the device of the current fit."""
    if pairs.size < len(X):
        used, places = np.unique(pairs, return_inverse=True)
        X, pairs = X[used], places.reshape(pairs.shape)
    X, pairs = np.ascontiguousarray(X, np.float64), np.ascontiguousarray(pairs, np.int64)
    return _DeviceGeometry(X, pairs) if current_device() else _NativeGeometry(X, pairs)


def squared_distances(X: Matrix, pairs: Indices) -> Vector:
    """Return the squared Euclidean distance of each pair of rows."""
    X = np.ascontiguousarray(X, np.float64)
    return _pair_products(X, X, np.ascontiguousarray(pairs, np.int64))


def _pair_products(left: Matrix, right: Matrix, pairs: Indices) -> Vector:
    products = np.empty(len(pairs))
    parallel_run(
        lambda block: _products_kernel(left, right, pairs[block], products[block]),
        blocks(len(pairs), _TASK_ENTRIES // left.shape[1]),
    )
    return products


class _NativeGeometry(Geometry):
    def __init__(self, X: Matrix, pairs: Indices) -> None:
        self._X, self._pairs = X, pairs
        row_cost = X.shape[1] * (X.shape[1] + 16 * len(pairs) // max(len(X), 1))
        self._row_blocks = blocks(len(X), max(_TASK_ROWS, _TASK_PRODUCTS // row_cost))

    def distances(self, M: Matrix) -> Vector:
        return _pair_products(self._X, self._times(M), self._pairs)

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._times(L.T)
        return _pair_products(mapped, mapped, self._pairs)

    def scatter(self, weights: Vector) -> Matrix:
        X, (starts, partners, numbers) = self._X, self._adjacency
        weights = np.ascontiguousarray(weights, np.float64)

        def share(block: slice) -> Matrix:
            pulls = _pulls_kernel(X, starts, partners, numbers, weights, block.start, block.stop)
            return X[block].T @ pulls

        empty = np.zeros((X.shape[1], X.shape[1]))
        return symmetric_part(sum(parallel_map(share, self._row_blocks), empty))

    @cached_property
    def _adjacency(self) -> tuple[Indices, Indices, Indices]:
        return _adjacency_kernel(self._pairs, len(self._X))

    def _times(self, matrix: Matrix) -> Matrix:
        product = np.empty((len(self._X), matrix.shape[1]))
        parallel_run(
            lambda block: np.matmul(self._X[block], matrix, out=product[block]), self._row_blocks
        )
        return product


class _DeviceGeometry(Geometry):
    """The rows and pairs stay on the device; only M and one number a pair cross over."""

    def __init__(self, X: Matrix, pairs: Indices) -> None:
        self._X, self._first, self._second = map(to_device, (X, pairs[:, 0], pairs[:, 1]))
        self._blocks = blocks(len(pairs), block_entries() // X.shape[1])

    def distances(self, M: Matrix) -> Vector:
        return self._products(self._X, self._X @ to_device(M, self._X.device))

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._X @ to_device(L.T, self._X.device)
        return self._products(mapped, mapped)

    def scatter(self, weights: Vector) -> Matrix:
        # Summing the differences directly, with no scatter-add, keeps a GPU's result repeatable.
        amounts = to_device(weights, self._X.device)
        total = self._X.new_zeros((self._X.shape[1],) * 2)
        for block in self._blocks:
            live = amounts[block].nonzero()[:, 0] + block.start
            differences = self._X[self._first[live]] - self._X[self._second[live]]
            total.addmm_(differences.T, differences * amounts[live, None])
        return symmetric_part(total.cpu().numpy())

    def _products(self, left: Any, right: Any) -> Vector:
        products = self._X.new_empty(len(self._first))
        for block in self._blocks:
            first, second = self._first[block], self._second[block]
            differences = left[first] - left[second]
            others = differences if right is left else right[first] - right[second]
            products[block] = (differences * others).sum(dim=1)
        return np.asarray(products.cpu().numpy())


@kernel
def _products_kernel(left: Matrix, right: Matrix, pairs: Indices, products: Vector) -> None:
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        total = 0.0
        for feature in range(left.shape[1]):
            total += (left[first, feature] - left[second, feature]) * (
                right[first, feature] - right[second, feature]
            )
        products[pair] = total


@kernel
def _adjacency_kernel(pairs: Indices, n_rows: int) -> tuple[Indices, Indices, Indices]:
    """List, row by row, the other row and the number of each pair that the row is in."""
    starts = np.zeros(n_rows + 1, np.int64)
    for end in pairs.ravel():
        starts[end + 1] += 1
    for row in range(n_rows):
        starts[row + 1] += starts[row]
    places = starts.copy()
    partners, numbers = np.empty(pairs.size, np.int64), np.empty(pairs.size, np.int64)
    for pair in range(len(pairs)):
        for side in range(2):
            row = pairs[pair, side]
            partners[places[row]], numbers[places[row]] = pairs[pair, 1 - side], pair
            places[row] += 1
    return starts, partners, numbers


@kernel
def _pulls_kernel(
    X: Matrix,
    starts: Indices,
    partners: Indices,
    numbers: Indices,
    weights: Vector,
    top: int,
    bottom: int,
) -> Matrix:
    """Return these rows of (the weighted graph's Laplacian) @ X."""
    pulls = np.zeros((bottom - top, X.shape[1]))
    for row in range(top, bottom):
        own, pull = X[row], pulls[row - top]
        for place in range(starts[row], starts[row + 1]):
            weight = weights[numbers[place]]
            if weight != 0.0:
                partner = X[partners[place]]
                for feature in range(len(own)):
                    pull[feature] += weight * (own[feature] - partner[feature])
    return pulls
