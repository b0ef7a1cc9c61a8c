"""The nearest miners for very many rows, on Faiss's inverted-file index.

Rows are clustered into cells. Each row searches the ``n_probes`` nearest cells that hold any row of
the kind it wants, so its lists are always full, even deep inside its own class.
"""

from typing import Any

import numpy as np

from kcml_framework.extend import Indices, Matrix, parameters
from kcml_framework.support.arrays import blocks, first_unmarked, unit_rows
from kcml_framework.support.checks import Count, import_extra
from kcml_framework.support.progress import report_progress
from kcml_framework.support.threads import thread_count
from kcml_plugins.miners.nearest import NearestDoublets, NearestMiner, NearestTriplets

# k-means sees this many rows for each cell, for this many iterations: rough cells will do.
_SAMPLE_PER_CELL = 48
_CLUSTERING_ITERATIONS = 8
_QUERIES_PER_CALL = 8192
# A query searches this many cells. The random documents in its list make up for what they miss.
_COSINE_PROBES = 4


@parameters
class _ApproximateMiner(NearestMiner):
    n_probes: Count = 8

    def validate(self) -> None:
        super().validate()
        import_extra("faiss", "approximate", type(self).__name__)

    def neighbors(self, X: Matrix, y: Indices) -> tuple[Indices, Indices]:
        # Faiss takes Python's integers, but not NumPy's.
        n_similar, n_dissimilar = map(int, self.neighbors_wanted())
        order = np.argsort(y, kind="stable")
        index = _Index(X, order, int(self.n_probes))
        ends = np.cumsum(np.bincount(y))
        similar, dissimilar = (np.empty((len(y), k), np.int64) for k in (n_similar, n_dissimilar))
        classes = zip([0, *ends[:-1].tolist()], ends.tolist(), strict=True)
        for start, stop in report_progress("Finding neighbours", classes, len(ends)):
            rows = order[start:stop]
            found = index.search(start, stop, n_similar + 1, inside=True)
            # Move the row itself, or else the farthest found, to the end, and drop it.
            similar[rows] = first_unmarked(found, found == rows[:, None], n_similar)
            dissimilar[rows] = index.search(start, stop, n_dissimilar, inside=False)
        return similar, dissimilar


class ApproximateDoublets(_ApproximateMiner, NearestDoublets):
    """Like :class:`NearestDoublets`, but approximate. More ``n_probes`` miss fewer rows."""


class ApproximateTriplets(_ApproximateMiner, NearestTriplets):
    """Like :class:`NearestTriplets`, but approximate. More ``n_probes`` miss fewer rows."""


def approximately_by_cosine(queries: Matrix, documents: Matrix, k: int) -> Indices:
    """Return about each query's k documents of greatest cosine, with -1 where too few are found."""
    faiss = import_extra("faiss", "approximate", "An approximate search")
    size = queries.shape[1]
    faiss.omp_set_num_threads(thread_count())
    n_cells = _count_cells(len(documents))
    # A byte for each entry ranks well enough to mine by, in a quarter of the memory.
    index = _quickly_trained(
        faiss.index_factory(size, f"IVF{n_cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    )
    index.nprobe = _COSINE_PROBES
    step = max(len(documents) // (_SAMPLE_PER_CELL * n_cells), 1)
    index.train(unit_rows(documents[::step]).astype(np.float32))
    for block in blocks(len(documents), _QUERIES_PER_CALL):
        index.add(unit_rows(documents[block]).astype(np.float32))
    parts = blocks(len(queries), _QUERIES_PER_CALL)
    found = (index.search(queries[part].astype(np.float32), int(k))[1] for part in parts)
    return np.concatenate(list(report_progress("Searching", found, len(parts))))


def _count_cells(n_rows: int) -> int:
    return max(min(int(np.sqrt(n_rows)), n_rows // _SAMPLE_PER_CELL), 1)


def _quickly_trained(index: Any) -> Any:
    index.cp.niter = _CLUSTERING_ITERATIONS
    index.cp.min_points_per_centroid = 1
    index.cp.max_points_per_centroid = _SAMPLE_PER_CELL
    return index


class _Index:
    """The rows, sorted by class so that a class is a range of Faiss's numbers."""

    def __init__(self, X: Matrix, order: Indices, n_probes: int) -> None:
        faiss = self._faiss = import_extra("faiss", "approximate", "An approximate miner")
        faiss.omp_set_num_threads(thread_count())
        self._order = order
        self._n_probes = n_probes
        self._rows = np.empty(X.shape, np.float32)
        centre = X.mean(axis=0)
        reach = float(np.ptp(X, axis=0).max()) or 1.0
        for block in blocks(len(X), _QUERIES_PER_CALL):
            self._rows[block] = (X[order[block]] - centre) / reach
        self._centres = faiss.IndexFlatL2(X.shape[1])
        n_cells = _count_cells(len(X))
        self._index = _quickly_trained(faiss.IndexIVFFlat(self._centres, X.shape[1], n_cells))
        self._index.train(self._rows)
        self._index.add(self._rows)
        self._cells = self._centres.search(self._rows, 1)[1][:, 0]
        self._sizes = np.bincount(self._cells, minlength=n_cells)

    def search(self, start: int, stop: int, k: int, inside: bool) -> Indices:
        """Return the k nearest rows inside this class, or outside it, for each of its rows."""
        faiss = self._faiss
        cells = self._cells[start:stop]
        own = np.bincount(cells, minlength=len(self._sizes))
        # Faiss does not keep its selectors alive, so each needs a name until the search is done.
        members = faiss.IDSelectorRange(start, stop, inside)
        outsiders = faiss.IDSelectorNot(members)
        useful = faiss.IDSelectorBatch(np.flatnonzero(own > 0 if inside else own < self._sizes))
        among_cells = faiss.SearchParameters(sel=useful)
        settings = faiss.SearchParametersIVF(
            sel=members if inside else outsiders,
            nprobe=max(self._n_probes, k),
            quantizer_params=among_cells,
        )
        # Queries from the same cell read the same rows, which are then in the cache.
        places = np.argsort(cells, kind="stable")
        found = np.empty((stop - start, k), np.int64)
        for block in blocks(len(places), _QUERIES_PER_CALL):
            queries = self._rows[start + places[block]]
            found[places[block]] = self._index.search(queries, k, params=settings)[1]
        return np.where(found >= 0, self._order[found], -1)
