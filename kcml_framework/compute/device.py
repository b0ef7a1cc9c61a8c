"""The PyTorch backend: the rows of a fit, and the products over their pairs, on a device.

A product that is given a NumPy array returns one. Given a tensor it returns a tensor, so that a
solver's steps need not leave the device.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.geometry import Geometry, PlainGeometry
from kcml_framework.compute.neighbors.device import DeviceSearches
from kcml_framework.compute.tensors import (
    block_entries,
    check_device,
    csr_tensor,
    require_on_device,
    to_device,
)
from kcml_framework.support.array_api import from_tensor, is_tensor
from kcml_framework.support.arrays import blocks, precision_of
from kcml_framework.support.objects import copied
from kcml_framework.support.types import Indices, Matrix, Vector

# A solve holds the rows in two types, their map and its gradient; a search, the rows in two orders
# and a copy to screen by.
_SOLVING_COPIES = 4
_SEARCHING_COPIES = 3
_BYTES_PER_PAIR = 100


class _Pattern:
    """The entries of a sparse square matrix that some ordered pairs of rows name."""

    def __init__(self, first: Any, second: Any, n_rows: int) -> None:
        import torch

        #: Each pair's place among the distinct entries.
        keys, self.places = (first * n_rows + second).unique(return_inverse=True)
        self._starts = torch.searchsorted(
            keys, torch.arange(n_rows + 1, device=keys.device) * n_rows
        )
        self._columns = keys % n_rows
        self._shape = (n_rows, n_rows)

    def matrix(self, amounts: Any) -> Any:
        """Return the matrix that has the pairs' summed amounts there."""
        values = amounts.new_zeros(len(self._columns)).index_add_(0, self.places, amounts)
        return csr_tensor(self._starts, self._columns, values, self._shape)


class OnDevice:
    """Rows and pairs on a device, and the two sparse products that a step is made of."""

    def __init__(self, X: Any, pairs: Indices, device: str, dtype: Any = np.float64) -> None:
        size = _SOLVING_COPIES * X.shape[0] * X.shape[1] * np.dtype(dtype).itemsize
        work = f"Solving over {len(pairs):,} pairs of {len(X):,} rows"
        require_on_device(size + _BYTES_PER_PAIR * len(pairs), work, device)
        self._X = to_device(X, device, dtype)
        ends = to_device(pairs.T, device, np.int64)
        self._first, self._second = ends
        self._forwards = _Pattern(self._first, self._second, len(X))
        self._laplacian = _Pattern(ends[[0, 1, 0, 1]].ravel(), ends[[0, 1, 1, 0]].ravel(), len(X))
        self._blocks = blocks(len(pairs), block_entries(device) // X.shape[1])

    def send(self, array: Any) -> Any:
        """Return an array on this device, in float64."""
        return to_device(array, self._X.device, np.float64)

    def _taken(self, array: Any) -> Any:
        return self.send(array).to(self._X.dtype)

    def _inner_products(self, left: Any, right: Any) -> Any:
        """Return the product of each pair's first row on the left and its second on the right."""
        import torch

        pattern = self._forwards.matrix(left.new_zeros(len(self._first)))
        return torch.sparse.sampled_addmm(pattern, left, right.T).values()[self._forwards.places]

    def _pulls(self, rows: Any, weights: Vector) -> Any:
        """Return the weighted graph's Laplacian times these rows."""
        amounts = self._taken(weights).repeat(4)
        amounts[2 * len(weights) :] *= -1
        return self._laplacian.matrix(amounts) @ rows


def delivered(result: Any, argument: Any) -> Any:
    """Return a product in float64, and where its argument came from."""
    return result.double() if is_tensor(argument) else from_tensor(result.double())


def _on_device(product: Callable[..., Any]) -> Any:
    """Make a product take arrays from anywhere, and deliver it where the last one came from."""
    return lambda self, *arrays: delivered(product(self, *map(self._taken, arrays)), arrays[-1])


class DeviceGeometry(OnDevice, PlainGeometry):
    """Squared distances, and their scatter.

    The sparse products are quick, but lose the digits that two near rows share. So they serve only
    in float32, which proves nothing. In float64 each pair's difference is taken first.
    """

    _X: Any

    distances = _on_device(PlainGeometry.distances)
    factor_distances = _on_device(PlainGeometry.factor_distances)
    diagonal_distances = _on_device(PlainGeometry.diagonal_distances)
    scatter = _on_device(PlainGeometry.scatter)
    factor_scatter = _on_device(PlainGeometry.factor_scatter)
    diagonal_scatter = _on_device(PlainGeometry.diagonal_scatter)

    def rough(self, X: Matrix) -> Geometry:
        return copied(self, _X=(self._X - self._X.mean(dim=0)).float())

    def _products(self, left: Any, right: Any) -> Any:
        """Return the product of each pair's differences on the two sides."""
        if left.element_size() < 8:
            own = (left * right).sum(dim=1)
            products = own[self._first] + own[self._second] - 2 * self._inner_products(left, right)
            return products.clip(min=0) if left is right else products
        products = left.new_empty(len(self._first))
        for block in self._blocks:
            products[block] = (
                self._differences(left, block) * self._differences(right, block)
            ).sum(dim=1)
        return products

    def _pulls(self, rows: Any, weights: Any) -> Any:
        if rows.element_size() < 8:
            return super()._pulls(rows, weights)
        pulls = rows.new_zeros(rows.shape)
        for block in self._blocks:
            forces = self._differences(rows, block).mul_(weights[block, None])
            pulls.index_add_(0, self._first[block], forces)
            pulls.index_add_(0, self._second[block], forces, alpha=-1)
        return pulls

    def _differences(self, rows: Any, block: slice) -> Any:
        return rows[self._first[block]] - rows[self._second[block]]


class TorchBackend(DeviceSearches, Backend):
    """A PyTorch device, such as ``"cuda"``."""

    device: str

    def __init__(self, device: str) -> None:
        check_device(device)
        self.device = str(device)
        # The arrays of one fit and their tensors, by where each array begins in memory.
        self._held: dict[tuple[Any, ...], tuple[Matrix, Any]] = {}

    def holding(self, X: Matrix) -> Backend:
        return copied(self, _held={_place(X): (X, self.rows(X))})

    def rows(self, X: Matrix) -> Any:
        if is_tensor(X):
            return X
        known, tensor = self._held.get(_place(X), ((), X))
        if len(known) >= len(X) > 0:
            return tensor[: len(X)]
        size = _SEARCHING_COPIES * X.size * np.dtype(precision_of(X)).itemsize
        require_on_device(size, f"Searching {len(X):,} rows", self.device)
        return to_device(X, self.device, precision_of(X))

    def derived(self, function: Callable[[Any], Any], X: Matrix) -> Matrix:
        # The function may work in place, so the device goes first.
        tensor = function(self.rows(X))
        result = function(X)
        self._held[_place(result)] = result, tensor
        return result

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        return DeviceGeometry(self.rows(X), pairs, self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the rows behind."""
        return TorchBackend, (self.device,)


def _place(X: Matrix) -> tuple[Any, ...]:
    """Return what an array has in common only with its own first rows."""
    return X.ctypes.data, X.strides, X.shape[1], X.dtype
