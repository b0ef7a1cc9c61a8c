"""One fit on the workers of a Dask cluster.

Every worker is sent the rows once, and makes for itself any that derive from them. A search is
shared out by its pairs of rows, or by its queries. The solver's work is shared out in ``shards``.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import sparse

from kcml_framework.compute import shards
from kcml_framework.compute.neighbors.cosine import nearest_by_cosine
from kcml_framework.compute.neighbors.radius import close_pairs, joined_up_to
from kcml_framework.compute.neighbors.screen import Share
from kcml_framework.compute.neighbors.search import Found, nearest_neighbors, search_classes
from kcml_framework.compute.workers import CachedJob, Job, WorkerPool
from kcml_framework.model.backends import Backend
from kcml_framework.model.geometry import Geometry, ListGeometry
from kcml_framework.model.problem import Problem
from kcml_framework.model.space import Space
from kcml_framework.model.steps import HasOperator, StepEvaluator
from kcml_framework.support.arrays import blocks, fingerprint, principal_directions
from kcml_framework.support.memory import TooLargeError
from kcml_framework.support.types import Indices, Matrix, Vector

# A search for this few rows, as every rating is, takes less time here than the sending of its rows.
_FEW_ROWS = 4096
# How many sets of rows the workers keep, and how many ways to derive others are remembered.
_MOST_SENT = 2
_MOST_DERIVED = 64
# A worker holds the rows, a message or a changed copy of them, and those of its shard with a map.
_COPIES_HELD = 5
# More passes than this over the constraints hardly improve a partition.
_SMOOTHINGS = 12


class ClusterBackend(Backend):
    """The workers of the current ``dask.distributed`` client, as ``device="dask"`` gives them.

    They keep the rows until :meth:`release`, or for as long as this object lives.
    """

    def __init__(self) -> None:
        self.workers = WorkerPool()
        self._sent: dict[Any, _Rows] = {}
        self._derived: dict[Any, _Rows] = {}

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        return shards.ShardedGeometry(*self._cut(X, pairs), pairs)

    def list_geometry(self, space: Space, X: Matrix, lists: Indices) -> ListGeometry | None:
        if space.quadratic:
            return space.list_geometry(X, lists)
        return shards.ShardedLists(*self._cut(X, lists), space, lists)

    def site(self, problem: HasOperator, rough: bool) -> StepEvaluator:
        assert isinstance(problem, Problem)
        if problem.reducer:  # It needs all the losses at once, so the workers give only distances.
            return super().site(problem, rough=False)
        cut = self._cut(problem.X, problem.constraints.indices)
        return shards.ShardedEvaluator(*cut, problem, rough)

    def derive(self, X: Matrix, change: Callable[[Matrix], Matrix]) -> Matrix:
        source = self._rows(X)
        result = change(X)
        if len(result) > _FEW_ROWS:
            rows = _Rows(Job(_changed, change, source.job))
            _remember(self._derived, _key(result), rows, _MOST_DERIVED)
        return result

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        if len(X) <= _FEW_ROWS:
            return super().class_neighbors(X, labels, n_similar, n_dissimilar)
        labels, sizes = np.ascontiguousarray(labels, np.int64), (n_similar, n_dissimilar)
        found = self._in_shares(search_classes, X, labels, sizes)
        similar, dissimilar = (Found.merged(kind).rows for kind in zip(*found, strict=True))
        return similar, dissimilar

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        if len(X) <= _FEW_ROWS:
            return super().close_pairs(X, labels, radii, limit, signs)
        return joined_up_to(limit, self._in_shares(close_pairs, X, labels, radii, limit, signs))

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        return self._by_queries(nearest_neighbors, queries, X, k, excluded)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        return self._by_queries(nearest_by_cosine, queries, documents, k, None)

    def release(self) -> None:
        self.workers.release()

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the connection behind: an unpickled learner uses the current client."""
        return str, ("dask",)

    def _in_shares(self, search: Callable[..., Any], X: Matrix, *arguments: Any) -> list[Any]:
        rows, count = self._rows(X).job, self.workers.refresh()
        return self.workers.run(
            [Job(search, rows, *arguments, Share(n, count)) for n in range(count)]
        )

    def _by_queries(
        self, search: Callable[..., Indices], queries: Matrix, X: Matrix, k: int, own: Any
    ) -> Indices:
        if len(queries) <= _FEW_ROWS:
            return search(queries, X, k, *([] if own is None else [own]))
        asked, rows = self._rows(queries).job, self._rows(X).job
        parts = blocks(len(queries), -(-len(queries) // self.workers.refresh()))
        passed_over = [[] if own is None else [own[part]] for part in parts]
        jobs = [
            Job(search, Job(itemgetter(part), asked), rows, k, *skipped)
            for part, skipped in zip(parts, passed_over, strict=True)
        ]
        return np.concatenate(self.workers.run(jobs))

    def _rows(self, X: Matrix) -> "_Rows":
        """Return the job that gives a worker these rows. They are identified by their hash."""
        key = _key(X)
        for known, most in ((self._derived, _MOST_DERIVED), (self._sent, _MOST_SENT)):
            if key in known:
                return _remember(known, key, known[key], most)
        # The caller may change X, and a worker that joins later must get it as it is now.
        X = np.array(X, order="C")
        rows = _Rows(CachedJob.value(X))
        if len(X) <= _FEW_ROWS:
            return rows
        if (needed := _COPIES_HELD * X.nbytes) > (limit := self.workers.least_memory()):
            raise TooLargeError(
                f"Every worker holds all {len(X):,} rows, which with their copies need about "
                f"{needed / 1e9:,.3g} GB, and one has only {limit / 1e9:,.3g} GB. Use fewer, "
                "larger workers, or fewer dimensions."
            )
        return _remember(self._sent, key, rows, _MOST_SENT)

    def _cut(self, X: Matrix, indices: Indices) -> tuple[WorkerPool, Job, list[Indices]]:
        """Partition the constraints, by their first rows, so that the parts share few rows."""
        rows = self._rows(X)
        if rows.places is None:
            rows.places = X @ principal_directions(X, 1)[0].astype(X.dtype)
        order = np.argsort(_smoothed_over_links(rows.places, indices)[indices[:, 0]], kind="stable")
        parts = np.array_split(order, max(min(self.workers.refresh(), len(order)), 1))
        return self.workers, rows.job, [np.sort(part) for part in parts]


class _Rows:
    def __init__(self, job: Job) -> None:
        self.job = job
        #: Where each row lies along the direction in which they vary most, once that is needed.
        self.places: Vector | None = None


def _smoothed_over_links(places: Vector, indices: Indices) -> Vector:
    """Move each row, again and again, to the mean place of those it is compared with."""
    ends = np.repeat(indices[:, 0], indices.shape[1] - 1), indices[:, 1:].ravel()
    links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(len(places),) * 2).tocsr()
    links = links + links.T + sparse.identity(len(places))
    counts = links @ np.ones(len(places))
    for _ in range(_SMOOTHINGS):
        places = links @ places / counts
    return places


def _key(X: Matrix) -> Any:
    return X.shape, X.dtype, fingerprint(X)


def _remember(known: dict[Any, _Rows], key: object, rows: _Rows, most: int) -> _Rows:
    """Make this the latest entry, and drop the earliest if there are too many."""
    known.pop(key, None)
    known[key] = rows
    if len(known) > most:
        del known[next(iter(known))]
    return rows


def _changed(change: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    return change(X.copy())
