"""The products over a list of pairs, on a PyTorch device."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kcml_framework.model.geometry import Geometry
from kcml_framework.support.arrays import Indices, Matrix, Vector, blocks, symmetric_part
from kcml_framework.support.tensors import block_entries, to_device


class DeviceGeometry(Geometry):
    """The rows and pairs stay on the device; only M and one number a pair cross over."""

    def __init__(self, X: Matrix, pairs: Indices, device: str) -> None:
        self._X = to_device(X, device).double()
        self._first, self._second = (to_device(each, device) for each in pairs.T)
        self._blocks = blocks(len(pairs), block_entries(device) // X.shape[1])

    def distances(self, M: Matrix) -> Vector:
        return self._products(self._X, self._X @ self._sent(M))

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._X @ self._sent(L.T)
        return self._products(mapped, mapped)

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        return self._products(self._X, self._X * self._sent(diagonal))

    def scatter(self, weights: Vector) -> Matrix:
        total = self._X.new_zeros((self._X.shape[1],) * 2)
        for differences, weighted in self._live(weights):
            total.addmm_(differences.T, weighted)
        return symmetric_part(total.cpu().numpy())

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        total, factor = self._X.new_zeros(L.shape), self._sent(L)
        for differences, weighted in self._live(weights):
            total.addmm_(factor @ differences.T, weighted)
        return np.asarray(total.cpu().numpy())

    def diagonal_scatter(self, weights: Vector) -> Vector:
        total = self._X.new_zeros(self._X.shape[1])
        for differences, weighted in self._live(weights):
            total += (differences * weighted).sum(dim=0)
        return np.asarray(total.cpu().numpy())

    def _sent(self, array: Matrix) -> Any:
        return to_device(array, self._X.device)

    def _live(self, weights: Vector) -> Iterator[tuple[Any, Any]]:
        """Yield blocks of the differences that have a weight, without it and with it."""
        # Summing the differences directly, with no scatter-add, keeps a GPU's result repeatable.
        amounts = self._sent(weights)
        for block in self._blocks:
            live = amounts[block].nonzero()[:, 0] + block.start
            differences = self._X[self._first[live]] - self._X[self._second[live]]
            yield differences, differences * amounts[live, None]

    def _products(self, left: Any, right: Any) -> Vector:
        products = self._X.new_empty(len(self._first))
        for block in self._blocks:
            first, second = self._first[block], self._second[block]
            differences = left[first] - left[second]
            others = differences if right is left else right[first] - right[second]
            products[block] = (differences * others).sum(dim=1)
        return np.asarray(products.cpu().numpy())
