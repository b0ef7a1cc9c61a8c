"""Directions for SCML to choose among. Each is good for some part of the data."""

from collections.abc import Iterable
from math import ceil

import numpy as np

from kcml_framework.extend import Constraints, Indices, Matrix, tolerances
from kcml_framework.support.arrays import (
    members_of,
    squared_lengths,
    unit_rows,
)
from kcml_framework.support.linalg import eigh
from kcml_framework.support.threads import parallel_map

# A region has this many rows of each of the classes that come nearest to its centre.
_REGION_SIZES = (10, 20)
_REGION_CLASSES = 10
# So few rows make a poor scatter, so this share of its mean is added in every direction.
_SHRINKAGE = 0.01


def local_discriminants(X: Matrix, y: Indices, count: int, random: np.random.RandomState) -> Matrix:
    """Return up to ``count`` Fisher directions of the rows about random centres."""
    members = members_of(y)
    order = np.concatenate(members)
    starts = np.searchsorted(y[order], np.arange(len(members)))
    norms = squared_lengths(X)

    def about(centre: int) -> Matrix:
        distances = norms - 2 * (X @ X[centre])
        least = np.minimum.reduceat(distances[order], starts)
        classes = (members[each] for each in np.argsort(least, kind="stable")[:_REGION_CLASSES])
        nearest = [rows[np.argsort(distances[rows])] for rows in classes]
        regions: Iterable[list[Matrix]] = (
            [X[rows[:n]].astype(np.float64) for rows in nearest] for n in _REGION_SIZES
        )
        return np.concatenate([_discriminants(region) for region in regions])

    each = len(_REGION_SIZES) * min(min(len(members), _REGION_CLASSES) - 1, X.shape[1])
    centres = random.permutation(len(X))[: ceil(count / each)].tolist()
    return unit_rows(np.concatenate(list(parallel_map(about, centres)))[:count])


def helpful_directions(
    X: Matrix, constraints: Constraints, count: int, random: np.random.RandomState
) -> Matrix:
    """Return up to ``count`` directions that raise the summed score of a few random constraints."""
    pairs, signs = constraints.terms()
    found = []
    total = 0
    # A constraint that is listed twice is the same as one of twice the weight.
    order = np.lexsort(constraints.indices.T)
    distinct = order[np.diff(constraints.indices[order], axis=0, prepend=-1).any(axis=1)]
    for _ in range(count):
        few = distinct[np.unique(random.randint(len(distinct), size=X.shape[1]))]
        differences = np.subtract(*X[pairs[few].reshape(-1, 2).T], dtype=np.float64)
        values, vectors = eigh(differences.T * signs[few].ravel() @ differences)
        found.append(vectors.T[values > tolerances.NEGLIGIBLE * np.abs(values).max()])
        total = total + len(found[-1])
        if total >= count:
            break
    return np.concatenate(found)[:count]


def _discriminants(classes: list[Matrix]) -> Matrix:
    X = np.concatenate(classes)
    sizes = np.array([len(rows) for rows in classes])
    means = np.array([rows.mean(axis=0) for rows in classes])
    R = X - np.repeat(means, sizes, axis=0)
    offsets = means - X.mean(axis=0)
    offsets *= np.sqrt(sizes)[:, None]
    ridge = (
        _SHRINKAGE * np.sum(R**2) / min(R.shape) + tolerances.NEGLIGIBLE * np.sum(offsets**2) or 1.0
    )
    # Each class's offset through the inverse scatter, in the smaller of its two forms.
    if len(R) < R.shape[1]:
        inner = np.linalg.solve(R @ R.T + ridge * np.eye(len(R)), R @ offsets.T)
        through = (offsets - inner.T @ R) / ridge
    else:
        through = np.linalg.solve(R.T @ R + ridge * np.eye(R.shape[1]), offsets.T).T
    values, vectors = eigh(through @ offsets.T)
    return vectors.T[values > tolerances.NEGLIGIBLE * values[-1]][::-1] @ through
