"""The compiled inner loops of the searches.

Distances are screened one cache-sized tile at a time, as a float32 matrix product. The screen never
overestimates, so it misses nothing; the few pairs that pass are measured in float64. The result is
therefore exact, whatever the tile size, the order of the tiles or the number of threads.

A row's *bar* is its half-norm less the screened distance it would still accept. Row j is a
candidate for row i when ``rows[i] @ rows[j] >= bar[i] + halves[j]``.
"""

import numpy as np

from kcml_framework.compute.jit import kernel
from kcml_framework.compute.neighbors.screen import Screen
from kcml_framework.support.types import Indices, Matrix, Vector

# A tile of products, and the rows behind it, stay in the second-level cache. Long rows would not
# anyway, and with them a taller tile makes the better product.
TILE_ROWS = 192
_TALL_TILE_ROWS = 576
TILE_COLUMNS = 384
_LONG_ROW = 256
# Distances that agree to 37 bits are ties, so that scaling does not reorder equal ones.
DROPPED_BITS = 16
_WORD = 8


@kernel
def tile_rows(n_features: int) -> int:
    """Return the best height for a tile."""
    return _TALL_TILE_ROWS if n_features >= _LONG_ROW else TILE_ROWS


@kernel
def _products(left: Matrix, right: Matrix, buffer: Vector) -> Matrix:
    tile = buffer[: len(left) * len(right)].reshape((len(left), len(right)))
    np.dot(left, right.T, tile)
    return tile


