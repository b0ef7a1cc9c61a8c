"""The space of a map that is followed by scaling to unit length, as for a cosine index.

A pair's "distance" is ``(1 - cosine) / temperature``, which is no quadratic form, so the problem is
not convex. The work is in float32, as an index's is: it is twice as fast, and holds half as much.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kcml_framework.compute.device import OnDevice, delivered
from kcml_framework.compute.geometry import Geometry, ListGeometry
from kcml_framework.compute.jit import kernel
from kcml_framework.compute.native_geometry import add_pulls, adjacency
from kcml_framework.compute.neighbors.kernels import dot32
from kcml_framework.extend import namespace, portable
from kcml_framework.model.space import LowRankSpace
from kcml_framework.support.arrays import blocks, evenly_spaced, positive_or, unit_rows
from kcml_framework.support.memory import require_memory
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.types import Indices, Matrix, Vector

# Enough rows for a good matrix product, and few enough to be scaled while still in the cache.
_BLOCK_ROWS = 1024
# The curvature is needed only roughly.
_SAMPLE_ROWS = 2000


class _UnitRows:
    """The rows that were mapped last. There is one copy for a whole fit, as it can be large."""

    X: Matrix | None = None
    L: Matrix
    rows: Matrix
    #: 1 / the length that each mapped row had, or 0.
    inverse_lengths: Vector

    def __reduce__(self) -> tuple[Any, ...]:
        """Send none of it with the space."""
        return _UnitRows, ()


@dataclass(frozen=True, eq=False)
class CosineSpace(LowRankSpace):
    """Factors L that map a row x to the direction of ``L (x - centre)``."""

    centre: Vector
    temperature: float
    #: The rows from this one on are only scaled, and not mapped. Past ``rank`` they are zeros.
    n_mapped: int
    _units: _UnitRows = field(default_factory=_UnitRows, repr=False)
    #: The factor to start from; by default, the identity.
    first: Matrix | None = None
    #: ``"query"`` if the rows that are not mapped are documents, as :class:`Metric` records it.
    side: str = "both"
    #: Whether the rows are a search's queries and documents.
    searches: bool = True

    quadratic = False

    def rows(self, X: Matrix) -> Matrix:
        require_memory(
            5 * len(X) * self.rank,
            f"Mapping {len(X):,} rows",
            "Use fewer, such as a sample of the unmatched documents, or lower `n_components`.",
        )
        return np.ascontiguousarray(X, np.float32)

    def start(self) -> Matrix:
        return self.identity() if self.first is None else self.first

    def metric_fields(self) -> dict[str, Any]:
        return {"centre": self.centre, "normalize": True, "side": self.side}

    def list_geometry(self, X: Matrix, lists: Indices) -> ListGeometry:
        return _HostCosines(self, X, lists)

    def device_geometry(self, X: Matrix, lists: Indices, device: str) -> ListGeometry:
        return _DeviceCosines(self, X, lists, device)

    @portable
    def distances(self, geometry: Geometry, M: Matrix) -> Vector:
        return geometry.distances(M)

    @portable
    def pull_back(self, geometry: Any, weights: Vector, M: Matrix | None) -> Matrix:
        return geometry.gradient(M, weights)

    def map(self, M: Matrix, X: Matrix) -> Matrix:
        """Return unit rows, which the next call may overwrite."""
        return self.units(X, M, self.n_mapped).rows

    def scatters(self, X: Matrix, L: Matrix) -> tuple[Matrix, Matrix]:
        """Return A and B such that a change D of L moves a cosine by about √tr(DᵀADB)."""
        inputs = evenly_spaced(X[: self.n_mapped], _SAMPLE_ROWS) - self.centre.astype(np.float32)
        mapped = inputs @ L.T.astype(np.float32)
        lengths = np.linalg.norm(mapped.astype(np.float64), axis=1, keepdims=True)
        inputs /= positive_or(lengths, 1.0)
        both = self.n_mapped == len(X)
        partners = mapped if both else evenly_spaced(X[self.n_mapped :, : self.rank], _SAMPLE_ROWS)
        partners = unit_rows(partners)
        partners -= partners.mean(axis=0)
        A, B = (np.asarray(rows.T @ rows, np.float64) / len(rows) for rows in (partners, inputs))
        if not self.searches:
            # A row's close rivals spread about evenly, however the classes do. In a search, the
            # longer steps that this allows would only fit the training queries.
            A = np.eye(len(A)) * np.trace(A) / len(A)
        return A * (1 + both), B

    def units(self, X: Matrix, L: Matrix, n_mapped: int) -> _UnitRows:
        """Map the first ``n_mapped`` rows and scale them all, unless that was just done."""
        units = self._units
        changed = n_mapped
        if units.X is not X:
            vars(units).clear()
            units.rows = np.empty((len(X), len(L)), np.float32)
            changed = len(X)
            units.inverse_lengths = np.empty(len(X), np.float32)
        elif np.array_equal(units.L, L):
            return units
        factor = np.array(L.T, np.float32, order="C")
        shift = (L @ self.centre).astype(np.float32)

        def fill(block: slice) -> None:
            if mapped := block.start < n_mapped:
                np.matmul(X[block], factor, out=units.rows[block])
            else:
                units.rows[block] = X[block, : len(L)]
            _to_unit_length(units.rows[block], shift * mapped, units.inverse_lengths[block])

        rest = blocks(changed - n_mapped, _BLOCK_ROWS)
        rest = [slice(n_mapped + block.start, n_mapped + block.stop) for block in rest]
        parallel_run(fill, blocks(n_mapped, _BLOCK_ROWS) + rest)
        units.X = X
        units.L = L.copy()
        return units


def _listed_only(X: Matrix, lists: Indices, n_mapped: int) -> tuple[Matrix, Indices, int]:
    """Leave out the rows that no list names, if they are most, and number the rest anew."""
    listed = np.bincount(lists.ravel(), minlength=len(X)) > 0
    if listed.mean() >= 0.5:
        return X, lists, n_mapped
    return X[listed], (np.cumsum(listed) - 1)[lists], int(listed[:n_mapped].sum())


def _pairs_of(lists: Indices) -> Indices:
    return np.column_stack([lists[:, 0].repeat(lists.shape[1] - 1), lists[:, 1:].ravel()])


class _HostCosines:
    """The distance of each anchor from each of its candidates, and the gradient in L."""

    def __init__(self, space: CosineSpace, X: Matrix, lists: Indices) -> None:
        X, lists, self._n_mapped = _listed_only(X, lists, space.n_mapped)
        self._space = space
        self._X = X
        self._lists = lists
        self._adjacency = adjacency(_pairs_of(lists), len(X))

    def distances(self, L: Matrix) -> Vector:
        rows = self._space.units(self._X, L, self._n_mapped).rows
        lists = self._lists
        cosines = np.empty((len(lists), lists.shape[1] - 1))
        parallel_run(
            lambda block: _cosines(rows, lists[block], cosines[block]),
            blocks(len(lists), _BLOCK_ROWS),
        )
        return (1 - cosines.ravel()) / self._space.temperature

    def gradient(self, L: Matrix, weights: Vector) -> Matrix:
        units = self._space.units(self._X, L, self._n_mapped)
        amounts = np.asarray(weights, np.float32)

        def share(block: slice) -> tuple[Matrix, Vector]:
            pulls = np.zeros_like(units.rows[block])
            add_pulls(units.rows, *self._adjacency, amounts, block.start, pulls)
            pulls = _across(pulls, units.rows[block], units.inverse_lengths[block])
            return pulls.T @ self._X[block], pulls.sum(axis=0)

        total: Matrix = np.zeros(L.shape)
        sums = np.zeros(len(L))
        for part, summed in parallel_map(share, blocks(self._n_mapped, _BLOCK_ROWS)):
            total += part
            sums += summed
        total -= np.outer(sums, self._space.centre)
        return total / self._space.temperature


def _to_unit_length(rows: Matrix, shift: Vector, inverse_lengths: Vector) -> None:
    rows -= shift
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    inverse_lengths[:] = 1 / positive_or(lengths, np.inf)
    rows *= inverse_lengths[:, None]


@kernel
def _cosines(rows: Matrix, lists: Indices, cosines: Matrix) -> None:
    for number in range(len(lists)):
        own = rows[lists[number, 0]]
        for slot in range(cosines.shape[1]):
            cosines[number, slot] = dot32(own, rows[lists[number, slot + 1]])


def _across(pulls: Any, units: Any, inverse_lengths: Any) -> Any:
    """Turn a gradient in the unit rows into one in the rows before their scaling, in place."""
    # A change along the row itself is undone by the scaling.
    pulls -= namespace(units).einsum("ij,ij->i", pulls, units)[:, None] * units
    pulls *= inverse_lengths[:, None]
    return pulls


class _DeviceCosines(OnDevice):
    """The distances of a :class:`CosineSpace` over lists, and their gradient."""

    def __init__(self, space: CosineSpace, X: Matrix, lists: Indices, device: str) -> None:
        X, lists, self._n_mapped = _listed_only(X, lists, space.n_mapped)
        super().__init__(X, _pairs_of(lists), device, np.float32)
        self._space = space
        self._centre = self._taken(space.centre)

    def distances(self, L: Matrix) -> Vector:
        units = self._units(L)[0]
        return delivered((1 - self._inner_products(units, units)) / self._space.temperature, L)

    def gradient(self, L: Matrix, weights: Vector) -> Matrix:
        units, inverse_lengths = self._units(L)
        pulls = _across(self._pulls(units, weights), units, inverse_lengths)[: self._n_mapped]
        total = pulls.T @ self._X[: self._n_mapped] - pulls.sum(dim=0)[:, None] * self._centre
        return delivered(total / self._space.temperature, L)

    def _units(self, L: Matrix) -> tuple[Any, Any]:
        """Return the mapped rows at unit length, and 1 / the length that each had, or 0."""
        import torch

        count = self._n_mapped
        factor = self._taken(L)
        rows = self._X[:count] @ factor.T - factor @ self._centre
        rows = rows if count == len(self._X) else torch.cat([rows, self._X[count:, : len(L)]])
        # The squares of a float32 row can leave its range.
        lengths = torch.linalg.vector_norm(rows, dim=1, dtype=torch.float64)
        inverse_lengths = self._taken(torch.where(lengths > 0, 1 / lengths, 0.0))
        return rows * inverse_lengths[:, None], inverse_lengths
