"""The centre and the spread of each column, and the cells that lie wildly outside it."""

import numpy as np

from kcml_framework.support.arrays import blocks, column_extremes, evenly_spaced, precision_of
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.tolerances import LAST_BITS
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

# The share of each tail that winsorising pulls in. It is always at least one row.
_TAIL = 0.01
# Centres and tails are estimated from at most this many evenly spaced rows.
_QUANTILE_ROWS = 8192
#: A cell this many spreads from its column's median is a slip or a code for "missing". Left as it
#: is, it would outweigh all other rows, and the only way to fit it is to switch its feature off.
OUTLIER_SPREADS = 1e3
_BLOCK_ENTRIES = 2**18


def describe_columns(X: Matrix) -> tuple[Vector, Vector, Matrix, Matrix]:
    """Return each column's median, winsorised deviation (0 if constant), limits and extremes."""
    sample = np.array(evenly_spaced(X, _QUANTILE_ROWS).T, precision_of(X), order="C")
    sample.sort(axis=1)
    count = sample.shape[1]
    tail = min(max(int(_TAIL * count), 1), max((count - 2) // 2, 0))
    centre = sample[:, count // 2].astype(np.float64)
    limits = sample[:, [tail, -1 - tail]].T.astype(np.float64)
    extremes = column_extremes(X)
    # Where winsorising would leave nothing, as in a rare 0/1 column, the plain deviation is used.
    # Its gaps may have been filled with a small share, which must not make every 1 an outlier.
    filled = ((sample == limits[0, :, None]) | (sample == limits[1, :, None]))[
        :, tail : count - tail
    ]
    indicator = filled.all(axis=1) & (extremes.T == [0, 1]).all(axis=1)
    limits = np.where(_varies(limits) & ~indicator, limits, extremes)
    width = np.where(_varies(limits), limits[1] - limits[0], np.inf)

    def moments(block: slice) -> Matrix:
        values = (np.clip(X[block].astype(np.float64, order="C"), *limits) - centre) / width
        return np.array([values.sum(axis=0), np.einsum("ij,ij->j", values, values)])

    parts = parallel_map(moments, blocks(len(X), _BLOCK_ENTRIES // X.shape[1]))
    sums, squares = sum(parts, np.zeros((2, X.shape[1])))
    deviations = np.sqrt(np.maximum(squares / len(X) - (sums / len(X)) ** 2, 0.0))
    return centre, deviations * np.where(np.isfinite(width), width, 0.0), limits, extremes


def clipped_outliers(
    X: Matrix, centre: Vector, spreads: Vector, tails: Matrix, extremes: Matrix
) -> tuple[Indices, Indices, Vector] | None:
    """Return the rows and columns of the wild cells, and the values to use in their place."""
    reach = np.where(spreads > 0, OUTLIER_SPREADS * spreads, np.inf)
    low = np.minimum(centre - reach, tails[0])
    high = np.maximum(centre + reach, tails[1])
    least, greatest = extremes
    suspects = np.flatnonzero((low > least) | (high < greatest))

    def wild(column: int) -> Mask:
        values = X[:, column].astype(np.float64)
        outside = (low[column] > values) | (high[column] < values)
        # A column that is nearly all one value, as a pixel at the border is, has a tiny spread
        # that says nothing of how large its other values usually are.
        offsets = np.abs(values - centre[column])
        return outside & (offsets > OUTLIER_SPREADS * np.median(offsets[(offsets > 0) & ~outside]))

    outlier = np.transpose(list(parallel_map(wild, suspects.tolist())))
    if not outlier.any():
        return None
    rows, places = np.nonzero(outlier)
    columns = suspects[places]
    return rows, columns, np.clip(X[rows, columns], *tails[:, columns])


def _varies(limits: Matrix) -> Vector:
    return limits[1] - limits[0] > LAST_BITS * np.abs(limits).max(axis=0)
