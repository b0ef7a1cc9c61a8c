"""The two heavy products over a list of pairs: their distances, and their weighted scatter.

Neither forms the pairs' differences as one array. Each costs one product of X with M or its factor,
and O(d) for each pair; with a diagonal M, only the latter.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from kcml_framework.support.arrays import Indices, Matrix, Vector, blocks, symmetric_part
from kcml_framework.support.jit import kernel
from kcml_framework.support.resources import parallel_map, parallel_run

# Waking a thread pays only for half a millisecond of work: this many entries of X gathered, or
# this many multiplications, of which gathering an entry costs about 16.
_TASK_ENTRIES = 2**19
_TASK_PRODUCTS = 16 * _TASK_ENTRIES
# Fewer rows than this make a poor matrix product.
_TASK_ROWS = 1024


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

    @abstractmethod
    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        """Return ``L @ scatter(weights)``, without forming the scatter."""

    @abstractmethod
    def diagonal_distances(self, diagonal: Vector) -> Vector:
        """Return the distances under the diagonal matrix of these entries."""

    @abstractmethod
    def diagonal_scatter(self, weights: Vector) -> Vector:
        """Return the diagonal of the scatter."""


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


class NativeGeometry(Geometry):
    """The products in compiled loops and BLAS, on the fit's threads."""

    def __init__(self, X: Matrix, pairs: Indices) -> None:
        self._X, self._pairs = X, pairs
        row_cost = X.shape[1] * (X.shape[1] + 16 * len(pairs) // max(len(X), 1))
        self._row_blocks = blocks(len(X), max(_TASK_ROWS, _TASK_PRODUCTS // row_cost))
        self._pair_blocks = blocks(len(pairs), _TASK_ENTRIES // X.shape[1])
        self._last_mapped: tuple[Matrix, Matrix] | None = None

    def distances(self, M: Matrix) -> Vector:
        return _pair_products(self._X, self._times(M), self._pairs)

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._times(L.T)
        if len(L) < L.shape[1]:
            self._last_mapped = (L.copy(), mapped)
        return _pair_products(mapped, mapped, self._pairs)

    def scatter(self, weights: Vector) -> Matrix:
        return symmetric_part(self._pulled(self._X, weights))

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        # A gradient nearly always follows the distances at the same factor.
        last = self._last_mapped
        mapped = last[1] if last and np.array_equal(last[0], L) else self._times(L.T)
        return self._pulled(mapped, weights).T

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        distances, diagonal = np.empty(len(self._pairs)), np.ascontiguousarray(diagonal)
        parallel_run(
            lambda block: _weighted_kernel(self._X, diagonal, self._pairs[block], distances[block]),
            self._pair_blocks,
        )
        return distances

    def diagonal_scatter(self, weights: Vector) -> Vector:
        amounts = np.ascontiguousarray(weights, np.float64)
        shares = parallel_map(
            lambda block: _squares_kernel(self._X, self._pairs[block], amounts[block]),
            self._pair_blocks,
        )
        return sum(shares, np.zeros(self._X.shape[1]))

    def _pulled(self, mapped: Matrix, weights: Vector) -> Matrix:
        """Return ``X.T @ (the weighted graph's Laplacian) @ mapped``."""
        X, (starts, partners, numbers) = self._X, self._adjacency
        weights = np.ascontiguousarray(weights, np.float64)

        def share(block: slice) -> Matrix:
            pulls = _pulls_kernel(
                mapped, starts, partners, numbers, weights, block.start, block.stop
            )
            return X[block].T @ pulls

        return sum(parallel_map(share, self._row_blocks), np.zeros((X.shape[1], mapped.shape[1])))

    @cached_property
    def _adjacency(self) -> tuple[Indices, Indices, Indices]:
        return adjacency(self._pairs, len(self._X))

    def _times(self, matrix: Matrix) -> Matrix:
        product = np.empty((len(self._X), matrix.shape[1]))
        parallel_run(
            lambda block: np.matmul(self._X[block], matrix, out=product[block]), self._row_blocks
        )
        return product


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
def _weighted_kernel(X: Matrix, diagonal: Vector, pairs: Indices, distances: Vector) -> None:
    for pair in range(len(pairs)):
        first, second = X[pairs[pair, 0]], X[pairs[pair, 1]]
        total = 0.0
        for feature in range(len(diagonal)):
            total += diagonal[feature] * (first[feature] - second[feature]) ** 2
        distances[pair] = total


@kernel
def _squares_kernel(X: Matrix, pairs: Indices, weights: Vector) -> Vector:
    totals = np.zeros(X.shape[1])
    for pair in range(len(pairs)):
        weight = weights[pair]
        if weight != 0.0:
            first, second = X[pairs[pair, 0]], X[pairs[pair, 1]]
            for feature in range(len(totals)):
                totals[feature] += weight * (first[feature] - second[feature]) ** 2
    return totals


@kernel
def adjacency(pairs: Indices, n_rows: int) -> tuple[Indices, Indices, Indices]:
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
    most = 0
    for row in range(top, bottom):
        most = max(most, starts[row + 1] - starts[row])
    live, amounts = np.empty(most + 3, np.int64), np.empty(most + 3)
    for row in range(top, bottom):
        count = 0
        for place in range(starts[row], starts[row + 1]):
            live[count], amounts[count] = partners[place], weights[numbers[place]]
            count += int(amounts[count] != 0.0)
        for spare in range(count, count + 3):
            live[spare], amounts[spare] = row, 0.0
        # Four partners at a time share the loads of the sum, and wait for memory together.
        own, pull = X[row], pulls[row - top]
        for at in range(0, count, 4):
            first, second = X[live[at]], X[live[at + 1]]
            third, fourth = X[live[at + 2]], X[live[at + 3]]
            one, two, three, four = amounts[at], amounts[at + 1], amounts[at + 2], amounts[at + 3]
            for feature in range(len(own)):
                value = own[feature]
                pull[feature] += (
                    one * (value - first[feature])
                    + two * (value - second[feature])
                    + three * (value - third[feature])
                    + four * (value - fourth[feature])
                )
    return pulls
