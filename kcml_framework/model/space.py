"""The spaces that M can live in: all symmetric matrices, the diagonal ones, or those of one rank.

A space says how M is held, as an array of *parameters*, and does everything that depends on that.
Wherever a problem, an operator or an answer takes an ``M``, it takes its space's parameters.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from kcml_framework.compute.geometry import Geometry, ListGeometry
from kcml_framework.model.span import Span, basis_of
from kcml_framework.support.array_api import portable
from kcml_framework.support.arrays import contiguous_rows, mapped_rows, mean_row, scatter_of
from kcml_framework.support.linalg import eigh, positive_part, psd_factor, symmetric_part
from kcml_framework.support.memory import require_memory
from kcml_framework.support.tolerances import FACTOR_ROUNDING
from kcml_framework.support.types import Indices, Matrix, Vector

# A little above the native solvers' measured peak, in arrays of the parameters' size.
_COPIES_HELD = 64


@dataclass(frozen=True)
class Space(ABC):
    """A set of matrices M over ``n_features`` features."""

    n_features: int

    #: The ``structure`` that names it.
    structure: ClassVar[str]
    #: Whether M is linear in the parameters, which keeps a convex problem convex.
    linear: ClassVar[bool] = True
    #: Whether a distance is a quadratic form in the difference of two rows. If not, the
    #: parameters are the map L, and the mapped rows are centred and scaled to unit length.
    quadratic: ClassVar[bool] = True

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the parameters."""

    @property
    def n_unknowns(self) -> int:
        """How many of the parameters are free."""
        return int(np.prod(self.shape))

    @abstractmethod
    def identity(self) -> Matrix:
        """Return the parameters of the identity, or of as much of it as the space holds."""

    @abstractmethod
    def distances(self, geometry: Geometry, M: Matrix) -> Vector:
        """Return the squared distance of each pair."""

    @abstractmethod
    def pull_back(self, geometry: Geometry, weights: Vector, M: Matrix | None) -> Matrix:
        """Return the gradient of ``weights @ distances``. A linear space needs no ``M``."""

    @abstractmethod
    def projected(self, M: Matrix) -> Matrix:
        """Return the parameters of the nearest PSD matrix."""

    @abstractmethod
    def factors(self, M: Matrix) -> tuple[Any, Any]:
        """Return L and N, dense or sparse, with ``M = L.T @ L - N.T @ N``. N may have no rows."""

    @abstractmethod
    def from_factors(self, L: Any, N: Any) -> Matrix:
        """Return the parameters of ``L.T @ L - N.T @ N``, or of a matrix in the space near it."""

    @classmethod
    def span_basis(cls, X: Matrix) -> Matrix | None:
        """Return orthonormal rows within which this kind of space can solve for X, losing nothing.

        None keeps the features as they are. A space that is tied to their axes must answer so.
        """
        return None

    def start(self) -> Matrix | None:
        """Return the parameters from which every fit in this space begins, if there are such."""
        return None

    def metric_fields(self) -> dict[str, Any]:
        """Return the ``centre`` and other fields of a ``Metric``, if the space is not quadratic."""
        raise NotImplementedError

    def slopes(self, G: Matrix) -> Vector:
        """Return the gradient of ``<G, M>`` in the parameters, in a linear space of weights."""
        return np.array([np.vdot(G, self.matrix(unit)) for unit in np.eye(self.n_unknowns)])

    def rows(self, X: Matrix) -> Matrix:
        """Return the rows as the products need them."""
        return contiguous_rows(X)

    def along_axes(self, rows: Matrix) -> Matrix:
        """Return the rows along the directions that the weights, or M's diagonal, act on."""
        return rows

    def list_geometry(self, X: Matrix, lists: Indices) -> ListGeometry | None:
        """Return a geometry of its own for these lists, or None if the backend's will do."""
        return None

    def device_geometry(self, X: Matrix, lists: Indices, device: str) -> ListGeometry | None:
        """Like :meth:`list_geometry`, on a PyTorch device. With None, that one runs on the host."""
        return None

    def map(self, M: Matrix, X: Matrix) -> Matrix:
        """Return rows whose Euclidean distance is that under M's positive part."""
        return mapped_rows(X, self.factor(M))

    def factor(self, M: Matrix) -> Any:
        """Return L alone: a factor of the positive part."""
        return self.factors(M)[0]

    def split(self, M: Matrix) -> tuple[Matrix, Vector | None]:
        """Return dense rows L and any weights w, with ``L.T @ L + diag(w)`` the positive part."""
        return self.factor(M), None

    def leading(self, M: Matrix, X: Matrix, rank: int) -> Matrix:
        """Return the factor, of at most this rank, that keeps most of the distances among X."""
        L = self.factor(M)
        mapped = mapped_rows(X, L)
        scatter = scatter_of(mapped, mean_row(mapped))
        return eigh(scatter)[1][:, ::-1][:, :rank].T @ L

    def matrix(self, M: Matrix) -> Matrix:
        """Form the dense d × d matrix."""
        size = self.n_features
        require_memory(
            16 * size**2, f"A {size:,} × {size:,} matrix", "Use transform, which never forms it."
        )
        return FullSpace(size).from_factors(*self.factors(M))

    def scaled(self, M: Matrix, multiple: float) -> Matrix:
        """Return the parameters of a multiple of M."""
        return M * (multiple if self.linear else float(np.sqrt(multiple)))

    def tidied(self, M: Matrix) -> Matrix:
        """Return the parameters in their standard form."""
        return M

    def require_memory(self, purpose: str) -> None:
        """Refuse a space in which the solvers could not hold their work."""
        require_memory(
            8 * _COPIES_HELD * int(np.prod(self.shape)),
            f"Learning a {' × '.join(f'{size:,}' for size in self.shape)} array with {purpose}",
            (
                'Use fewer dimensions, for example with PCA, or `structure="low_rank"` or '
                '"diagonal".'
            ),
        )


