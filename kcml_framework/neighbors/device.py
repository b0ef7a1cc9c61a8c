"""The searches on a PyTorch device, with the same results as on the CPU.

Each block of queries is screened against all rows by one float64 matrix product. The best few
candidates are then measured from their differences. A query whose list the screen cannot vouch
for, because of ties or rounding, is searched again with more candidates.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kcml_framework.neighbors.kernels import DROPPED_BITS
from kcml_framework.support.arrays import Indices, Matrix, Vector, blocks
from kcml_framework.support.tensors import block_entries, to_device

_SPARE_CANDIDATES = 4
# Wider than the float64 rounding of the screen, and than the gap that still counts as a tie.
_ROUNDING = 1e-10


def class_neighbors(
    X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int, device: str
) -> tuple[Indices, Indices]:
    """See :func:`kcml_framework.class_neighbors`."""
    rows, classes, numbers = (to_device(each, device) for each in (X, labels, np.arange(len(X))))

    def not_similar(queries: Any) -> Any:
        return (classes[queries, None] != classes) | (queries[:, None] == numbers)

    return (
        _search(rows, rows, n_similar, not_similar),
        _search(rows, rows, n_dissimilar, lambda queries: classes[queries, None] == classes),
    )


def nearest_neighbors(
    queries: Matrix, X: Matrix, k: int, excluded: Indices, device: str
) -> Indices:
    """See :func:`kcml_framework.nearest_neighbors`."""
    arrays = (queries, X, excluded, np.arange(len(X)))
    asked, rows, skipped, numbers = (to_device(each, device) for each in arrays)
    return _search(asked, rows, k, lambda block: skipped[block, None] == numbers)


def close_pairs(
    X: Matrix, labels: Indices, radii: Vector, signs: Vector, device: str
) -> Iterator[Indices]:
    """Yield, a block at a time, what :func:`kcml_framework.close_pairs` lists."""
    rows, classes, reach, weights = (to_device(each, device) for each in (X, labels, radii, signs))
    rows = rows - rows.median(dim=0).values
    norms = rows.square() @ (weights - _ROUNDING)
    for block in blocks(len(X), block_entries(device) // len(X)):
        screened = norms.addmm(rows[block] * weights, rows.T, alpha=-2)
        close = screened <= (reach[block] - norms[block])[:, None]
        pairs = (close & (classes[block, None] != classes)).nonzero().cpu().numpy()
        pairs[:, 0] += block.start
        yield pairs


def _search(queries: Any, rows: Any, k: int, barred: Callable[[Any], Any]) -> Indices:
    neighbors = np.full((len(queries), k), -1)
    centre = rows.median(dim=0).values
    centred = rows - centre
    norms = centred.square().sum(dim=1) * (1 - _ROUNDING)
    open_queries = np.arange(len(queries) if k else 0)
    count = k + _SPARE_CANDIDATES
    while len(open_queries):
        count = min(count, len(rows))
        settled = np.empty(len(open_queries), bool)
        size = block_entries(rows.device) // max(len(rows), count * rows.shape[1])
        for block in blocks(len(open_queries), size):
            numbers = to_device(open_queries[block], rows.device)
            own = queries[numbers] - centre
            screened = norms.addmm(own, centred.T, alpha=-2).masked_fill_(barred(numbers), np.inf)
            floors, candidates = screened.topk(count, largest=False)
            floors += own.square().sum(dim=1, keepdim=True) * (1 - _ROUNDING)
            distances = (queries[numbers, None] - rows[candidates]).square().sum(dim=2)
            distances, nearest = _rank(
                distances.masked_fill_(floors.isinf(), np.inf), candidates, k
            )
            neighbors[open_queries[block], : nearest.shape[1]] = nearest.cpu().numpy()
            sure = (floors[:, -1] > distances[:, -1]) | floors[:, -1].isinf()
            settled[block] = sure.cpu().numpy() | (count == len(rows))
        open_queries, count = open_queries[~settled], 4 * count
    return neighbors


def _rank(distances: Any, candidates: Any, k: int) -> tuple[Any, Any]:
    """Keep the best ``k``, under the CPU search's rule for ties."""
    bits = distances.view(candidates.dtype) + (1 << (DROPPED_BITS - 1))
    distances = (bits >> DROPPED_BITS << DROPPED_BITS).view(distances.dtype)
    candidates, by_row = candidates.sort(dim=1)
    distances, by_distance = distances.gather(1, by_row).sort(dim=1, stable=True)
    candidates = candidates.gather(1, by_distance).masked_fill_(distances.isinf(), -1)
    return distances[:, :k], candidates[:, :k]
