"""The rows of other classes that lie within a radius of each row."""

from collections.abc import Iterable, Iterator

import numpy as np

from kcml_framework.compute.neighbors import kernels
from kcml_framework.compute.neighbors.bound import bounded, principal_axes
from kcml_framework.compute.neighbors.screen import WHOLE, Share, frame, make_screen
from kcml_framework.support.arrays import blocks, contiguous_rows, sort_by_class
from kcml_framework.support.progress import report_progress
from kcml_framework.support.threads import parallel_map, threads
from kcml_framework.support.types import Indices, Matrix, Vector

# Room for this many pairs a row is nearly always enough; a tile that needs more is searched again.
_PAIRS_PER_ROW = 128
# Machines take turns at this many rows, a whole number of tiles.
_SHARED_ROWS = 384


def close_pairs(
    X: Matrix,
    labels: Indices,
    radii: Vector,
    limit: float,
    signs: Vector | None = None,
    share: Share = WHOLE,
) -> Indices | None:
    """List each (i, l) of different classes whose squared distance is at most ``radii[i]``.

    A few pairs that lie outside by a rounding error may be listed too. Returns None as soon as
    there are more than ``limit``. Columns whose ``signs`` are -1 count negatively, as they do
    under an indefinite M.
    """
    signs = np.ones(X.shape[1]) if signs is None else signs
    with threads():
        return joined_up_to(limit, _close_pairs(contiguous_rows(X), labels, radii, signs, share))


def joined_up_to(limit: float, pieces: Iterable[Indices | None]) -> Indices | None:
    """Join lists of pairs; or return None as soon as there are too many, here or in a piece."""
    found: list[Indices] = [np.zeros((0, 2), np.int64)]
    total = 0
    for pairs in pieces:
        if pairs is None or (total := total + len(pairs)) > limit:
            return None
        found.append(pairs)
    return np.concatenate(found)


def _close_pairs(
    X: Matrix, labels: Indices, radii: Vector, signs: Vector, share: Share
) -> Iterator[Indices]:
    order, _, class_ends = sort_by_class(labels)
    screen = make_screen(X, order, *frame(X), signs)
    with np.errstate(over="ignore"):
        reaches = screen.unit * radii[order]
        bars = (screen.halves - reaches).astype(np.float32)

    if (signs > 0).all():
        axes = principal_axes(screen, screen, len(X) ** 2 / 2, reaches, class_ends)
        screen = bounded(screen, axes)
        signed = screen.heads
    else:
        signed = screen.rows * signs.astype(np.float32)
    width = kernels.tile_columns(screen)

    def search(left: int, room: int = _PAIRS_PER_ROW * width) -> Indices:
        pairs = np.empty((room, 2), np.int64)
        tile = kernels.Tile.of(screen)
        count = kernels.search_radii(screen, signed, class_ends, bars, left, pairs, tile)
        return order[pairs[:count]] if count <= room else search(left, count)

    # All shares must cut the rows alike, whatever tiles their machines choose.
    own = blocks(len(X), _SHARED_ROWS)[share.number :: share.among]
    tops = [left for block in own for left in range(block.start, block.stop, width)]
    return report_progress("Finding impostors", parallel_map(search, tops), len(tops))
