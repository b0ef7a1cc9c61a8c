"""The products over every ordered pair of rows, where matrix products beat visiting each pair."""

import numpy as np

from kcml_framework.compute.geometry import PlainGeometry
from kcml_framework.support.arrays import (
    blocks,
    mean_row,
)
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.types import Matrix, Vector

# A block of products stays in the second-level cache.
_BLOCK_ENTRIES = 2**17


class AllPairsGeometry(PlainGeometry):
    """The pairs (i, j) for each row i and then each other row j, in order."""

    def __init__(self, X: Matrix) -> None:
        self._X = X - mean_row(X)
        self._others = ~np.eye(len(X), dtype=bool)
        self._blocks = blocks(len(X), _BLOCK_ENTRIES // len(X))

    def _products(self, left: Matrix, right: Matrix) -> Vector:
        # Two more columns add both rows' own products in the same matrix product.
        own = np.einsum("ij,ij->i", left, right)
        ones = np.ones(len(own))
        left = np.column_stack([-2 * left, own, ones])
        right = np.column_stack([right, ones, own])
        products = np.empty((len(own), len(own) - 1))

        def fill(rows: slice) -> None:
            products[rows].ravel()[:] = (left[rows] @ right.T)[self._others[rows]]

        parallel_run(fill, self._blocks)
        return products.ravel()

    def _pulls(self, mapped: Matrix, weights: Vector) -> Matrix:
        table = weights.reshape(len(mapped), -1)
        # A column of ones gives each row's total weight in the same product.
        padded = np.column_stack([mapped, np.ones(len(mapped))])

        def share(rows: slice) -> Matrix:
            square = np.zeros(self._others[rows].shape)
            square[self._others[rows]] = table[rows].ravel()
            sums = square.T @ padded[rows]
            sums[rows] += square @ padded
            return sums

        sums = np.sum(list(parallel_map(share, self._blocks)), axis=0)
        return sums[:, -1:] * mapped - sums[:, :-1]
