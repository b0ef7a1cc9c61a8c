"""The searches on a PyTorch device, with the same results as on the CPU.

One float16 product screens a block of queries against all rows, for both kinds of neighbour. The
best few candidates are then measured from their differences, in float64. A query whose list is in
doubt, through ties or rounding, is screened again in float32, and then in float64 with ever more
candidates.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kcml_framework.compute.neighbors.radius import joined_up_to
from kcml_framework.compute.neighbors.screen import CENTRE_SAMPLE, LEAST_REACH
from kcml_framework.compute.small import DROPPED_BITS
from kcml_framework.compute.tensors import block_entries, to_device
from kcml_framework.support.array_api import from_tensor, identity_like, like, namespace
from kcml_framework.support.arrays import blocks, evenly_spaced, sort_by_class
from kcml_framework.support.memory import require_memory
from kcml_framework.support.tolerances import FACTOR_ROUNDING
from kcml_framework.support.types import Indices, Matrix, Vector

_SPARE_CANDIDATES = 20
# Most CPUs multiply float16 several times as slowly as float32.
_SLOW_IN_FLOAT16 = ("cpu",)
# The largest products are sought in groups of this many, which is far quicker than ``topk`` alone.
_GROUP = 64
# Tensor cores want a width that this divides.
_WIDTH_STEP = 16
# Screened rows are at most this long, which keeps their products within the range of float16.
_LONGEST = 128.0
# A block of products may have this many bytes for each entry of a usual block.
_PRODUCT_BYTES = 16


class DeviceSearches:
    """The searches of a :class:`Backend`, on a PyTorch device."""

    device: Any
    rows: Callable[[Matrix], Any]

    def class_neighbors(
        self, X: Matrix, labels: Indices, n_similar: int, n_dissimilar: int
    ) -> tuple[Indices, Indices]:
        order, starts, ends = sort_by_class(labels)
        rows = self.rows(X)[order]
        found = _Search(rows, rows, starts, ends, order).run(n_similar, n_dissimilar)
        similar, dissimilar = np.hsplit(found[np.argsort(order)], [n_similar])
        return similar, dissimilar

    def nearest_neighbors(
        self, queries: Matrix, X: Matrix, k: int, excluded: Indices | None = None
    ) -> Indices:
        skipped = np.full(len(queries), -1) if excluded is None else excluded
        search = _Search(
            self.rows(queries), self.rows(X), skipped.clip(min=0), skipped + 1, np.arange(len(X))
        )
        return search.run(0, k)

    def close_pairs(
        self, X: Matrix, labels: Indices, radii: Vector, limit: float, signs: Vector | None = None
    ) -> Indices | None:
        classes = to_device(labels, self.device, np.int64)
        given = self.rows(X)
        frame = _Frame(given)
        signs = np.ones(X.shape[1]) if signs is None else signs
        rows, halves = frame.screen(given, _types(self.device)[-2], signs)
        bars = (halves - like(radii, halves) * frame.factor**2 / 2).to(rows.dtype)
        weights = like(np.resize(signs, rows.shape[1]), rows)

        def pieces() -> Iterator[Indices]:
            for block in blocks(len(X), block_entries(self.device) // len(X)):
                products = (-halves).to(rows.dtype).addmm(rows[block] * weights, rows.T)
                close = (products >= bars[block, None]) & (classes[block, None] != classes)
                yield from_tensor(close.nonzero()) + np.array([block.start, 0])

        return joined_up_to(limit, pieces())


def _types(device: Any) -> list[Any]:
    """Return the types to screen in, narrowest first. Under TF32, float32 is no better than 16."""
    import torch

    probe = torch.full((64, 64), 1 + 2.0**-20, dtype=torch.float32, device=device)
    exact = bool((probe @ identity_like(probe) == probe).all())
    types = [torch.float16, torch.float32 if exact else torch.float64, torch.float64]
    return types[torch.device(device).type in _SLOW_IN_FLOAT16 :]


@contextmanager
def _sums_in_float32() -> Iterator[None]:
    """Keep CUDA from rounding the partial sums of a float16 product."""
    import torch

    settings = torch.backends.cuda.matmul
    names = ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation")
    allowed = [name for name in names if getattr(settings, name, False)]
    try:
        for name in allowed:
            setattr(settings, name, False)
        yield
    finally:
        for name in allowed:
            setattr(settings, name, True)


class _Frame:
    """A centre, and a power of two that brings the centred rows within ``_LONGEST``."""

    def __init__(self, *tables: Any) -> None:
        # CUDA has no deterministic median.
        sample: Any = evenly_spaced(tables[0], CENTRE_SAMPLE)
        self._centre = sample.sort(dim=0).values[len(sample) // 2].double()
        ends = (end for X in tables if len(X) for end in X.aminmax(dim=0))
        reach = max(LEAST_REACH, *(float((end - self._centre).abs().max()) for end in ends))
        self.factor = float(np.ldexp(_LONGEST, -np.frexp(reach * len(self._centre) ** 0.5)[1]))

    def screen(self, X: Any, dtype: Any, signs: Vector | float = 1.0) -> tuple[Any, Any]:
        """Return the rows in the frame and in this type, and a number for each.

        In spite of rounding, two rows' numbers less their product are at most half their squared
        distance. With ``signs``, columns count negatively where it is -1.
        """
        import torch

        size = X.shape[1]
        own = torch.finfo(dtype)
        # The rows, the numbers and the result are each rounded once; sums are in float32 at least.
        rounding = 5 * own.eps + (size + 16) * min(own.eps, torch.finfo(torch.float32).eps)
        # The least allowance is wider than the gap between two distances that still count as tied.
        weights = like(np.resize(signs, size) - max(rounding, FACTOR_ROUNDING), self._centre) / 2
        underflow = own.tiny * (4 + size * own.tiny / own.eps)
        rows = X.new_zeros((len(X), size + -size % _WIDTH_STEP), dtype=dtype)
        halves = weights.new_empty(len(X))
        for block in blocks(len(X), block_entries(X.device) // size):
            rows[block, :size] = part = (X[block] - self._centre) * self.factor
            halves[block] = part.square() @ weights - underflow
        return rows, halves


class _Search:
    """Queries that each have a range of the rows, from its start up to its end.

    A query seeks some neighbours inside its range, but for the row of its own number, and some
    outside. The results, and the rule for ties, go by the rows' ``numbers``.
    """

    def __init__(
        self, queries: Any, rows: Any, starts: Indices, ends: Indices, numbers: Indices
    ) -> None:
        self._queries = queries
        self._rows = rows
        self._frame = _Frame(rows, queries)
        self._ranges = np.column_stack([starts, ends])
        self._numbers = to_device(numbers, rows.device)

    def run(self, n_inside: int, n_outside: int) -> Indices:
        """Return both of each query's lists side by side, with -1 for too few."""
        n_queries = len(self._queries)
        width = n_inside + n_outside
        require_memory(
            8 * n_queries * width, f"Listing {n_queries * width:,} neighbours", "Ask for fewer."
        )
        self._found = self._numbers.new_full((n_queries, width), -1)
        self._sizes = n_inside, n_outside
        waiting = np.arange(n_queries if width else 0)
        count = int(max(self._sizes)) + _SPARE_CANDIDATES
        types = _types(self._rows.device)
        with _sums_in_float32():
            while len(waiting):
                waiting = waiting[~self._settle(waiting, types[0], count)]
                count *= 4 if len(types) < 3 else 1
                types = types[1:] or types
        return from_tensor(self._found)

    def _settle(self, waiting: Indices, dtype: Any, count: int) -> Any:
        """List these queries' neighbours from so many candidates. Say which lists are sure."""
        rows, halves = self._frame.screen(self._rows, dtype)
        rows = _padded(rows.T, 0.0)
        halves = _padded(-halves.to(dtype), -np.inf)
        asked = to_device(waiting, rows.device)
        queries, own_halves = self._frame.screen(self._queries[asked], dtype)
        ranges = self._ranges[waiting]
        starts, ends = to_device(ranges.T, rows.device)
        places = namespace(rows).arange(len(halves), device=rows.device)
        sure = asked.new_zeros(len(asked), dtype=bool)
        widest = max(
            len(halves) * rows.element_size() // _PRODUCT_BYTES, min(count, len(halves)) * len(rows)
        )
        for block in blocks(len(asked), block_entries(rows.device) // widest):
            products = halves.addmm(queries[block], rows)
            # Where the rows are sorted by class, the ranges of a block lie in one narrow slab.
            slab = slice(ranges[block, 0].min(), ranges[block, 1].max())
            inside = (places[slab] >= starts[block, None]) & (places[slab] < ends[block, None])
            listed = asked[block], own_halves[block], count
            sure[block] = True
            if self._sizes[0]:
                mates = products[:, slab].masked_fill(
                    ~inside | (places[slab] == asked[block, None]), -np.inf
                )
                sure[block] &= self._list(0, _padded(mates, -np.inf), int(slab.start), *listed)
            if self._sizes[1]:
                products[:, slab].masked_fill_(inside, -np.inf)
                sure[block] &= self._list(1, products, 0, *listed)
            # Heavy tails, or rows that lie close together, leave most lists in doubt in float16.
            if rows.element_size() == 2 and not block.start and sure[block].double().mean() < 0.5:
                break
        return from_tensor(sure)

    def _list(
        self, kind: int, products: Any, offset: int, asked: Any, own_halves: Any, count: int
    ) -> Any:
        """Fill one kind of list from the rows of largest product. Say which lists are sure."""
        values, places = _largest(products, count)
        places = (places + offset).clip(max=len(self._rows) - 1)
        distances = (self._queries[asked, None].double() - self._rows[places]).square().sum(dim=2)
        # As on the CPU, distances lose their last bits, and ties go to the lower number.
        bits = distances.masked_fill_(values.isinf(), np.inf).view(places.dtype) + (
            1 << (DROPPED_BITS - 1)
        )
        distances = (bits >> DROPPED_BITS << DROPPED_BITS).view(distances.dtype)
        numbers, by_number = self._numbers[places].sort(dim=1)
        distances, by_distance = distances.gather(1, by_number).sort(dim=1, stable=True)
        k = self._sizes[kind]
        nearest = numbers.gather(1, by_distance).masked_fill_(distances.isinf(), -1)[:, :k]
        first = kind * self._sizes[0]
        self._found[asked, first : first + nearest.shape[1]] = nearest
        # No row that is not a candidate lies nearer than this.
        floors = 2 * (own_halves - values[:, -1])
        last = distances[:, :k][:, -1] * self._frame.factor**2
        return (floors > last) | floors.isinf() | (count >= products.shape[1])


def _padded(table: Any, value: float) -> Any:
    """Fill the last axis up to whole groups."""
    import torch

    return torch.nn.functional.pad(table, (0, -table.shape[-1] % _GROUP), value=value)


def _largest(values: Any, count: int) -> tuple[Any, Any]:
    """Return each row's largest values, falling, and their places."""
    import torch

    # The members of a group lie ``n_groups`` apart, so that their maximum is read in long runs.
    n_groups = values.shape[1] // _GROUP
    maxima = values.view(len(values), _GROUP, n_groups).amax(dim=1)
    groups = maxima.topk(min(count, n_groups), sorted=False).indices
    places = (groups[:, :, None] + n_groups * torch.arange(_GROUP, device=values.device)).flatten(1)
    values, chosen = values.gather(1, places).topk(min(count, places.shape[1]))
    return values, places.gather(1, chosen)
