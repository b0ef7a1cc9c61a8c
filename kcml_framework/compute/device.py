"""The PyTorch backend: the products over pairs, and a solver's steps, on a device."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.neighbors.device import DeviceSearches
from kcml_framework.compute.steps import HUGE, LossGradient, ScoreLoss, StepEvaluator
from kcml_framework.compute.tensors import (
    block_entries,
    check_device,
    require_on_device,
    to_device,
    to_host,
)
from kcml_framework.support.arrays import blocks, symmetric_part
from kcml_framework.support.types import Indices, Matrix, Vector

# The rows in two types, their map and its gradient; and the numbers that go with each pair.
_BYTES_PER_ENTRY = 32
_BYTES_PER_PAIR = 100


class OnDevice:
    """Rows and pairs that stay on a device. Matrices come from the host, and go back to it."""

    def __init__(
        self, X: Matrix, pairs: Indices, device: str, dtype: DTypeLike = np.float64
    ) -> None:
        size = _BYTES_PER_ENTRY * X.size * np.dtype(dtype).itemsize // 8
        work = f"Solving over {len(pairs):,} pairs of {len(X):,} rows"
        require_on_device(size + _BYTES_PER_PAIR * len(pairs), work, device)
        self.device = device
        self.dtype = dtype
        self._resident = False
        self._X = self._sent(X)
        self._first, self._second = (to_device(each, device, np.int64) for each in pairs.T)
        self._blocks = blocks(len(pairs), block_entries(device) // X.shape[1])

    def resident(self, rough: bool) -> Self:
        """Return a copy, in float32 if ``rough``, that leaves the distances on the device too."""
        other = copy.copy(self)
        other.dtype = np.float32 if rough else self.dtype
        other._resident = True
        other._X = other._sent(self._X)
        return other

    def _sent(self, array: Matrix) -> Any:
        return to_device(array, self.device, self.dtype)

    def _ends(self) -> Iterator[tuple[slice, Any, Any]]:
        return ((block, self._first[block], self._second[block]) for block in self._blocks)

    def _pulls(self, rows: Any, weights: Vector) -> Any:
        """Return the weighted graph's Laplacian times these rows."""
        pulls = rows.new_zeros(rows.shape)
        amounts = self._sent(weights)
        for block, first, second in self._ends():
            live = amounts[block].nonzero()[:, 0]
            first = first[live]
            second = second[live]
            forces = (rows[first] - rows[second]) * amounts[block][live, None]
            pulls.index_add_(0, first, forces).index_add_(0, second, forces, alpha=-1)
        return pulls

    def _delivered(self, distances: Any) -> Vector:
        return distances if self._resident else to_host(distances, np.float64)


class DeviceGeometry(OnDevice, Geometry):
    """Squared distances, and their scatter."""

    def distances(self, M: Matrix) -> Vector:
        return self._products(self._X, self._X @ self._sent(M))

    def factor_distances(self, L: Matrix) -> Vector:
        mapped = self._X @ self._sent(L).T
        return self._products(mapped, mapped)

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        return self._products(self._X, self._X * self._sent(diagonal))

    def scatter(self, weights: Vector) -> Matrix:
        return symmetric_part(to_host(self._pulls(self._X, weights).T @ self._X, np.float64))

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        return to_host(self._pulls(self._X @ self._sent(L).T, weights).T @ self._X, np.float64)

    def diagonal_scatter(self, weights: Vector) -> Vector:
        total = self._X.new_zeros(self._X.shape[1])
        amounts = self._sent(weights)
        for block, first, second in self._ends():
            total += amounts[block] @ (self._X[first] - self._X[second]).square()
        return to_host(total, np.float64)

    def _products(self, left: Any, right: Any) -> Vector:
        products = self._X.new_empty(len(self._first))
        for block, first, second in self._ends():
            differences = left[first] - left[second]
            others = differences if right is left else right[first] - right[second]
            products[block] = (differences * others).sum(dim=1)
        return self._delivered(products)


class DeviceEvaluator(StepEvaluator):
    """Steps whose scores, loss and multipliers stay on the device, as do the solver's vectors.

    A loss that knows only NumPy is fetched its scores.
    """

    def __init__(self, operator: Any, rough: bool) -> None:
        super().__init__(operator, rough and operator.fits_float32)
        self._geometry: Any = operator.geometry.resident(self.rough)
        self._space = operator.space
        self._dtype = np.float32 if self.rough else np.float64
        self._terms, self._groups = (
            to_device(each, self._geometry.device, np.int64)
            for each in (operator.terms, operator.groups)
        )
        self._coefficients, self._signs = map(self.send, (operator.coefficients, operator.signs))

    def load(self, loss: ScoreLoss) -> None:
        super().load(loss.moved(self.send) if loss.portable else loss)

    def loss_and_gradient(self, M: Matrix, L: Matrix | None, bias: Vector) -> LossGradient | None:
        geometry = self._geometry
        space = self._space
        distances = space.distances(geometry, M) if L is None else geometry.factor_distances(L)
        scores = (self._coefficients * distances[self._terms]).sum(dim=1)
        if len(bias):
            scores += self._signs * self.send(bias)[self._groups]
        value, dual = self._loss(scores if self._loss.portable else self.fetch(scores))
        if not value < HUGE:
            return None
        dual = self.send(dual)
        shares = (self._coefficients * dual[:, None]).reshape(-1)
        weights = shares.new_zeros(len(distances)).index_add_(0, self._terms.reshape(-1), shares)
        on_biases: Vector = np.zeros(0)
        if len(bias):
            totals = shares.new_zeros(len(bias)).double()
            on_biases = self.fetch(
                totals.index_add_(0, self._groups, (dual * self._signs).double())
            )
        H = space.pull_back(geometry, weights, M)
        return LossGradient(value, H, on_biases) if np.isfinite(H).all() else None

    def send(self, array: Vector) -> Any:
        return to_device(array, self._geometry.device, self._dtype)

    def fetch(self, array: Matrix) -> Vector:
        return to_host(array, np.float64)


class TorchBackend(DeviceSearches, Backend):
    """A PyTorch device, such as ``"cuda"``."""

    device: str

    def __init__(self, device: str) -> None:
        check_device(device)
        self.device = str(device)

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        return DeviceGeometry(X, pairs, self.device)

    def evaluator(self, problem: Any, float32: bool) -> StepEvaluator:
        operator = problem.operator
        if isinstance(operator.geometry, OnDevice):
            return DeviceEvaluator(operator, float32)
        return super().evaluator(problem, float32)
