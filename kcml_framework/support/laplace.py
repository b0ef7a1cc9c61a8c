"""The Laplace kernel ``exp(-distance / bandwidth)``, of the kernel vote and its learners."""

import numpy as np

from kcml_framework.support.arrays import (
    evenly_spaced,
    squared_lengths,
    typical_size,
)
from kcml_framework.support.tolerances import SUM_ROUNDING
from kcml_framework.support.types import Matrix

#: The bandwidth is this many times the typical distance. So wide a kernel is nearly linear in the
#: distance, which leaves the ridge as the only setting to choose.
BANDWIDTH = 4.0
#: A typical distance is that among so many rows.
SAMPLE_ROWS = 300
# A centre only keeps rounding small, so a few rows give it.
_CENTRE_ROWS = 15


def distances_between(A: Matrix, B: Matrix) -> Matrix:
    """Return the Euclidean distance from each row of A to each of B. Both should be centred."""
    lengths = squared_lengths(A)[:, None]
    squares = A @ B.T
    squares *= -2
    squares += lengths
    squares += squared_lengths(B)
    # A root would magnify the rounding error between equal rows.
    np.copyto(squares, 0.0, where=squares <= SUM_ROUNDING * lengths)
    return np.sqrt(squares, out=squares)


def typical_distance(X: Matrix) -> float:
    """Return the median distance between rows that differ, in a sample; or 1 if none do."""
    sample = evenly_spaced(X, SAMPLE_ROWS).astype(np.float64)
    sample -= np.median(evenly_spaced(sample, _CENTRE_ROWS), axis=0)
    distances = distances_between(sample, sample)
    return typical_size(distances)


def laplace_kernel(distances: Matrix, dtype: type = np.float64) -> Matrix:
    """Return the kernel of distances whose typical size is 1."""
    kernel = np.multiply(distances, -1 / BANDWIDTH, dtype=dtype)
    return np.exp(kernel, out=kernel)
