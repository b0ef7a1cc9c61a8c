"""Distances and scatter of pairs, in compiled loops and BLAS.

Neither forms the pairs' differences as one array. Each costs one product of X with M or its factor,
and O(d) for each pair; with a diagonal M, only the latter.
"""

from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from scipy import sparse

from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.jit import kernel
from kcml_framework.compute.small import is_small
from kcml_framework.support.arrays import blocks, contiguous_rows, pair_differences
from kcml_framework.support.linalg import symmetric_part
from kcml_framework.support.objects import copied
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.types import Indices, Matrix, Vector

# Waking a thread pays only for half a millisecond of work: this many entries of X gathered, or
# this many multiplications, of which gathering an entry costs about 16.
_TASK_ENTRIES = 2**19
_TASK_PRODUCTS = 16 * _TASK_ENTRIES
# Fewer rows than this make a poor matrix product.
_TASK_ROWS = 1024
# M is taken in strips of about this many columns, of which only the lower part is needed.
_STRIP = 128


def squared_distances(X: Matrix, pairs: Indices) -> Vector:
    """Return the squared Euclidean distance of each pair of rows."""
    return inner_products(X, pairs)


def inner_products(X: Matrix, ends: Indices) -> Vector:
    """Return the inner product of two differences: of the first two ends, and of the last two."""
    if is_small(len(ends) * X.shape[1]):
        first = pair_differences(X, ends)
        second = first if ends.shape[1] == 2 else pair_differences(X, ends[:, 2:])
        return np.einsum("ij,ij->i", first, second)
    X = contiguous_rows(X)
    ends = np.ascontiguousarray(ends, np.int64)
    left = None if ends.shape[1] == 2 else X
    return _add_products(np.zeros(len(ends)), ends, X, left, 0, np.float64(0))


