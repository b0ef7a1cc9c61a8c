"""Where the heavy work runs. A learner chooses one backend, and hands it to every part."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from kcml_framework import neighbors
from kcml_framework.model.cosine import CosineSpace
from kcml_framework.model.geometry import Geometry, NativeGeometry
from kcml_framework.model.geometry_of_all_pairs import AllPairsGeometry
from kcml_framework.model.geometry_of_sparse_pairs import SparseGeometry, differ_sparsely
from kcml_framework.model.on_device import DeviceCosines, DeviceGeometry, DeviceSite, OnDevice
from kcml_framework.model.site import Site
from kcml_framework.model.space import Space
from kcml_framework.neighbors import device as on_device
from kcml_framework.support.arrays import (
    Indices,
    Matrix,
    Vector,
    fingerprint,
    held,
    kept,
    other_rows,
)
from kcml_framework.support.resources import current_device
from kcml_framework.support.tensors import check_device

if TYPE_CHECKING:
    from kcml_framework.model.problem import Problem

#: The ``device`` that stands for the cluster of the current Dask client.
DASK = "dask"


class Backend(ABC):
    """The products over pairs, and the neighbour searches. Pass one as a learner's ``device``.

    A subclass must give :meth:`geometry`; all else runs on the host unless it overrides that too.
    """

    #: Whether the products are no faster than a solver that visits the rows on the host itself.
    on_host: ClassVar[bool] = False
    #: The PyTorch device, if there is one.
    device: str | None = None

    @abstractmethod
    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        """Return the geometry of these pairs of rows. X may be in float32."""

    def geometry_of_all_pairs(self, X: Matrix) -> Geometry:
        """Return the geometry of each row with each other row, in order."""
        others = other_rows(len(X))
        return self.geometry(X, np.column_stack([np.indices(others.shape)[0].flat, others.flat]))

    def list_geometry(self, space: Space, X: Matrix, lists: Indices) -> Any:
        """Return the space's own geometry of these lists, or None if that of pairs will do."""
        return space.list_geometry(X, lists)

    def site(self, problem: "Problem", rough: bool) -> Site:
        """Return where to compute a solver's steps; in float32, if ``rough`` and that is safe."""
        operator = problem.operator.rough() if rough else problem.operator
        return Site(operator, operator is not problem.operator)

    def derive(self, X: Matrix, change: Callable[[Matrix], Matrix]) -> Matrix:
        """Return ``change(X)``, which may work in place and must be picklable.

        A backend that has sent X elsewhere can then repeat the change there, and send no more rows.
        """
        return change(X)

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        """See :func:`class_neighbors`."""
        return neighbors.class_neighbors(X, labels, n_similar, n_dissimilar)

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        """See :func:`nearest_neighbors`."""
        return neighbors.nearest_neighbors(queries, X, k, excluded)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        """Return each query's k documents of greatest cosine, best first."""
        return neighbors.nearest_by_cosine(queries, documents, k)

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        """See :func:`close_pairs`."""
        return neighbors.close_pairs(X, labels, radii, limit, signs)

    def __sklearn_clone__(self) -> "Backend":
        """Let a learner's clones share its backend, which may hold connections or results."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.device) if self.device else ''})"


class NativeBackend(Backend):
    """Compiled loops and BLAS, on this machine's threads."""

    on_host = True

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        X = held(X)
        return (SparseGeometry if differ_sparsely(X, pairs) else NativeGeometry)(X, pairs)

    def geometry_of_all_pairs(self, X: Matrix) -> Geometry:
        return AllPairsGeometry(held(X))


class TorchBackend(Backend):
    """A PyTorch device, such as ``"cuda"``."""

    device: str

    def __init__(self, device: str) -> None:
        check_device(device)
        self.device = device

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        return DeviceGeometry(X, pairs, self.device)

    def list_geometry(self, space: Space, X: Matrix, lists: Indices) -> Any:
        if isinstance(space, CosineSpace):
            return DeviceCosines(space, X, lists, self.device)
        return space.list_geometry(X, lists)

    def site(self, problem: "Problem", rough: bool) -> Site:
        if isinstance(problem.operator.geometry, OnDevice):
            return DeviceSite(problem.operator, rough)
        return super().site(problem, rough)

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        return on_device.class_neighbors(X, labels, n_similar, n_dissimilar, self.device)

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        return on_device.nearest_neighbors(queries, X, k, excluded, self.device)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        return on_device.nearest_by_cosine(queries, documents, k, self.device)

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        return on_device.close_pairs(X, labels, radii, limit, signs, self.device)


class SharedSearches(NativeBackend):
    """Searches the same rows only once, for at least this many neighbours, for several fits."""

    def __init__(self, n_similar: int, n_dissimilar: int) -> None:
        self._least = (int(n_similar), int(n_dissimilar))
        self._searches: dict[bytes, tuple[Indices, Indices]] = {}
        self._nearest: dict[bytes, Indices] = {}

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        key = fingerprint(X, labels)
        known = self._searches.get(key)
        if known is None or known[0].shape[1] < n_similar or known[1].shape[1] < n_dissimilar:
            sizes = np.maximum((n_similar, n_dissimilar), np.minimum(self._least, len(X))).tolist()
            known = self._searches[key] = super().class_neighbors(X, labels, *sizes)
        return known[0][:, :n_similar], known[1][:, :n_dissimilar]

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        key = fingerprint(queries, X, np.array([k]), *([] if excluded is None else [excluded]))
        if key not in self._nearest:
            self._nearest[key] = super().nearest_neighbors(queries, X, k, excluded)
        return self._nearest[key]


def backend_for(device: str | Backend | None = None) -> Backend:
    """Return the backend that a learner's ``device`` stands for."""
    if isinstance(device, Backend):
        return device
    if device == DASK:
        from kcml_framework.model.cluster import ClusterBackend

        return ClusterBackend()
    device = current_device() if device is None else device
    return NativeBackend() if device is None else TorchBackend(device)


def pair_geometry(X: Matrix, pairs: Indices, backend: Backend | None = None) -> Geometry:
    """Return the geometry of these pairs of rows."""
    if pairs.size < len(X):
        used, places = np.unique(pairs, return_inverse=True)
        X, pairs = X[used], places.reshape(pairs.shape)
    X, pairs = kept(X), np.ascontiguousarray(pairs, np.int64)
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
