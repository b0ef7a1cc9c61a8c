"""The searches on a PyTorch device, with the same results as on the CPU.

Each block of queries is screened against all rows by one float32 matrix product. The best few
candidates are then measured from their differences, in float64. If ties or rounding leave a query's
list in doubt, it is searched again in float64, with more candidates.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kcml_framework.compute.neighbors.radius import joined_up_to
from kcml_framework.compute.neighbors.screen import CENTRE_SAMPLE, UNDERFLOW
from kcml_framework.compute.small import DROPPED_BITS
from kcml_framework.compute.tensors import block_entries, require_on_device, to_device, to_host
from kcml_framework.support.arrays import blocks, unit_rows
from kcml_framework.support.memory import require_memory
from kcml_framework.support.tolerances import FACTOR_ROUNDING
from kcml_framework.support.types import Indices, Matrix, Vector

_SPARE_CANDIDATES = 4
# The rows, and a centred copy in each type.
_BYTES_PER_ENTRY = 24


class DeviceSearches:
    """The searches of a :class:`Backend`, on a PyTorch device."""

    device: Any

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        rows = self._rows(X)
        classes = self._on(labels, np.int64)
        numbers = self._on(np.arange(len(X)))

        def not_similar(queries: Any) -> Any:
            return (classes[queries, None] != classes) | (queries[:, None] == numbers)

        return (
            _search(rows, rows, n_similar, not_similar),
            _search(rows, rows, n_dissimilar, lambda queries: classes[queries, None] == classes),
        )

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        skipped = self._on(np.full(len(queries), -1) if excluded is None else excluded)
        asked = self._rows(queries)
        rows = self._rows(X)
        numbers = self._on(np.arange(len(X)))
        return _search(asked, rows, k, lambda block: skipped[block, None] == numbers)

    def nearest_by_cosine(self, queries: Matrix, documents: Matrix, k: int) -> Indices:
        dtype = np.float32 if _multiplies_exactly(self.device) else np.float64
        asked, rows = (self._on(self._rows(unit_rows(X)), dtype) for X in (queries, documents))
        found = np.empty((len(asked), min(k, len(rows))), np.int64)
        for block in blocks(len(asked), block_entries(self.device) // len(rows)):
            cosines = asked[block] @ rows.T
            best = cosines.topk(found.shape[1], sorted=False).indices.sort(dim=1).values
            order = cosines.gather(1, best).sort(dim=1, descending=True, stable=True).indices
            found[block] = to_host(best.gather(1, order))
        return found

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        classes = self._on(labels, np.int64)
        screen = _Screen(self._rows(X))
        rows, norms = screen.of(screen.rows, signs)
        weights = self._on(np.ones(X.shape[1]) if signs is None else signs).to(rows.dtype)
        bars = self._on(radii, np.float64) * screen.factor**2 - norms

        def pieces() -> Iterator[Indices]:
            for block in blocks(len(X), block_entries(self.device) // len(X)):
                screened = norms.to(rows.dtype).addmm(rows[block] * weights, rows.T, alpha=-2)
                close = screened <= bars[block, None].to(rows.dtype)
                pairs = to_host((close & (classes[block, None] != classes)).nonzero())
                yield pairs + np.array([block.start, 0])

        return joined_up_to(limit, pieces())

    def _on(self, array: Any, dtype: Any = None) -> Any:
        return to_device(array, self.device, dtype)

    def _rows(self, X: Matrix) -> Any:
        require_on_device(_BYTES_PER_ENTRY * X.size, f"Searching {len(X):,} rows", self.device)
        return self._on(X, np.result_type(X.dtype, np.float32))


def _multiplies_exactly(device: Any) -> bool:
    """Say whether float32 products keep all their bits, as they do not under TF32."""
    import torch

    probe = torch.full((64, 64), 1 + 2.0**-20, dtype=torch.float32, device=device)
    return bool((probe @ torch.eye(64).to(probe) == probe).all())


class _Screen:
    """A frame in which ``norm + norm - 2 * product`` never exceeds the true squared distance."""

    def __init__(self, rows: Any, queries: Any = None) -> None:
        self.rows = rows
        # CUDA has no deterministic median.
        sample = rows[:: max(len(rows) // CENTRE_SAMPLE, 1)].sort(dim=0).values
        self._centre = sample[(len(sample) - 1) // 2].double()
        ends = (
            end for X in (rows, queries) if X is not None and len(X) for end in X.aminmax(dim=0)
        )
        reach = max(float((end - self._centre).abs().max()) for end in ends)
        #: A power of two that brings every centred value within [-1, 1].
        self.factor = float(np.ldexp(1.0, -np.frexp(reach)[1]))
        self.float32 = _multiplies_exactly(rows.device)

    def of(self, X: Matrix, signs: Vector | None = None) -> tuple[Any, Any]:
        """Return the rows in the frame, and their squared lengths less the worst rounding."""
        size = X.shape[1]
        dtype = np.float32 if self.float32 else np.float64
        # The floor is wider than the gap between two distances that still count as tied.
        rounding = max((size + 16) * float(np.finfo(dtype).eps), FACTOR_ROUNDING)
        weights = to_device((np.ones(size) if signs is None else signs) - rounding, X.device)
        rows = to_device(X[:0], X.device, dtype).new_empty(X.shape)
        norms = weights.new_empty(len(X))
        for block in blocks(len(X), block_entries(X.device) // size):
            rows[block] = part = (X[block] - self._centre) * self.factor
            norms[block] = part.square() @ weights - UNDERFLOW * self.float32
        return rows, norms


def _search(queries: Any, rows: Any, k: int, barred: Callable[[Any], Any]) -> Indices:
    require_memory(
        8 * len(queries) * k, f"Listing {len(queries) * k:,} neighbours", "Ask for fewer."
    )
    neighbors = np.full((len(queries), k), -1)
    screen = _Screen(rows, queries)
    open_queries = np.arange(len(queries) if k else 0)
    count = k + _SPARE_CANDIDATES
    while len(open_queries):
        framed, norms = screen.of(rows)
        count = min(count, len(rows))
        norms = norms.to(framed.dtype)
        settled = np.empty(len(open_queries), bool)
        size = block_entries(rows.device) // max(len(rows), count * rows.shape[1])
        for block in blocks(len(open_queries), size):
            numbers = to_device(open_queries[block], rows.device)
            own, own_norms = screen.of(queries[numbers])
            screened = norms.addmm(own, framed.T, alpha=-2).masked_fill_(barred(numbers), np.inf)
            floors, candidates = screened.topk(count, largest=False)
            distances = (queries[numbers, None].double() - rows[candidates]).square().sum(dim=2)
            distances, nearest = _rank(
                distances.masked_fill_(floors.isinf(), np.inf), candidates, k
            )
            neighbors[open_queries[block], : nearest.shape[1]] = to_host(nearest)
            floor = floors[:, -1] + own_norms
            sure = (floor > distances[:, -1] * screen.factor * screen.factor) | floor.isinf()
            settled[block] = to_host(sure) | (count == len(rows))
        open_queries = open_queries[~settled]
        count = 4 * count
        screen.float32 = False
    return neighbors


def _rank(distances: Any, candidates: Any, k: int) -> tuple[Any, Any]:
    """Keep the best ``k``, under the CPU search's rule for ties."""
    bits = distances.view(candidates.dtype) + (1 << (DROPPED_BITS - 1))
    distances = (bits >> DROPPED_BITS << DROPPED_BITS).view(distances.dtype)
    candidates, by_row = candidates.sort(dim=1)
    distances, by_distance = distances.gather(1, by_row).sort(dim=1, stable=True)
    candidates = candidates.gather(1, by_distance).masked_fill_(distances.isinf(), -1)
    return distances[:, :k], candidates[:, :k]
