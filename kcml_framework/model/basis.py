"""The space of a weight on each of some fixed directions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcml_framework.compute.geometry import Geometry
from kcml_framework.model.space import FullSpace, Space, dense
from kcml_framework.support.array_api import namespace, portable
from kcml_framework.support.arrays import product
from kcml_framework.support.linalg import psd_factor
from kcml_framework.support.types import Matrix, Vector


@dataclass(frozen=True, eq=False)
class BasisSpace(Space):
    """The matrices ``Σ w b bᵀ`` over the unit rows b of ``basis``. The parameters are w.

    It is the diagonal space of the rows' projections on the basis. Those are never formed, so a
    pair costs no more than in the full space, however many directions there are.
    """

    basis: Matrix

    structure = "basis"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.basis),)

    @classmethod
    def span_basis(cls, X: Matrix) -> Matrix | None:
        return FullSpace.span_basis(X)

    def slopes(self, G: Matrix) -> Vector:
        return namespace(G).einsum("kf,kf->k", product(self.basis, G), self.basis)

    def identity(self) -> Vector:
        return np.full(len(self.basis), self.n_features / len(self.basis))

    def along_axes(self, rows: Matrix) -> Matrix:
        return rows @ self.basis.T

    @portable
    def distances(self, geometry: Geometry, M: Vector) -> Vector:
        return geometry.distances(self.matrix(M))

    @portable
    def pull_back(self, geometry: Geometry, weights: Vector, M: Vector | None) -> Vector:
        return self.slopes(geometry.scatter(weights))

    def projected(self, M: Vector) -> Vector:
        return np.maximum(M, 0.0)

    def factor(self, M: Vector) -> Matrix:
        return psd_factor(self.matrix(self.projected(M)))

    def factors(self, M: Vector) -> tuple[Matrix, Matrix]:
        return FullSpace(self.n_features).factors(self.matrix(M))

    def from_factors(self, L: Any, N: Any) -> Vector:
        return (self.along_axes(dense(L)) ** 2).sum(axis=0) * self.identity()

    def matrix(self, M: Vector) -> Matrix:
        return product(self.basis.T * M, self.basis)

    def require_memory(self, purpose: str) -> None:
        FullSpace(self.n_features).require_memory(purpose)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BasisSpace) and np.array_equal(self.basis, other.basis)
