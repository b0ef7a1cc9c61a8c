"""The few operations on arrays that several layers need."""

import functools
import hashlib
import operator
from collections.abc import Callable
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kcml_framework.support.array_api import is_tensor, namespace
from kcml_framework.support.linalg import svd
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.tolerances import DOMAIN_ROUNDING
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

#: Entries in a block that is converted or copied only to bound the memory that this takes.
LARGE_BLOCK = 2**22


# Principal directions are found from at most this many rows, and exactly up to this size.
_PRINCIPAL_ROWS = 10_000
_EXACT_SIZE = 256
# Rows in float32 are widened this many entries at a time, or as many rows as make a good product.
_BLOCK_ENTRIES = 2**18
_PRODUCT_ROWS = 256


def precision_of(X: Matrix) -> Any:
    """Return the type to hold rows in: float64, unless they are float32 and more than a block."""
    return np.float32 if X.dtype == np.float32 and X.size > _BLOCK_ENTRIES else np.float64


def contiguous_rows(X: ArrayLike) -> Matrix:
    """Return rows as the kernels take them: contiguous, in the type of :func:`precision_of`."""
    X = np.asarray(X)
    return np.ascontiguousarray(X, precision_of(X))


def row_blocks(X: NDArray[Any]) -> list[slice]:
    """Cut the rows into blocks that are cheap to copy."""
    return blocks(len(X), max(_BLOCK_ENTRIES // max(prod(X.shape[1:]), 1), _PRODUCT_ROWS))


def by_blocks(function: Callable[[Matrix], Matrix], X: Matrix, dtype: Any = None) -> Matrix:
    """Apply a map of rows on the fit's threads. The result has X's precision, or else ``dtype``."""
    if is_tensor(X):
        parts = (function(X[block]) for block in blocks(len(X), LARGE_BLOCK // X.shape[1]))
        return namespace(X).vstack([namespace(X).astype(part, X.dtype) for part in parts])
    none = function(X[:0])
    result = np.empty((len(X), *none.shape[1:]), dtype or precision_of(X))
    parallel_run(lambda block: result.__setitem__(block, function(X[block])), row_blocks(X))
    return result


def product(X: Matrix, *others: Matrix) -> Matrix:
    """Return the product of the matrices, on the fit's threads if X is large."""
    multiply = functools.partial(functools.reduce, operator.matmul, others)
    return multiply(X) if len(row_blocks(X)) < 2 or is_tensor(X) else by_blocks(multiply, X)


def mapped_rows(X: Matrix, L: Any) -> Matrix:
    """Return ``X @ L.T``, computed in float64 and held in X's precision."""
    return by_blocks(lambda rows: rows @ L.T, X)


def column_extremes(X: Matrix) -> Matrix:
    """Return each column's least value above its greatest, in float64."""
    ends = parallel_map(lambda at: (X[at].min(axis=0), X[at].max(axis=0)), row_blocks(X))
    least, greatest = zip(*ends, strict=True)
    return np.array([np.min(least, axis=0), np.max(greatest, axis=0)], np.float64)


def varying_columns(X: Matrix) -> Mask:
    """Say which columns are not constant."""
    return np.less(*column_extremes(X))


def centred(X: Matrix) -> Matrix:
    """Return the rows less their mean, in X's precision."""
    mean = mean_row(X)
    return by_blocks(lambda rows: rows - mean, X)


def scatter_of(X: Matrix, centre: Vector | float = 0.0, weights: Vector | None = None) -> Matrix:
    """Return the weighted sum of the outer products of ``x - centre``, in float64."""

    def share(block: slice) -> Matrix:
        rows = np.subtract(X[block], centre, dtype=np.float64)
        return rows.T @ (rows if weights is None else rows * weights[block, None])

    pieces = blocks(len(X), max(_BLOCK_ENTRIES // max(X.shape[1], 1), X.shape[1]))
    return sum(parallel_map(share, pieces), np.zeros((X.shape[1],) * 2))


def fix_signs(rows: Matrix) -> Matrix:
    """Flip each row so that its entry of largest size is positive."""
    largest = rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)]
    return rows * np.where(largest < 0, -1.0, 1.0)[:, None]


def unit_rows(X: Matrix) -> Matrix:
    """Scale each row to unit length. A row of zeros stays as it is."""
    # The squares of a float32 row can leave its range.
    lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))[:, None]
    divisors = positive_or(lengths, 1).astype(np.result_type(X.dtype, np.float32))
    return X / divisors


def on_sphere(documents: Matrix) -> Matrix:
    """Scale documents to unit length, with one more column, which is 1 for a row of zeros.

    Such a row is then at a right angle to every query, as its cosine of 0 says.
    """
    units = unit_rows(documents)
    return np.column_stack([units, ~units.any(axis=1)])


def class_means(X: Matrix, y: Indices) -> Matrix:
    """Return the mean row of each class."""
    sizes = np.bincount(y)
    means = np.zeros((len(sizes), X.shape[1]))
    for block in row_blocks(X):
        np.add.at(means, y[block], X[block] / sizes[y[block], None])
    return means


def first_copies(X: NDArray[Any]) -> Indices:
    """Return, for each row, the number of the first row that equals it."""
    # Sorting whole rows is slow, so they are matched through one number for each.
    probe = np.random.default_rng(0).random(X.shape[1])
    sketch = by_blocks(lambda rows: np.einsum("ij,j->i", rows, probe), X, np.float64)
    _, first, places = np.unique(sketch, return_index=True, return_inverse=True)
    firsts = first[places]
    unequal = np.zeros(len(X), bool)
    for block in row_blocks(X):
        later = np.flatnonzero(firsts[block] != np.arange(block.start, block.stop)) + block.start
        if len(later):
            unequal[later] = (X[firsts[later]] != X[later]).any(axis=1)
    # Beside a huge column, rows that differ in the others share their number.
    rows = np.flatnonzero(unequal)
    if len(rows):
        _, first, places = np.unique(X[rows], axis=0, return_index=True, return_inverse=True)
        firsts[rows] = rows[first[places.ravel()]]
    return firsts


def distinct_copies(X: Matrix) -> tuple[Indices, Indices]:
    """Return the first of each set of equal rows, and each row's place among those."""
    return np.unique(first_copies(X), return_inverse=True)


def first_unmarked(table: Indices, marked: Mask, count: int) -> Indices:
    """Return ``count`` entries of each row, in their order, with the marked ones last."""
    return np.take_along_axis(table, np.argsort(marked, axis=1, kind="stable")[:, :count], axis=1)


def neighbor_pairs(neighbors: Indices) -> Indices:
    """Return (row, neighbour) for every entry of the rows' lists that is not -1."""
    present = neighbors >= 0
    return np.column_stack([np.nonzero(present)[0], neighbors[present]])


def other_rows(n_rows: int) -> Indices:
    """Return, for each row, the numbers of all the other rows in order."""
    places = np.arange(n_rows - 1)
    return places + (places >= np.arange(n_rows)[:, None])


def blocks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``size``."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def pair_differences(X: Matrix, pairs: Indices) -> Matrix:
    """Return ``x_i - x_j`` for each pair, in float64."""
    xp = namespace(X)
    return xp.asarray(X[pairs[:, 0]], dtype=xp.float64) - X[pairs[:, 1]]


def evenly_spaced(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """Return a view of at most this many of the rows, at equal steps from the first."""
    return rows[:: ceil(len(rows) / most)]


def principal_directions(X: Matrix, count: int) -> Matrix:
    """Return up to ``count`` orthonormal rows along which X varies most, from a sample of it."""
    from sklearn.utils.extmath import randomized_svd

    X = centred(evenly_spaced(X, _PRINCIPAL_ROWS))
    if min(X.shape) > max(count, _EXACT_SIZE):
        return np.asarray(randomized_svd(X, count, n_iter=2, random_state=0)[2], np.float64)
    return svd(X.astype(np.float64, copy=False))[2][:count]


def fingerprint(*arrays: NDArray[Any]) -> bytes:
    """Return bytes that are the same only for arrays of the same contents."""
    return b"".join(hashlib.sha256(np.ascontiguousarray(array).data).digest() for array in arrays)


def weighted_median(values: Vector, weights: Vector) -> float:
    """Return the median, where a weight of 2 counts a value twice."""
    if weights.min() == weights.max():
        return float(np.median(values))
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    middle = np.searchsorted(shares, [0.5 - DOMAIN_ROUNDING, 0.5 + DOMAIN_ROUNDING])
    return float(values[order[middle]].mean())


def count_rows(X: Any) -> int:
    """Return the number of rows of an array, a sparse matrix, a DataFrame or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def positive_or(sizes: Any, otherwise: Any) -> Vector:
    """Return the sizes with another value in place of each zero, so that they can divide."""
    return namespace(sizes).where(sizes > 0, sizes, otherwise)


def typical_size(sizes: Vector, otherwise: float = 1.0) -> float:
    """Return the median of the sizes that are above zero, if any is."""
    return float(np.median(sizes[sizes > 0])) if sizes.any() else otherwise


def mean_row(X: Matrix) -> Vector:
    """Return the mean of the rows, added up in float64."""
    sums = parallel_map(lambda at: X[at].sum(0, np.float64), row_blocks(X))
    return np.divide(sum(sums), len(X))


def squared_lengths(X: Matrix) -> Vector:
    """Return the squared length of each row."""
    return np.einsum("ij,ij->i", X, X)


def numbered(values: NDArray[Any]) -> Indices:
    """Number the distinct values from 0, in their sort order, and return each value's number."""
    return np.unique(values, return_inverse=True)[1]


def places_among(rows: Indices, n_rows: int) -> Indices:
    """Return each row's place among these ``rows``, or -1."""
    places = np.full(n_rows, -1)
    places[rows] = np.arange(len(rows))
    return places


def sort_by_class(labels: Indices) -> tuple[Indices, Indices, Indices]:
    """Return the order that sorts rows by class, and where each row's class then starts and ends.

    The starts and the ends are given for the rows in that order.
    """
    order = np.argsort(labels, kind="stable")
    labels = labels[order]
    return order, labels.searchsorted(labels), labels.searchsorted(labels, "right")


def members_of(labels: Indices, count: int = 0) -> list[Indices]:
    """Return the rising numbers of the rows that have each label, for at least ``count`` labels."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def majority(neighbor_labels: Indices) -> Indices:
    """Return each row's commonest label; of tied ones, the one that comes first."""
    winners = np.empty(len(neighbor_labels), neighbor_labels.dtype)
    for block in row_blocks(neighbor_labels):
        labels = neighbor_labels[block]
        rows = np.arange(len(labels))
        keys = rows[:, None] * (np.ptp(labels) + 1) + labels
        _, places, counts = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
        winners[block] = labels[rows, counts[places].reshape(labels.shape).argmax(axis=1)]
    return winners
