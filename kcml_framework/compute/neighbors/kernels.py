"""The compiled inner loops of the searches.

Distances are screened one cache-sized tile at a time, as a float32 matrix product. The screen never
overestimates, so it misses nothing; the few pairs that pass are measured in float64. The result is
therefore exact, whatever the tile size, the order of the tiles or the number of threads.

A row's *bar* is its half-norm less the screened distance it would still accept. Row j is a
candidate for row i when ``rows[i] @ rows[j] >= bar[i] + halves[j]``. A tile is a product of the
screen's heads, and a pair that passes there is screened again on its whole rows.
"""

from typing import NamedTuple

import numpy as np

from kcml_framework.compute.jit import kernel
from kcml_framework.compute.neighbors.screen import Screen
from kcml_framework.compute.small import DROPPED_BITS
from kcml_framework.support.types import Indices, Matrix, Vector

# With short rows a tile stays in the nearest caches, and has so few multiplications that some BLAS
# do not repack it. Long rows make the better product in a large tile.
_SMALL_COLUMNS = 128
_SMALL_ROWS = 128
_SMALL_WORK = 10**6
_LARGE_COLUMNS = 384
_LARGE_ROWS = 576
_LONG_ROW = 160
_WORD = 8


class Tile(NamedTuple):
    """One thread's room for a tile: its columns' heads, its products, and which of those pass."""

    height: int
    columns: Matrix
    products: Matrix
    flags: Indices
    #: The flags again, eight at a time.
    words: Indices
    found: Indices

    @classmethod
    def of(cls, screen: Screen) -> "Tile":
        """Return room that suits this screen."""
        size = screen.heads.shape[1]
        width = tile_columns(screen)
        height = min(_SMALL_WORK // (size * width or 1), _SMALL_ROWS)
        height = _LARGE_ROWS if size > _LONG_ROW else height
        columns, products = (np.zeros((count, width), np.float32) for count in (size, height))
        flags = np.zeros(products.size, np.uint8)
        found = np.empty(products.size + 1, np.int64)
        return cls(height, columns, products, flags, flags.view(np.uint64), found)


def tile_columns(screen: Screen) -> int:
    """Return the number of columns in a tile."""
    return _LARGE_COLUMNS if screen.heads.shape[1] > _LONG_ROW else _SMALL_COLUMNS


@kernel
def _load(tile: Tile, heads: Matrix) -> None:
    """Make these rows the tile's columns."""
    columns = tile.columns
    for column in range(len(heads)):
        for feature in range(len(columns)):
            columns[feature, column] = heads[column, feature]


@kernel
def _candidates(
    tile: Tile, heads: Matrix, halves: Vector, bars: Vector, own_halves: Vector, own_bars: Vector
) -> int:
    """Set these rows against the tile's own. List in ``found`` the places where either passes."""
    _, columns, products, flags, words, found = tile
    np.dot(heads, columns, products[: len(heads)])
    width = products.shape[1]
    count = 0
    for row in range(len(heads)):
        bar = bars[row]
        half = halves[row]
        start = np.uint64(row * width)
        for column in range(len(own_bars)):
            product = products[row, column]
            passes = (product >= bar + own_halves[column]) | (product >= half + own_bars[column])
            flags[start + np.uint64(column)] = passes
    for word in range(len(heads) * width // _WORD):
        if words[word]:
            for place in range(word * _WORD, (word + 1) * _WORD):
                found[count] = place
                count += flags[place]
            words[word] = 0
    return count


@kernel
def dot32(first: Vector, second: Vector) -> np.float32:
    """Return the inner product, summed in float32. For short rows it is quicker than BLAS."""
    total = np.float32(0)
    for feature in range(len(first)):
        total += first[feature] * second[feature]
    return total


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
    size = distances.shape[1]
    place = 0
    while 2 * place + 1 < size:
        left = 2 * place + 1
        right = min(2 * place + 2, size - 1)
        takes_right = _farther(
            distances[row, right], neighbors[row, right], distances[row, left], neighbors[row, left]
        )
        child = right if takes_right else left
        if not _farther(distances[row, child], neighbors[row, child], distance, other):
            break
        distances[row, place] = distances[row, child]
        neighbors[row, place] = neighbors[row, child]
        place = child
    distances[row, place] = distance
    neighbors[row, place] = other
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
    tile: Tile,
) -> None:
    """Offer each pair above the diagonal in ``area`` to both of its rows' lists.

    Index 0 of ``bars``, ``distances`` and ``neighbors`` is for the same class, and 1 for the
    others. Index 2 of ``bars`` is the lower of those two, for tiles that have pairs of both kinds.
    """
    rows, halves, unit, heads = screen
    height, _, products, _, _, found = tile
    width = products.shape[1]
    short = heads.shape[1] < rows.shape[1]
    for left in range(area[2], area[3], width):
        right = min(left + width, area[3])
        _load(tile, heads[left:right])
        for top in range(area[0], min(area[1], right), height):
            bottom = min(top + height, area[1])
            level = 1 if class_ends[bottom - 1] <= left else 2
            level = 0 if class_ends[min(top, left)] >= max(bottom, right) else level
            if level < 2 and not distances[level].shape[1]:
                continue
            count = _candidates(
                tile,
                heads[top:bottom],
                halves[top:bottom],
                bars[level, top:bottom],
                halves[left:right],
                bars[level, left:right],
            )
            for index in range(count):
                down = found[index] // width
                across = found[index] % width
                row = top + down
                column = left + across
                product = products[down, across]
                kind = 1 if column >= class_ends[row] else 0
                least = min(bars[kind, row] + halves[column], bars[kind, column] + halves[row])
                if column <= row or product < least:
                    continue
                product = dot32(rows[row], rows[column]) if short else product
                if product < least:
                    continue
                distance = _distance(X[order[row]], X[order[column]])
                for owner, other in ((row, column), (column, row)):
                    if product >= bars[kind, owner] + halves[other]:
                        last = _insert(
                            distances[kind], neighbors[kind], owner, distance, order[other]
                        )
                        bars[kind, owner] = halves[owner] - unit * last
                        bars[2, owner] = min(bars[0, owner], bars[1, owner])


@kernel
def search_queries(
    queries: Matrix,
    query_screen: Screen,
    bars: Vector,
    X: Matrix,
    screen: Screen,
    never: Vector,
    excluded: Indices,
    lists: tuple[Matrix, Indices],
    tile: Tile,
) -> None:
    """Fill the lists of up to a tile's width of queries with their nearest rows of X.

    ``never`` is a tile's height of infinite bars, since the rows of X want no neighbours.
    """
    query_rows, query_halves, unit, query_heads = query_screen
    rows, halves, _, heads = screen
    height, _, products, _, _, found = tile
    distances, neighbors = lists
    width = products.shape[1]
    short = heads.shape[1] < rows.shape[1]
    _load(tile, query_heads)
    for top in range(0, len(X), height):
        bottom = top + height
        count = _candidates(tile, heads[top:bottom], halves[top:bottom], never, query_halves, bars)
        for index in range(count):
            down = found[index] // width
            query = found[index] % width
            row = top + down
            least = bars[query] + halves[row]
            if row == excluded[query] or products[down, query] < least:
                continue
            if short and dot32(query_rows[query], rows[row]) < least:
                continue
            last = _insert(distances, neighbors, query, _distance(queries[query], X[row]), row)
            bars[query] = query_halves[query] - unit * last


@kernel
def search_radii(
    screen: Screen,
    signed_heads: Matrix,
    class_ends: Indices,
    bars: Vector,
    left: int,
    pairs: Indices,
    tile: Tile,
) -> int:
    """List (owner, other) for the rows of later classes against one tile's own, in both roles.

    Returns how many there are, which may be more than ``pairs`` holds.
    """
    rows, halves, _, heads = screen
    height, _, products, _, _, found = tile
    width = products.shape[1]
    short = heads.shape[1] < rows.shape[1]
    total = 0
    right = left + width
    _load(tile, signed_heads[left:right])
    for top in range(class_ends[left], len(rows), height):
        bottom = top + height
        count = _candidates(
            tile,
            heads[top:bottom],
            halves[top:bottom],
            bars[top:bottom],
            halves[left:right],
            bars[left:right],
        )
        for index in range(count):
            down = found[index] // width
            across = found[index] % width
            row = top + down
            column = left + across
            if row < class_ends[column]:
                continue
            product = dot32(rows[row], rows[column]) if short else products[down, across]
            for owner, other in ((row, column), (column, row)):
                if product >= bars[owner] + halves[other]:
                    if total < len(pairs):
                        pairs[total, 0], pairs[total, 1] = owner, other
                    total += 1
    return total
