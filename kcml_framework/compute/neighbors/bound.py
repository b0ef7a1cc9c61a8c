"""A cheaper screen in a few principal coordinates, for rows that spread mostly along those.

The product of two rows is at most that of their leading coordinates plus that of the lengths of
their remainders. So those coordinates, with that length as one more, rule out most pairs at a
share of the cost, and miss none. A trial on a sample chooses how many to use, if any.
"""

import numpy as np

from kcml_framework.compute.neighbors.screen import UNDERFLOW, Screen
from kcml_framework.support.arrays import (
    by_blocks,
    evenly_spaced,
    principal_directions,
    squared_lengths,
    unit_rows,
)
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Indices, Matrix, Vector

# In a search of fewer pairs than this, the trial would cost more than it saves.
_FEWEST_PAIRS = 2e7
# Widths suit the vector registers. They go up to this share of the features, and to this many.
_WIDTH_STEP = 16
_WIDEST_SHARE = 0.65
_WIDEST = 192
_TRIAL_QUERIES = 96
_TRIAL_ROWS = 3072
# What a pair costs that the bound lets through, in multiplications of a tile.
_RECHECK = 1200
_RECHECK_PER_FEATURE = 6
# A bound is used if it leaves at most this share of the work.
_WORTHWHILE = 0.8
# During a search, a row's bar is on average that of a neighbour this many times as far down.
_SETTLING = 3


def bounded(screen: Screen, class_ends: Indices, sizes: tuple[int, int]) -> Screen:
    """Return the screen with the heads that make the search cheapest, if any pay."""
    rows, halves, _, _ = screen
    n_rows, size = rows.shape
    places = np.arange(n_rows)
    widths = range(_WIDTH_STEP, min(int(_WIDEST_SHARE * size), _WIDEST) + 1, _WIDTH_STEP)
    n_pairs = n_rows**2 / 2 if sizes[1] else np.sum(class_ends - places)
    if n_pairs < _FEWEST_PAIRS or not widths:
        return screen
    asked = evenly_spaced(places, _TRIAL_QUERIES)
    among = evenly_spaced(places, _TRIAL_ROWS)
    left = rows[asked]
    right = rows[among]
    # Rows count by their direction alone, or a few far ones would choose the axes.
    axes = principal_directions(unit_rows(right), widths[-1]).T.astype(np.float32)
    sums = halves[asked, None] + halves[among]
    # The other classes have most of the pairs, if they are searched at all.
    searched = (class_ends[asked, None] != class_ends[among]) == bool(sizes[1])
    searched &= asked[:, None] != among
    # Each query's usual bar in a search of all rows, judged from its distances to these.
    place = min(_SETTLING * (sizes[1] or sizes[0]) * len(among) // n_rows, len(among) - 1)
    bars = np.partition(np.where(searched, sums - left @ right.T, np.inf), place)[:, [place]]
    sides = [(each @ axes, squared_lengths(each)) for each in (left, right)]

    def cost(width: int) -> float:
        first, second = (_heads(along[:, : width - 1], whole, size) for along, whole in sides)
        passed = np.sum(searched & (sums - first @ second.T <= bars))
        # A pair may pass for either of its two rows.
        share = 2 * passed / max(searched.sum(), 1)
        return float(width + share * (_RECHECK + _RECHECK_PER_FEATURE * size))

    least, width = min(zip(parallel_map(cost, widths), widths, strict=True))
    if least > _WORTHWHILE * size:
        return screen
    kept = np.ascontiguousarray(axes[:, : width - 1])
    heads = by_blocks(
        lambda part: _heads(part @ kept, squared_lengths(part), size), rows, np.float32
    )
    return screen._replace(heads=heads)


def _heads(along: Matrix, squares: Vector, n_features: int) -> Matrix:
    """Return the coordinates of rows of these squared lengths, and their remainders' lengths."""
    # Rounding moves the coordinates by at most this share of a row's length. The remainder is
    # lengthened by enough to cover that, both in itself and in the product.
    error = float(np.sqrt(along.shape[1]) * (n_features + 2) * np.finfo(np.float32).eps)
    rest = np.maximum((1 + 4 * error) * squares - squared_lengths(along), 0) + np.float32(UNDERFLOW)
    return np.column_stack([along, np.sqrt(rest)])
