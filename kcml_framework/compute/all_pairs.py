"""The products over every ordered pair of rows, where matrix products beat visiting each pair."""

import numpy as np

from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.jit import kernel
from kcml_framework.support.arrays import (
    blocks,
    mean_row,
    symmetric_part,
)
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.types import Matrix, Vector

# A block of products stays in the second-level cache.
_BLOCK_ENTRIES = 2**17


class AllPairsGeometry(Geometry):
    """The pairs (i, j) for each row i and then each other row j, in order."""

    def __init__(self, X: Matrix) -> None:
        self._X = X - mean_row(X)
        self._blocks = blocks(len(X), _BLOCK_ENTRIES // len(X))

    def distances(self, M: Matrix) -> Vector:
        return self._products(self._X, self._X @ M)

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._X @ L.T
        return self._products(mapped, mapped)

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        return self._products(self._X, self._X * diagonal)

    def scatter(self, weights: Vector) -> Matrix:
        return symmetric_part(self._X.T @ self._pulls(self._X, weights))

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        return self._pulls(self._X @ L.T, weights).T @ self._X

    def diagonal_scatter(self, weights: Vector) -> Vector:
        return np.einsum("ij,ij->j", self._X, self._pulls(self._X, weights))

    def _products(self, left: Matrix, right: Matrix) -> Vector:
        norms = np.einsum("ij,ij->i", left, right)
        products = np.empty((len(left), len(left) - 1))
        parallel_run(
            lambda rows: _from_gram(left[rows] @ right.T, norms, rows.start, products[rows]),
            self._blocks,
        )
        return products.ravel()

    def _pulls(self, mapped: Matrix, weights: Vector) -> Matrix:
        """Return (the weighted graph's Laplacian) @ mapped."""
        table = np.ascontiguousarray(weights, np.float64).reshape(len(mapped), -1)
        # A column of ones gives each row's total weight in the same product.
        padded = np.column_stack([mapped, np.ones(len(mapped))])

        def share(rows: slice) -> Matrix:
            square = _with_diagonal(table[rows], rows.start)
            sums = square.T @ padded[rows]
            sums[rows] += square @ padded
            return sums

        sums = np.sum(list(parallel_map(share, self._blocks)), axis=0)
        return sums[:, -1:] * mapped - sums[:, :-1]


@kernel
def _from_gram(gram: Matrix, norms: Vector, top: int, products: Matrix) -> None:
    for place in range(len(gram)):
        row = top + place
        own = gram[place]
        out = products[place]
        # Loops that count from 0 over slices are the ones that vectorise.
        norm = norms[row]
        later = own[row + 1 :]
        later_norms = norms[row + 1 :]
        rest = out[row:]
        for other in range(row):
            out[other] = norm + norms[other] - 2 * own[other]
        for other in range(len(rest)):
            rest[other] = norm + later_norms[other] - 2 * later[other]


@kernel
def _with_diagonal(table: Matrix, top: int) -> Matrix:
    square = np.empty((len(table), table.shape[1] + 1))
    for place in range(len(table)):
        row = top + place
        own = table[place]
        out = square[place]
        later = own[row:]
        rest = out[row + 1 :]
        for other in range(row):
            out[other] = own[other]
        out[row] = 0.0
        for other in range(len(rest)):
            rest[other] = later[other]
    return square
