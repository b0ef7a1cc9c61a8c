"""The k nearest rows: of each class for every row, or of any class for given queries."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from kcml_framework.neighbors import device, kernels
from kcml_framework.neighbors.screen import frame, make_screen, sort_by_class
from kcml_framework.support.arrays import Indices, Matrix, blocks
from kcml_framework.support.memory import require_memory
from kcml_framework.support.progress import report_progress
from kcml_framework.support.resources import (
    current_device,
    parallel_run,
    resources,
    thread_count,
)

# A pair of bands is some milliseconds of work: enough to hide the hand-over between threads, and
# little enough for Ctrl-C to be heard.
_BAND_ROWS = 2304

# The least lists to search for, and the searches made so far, by the digest of their input.
_SHARED: ContextVar[tuple[tuple[int, int], dict[bytes, tuple[Indices, Indices]]] | None] = (
    ContextVar("kcml_searches", default=None)
)


@contextmanager
def shared_searches(n_similar: int, n_dissimilar: int) -> Iterator[None]:
    """Within the block, search the same rows only once, for at least this many neighbours."""
    token = _SHARED.set(((int(n_similar), int(n_dissimilar)), {}))
    try:
        yield
    finally:
        _SHARED.reset(token)


def class_neighbors(
    X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
) -> tuple[Indices, Indices]:
    """Return each row's nearest rows of its own class, and of the other classes.

    Both arrays have a row for each row of X, nearest first, and -1 where there are too few. No row
    is its own neighbour, and ties go to the lower row number.
    """
    X, labels = np.ascontiguousarray(X, np.float64), np.ascontiguousarray(labels, np.int64)
    shared = _SHARED.get()
    if shared is None:
        return _search_classes(X, labels, (n_similar, n_dissimilar))
    key = hashlib.sha256(X.data).digest() + hashlib.sha256(labels.data).digest()
    least, searches = shared
    known = searches.get(key)
    if known is None or known[0].shape[1] < n_similar or known[1].shape[1] < n_dissimilar:
        sizes = (max(n_similar, min(least[0], len(X))), max(n_dissimilar, min(least[1], len(X))))
        known = searches[key] = _search_classes(X, labels, sizes)
    return known[0][:, :n_similar], known[1][:, :n_dissimilar]


def nearest_neighbors(
    queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
) -> Indices:
    """Return the ``k`` rows of X nearest to each query, nearest first, with -1 for too few.

    ``excluded`` names, for each query, one row to pass over: itself, for leave-one-out. Ties go to
    the lower row number.
    """
    queries, X = np.ascontiguousarray(queries, np.float64), np.ascontiguousarray(X, np.float64)
    skipped = np.full(len(queries), -1) if excluded is None else np.array(excluded, np.int64)
    _require_lists(X, len(queries) * k)
    if current_device():
        return device.nearest_neighbors(queries, X, k, skipped)
    centre, factor = frame(X, queries)
    screen = make_screen(X, np.arange(len(X)), centre, factor)
    distances, neighbors = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)

    def search(block: slice) -> None:
        own = make_screen(queries, np.arange(block.start, block.stop), centre, factor)
        kernels.search_queries(
            queries[block], own, X, screen, skipped[block], distances[block], neighbors[block]
        )

    with resources():
        parallel_run(search, blocks(len(queries), kernels.TILE_ROWS))
    return neighbors


def _search_classes(X: Matrix, labels: Indices, sizes: tuple[int, int]) -> tuple[Indices, Indices]:
    n_rows = len(X)
    _require_lists(X, n_rows * sum(sizes))
    if current_device():
        return device.class_neighbors(X, labels, *sizes)
    order, class_ends = sort_by_class(labels)
    screen = make_screen(X, order, *frame(X))
    bars = np.full((2, n_rows), -np.inf, np.float32)
    neighbors = (np.full((n_rows, sizes[0]), -1), np.full((n_rows, sizes[1]), -1))
    distances = (np.full(neighbors[0].shape, np.inf), np.full(neighbors[1].shape, np.inf))

    def search(area: tuple[int, int, int, int]) -> None:
        kernels.search_classes(X, order, class_ends, screen, bars, distances, neighbors, area)

    with resources():
        rounds = _rounds(n_rows)
        for areas in report_progress("Finding neighbours", rounds, len(rounds)):
            parallel_run(search, areas)
    places = np.argsort(order)
    return neighbors[0][places], neighbors[1][places]


def _rounds(n_rows: int) -> list[list[tuple[int, int, int, int]]]:
    """Pair every band of rows with every other, so that no two pairs of a round share a band."""
    step = 2 * thread_count()
    n_bands = 1 if n_rows <= _BAND_ROWS // 2 else -(-n_rows // (_BAND_ROWS * step)) * step
    edges = [n_rows * band // n_bands for band in range(n_bands + 1)]
    rounds = []
    for total in range(n_bands):
        pairs = [(band, (total - band) % n_bands) for band in range(n_bands)]
        # A band paired with itself is half the work, so it goes last to even out the threads.
        pairs.sort(key=lambda pair: pair[0] == pair[1])
        rounds.append(
            [(edges[a], edges[a + 1], edges[b], edges[b + 1]) for a, b in pairs if a <= b]
        )
    return rounds


def _require_lists(X: Matrix, n_entries: int) -> None:
    require_memory(
        4 * X.size + 24 * n_entries,
        f"Finding {n_entries:,} neighbours among {len(X):,} rows",
        "Ask for fewer neighbours, or use fewer rows.",
    )
