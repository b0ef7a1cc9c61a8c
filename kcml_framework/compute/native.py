"""The backend of compiled loops and BLAS on this machine's threads."""

import numpy as np

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.native_geometry import NativeGeometry
from kcml_framework.compute.small import DenseGeometry, is_small
from kcml_framework.compute.sparse_pairs import SparseGeometry, differ_sparsely
from kcml_framework.support.arrays import contiguous_rows, fingerprint
from kcml_framework.support.types import Indices, Matrix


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