class FullSpace(Space):
    """All symmetric matrices. The parameters are M itself."""

    structure = "full"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_features, self.n_features)

    @property
    def n_unknowns(self) -> int:
        return self.n_features * (self.n_features + 1) // 2

    @classmethod
    def span_basis(cls, X: Matrix) -> Matrix | None:
        return basis_of(X)

    def identity(self) -> Matrix:
        return np.eye(self.n_features)

    @portable
    def distances(self, geometry: Geometry, M: Matrix) -> Vector:
        return geometry.distances(M)

    @portable
    def pull_back(self, geometry: Geometry, weights: Vector, M: Matrix | None) -> Matrix:
        return geometry.scatter(weights)

    def projected(self, M: Matrix) -> Matrix:
        return positive_part(M)

    def factor(self, M: Matrix) -> Matrix:
        return psd_factor(M)

    def factors(self, M: Matrix) -> tuple[Matrix, Matrix]:
        L = psd_factor(M)
        rest = L.T @ L - M
        definite = np.abs(rest).max() <= FACTOR_ROUNDING * np.abs(M).max()
        return L, L[:0] if definite else psd_factor(rest)

    def from_factors(self, L: Any, N: Any) -> Matrix:
        return dense(L.T @ L - N.T @ N)

    def matrix(self, M: Matrix) -> Matrix:
        return M

    def tidied(self, M: Matrix) -> Matrix:
        return symmetric_part(M)


