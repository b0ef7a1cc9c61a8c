"""The interface of a backend, which runs the heavy work, and the backend of this machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.native_geometry import NativeGeometry, squared_distances
from kcml_framework.compute.neighbors.radius import close_pairs
from kcml_framework.compute.neighbors.search import Found, class_neighbors, nearest_neighbors
from kcml_framework.compute.small import DenseGeometry, is_small, rounded
from kcml_framework.compute.sparse_pairs import SparseGeometry, differ_sparsely
from kcml_framework.support.arrays import (
    blocks,
    by_blocks,
    contiguous_rows,
    fingerprint,
    neighbor_pairs,
    on_sphere,
)
from kcml_framework.support.types import Indices, Matrix, Vector

# Documents are scaled to unit length this many at a time, so that a large corpus is never copied.
_CHUNK = 2**16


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

    def holding(self, X: Matrix) -> "Backend":
        """Return the backend for one fit of these rows, which a device then holds throughout."""
        return self

    def rows(self, X: Matrix) -> Any:
        """Return the rows where the searches run: as they are, or as a tensor."""
        return X

    def derived(self, function: Callable[[Any], Any], X: Matrix) -> Matrix:
        """Return ``function(X)``. A device makes its copy of that from the rows that it holds."""
        return function(X)

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        """See :func:`class_neighbors`."""
        return class_neighbors(X, labels, n_similar, n_dissimilar)

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        """See :func:`nearest_neighbors`."""
        return nearest_neighbors(queries, X, k, excluded)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        """Return each query's k documents of greatest cosine, best first.

        Ties go to the lower number, and a row of zeros has a cosine of 0 with every other.
        """
        asked = by_blocks(on_sphere, queries, np.float32)
        asked[:, -1] = 0
        best = Found(np.zeros((len(asked), 0)), np.zeros((len(asked), 0), np.int64))
        for chunk in blocks(len(documents), _CHUNK):
            rows = by_blocks(on_sphere, documents[chunk], np.float32)
            near = self.nearest_neighbors(asked, rows, min(k, len(rows)))
            pairs = neighbor_pairs(near) + np.array([0, len(asked)])
            distances = rounded(squared_distances(np.vstack([asked, rows]), pairs)).reshape(
                near.shape
            )
            best = Found.merged([best, Found(distances, near + chunk.start)], k)
        best.rows[~asked.any(axis=1)] = np.arange(best.rows.shape[1])
        return best.rows

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        """See :func:`close_pairs`."""
        return close_pairs(X, labels, radii, limit, signs)

    def pair_geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        """Like :meth:`geometry`, for any arrays. Most of the rows may be in no pair."""
        if pairs.size < len(X):
            used, places = np.unique(pairs, return_inverse=True)
            X = X[used]
            pairs = places.reshape(pairs.shape)
        return self.geometry(contiguous_rows(X), np.ascontiguousarray(pairs, np.int64))

    def __sklearn_clone__(self) -> "Backend":
        """Let a learner's clones share its backend, which may hold connections or results."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.device) if self.device else ''})"


class NativeBackend(Backend):
    """Compiled loops and BLAS, on this machine's threads."""

    on_host = True

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        X = contiguous_rows(X)
        if is_small(len(pairs) * X.shape[1]):
            return DenseGeometry(X, pairs)
        return (SparseGeometry if differ_sparsely(X, pairs) else NativeGeometry)(X, pairs)


class SharedSearches(NativeBackend):
    """Searches the same rows only once, for at least this many neighbours, for several fits."""

    def __init__(self, n_similar: int, n_dissimilar: int) -> None:
        self._least = (int(n_similar), int(n_dissimilar))
        self._searches: dict[bytes, tuple[Indices, Indices]] = {}

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        key = fingerprint(X, labels)
        known = self._searches.get(key)
        if known is None or known[0].shape[1] < n_similar or known[1].shape[1] < n_dissimilar:
            sizes = np.maximum((n_similar, n_dissimilar), np.minimum(self._least, len(X))).tolist()
            known = self._searches[key] = super().class_neighbors(X, labels, *sizes)
        return known[0][:, :n_similar], known[1][:, :n_dissimilar]
