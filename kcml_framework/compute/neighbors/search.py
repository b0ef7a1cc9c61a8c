"""The k nearest rows: of each class for every row, or of any class for given queries."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from kcml_framework.compute.neighbors import kernels
from kcml_framework.compute.neighbors.bound import (
    TRIAL_QUERIES,
    bounded,
    principal_axes,
)
from kcml_framework.compute.neighbors.screen import WHOLE, Share, frame, make_screen
from kcml_framework.compute.small import is_small, nearest_allowed
from kcml_framework.support.arrays import (
    blocks,
    contiguous_rows,
    evenly_spaced,
    first_copies,
    sort_by_class,
)
from kcml_framework.support.memory import require_memory
from kcml_framework.support.progress import report_progress, warn_if_long
from kcml_framework.support.threads import parallel_run, thread_count, threads
from kcml_framework.support.types import Indices, Matrix

_QUICKER = (
    "The exact search for neighbours grows with the square of the rows. Use fewer, or "
    'compose a MetricLearner with `miner="approximate_triplets"`.'
)

# A pair of bands is some milliseconds of work: enough to hide the hand-over between threads, and
# little enough for Ctrl-C to be heard.
_BAND_ROWS = 2304
_BAND_STEP = 128


class Found(NamedTuple):
    """Each row's nearest rows, nearest first, and their squared distances."""

    distances: Matrix
    rows: Indices

    @classmethod
    def merged(cls, shares: Sequence["Found"], count: int) -> "Found":
        """Return the nearest of those that several shares of a search found."""
        distances, rows = (np.hstack(arrays) for arrays in zip(*shares, strict=True))
        return cls.ordered(distances, rows, count)

    @classmethod
    def ordered(cls, distances: Matrix, rows: Indices, count: int | None = None) -> "Found":
        """Return the nearest ``count`` of each list, or all of it, in order."""
        best = np.lexsort([rows, distances])[:, :count]
        return cls(np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1))


def class_neighbors(
    X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
) -> tuple[Indices, Indices]:
    """Return each row's nearest rows of its own class, and of the other classes.

    Both arrays have a row for each row of X, nearest first, and -1 where there are too few. No row
    is its own neighbour, and ties go to the lower row number.
    """
    X = contiguous_rows(X)
    labels = np.ascontiguousarray(labels, np.int64)
    sizes = (n_similar, n_dissimilar)
    _require_lists(X, len(X) * sum(sizes))
    if is_small(len(X) ** 2) and is_small(X.size):
        same = labels[:, None] == labels
        wanted = [(same & ~np.eye(len(X), dtype=bool), n_similar), (~same, n_dissimilar)]
        similar, dissimilar = nearest_allowed(X, X, wanted)
        return similar, dissimilar
    # Ties go to the lower number, so a row's later copies are in no list, and all have the same.
    kept, places = _early_copies(X, labels, max(sizes) + 1)
    own, others = search_classes(X[kept] if len(kept) < len(X) else X, labels[kept], sizes)
    numbers = np.append(kept, -1)
    return numbers[own.rows[places]], numbers[others.rows[places]]


def _early_copies(X: Matrix, labels: Indices, count: int) -> tuple[Indices, Indices]:
    """Keep this many copies of a labelled row. Return them, and each row's copy among them."""
    order, starts, _ = sort_by_class(first_copies(X) + len(X) * labels)
    stand_ins = np.empty_like(order)
    stand_ins[order] = order[np.minimum(np.arange(len(X)), starts + count - 1)]
    kept, places = np.unique(stand_ins, return_inverse=True)
    return kept, places