@kernel
def _candidates(
    products: Vector,
    bar: float,
    half: float,
    bars: Vector,
    halves: Vector,
    flags: Indices,
    found: Indices,
) -> int:
    """List in ``found`` the columns that are candidates for this row, or this row for them."""
    length = len(products)
    seen = np.uint8(0)
    for column in range(length):
        flag = np.uint8(
            (products[column] >= bar + halves[column]) | (products[column] >= half + bars[column])
        )
        flags[column] = flag
        seen |= flag
    count = 0
    if seen:
        words = flags.view(np.uint64)
        for word in range((length + _WORD - 1) // _WORD):
            if words[word]:
                for column in range(word * _WORD, min((word + 1) * _WORD, length)):
                    found[count] = column
                    count += flags[column]
    return count


@kernel
def _distance(first: Vector, second: Vector) -> float:
    total = 0.0
    for feature in range(len(first)):
        total += (np.float64(first[feature]) - second[feature]) ** 2
    bits = np.float64(total).view(np.int64) + (1 << (DROPPED_BITS - 1))
    return float(np.int64(bits >> DROPPED_BITS << DROPPED_BITS).view(np.float64))


@kernel
def _farther(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Say whether the first neighbour ranks after the other; ties go to the lower row number."""
    return distance > other_distance or (distance == other_distance and row > other_row)


@kernel
def _insert(distances: Matrix, neighbors: Indices, row: int, distance: float, other: int) -> float:
    """Put ``other`` in the row's max-heap if it belongs there; return the largest distance kept."""
    if not _farther(distances[row, 0], neighbors[row, 0], distance, other):
        return float(distances[row, 0])
    size, place = distances.shape[1], 0
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        takes_right = _farther(
            distances[row, right], neighbors[row, right], distances[row, left], neighbors[row, left]
        )
        child = right if takes_right else left
        if not _farther(distances[row, child], neighbors[row, child], distance, other):
            break
        distances[row, place], neighbors[row, place] = distances[row, child], neighbors[row, child]
        place = child
    distances[row, place], neighbors[row, place] = distance, other
    return float(distances[row, 0])


@kernel
def search_classes(
    X: Matrix,
    order: Indices,
    class_ends: Indices,
    screen: Screen,
    bars: Matrix,
    distances: tuple[Matrix, Matrix],
    neighbors: tuple[Indices, Indices],
    area: tuple[int, int, int, int],
) -> None:
    """Offer each pair above the diagonal in ``area`` to both of its rows' lists.

    Index 0 of ``bars``, ``distances`` and ``neighbors`` is for the same class, 1 for the others.
    """
    (rows, halves, unit), height = screen, tile_rows(X.shape[1])
    buffer = np.empty(height * TILE_COLUMNS, np.float32)
    flags, found = np.zeros(TILE_COLUMNS, np.uint8), np.empty(TILE_COLUMNS + 1, np.int64)
    wanted = (distances[0].shape[1] > 0, distances[1].shape[1] > 0)
    for top in range(area[0], area[1], height):
        bottom = min(top + height, area[1])
        end = area[3] if wanted[1] else min(area[3], class_ends[bottom - 1])
        for left in range(max(area[2], top), end, TILE_COLUMNS):
            right = min(left + TILE_COLUMNS, end)
            tile = _products(rows[top:bottom], rows[left:right], buffer)
            for row in range(top, bottom):
                for kind in range(2):
                    start = max(left, row + 1 if kind == 0 else class_ends[row])
                    stop = min(right, class_ends[row]) if kind == 0 else right
                    if start >= stop or not wanted[kind]:
                        continue
                    count = _candidates(
                        tile[row - top, start - left : stop - left],
                        bars[kind, row],
                        halves[row],
                        bars[kind, start:stop],
                        halves[start:stop],
                        flags,
                        found,
                    )
                    for index in range(count):
                        column = start + found[index]
                        product = tile[row - top, column - left]
                        distance = -1.0
                        for owner, other in ((row, column), (column, row)):
                            if product >= bars[kind, owner] + halves[other]:
                                if distance < 0:
                                    distance = _distance(X[order[row]], X[order[column]])
                                last = _insert(
                                    distances[kind], neighbors[kind], owner, distance, order[other]
                                )
                                bars[kind, owner] = halves[owner] - unit * last


@kernel
def search_queries(
    queries: Matrix,
    query_screen: Screen,
    X: Matrix,
    screen: Screen,
    excluded: Indices,
    distances: Matrix,
    neighbors: Indices,
) -> None:
    """Fill the lists of a tile's height of queries with their nearest rows of X."""
    query_rows, query_halves, unit = query_screen
    rows, halves, _ = screen
    buffer = np.empty(len(queries) * TILE_COLUMNS, np.float32)
    flags, found = np.zeros(TILE_COLUMNS, np.uint8), np.empty(TILE_COLUMNS + 1, np.int64)
    never = np.full(TILE_COLUMNS, np.inf, np.float32)
    bars = np.full(len(queries), -np.inf, np.float32)
    for left in range(0, len(X), TILE_COLUMNS):
        right = min(left + TILE_COLUMNS, len(X))
        tile = _products(query_rows, rows[left:right], buffer)
        for query in range(len(queries)):
            half = query_halves[query]
            count = _candidates(
                tile[query], bars[query], half, never, halves[left:right], flags, found
            )
            for index in range(count):
                row = left + found[index]
                if row != excluded[query] and tile[query, row - left] >= bars[query] + halves[row]:
                    distance = _distance(queries[query], X[row])
                    bars[query] = half - unit * _insert(distances, neighbors, query, distance, row)


@kernel
def search_radii(
    screen: Screen,
    signed_rows: Matrix,
    class_ends: Indices,
    bars: Vector,
    top: int,
    pairs: Indices,
) -> int:
    """List (owner, other) for the rows of later classes against one tile's rows, in both roles.

    Returns how many there are, which may be more than ``pairs`` holds.
    """
    rows, halves, _ = screen
    buffer = np.empty(TILE_ROWS * TILE_COLUMNS, np.float32)
    flags, found = np.zeros(TILE_COLUMNS, np.uint8), np.empty(TILE_COLUMNS + 1, np.int64)
    bottom = min(top + TILE_ROWS, len(rows))
    total = 0
    for left in range(class_ends[top], len(rows), TILE_COLUMNS):
        right = min(left + TILE_COLUMNS, len(rows))
        tile = _products(signed_rows[top:bottom], rows[left:right], buffer)
        for row in range(top, bottom):
            start = min(max(left, class_ends[row]), right)
            count = _candidates(
                tile[row - top, start - left :],
                bars[row],
                halves[row],
                bars[start:right],
                halves[start:right],
                flags,
                found,
            )
            for index in range(count):
                column = start + found[index]
                for owner, other in ((row, column), (column, row)):
                    if tile[row - top, column - left] >= bars[owner] + halves[other]:
                        if total < len(pairs):
                            pairs[total, 0], pairs[total, 1] = owner, other
                        total += 1
    return total