class DiagonalSpace(Space):
    """Diagonal matrices: a weight for each feature. The parameters are those weights."""

    structure = "diagonal"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_features,)

    def identity(self) -> Vector:
        return np.ones(self.n_features)

    @portable
    def distances(self, geometry: Geometry, M: Vector) -> Vector:
        return geometry.diagonal_distances(M)

    @portable
    def pull_back(self, geometry: Geometry, weights: Vector, M: Vector | None) -> Vector:
        return geometry.diagonal_scatter(weights)

    def projected(self, M: Vector) -> Vector:
        return np.maximum(M, 0.0)

    def factors(self, M: Vector) -> tuple[Any, Any]:
        roots = sparse.diags_array(np.sqrt(np.abs(M)), format="csr")
        return sparse.diags_array(np.sqrt(self.projected(M)), format="csr"), roots[M < 0]

    def from_factors(self, L: Any, N: Any) -> Vector:
        return (L * L).sum(axis=0) - (N * N).sum(axis=0)

    def split(self, M: Vector) -> tuple[Matrix, Vector]:
        return np.empty((0, self.n_features)), self.projected(M)

    def leading(self, M: Vector, X: Matrix, rank: int) -> Matrix:
        return dense(self.factor(M)[np.argsort(-M * X.var(axis=0), kind="stable")[:rank]])

    def matrix(self, M: Vector) -> Matrix:
        whole = super().matrix(M)
        np.fill_diagonal(whole, M)
        return whole


@dataclass(frozen=True)
class LowRankSpace(Space):
    """PSD matrices of at most this ``rank``. The parameters are L, of shape (rank, d)."""

    rank: int

    structure = "low_rank"
    linear = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rank, self.n_features)

    def identity(self) -> Matrix:
        return np.eye(self.rank, self.n_features)

    @portable
    def distances(self, geometry: Geometry, M: Matrix) -> Vector:
        return geometry.factor_distances(M)

    @portable
    def pull_back(self, geometry: Geometry, weights: Vector, M: Matrix | None) -> Matrix:
        if M is None:
            raise ValueError("At a low rank the gradient depends on the factor. Pass it as `at`.")
        return 2 * geometry.factor_scatter(M, weights)

    def projected(self, M: Matrix) -> Matrix:
        return M

    def factors(self, M: Matrix) -> tuple[Matrix, Matrix]:
        return M, M[:0]

    def from_factors(self, L: Any, N: Any) -> Matrix:
        if L.shape[0] <= self.rank:
            return np.pad(dense(L), ((0, self.rank - L.shape[0]), (0, 0)))
        longest = np.argsort(-np.asarray((L * L).sum(axis=1)), kind="stable")
        return dense(L[longest[: self.rank]])


#: The space that each value of a learner's ``structure`` names.
STRUCTURES = {kind.structure: kind for kind in (FullSpace, DiagonalSpace, LowRankSpace)}


@dataclass(frozen=True, eq=False)
class Point:
    """One M: its space, and its parameters there."""

    space: Space
    values: Matrix
    #: Set if the space's features are coordinates along a span, and ``matrix`` should undo that.
    span: Span | None = None

    @classmethod
    def of_factor(cls, L: Matrix) -> "Point":
        """Return the point ``L.T @ L``."""
        return cls(LowRankSpace(L.shape[1], len(L)), L)

    def matrix(self) -> Matrix:
        """Form the dense M."""
        M = self.space.matrix(self.values)
        return M if self.span is None else self.span.matrix(M)

    def factor(self) -> Any:
        """Return a factor of M's positive part, in the space's own coordinates."""
        return self.space.factor(self.values)

    def map(self, X: Matrix) -> Matrix:
        """Return rows whose Euclidean distance is that under M's positive part."""
        return self.space.map(self.values, X)

    def truncated(self, X: Matrix, rank: int) -> "Point":
        """Return the point of this rank that keeps most of the distances among the rows X."""
        return Point.of_factor(self.space.leading(self.values, X, rank))

    def moved_to(self, space: Space) -> "Point":
        """Return this M, or one near it, in another space over the same features."""
        if space == self.space:
            return self
        return Point(space, space.from_factors(*self.space.factors(self.values)))


def point_of(M: Matrix | Point) -> Point:
    """Return a dense M as a point, and a point as it is."""
    return M if isinstance(M, Point) else Point(FullSpace(len(M)), M)


def dense(array: Any) -> Matrix:
    """Return a dense or sparse array as a dense one."""
    return np.asarray(array.toarray() if sparse.issparse(array) else array)
