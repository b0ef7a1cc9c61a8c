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
TRIAL_QUERIES = 96
_TRIAL_ROWS = 3072
# What a pair costs that the bound lets through, in multiplications of a tile.
_RECHECK = 1200
_RECHECK_PER_FEATURE = 6
# A bound is used if it leaves at most this share of the work.
_WORTHWHILE = 0.8
# During a search, a row's bar is on average that of a neighbour this many times as far down.
_SETTLING = 3


def principal_axes(
    queries: Screen,
    screen: Screen,
    n_pairs: float,
    reach: int | Vector,
    class_ends: Indices | None = None,
    own_class: bool = False,
) -> Matrix | None:
    """Return the orthonormal columns that make the search cheapest, or None if none pay.

    ``reach`` is the number of neighbours wanted, or each query's radius in the screen's units. With
    ``class_ends``, a row searches the other classes, or else its ``own_class``.
    """
    n_rows, size = screen.rows.shape
    widths = range(_WIDTH_STEP, min(int(_WIDEST_SHARE * size), _WIDEST) + 1, _WIDTH_STEP)
    if n_pairs < _FEWEST_PAIRS or not widths:
        return None
    asked = evenly_spaced(np.arange(len(queries.rows)), TRIAL_QUERIES)
    among = evenly_spaced(np.arange(n_rows), _TRIAL_ROWS)
    left = queries.rows[asked]
    right = screen.rows[among]
    axes = _leading_axes(right, widths[-1])
    sums = queries.halves[asked, None] + screen.halves[among]
    if class_ends is not None:
        sums[(class_ends[asked, None] == class_ends[among]) != own_class] = np.inf
    if isinstance(reach, np.ndarray):
        bars = reach[asked, None]
    else:
        # Each query's usual bar in a search of all rows, judged from its distances to these.
        place = min(_SETTLING * reach * len(among) // n_rows, len(among) - 1)
        bars = np.partition(sums - left @ right.T, place)[:, [place]]
    n_searched = max(np.isfinite(sums).sum(), 1)
    sides = [(rows @ axes, squared_lengths(rows)) for rows in (left, right)]

    def cost(width: int) -> float:
        first, second = (_heads(along[:, : width - 1], whole, size) for along, whole in sides)
        passed = np.sum(sums - first @ second.T < bars)
        # A pair of a search among the rows themselves may pass for either of the two.
        share = (1 + (queries is screen)) * passed / n_searched
        return width + share * (_RECHECK + _RECHECK_PER_FEATURE * size)

    least, width = min(zip(parallel_map(cost, widths), widths, strict=True))
    return np.ascontiguousarray(axes[:, : width - 1]) if least <= _WORTHWHILE * size else None


def bounded(screen: Screen, axes: Matrix | None) -> Screen:
    """Return the screen with its rows' coordinates along these axes, if there are any."""
    if axes is None:
        return screen
    heads = by_blocks(
        lambda rows: _heads(rows @ axes, squared_lengths(rows), len(axes)), screen.rows, np.float32
    )
    return screen._replace(heads=heads)


def _leading_axes(rows: Matrix, count: int) -> Matrix:
    """Return rough principal axes by one power step. Any orthonormal columns give a true bound."""
    # Rows count by their direction alone, or a few far ones would choose the axes.
    rows = unit_rows(rows)
    some = rows[np.arange(count) * len(rows) // count]
    axes = np.linalg.qr(rows.T @ (rows @ some.T))[0]
    along = rows @ axes
    return axes @ np.linalg.eigh(along.T @ along)[1][:, ::-1]


def _heads(along: Matrix, squares: Vector, n_features: int) -> Matrix:
    """Return the coordinates of rows of these squared lengths, and their remainders' lengths."""
    # Rounding moves the coordinates by at most this share of a row's length. The remainder is
    # lengthened by enough to cover that, both in itself and in the product.
    error = float(np.sqrt(along.shape[1]) * (n_features + 2) * np.finfo(np.float32).eps)
    rest = np.maximum((1 + 4 * error) * squares - squared_lengths(along), 0) + np.float32(UNDERFLOW)
    return np.column_stack([along, np.sqrt(rest)])