def nearest_neighbors(
    queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
) -> Indices:
    """Return the ``k`` rows of X nearest to each query, nearest first, with -1 for too few.

    ``excluded`` names, for each query, one row to pass over: itself, for leave-one-out. Ties go to
    the lower row number.
    """
    queries = contiguous_rows(queries)
    X = contiguous_rows(X)
    skipped = np.full(len(queries), -1) if excluded is None else np.array(excluded, np.int64)
    _require_lists(X, len(queries) * k)
    if not len(queries):
        return np.zeros((0, k), np.int64)
    if is_small(len(queries) * len(X)) and is_small(X.size):
        return nearest_allowed(queries, X, [(skipped[:, None] != np.arange(len(X)), k)])[0]
    centre, factor = frame(X, queries)
    distances = np.full((len(queries), k), np.inf)
    neighbors = np.full((len(queries), k), -1)

    def search(block: slice) -> None:
        own = make_screen(queries, np.arange(block.start, block.stop), centre, factor)
        tile = kernels.Tile.of(screen)
        bars = np.full(len(own.rows), -np.inf, np.float32)
        never = np.full(tile.height, np.inf, np.float32)
        lists = distances[block], neighbors[block]
        kernels.search_queries(
            queries[block], bounded(own, axes), bars, X, screen, never, skipped[block], lists, tile
        )
        neighbors[block] = Found.ordered(*lists).rows

    with threads():
        screen = make_screen(X, np.arange(len(X)), centre, factor)
        tried = evenly_spaced(np.arange(len(queries)), TRIAL_QUERIES).copy()
        trial = make_screen(queries, tried, centre, factor)
        axes = principal_axes(trial, screen, len(queries) * len(X), k)
        screen = bounded(screen, axes)
        parallel_run(search, blocks(len(queries), kernels.tile_columns(screen)))
    return neighbors


def search_classes(
    X: Matrix, labels: Indices, sizes: tuple[int, int], share: Share = WHOLE
) -> list[Found]:
    """Return each row's nearest of its own class and of others, among a share of all pairs."""
    X, n_rows = contiguous_rows(X), len(X)
    order, _, class_ends = sort_by_class(labels)
    bars = np.full((3, n_rows), -np.inf, np.float32)
    bars[:2][np.equal(sizes, 0)] = np.inf
    neighbors = (np.full((n_rows, sizes[0]), -1), np.full((n_rows, sizes[1]), -1))
    distances = (np.full(neighbors[0].shape, np.inf), np.full(neighbors[1].shape, np.inf))

    def search(area: tuple[int, int, int, int]) -> None:
        tile = kernels.Tile.of(screen)
        kernels.search_classes(X, order, class_ends, screen, bars, distances, neighbors, area, tile)

    with threads():
        screen = make_screen(X, order, *frame(X))
        rounds = _rounds(n_rows, share)
        n_pairs = n_rows**2 / 2 if sizes[1] else np.sum(class_ends - np.arange(n_rows))
        # The other classes have most of the pairs, if they are searched at all.
        wanted = sizes[1] or sizes[0]
        axes = principal_axes(screen, screen, n_pairs, wanted, class_ends, own_class=not sizes[1])
        screen = bounded(screen, axes)
        for areas in report_progress("Finding neighbours", rounds, len(rounds)):
            parallel_run(search, areas)
            warn_if_long(_QUICKER)
    places = np.argsort(order)
    return [Found.ordered(distances[kind][places], neighbors[kind][places]) for kind in (0, 1)]


def _rounds(n_rows: int, share: Share) -> list[list[tuple[int, int, int, int]]]:
    """Pair every band of rows with every other, so that no two pairs of a round share a band."""
    # All shares must cut the rows alike, whatever threads their machines have.
    step = 2 * (thread_count() if share == WHOLE else share.among)
    n_bands = 1 if n_rows <= _BAND_ROWS // 2 else ceil(n_rows / (_BAND_ROWS * step)) * step
    # Bands of whole tiles leave few tiles part empty.
    edges = [
        min(ceil(n_rows * band / n_bands / _BAND_STEP) * _BAND_STEP, n_rows)
        for band in range(n_bands + 1)
    ]
    rounds = []
    for total in range(share.number, n_bands, share.among):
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
