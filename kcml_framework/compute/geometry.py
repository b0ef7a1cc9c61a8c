"""The two heavy products over a list of pairs: their distances, and their weighted scatter."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

from kcml_framework.support.array_api import namespace
from kcml_framework.support.linalg import symmetric_part
from kcml_framework.support.types import Indices, Matrix, Vector


class SparseDifferences(NamedTuple):
    """Pair p differs by ``values`` in ``features``, from ``starts[p]`` up to ``starts[p + 1]``."""

    starts: Indices
    features: Indices
    values: Vector


class Geometry(ABC):
    """Distances and scatter of fixed pairs of rows."""

    #: The pairs' differences, if they have so few non-zero entries that the products use them.
    sparse_differences: SparseDifferences | None = None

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

    def rough(self, X: Matrix) -> "Geometry":
        """Return this geometry on these float32 rows, or itself if that would be no faster."""
        return self


class PlainGeometry(Geometry):
    """A geometry that needs only two products, on rows that are already mapped."""

    _X: Matrix

    @abstractmethod
    def _products(self, left: Matrix, right: Matrix) -> Vector:
        """Return the inner product of each pair's difference in ``left`` and in ``right``."""

    @abstractmethod
    def _pulls(self, mapped: Matrix, weights: Vector) -> Matrix:
        """Return (the weighted graph's Laplacian) @ mapped."""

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
        return namespace(self._X).einsum("ij,ij->j", self._X, self._pulls(self._X, weights))


class ListGeometry(Protocol):
    """The products of a space whose distance is not a quadratic form, over lists of candidates."""

    def distances(self, L: Matrix) -> Vector:
        """Return the distance of each candidate from its anchor, list after list."""

    def gradient(self, L: Matrix, weights: Vector) -> Matrix:
        """Return the gradient in L of ``weights @ distances``."""
