"""The k nearest rows: of each class for every row, or of any class for given queries."""

import numpy as np

from kcml_framework.neighbors import device as on_device
from kcml_framework.neighbors import kernels
from kcml_framework.neighbors.screen import frame, make_screen, sort_by_class
from kcml_framework.support.arrays import Indices, Matrix, blocks, first_copies, held
from kcml_framework.support.memory import require_memory
from kcml_framework.support.progress import report_progress
from kcml_framework.support.resources import (
    parallel_run,
    resources,
    thread_count,
)

# A pair of bands is some milliseconds of work: enough to hide the hand-over between threads, and
# little enough for Ctrl-C to be heard.
_BAND_ROWS = 2304
# Queries are shared evenly among the threads, in blocks that still make a good product.
_FEWEST_QUERIES = 64
# Spare copies of rows are set aside if that leaves at most this share of the rows.
_WORTH_COPYING = 0.9


def class_neighbors(
    X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int, device: str | None = None
) -> tuple[Indices, Indices]:
    """See :func:`kcml_framework.class_neighbors`."""
    X, labels = held(X), np.ascontiguousarray(labels, np.int64)
    sizes = (n_similar, n_dissimilar)
    _require_lists(X, len(X) * sum(sizes))
    if device:
        return on_device.class_neighbors(X, labels, *sizes, device)
    # Ties go to the lower number, so a row's later copies are in no list, and all have the same.
    kept, places = _early_copies(X, labels, max(sizes) + 1)
    if len(kept) > _WORTH_COPYING * len(X):
        return _search_classes(X, labels, sizes)
    similar, dissimilar = _search_classes(held(X[kept]), labels[kept], sizes)
    numbers = np.append(kept, -1)
    return numbers[similar[places]], numbers[dissimilar[places]]


def _early_copies(X: Matrix, labels: Indices, count: int) -> tuple[Indices, Indices]:
    """Keep this many copies of a labelled row. Return them, and where each row's stand-in is."""
    keys = first_copies(X) + len(X) * labels
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], keys[order])
    stand_ins = np.empty_like(order)
    stand_ins[order] = order[np.minimum(np.arange(len(X)), starts + count - 1)]
    kept, places = np.unique(stand_ins, return_inverse=True)
    return kept, places


def nearest_neighbors(
    queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None, device: str | None = None
) -> Indices:
    """See :func:`kcml_framework.nearest_neighbors`."""
    queries, X = held(queries), held(X)
    skipped = np.full(len(queries), -1) if excluded is None else np.array(excluded, np.int64)
    _require_lists(X, len(queries) * k)
    if device:
        return on_device.nearest_neighbors(queries, X, k, skipped, device)
    centre, factor = frame(X, queries)
    distances, neighbors = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)

    def search(block: slice) -> None:
        own = make_screen(queries, np.arange(block.start, block.stop), centre, factor)
        kernels.search_queries(
            queries[block], own, X, screen, skipped[block], distances[block], neighbors[block]
        )

    with resources():
        screen = make_screen(X, np.arange(len(X)), centre, factor)
        turns = -(-len(queries) // (kernels.tile_rows(X.shape[1]) * thread_count())) or 1
        size = max(-(-len(queries) // (turns * thread_count())), _FEWEST_QUERIES)
        parallel_run(search, blocks(len(queries), size))
    return neighbors


def _search_classes(X: Matrix, labels: Indices, sizes: tuple[int, int]) -> tuple[Indices, Indices]:
    n_rows = len(X)
    order, class_ends = sort_by_class(labels)
    bars = np.full((2, n_rows), -np.inf, np.float32)
    neighbors = (np.full((n_rows, sizes[0]), -1), np.full((n_rows, sizes[1]), -1))
    distances = (np.full(neighbors[0].shape, np.inf), np.full(neighbors[1].shape, np.inf))

    def search(area: tuple[int, int, int, int]) -> None:
        kernels.search_classes(X, order, class_ends, screen, bars, distances, neighbors, area)

    with resources():
        screen, rounds = make_screen(X, order, *frame(X)), _rounds(n_rows)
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
