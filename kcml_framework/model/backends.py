"""The interface of a backend, which runs the heavy work. A learner gives one to every part.

The implementations are in ``compute``, which no file here imports. Where a released default
needs one, as ``backend=None`` does, it comes through :func:`host`.
"""

import functools
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from kcml_framework.model.geometry import Geometry, ListGeometry
from kcml_framework.model.space import Space
from kcml_framework.model.steps import HasOperator, StepEvaluator
from kcml_framework.support.arrays import contiguous_rows, other_rows
from kcml_framework.support.types import Indices, Matrix, Vector


class Backend(ABC):
    """The products over pairs, and the neighbour searches. Pass one as a learner's ``device``.

    A subclass must give :meth:`geometry`; all else runs on the host unless it overrides that too.
    """

    #: Whether the products run on this machine's CPU, so that a solver may as well read the rows.
    on_host: ClassVar[bool] = False
    #: The PyTorch device or ``"dask"``, if the searches run elsewhere.
    device: str | None = None

    @abstractmethod
    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        """Return the geometry of these pairs of rows. X may be in float32."""

    def geometry_of_all_pairs(self, X: Matrix) -> Geometry:
        """Return the geometry of each row with each other row, in order."""
        others = other_rows(len(X))
        return self.geometry(X, np.column_stack([np.indices(others.shape)[0].flat, others.flat]))

    def list_geometry(self, space: Space, X: Matrix, lists: Indices) -> ListGeometry | None:
        """Return the space's own geometry of these lists, or None if that of pairs will do."""
        return space.list_geometry(X, lists)

    def evaluator(self, problem: HasOperator, float32: bool) -> StepEvaluator:
        """Return the evaluator of a solver's steps; in ``float32``, if asked and if it is safe."""
        operator = problem.operator.rough() if float32 else problem.operator
        return StepEvaluator(operator, operator is not problem.operator)

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        """See :func:`class_neighbors`."""
        return host().class_neighbors(X, labels, n_similar, n_dissimilar)

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        """See :func:`nearest_neighbors`."""
        return host().nearest_neighbors(queries, X, k, excluded)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        """Return each query's k documents of greatest cosine, best first."""
        return host().nearest_by_cosine(queries, documents, k)

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        """See :func:`close_pairs`."""
        return host().close_pairs(X, labels, radii, limit, signs)

    def __sklearn_clone__(self) -> "Backend":
        """Let a learner's clones share its backend, which may hold connections or results."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.device) if self.device else ''})"


class Host(NamedTuple):
    """The compiled routines that run on this machine, and the backend that a name stands for."""

    backend_named: Callable[[str | None], Backend]
    class_neighbors: Callable[[Matrix, Indices, int, int], tuple[Indices, Indices]]
    nearest_neighbors: Callable[[Matrix, Matrix, int, Indices | None], Indices]
    nearest_by_cosine: Callable[[Matrix, Matrix, int], Indices]
    close_pairs: Callable[[Matrix, Indices, Vector, float, Vector | None], Indices | None]
    squared_distances: Callable[[Matrix, Indices], Vector]
    distinct_pairs: Callable[[Indices, int], tuple[Indices, Indices]]
    squared_norms: Callable[[Matrix, Indices, Indices, Matrix], Vector]
    triangle_features: Callable[[Matrix, Indices, Indices, Matrix], Matrix]


@functools.cache
def host() -> Host:
    """Return the routines of this machine."""
    routines: Host = pkgutil.resolve_name("kcml_framework.compute.host:HOST")
    return routines


def backend_for(device: str | Backend | None = None) -> Backend:
    """Return the backend that a learner's ``device`` stands for."""
    return device if isinstance(device, Backend) else host().backend_named(device)


def pair_geometry(X: Matrix, pairs: Indices, backend: Backend | None = None) -> Geometry:
    """Return the geometry of these pairs of rows."""
    if pairs.size < len(X):
        used, places = np.unique(pairs, return_inverse=True)
        X, pairs = X[used], places.reshape(pairs.shape)
    X, pairs = contiguous_rows(X), np.ascontiguousarray(pairs, np.int64)
    return backend_for(backend).geometry(X, pairs)


def class_neighbors(
    X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
) -> tuple[Indices, Indices]:
    """Return each row's nearest rows of its own class, and of the other classes.

    Both arrays have a row for each row of X, nearest first, and -1 where there are too few. No row
    is its own neighbour, and ties go to the lower row number.
    """
    return backend_for().class_neighbors(X, labels, n_similar, n_dissimilar)


def nearest_neighbors(
    queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
) -> Indices:
    """Return the ``k`` rows of X nearest to each query, nearest first, with -1 for too few.

    ``excluded`` names, for each query, one row to pass over: itself, for leave-one-out. Ties go to
    the lower row number.
    """
    return backend_for().nearest_neighbors(queries, X, k, excluded)


def close_pairs(
    X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
) -> Indices | None:
    """List each (i, l) of different classes whose squared distance is at most ``radii[i]``.

    A few pairs that lie outside by a rounding error may be listed too. Returns None as soon as
    there are more than ``limit``. Columns whose ``signs`` are -1 count negatively, as they do
    under an indefinite M.
    """
    return backend_for().close_pairs(X, labels, radii, limit, signs)
