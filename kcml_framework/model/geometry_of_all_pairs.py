"""The products over every ordered pair of rows, where matrix products beat visiting each pair."""

import numpy as np

from kcml_framework.model.geometry import Geometry
from kcml_framework.support.arrays import Matrix, Vector, blocks, symmetric_part
from kcml_framework.support.jit import kernel
from kcml_framework.support.resources import parallel_map, parallel_run

# A block of products stays in the second-level cache.
_BLOCK_ENTRIES = 2**17


class AllPairsGeometry(Geometry):
    """The pairs (i, j) for each row i and then each other row j, in order."""

    def __init__(self, X: Matrix) -> None:
        self._X = X - X.mean(axis=0)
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
        return np.asarray(self._pulls(self._X @ L.T, weights).T @ self._X)

    def diagonal_scatter(self, weights: Vector) -> Vector:
        return np.asarray(np.einsum("ij,ij->j", self._X, self._pulls(self._X, weights)))

    def _products(self, left: Matrix, right: Matrix) -> Vector:
        norms, products = np.einsum("ij,ij->i", left, right), np.empty((len(left), len(left) - 1))
        parallel_run(
            lambda rows: _from_gram(left[rows] @ right.T, norms, rows.start, products[rows]),
            self._blocks,
        )
        return products.ravel()

    def _pulls(self, mapped: Matrix, weights: Vector) -> Matrix:
        """Return (the weighted graph's Laplacian) @ mapped."""
        table = np.ascontiguousarray(weights, np.float64).reshape(len(mapped), -1)
        shares = parallel_map(
            lambda rows: _laplacian_rows(table, rows.start, rows.stop) @ mapped, self._blocks
        )
        return np.concatenate(list(shares))


@kernel
def _from_gram(gram: Matrix, norms: Vector, top: int, products: Matrix) -> None:
    for place in range(len(gram)):
        row, own, out = top + place, gram[place], products[place]
        for other in range(row):
            out[other] = norms[row] + norms[other] - 2 * own[other]
        for other in range(row + 1, len(norms)):
            out[other - 1] = norms[row] + norms[other] - 2 * own[other]


@kernel
def _laplacian_rows(table: Matrix, top: int, bottom: int) -> Matrix:
    laplacian = np.zeros((bottom - top, len(table)))
    for other in range(len(table)):
        for row in range(top, bottom):
            if row != other:
                laplacian[row - top, other] = -table[other, row - (row > other)]
    for row in range(top, bottom):
        own, out = table[row], laplacian[row - top]
        for other in range(row):
            out[other] -= own[other]
        for other in range(row + 1, len(table)):
            out[other] -= own[other - 1]
        out[row] = -out.sum()
    return laplacian
