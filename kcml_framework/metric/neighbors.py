"""Listing each row's nearest rows, with their distances."""

from typing import NamedTuple

import numpy as np

from kcml_framework.compute.geometry import squared_distances
from kcml_framework.model.backends import nearest_neighbors
from kcml_framework.support.arrays import Indices, Matrix, Vector

# A matrix product may round two equal rows apart by this share of their length.
_ROUNDING = 1e-13
# A search within a radius asks for this many neighbours, and for so many times more where all are.
_GROWTH = 8


class Neighbors(NamedTuple):
    """An entry for each query and neighbour, in order of the query and then of the distance."""

    queries: Indices
    #: 0 for a query's nearest.
    ranks: Indices
    rows: Indices
    distances: Vector


def list_neighbors(
    queries: Matrix, rows: Matrix, k: int | None, within: float | None, own: Indices | None = None
) -> Neighbors:
    """Return each query's ``k`` nearest rows, or all; of those, the ones ``within`` a distance.

    ``own`` names, for each query, a row to pass over.
    """
    stacked, lengths = np.vstack([queries, rows]), np.linalg.norm(queries, axis=1)
    waiting, count, parts = np.arange(len(queries)), k or _GROWTH, []
    while len(waiting):
        skipped = None if own is None else own[waiting]
        nearest = nearest_neighbors(queries[waiting], rows, min(count, len(rows)), skipped)
        places, ranks = np.nonzero(nearest >= 0)
        first, second = waiting[places], nearest[places, ranks]
        pairs = np.column_stack([first, len(queries) + second])
        distances = np.sqrt(squared_distances(stacked, pairs))
        distances[distances < _ROUNDING * lengths[first]] = 0.0
        near = distances <= (np.inf if within is None else within)
        may_have_more = k is None and count < len(rows)
        waiting = first[near & (ranks == count - 1) & may_have_more]
        listed = near & ~np.isin(first, waiting)
        parts.append([each[listed] for each in (first, ranks, second, distances)])
        count *= _GROWTH
    columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Neighbors(*(each[order] for each in columns))
