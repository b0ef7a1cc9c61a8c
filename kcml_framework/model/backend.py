"""Where the heavy work runs. A learner chooses one backend, and hands it to every part."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from kcml_framework import neighbors
from kcml_framework.model.geometry import Geometry, NativeGeometry
from kcml_framework.model.geometry_of_all_pairs import AllPairsGeometry
from kcml_framework.model.geometry_on_device import DeviceGeometry
from kcml_framework.support.arrays import Indices, Matrix, Vector, fingerprint, held, other_rows
from kcml_framework.support.resources import check_device, current_device


class Backend(ABC):
    """The products over pairs, and the neighbour searches. Pass one as a learner's ``device``.

    A subclass must give :meth:`geometry`; the searches run on the host unless it overrides them.
    """

    #: Whether the products are no faster than a solver that visits the rows on the host itself.
    on_host: ClassVar[bool] = False
    #: The PyTorch device of the searches.
    device: str | None = None

    @abstractmethod
    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        """Return the geometry of these pairs of rows. X may be in float32."""

    def geometry_of_all_pairs(self, X: Matrix) -> Geometry:
        """Return the geometry of each row with each other row, in order."""
        others = other_rows(len(X))
        return self.geometry(X, np.column_stack([np.indices(others.shape)[0].flat, others.flat]))

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        """See :func:`class_neighbors`."""
        return neighbors.class_neighbors(X, labels, n_similar, n_dissimilar, self.device)

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        """See :func:`nearest_neighbors`."""
        return neighbors.nearest_neighbors(queries, X, k, excluded, self.device)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        """Return each query's k documents of greatest cosine, best first."""
        return neighbors.nearest_by_cosine(queries, documents, k)

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        """See :func:`close_pairs`."""
        return neighbors.close_pairs(X, labels, radii, limit, signs, self.device)

    def __sklearn_clone__(self) -> "Backend":
        """Let a learner's clones share its backend, which may hold connections or results."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.device) if self.device else ''})"


class NativeBackend(Backend):
    """Compiled loops and BLAS, on this machine's threads."""

    on_host = True

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        return NativeGeometry(X, pairs)

    def geometry_of_all_pairs(self, X: Matrix) -> Geometry:
        return AllPairsGeometry(X)


class TorchBackend(Backend):
    """A PyTorch device, such as ``"cuda"``."""

    device: str

    def __init__(self, device: str) -> None:
        check_device(device)
        self.device = device

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        return DeviceGeometry(X, pairs, self.device)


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
    device = current_device() if device is None else device
    return NativeBackend() if device is None else TorchBackend(device)


def pair_geometry(X: Matrix, pairs: Indices, backend: Backend | None = None) -> Geometry:
    """Return the geometry of these pairs of rows."""
    if pairs.size < len(X):
        used, places = np.unique(pairs, return_inverse=True)
        X, pairs = X[used], places.reshape(pairs.shape)
    X, pairs = held(X), np.ascontiguousarray(pairs, np.int64)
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