def _add_products(totals: Vector, pairs: Indices, rows: Matrix, *others: Any) -> Vector:
    """Run ``_products_kernel`` on the fit's threads."""
    parallel_run(
        lambda block: _products_kernel(totals[block], pairs[block], rows, *others),
        blocks(len(pairs), _TASK_ENTRIES // max(rows.shape[1], 1)),
    )
    return totals


class NativeGeometry(Geometry):
    """The products in compiled loops and BLAS, on the fit's threads.

    They are in float64 even if X is in float32, with no temporary array larger than X.
    """

    def __init__(self, X: Matrix, pairs: Indices) -> None:
        self._X = X
        self._pairs = pairs
        size = X.shape[1]
        row_cost = size * (size + 16 * len(pairs) // max(len(X), 1))
        self._row_blocks = blocks(len(X), max(_TASK_ROWS, _TASK_PRODUCTS // row_cost))
        self._pair_blocks = blocks(len(pairs), _TASK_ENTRIES // size)
        self._last_mapped: tuple[Matrix, Matrix] | None = None
        self._zero: Any = np.float64(0)
        self._widest = ceil(size * X.itemsize / 8)
        self._strips = blocks(size, min(ceil(size / max(size // _STRIP, 1)), self._widest))

    def rough(self, X: Matrix) -> Geometry:
        return copied(
            self,
            _X=X if X.shape == self._X.shape else self._X.astype(np.float32),
            _zero=np.float32(0),
            _adjacency=self._adjacency,
            _last_mapped=None,
            _widest=self._X.shape[1],
        )

    def distances(self, M: Matrix) -> Vector:
        distances = np.zeros(len(self._pairs))
        for strip in self._strips:
            below = M[strip.stop :, strip] + M[strip, strip.stop :].T
            product = self._times(np.vstack([M[strip, strip], below]))
            _add_products(distances, self._pairs, product, self._X, strip.start, self._zero)
        return distances

    def factor_distances(self, L: Matrix) -> Vector:
        distances = np.zeros(len(self._pairs))
        for strip in blocks(len(L), self._widest):
            mapped = self._times(L[strip].T)
            _add_products(distances, self._pairs, mapped, None, 0, self._zero)
            if mapped.shape[1] == len(L) < L.shape[1]:
                self._last_mapped = (L.copy(), mapped)
            del mapped
        return distances

    def scatter(self, weights: Vector) -> Matrix:
        lower = self._pulled(self._X, weights, self._strips)
        for strip in self._strips:
            lower[strip.stop :, strip] *= 2
        return symmetric_part(lower)

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        # A gradient nearly always follows the distances at the same factor.
        last = self._last_mapped
        mapped = last[1] if last and np.array_equal(last[0], L) else self._times(L.T)
        return self._pulled(mapped, weights, [slice(0, len(L))]).T

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        distances = np.zeros(len(self._pairs))
        weights = np.ascontiguousarray(diagonal, np.float64)
        return _add_products(distances, self._pairs, self._X, weights, 0, np.float64(0))

    def diagonal_scatter(self, weights: Vector) -> Vector:
        amounts = np.ascontiguousarray(weights, np.float64)
        shares = parallel_map(
            lambda block: _squares_kernel(self._X, self._pairs[block], amounts[block]),
            self._pair_blocks,
        )
        return sum(shares, np.zeros(self._X.shape[1]))

    def _pulled(self, mapped: Matrix, weights: Vector, strips: list[slice]) -> Matrix:
        """Return the lower strips of ``X.T @ (the weighted graph's Laplacian) @ mapped``."""
        weights = np.ascontiguousarray(weights, np.float64)
        shape = (self._X.shape[1], mapped.shape[1])
        adjacency = self._adjacency
        zero = self._zero

        def share(block: slice) -> Matrix:
            pulls = np.zeros((block.stop - block.start, mapped.shape[1]), zero.dtype)
            add_pulls(mapped, *adjacency, weights, block.start, pulls)
            rows = self._X[block].astype(zero.dtype, copy=False)
            part = np.zeros(shape, zero.dtype)
            for strip in strips:
                np.matmul(rows[:, strip.start :].T, pulls[:, strip], out=part[strip.start :, strip])
            return part

        total = np.zeros(shape)
        for part in parallel_map(share, self._row_blocks):
            total += part
        return total

    @cached_property
    def _adjacency(self) -> tuple[Indices, Indices, Indices]:
        return adjacency(self._pairs, len(self._X))

    def _times(self, matrix: Matrix) -> Matrix:
        """Multiply the last columns of X, as many as the matrix has rows, by it."""
        matrix, X = matrix.astype(self._zero.dtype, copy=False), self._X[:, -len(matrix) :]
        product = np.empty((len(X), matrix.shape[1]), matrix.dtype)

        def multiply(block: slice) -> None:
            np.matmul(X[block].astype(matrix.dtype, copy=False), matrix, out=product[block])

        parallel_run(multiply, self._row_blocks)
        return product


@kernel
def _products_kernel(
    products: Vector, ends: Indices, right: Matrix, left: Any, start: int, zero: float
) -> None:
    """Add the inner products of differences in ``left``, from column ``start``, and in ``right``.

    The first two ends are rows of ``left``, and the last two of ``right``. If ``left`` is None, the
    differences in ``right`` are squared; if it is a vector, it weighs those squares. Sums have the
    type of ``zero``.
    """
    for pair in range(len(ends)):
        total = zero
        # Unsigned columns need no check for a negative index, so the loop is vectorised.
        for at in range(np.uint64(right.shape[1])):
            step = type(zero)(right[ends[pair, -2], at]) - right[ends[pair, -1], at]
            if left is None:
                total += step * step
            elif left.ndim == 1:
                total += step * step * left[at]
            else:
                own = np.uint64(start) + at
                total += step * (type(zero)(left[ends[pair, 0], own]) - left[ends[pair, 1], own])
        products[pair] += total


@kernel
def _squares_kernel(X: Matrix, pairs: Indices, weights: Vector) -> Vector:
    totals = np.zeros(X.shape[1])
    for pair in range(len(pairs)):
        weight = weights[pair]
        if weight != 0.0:
            first = X[pairs[pair, 0]]
            second = X[pairs[pair, 1]]
            for feature in range(len(totals)):
                totals[feature] += weight * (np.float64(first[feature]) - second[feature]) ** 2
    return totals


def adjacency(pairs: Indices, n_rows: int) -> tuple[Indices, Indices, Indices]:
    """List, row by row, the other row and the number of each pair that the row is in."""
    narrow = np.int32 if max(pairs.size, n_rows) < 2**31 else np.int64
    parts = (pairs[:, ::-1], pairs, np.arange(0, pairs.size + 1, 2))
    table = sparse.csr_array(
        tuple(part.astype(narrow).ravel() for part in parts), (len(pairs), n_rows)
    )
    by_row = table.tocsc()
    return by_row.indptr, by_row.data, by_row.indices


@kernel
def add_pulls(
    X: Matrix,
    starts: Indices,
    partners: Indices,
    numbers: Indices,
    weights: Vector,
    top: int,
    pulls: Matrix,
) -> None:
    """Add to ``pulls`` the rows, from ``top``, of (the weighted graph's Laplacian) @ X."""
    most = 0
    bottom = top + len(pulls)
    for row in range(top, bottom):
        most = max(most, starts[row + 1] - starts[row])
    live = np.empty(most + 3, np.int64)
    amounts = np.empty(most + 3, pulls.dtype)
    for row in range(top, bottom):
        count = 0
        for place in range(starts[row], starts[row + 1]):
            live[count] = partners[place]
            amounts[count] = weights[numbers[place]]
            count += int(amounts[count] != 0.0)
        for spare in range(count, count + 3):
            live[spare] = row
            amounts[spare] = 0.0
        # Four partners at a time share the loads of the sum, and wait for memory together.
        own = X[row]
        pull = pulls[row - top]
        for at in range(0, count, 4):
            first = X[live[at]]
            second = X[live[at + 1]]
            third = X[live[at + 2]]
            fourth = X[live[at + 3]]
            one = amounts[at]
            two = amounts[at + 1]
            three = amounts[at + 2]
            four = amounts[at + 3]
            for feature in range(len(own)):
                value = pulls.dtype.type(own[feature])
                pull[feature] += (
                    one * (value - first[feature])
                    + two * (value - second[feature])
                    + three * (value - third[feature])
                    + four * (value - fourth[feature])
                )
