"""The backend that shares the neighbour searches out among the workers of a Dask cluster.

Each share is an ordinary task, so Dask repeats that of a worker that dies. The solve stays with the
client, where it is quicker than a round trip for each step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcml_framework.compute.backends import NativeBackend
from kcml_framework.compute.neighbors.radius import close_pairs, joined_up_to
from kcml_framework.compute.neighbors.screen import Share
from kcml_framework.compute.neighbors.search import Found, nearest_neighbors, search_classes
from kcml_framework.support.checks import import_extra
from kcml_framework.support.memory import TooLargeError
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, Matrix, Vector

# A search for this few rows, as every rating is, takes less time here than the sending of its rows.
_FEW_ROWS = 4096
# A worker holds the rows, the message that brought them, and the search's own copy.
_COPIES_HELD = 3
_WAIT_SECONDS = 60


class ClusterBackend(NativeBackend):
    """The workers of the current ``dask.distributed`` client, as ``device="dask"`` gives them."""

    device = "dask"

    def __init__(self) -> None:
        distributed = import_extra("distributed", "cluster", 'device="dask"')
        try:
            self._client = distributed.get_client()
        except ValueError:
            raise ValueError(
                '`device="dask"` needs a cluster, and this process is connected to none. Create a '
                "dask.distributed.Client first."
            ) from None

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        if len(X) <= _FEW_ROWS:
            return super().class_neighbors(X, labels, n_similar, n_dissimilar)
        labels = np.ascontiguousarray(labels, np.int64)
        found = self._in_shares(search_classes, X, labels, (n_similar, n_dissimilar))
        similar, dissimilar = zip(*found, strict=True)
        return Found.merged(similar, n_similar).rows, Found.merged(dissimilar, n_dissimilar).rows

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        if len(X) <= _FEW_ROWS:
            return super().close_pairs(X, labels, radii, limit, signs)
        return joined_up_to(limit, self._in_shares(close_pairs, X, labels, radii, limit, signs))

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        if len(queries) <= _FEW_ROWS:
            return super().nearest_neighbors(queries, X, k, excluded)
        return np.concatenate(self._in_shares(_nearest, X, queries, k, excluded))

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the connection behind: an unpickled learner uses the current client."""
        return str, ("dask",)

    def _in_shares(self, search: Callable[..., Any], X: Matrix, *arguments: Any) -> list[Any]:
        """Return ``search(X, *arguments, share)`` for each worker's share."""
        import dask

        client = self._client
        workers = self._workers(X)
        # Unlike scattered data, the result of a task outlives the workers that hold it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            given = client.submit(_arguments, X, *arguments, pure=False)
        shares = [
            client.submit(
                _on_worker,
                search,
                given,
                number,
                len(workers),
                workers=[address],
                allow_other_workers=True,
            )
            for number, address in enumerate(workers)
        ]
        return client.gather(shares)

    def _workers(self, X: Matrix) -> list[str]:
        """Return the workers' addresses, once there is one and each has room for the rows."""
        try:
            # An adaptive cluster starts a worker only for a task.
            self._client.submit(int, pure=False).result(timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise RuntimeError(
                f"The Dask cluster has had no free worker for {_WAIT_SECONDS} seconds. Start "
                "some, or use device=None."
            ) from None
        workers = self._client.run(_memory_limit, on_error="ignore")
        least = min(workers.values(), default=np.inf)
        needed = _COPIES_HELD * X.nbytes
        if needed > least:
            raise TooLargeError(
                f"Every worker holds all {len(X):,} rows, which with their copies need about "
                f"{needed / 1e9:,.3g} GB, and one has only {least / 1e9:,.3g} GB. Use fewer, "
                "larger workers, or fewer dimensions."
            )
        return list(workers) or self._workers(X)


def _memory_limit(dask_worker: Any) -> float:
    return float(dask_worker.memory_manager.memory_limit or np.inf)


def _arguments(*arguments: Any) -> tuple[Any, ...]:
    return arguments


def _on_worker(search: Callable[..., Any], arguments: Any, number: int, among: int) -> Any:
    from distributed import get_worker

    with threads(get_worker().state.nthreads):
        return search(*arguments, Share(number, among))


def _nearest(X: Matrix, queries: Matrix, k: int, excluded: Indices | None, share: Share) -> Indices:
    return nearest_neighbors(
        share.of(queries), X, k, None if excluded is None else share.of(excluded)
    )
