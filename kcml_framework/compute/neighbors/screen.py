"""The float32 copy of the rows through which every search screens its candidates."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kcml_framework.compute.jit import kernel
from kcml_framework.support.arrays import column_extremes, contiguous_rows, row_blocks
from kcml_framework.support.threads import parallel_run
from kcml_framework.support.types import Indices, Matrix, Vector

# The centre only has to be near the bulk of the rows, so a sample gives it.
CENTRE_SAMPLE = 128
# Rows that lie closer than this are magnified no further, or the factor's square would overflow.
LEAST_REACH = 1e-150
# Covers products that underflow in float32.
UNDERFLOW = 1e-36


class Screen(NamedTuple):
    """Rows such that ``halves[i] + halves[j] - rows[i] @ rows[j]`` is, in spite of rounding, at
    most ``unit`` times the true squared distance."""

    rows: Matrix
    halves: Vector
    unit: float
    #: Shorter rows whose products are never less than those of ``rows``, or else the same rows.
    heads: Matrix


class Share(NamedTuple):
    """One of several equal parts of a search, for one of as many machines."""

    number: int
    among: int

    def of(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return this share of the rows."""
        return np.array_split(rows, self.among)[self.number]


WHOLE = Share(0, 1)


def frame(*arrays: Matrix) -> tuple[Vector, float]:
    """Return a centre, and a power of two that brings every centred value within [-1, 1]."""
    first = arrays[0]
    centre = np.median(first[:: max(len(first) // CENTRE_SAMPLE, 1)], axis=0).astype(np.float64)
    reach = max(LEAST_REACH, *(np.abs(column_extremes(X) - centre).max() for X in arrays))
    return centre, float(np.ldexp(1.0, -np.frexp(reach)[1]))


def make_screen(
    X: Matrix, order: Indices, centre: Vector, factor: float, signs: Vector | None = None
) -> Screen:
    """Build the screen of ``X[order]``. With ``signs``, columns count negatively where it is -1."""
    n_features = X.shape[1]
    # The worst case for a float32 dot product, with room for the conversions and the comparison.
    rounding = (n_features + 16) * float(np.finfo(np.float32).eps)
    weights = (np.ones(n_features) if signs is None else signs) - rounding
    rows = np.empty((len(order), n_features), np.float32)
    halves = np.empty(len(order), np.float32)
    X = contiguous_rows(X)
    centre = np.asarray(centre, np.float64)
    parallel_run(
        lambda block: _fill(X, order[block], centre, factor, weights, rows[block], halves[block]),
        row_blocks(rows),
    )
    return Screen(rows, halves, factor**2 / 2, rows)


@kernel
def _fill(
    X: Matrix,
    order: Indices,
    centre: Vector,
    factor: float,
    weights: Vector,
    rows: Matrix,
    halves: Vector,
) -> None:
    for place in range(len(order)):
        own = X[order[place]]
        out = rows[place]
        total = 0.0
        for feature in range(len(own)):
            value = out[feature] = (own[feature] - centre[feature]) * factor
            total += weights[feature] * value * value
        halves[place] = total / 2 - UNDERFLOW
