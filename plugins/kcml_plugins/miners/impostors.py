"""LMNN's triplets, which are never all listed."""

import itertools
from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
from scipy import sparse

from kcml_framework.compute.choice import backend_for
from kcml_framework.extend import (
    Backend,
    Doublets,
    Indices,
    LazyConstraints,
    Matrix,
    Miner,
    Point,
    Triplets,
    Vector,
    parameters,
    require_memory,
    squared_distances,
)
from kcml_framework.model.constraints import Census, CountedTriplets
from kcml_framework.model.space import FullSpace
from kcml_framework.support.arrays import first_copies, mapped_rows, neighbor_pairs, sort_by_class
from kcml_framework.support.checks import Count
from kcml_framework.support.objects import copied
from kcml_plugins.miners._census import Anchors, take_census

# Triplets this near to violation are listed too, so that a small change of M adds few new ones.
_SLACK = 0.1
# The number of impostors is first estimated among about this many rows.
_PILOT_ROWS = 1500
# A complete list is worth this many times the size of a sample.
_COMPLETE_BONUS = 2
_BYTES_PER_TRIPLET = 100
# A row of the factor that is this short only slows the search.
_NEGLIGIBLE = 1e-30


@parameters
class Impostors(Miner):
    """Every triplet of a row, one of its ``n_neighbors`` targets, and a row of another class.

    The targets are the nearest rows of the same class, and are fixed at the start.
    """

    n_neighbors: Count = 3

    def neighbors_wanted(self) -> tuple[int, int]:
        return self.n_neighbors, 1

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> "ImpostorTriplets":
        targets, _ = self.backend.class_neighbors(
            X, y, min(self.n_neighbors, int(np.bincount(y).max()) - 1), 0
        )
        return ImpostorTriplets(targets, y, self.backend)


class ImpostorTriplets(LazyConstraints):
    """The triplets of these ``targets`` (-1 for none) with all rows whose label differs."""

    def __init__(self, targets: Indices, labels: Indices, backend: Backend | None = None) -> None:
        self.targets = targets
        self.labels = labels
        self.backend = backend_for(backend)
        #: How many rows each one stands for, as an anchor and as an impostor.
        self._copies = np.ones(len(labels))

    def merged(self, X: Matrix) -> "ImpostorTriplets":
        # Copies of a row have copies of its targets, though not the same ones.
        places = first_copies(X[: len(self.labels)])
        targets = np.sort(np.where(self.targets < 0, -1, places[self.targets]), axis=1)
        firsts = first_copies(np.column_stack([places, self.labels, targets]))
        return copied(self, _copies=np.bincount(firsts, minlength=len(firsts)).astype(np.float64))

    @property
    def fixed(self) -> Doublets:
        pairs = neighbor_pairs(self.targets)
        return Doublets(pairs, np.ones(len(pairs), bool))

    def total_weight(self, X: Matrix) -> float:
        others = len(self.labels) - np.bincount(self.labels)[self.labels]
        return float((self.targets >= 0).sum(axis=1) @ others)

    def find(self, X: Matrix, M: Matrix, margin: float, size: int, seed: int) -> Triplets:
        return self.find_at(X, Point(FullSpace(len(M)), M), margin, size, seed)

    def find_at(self, X: Matrix, point: Point, margin: float, size: int, seed: int) -> Triplets:
        random = np.random.RandomState(seed)
        if np.isinf(margin) and self.total_weight(X) > _COMPLETE_BONUS * size:
            return self._evenly_drawn(size, random)
        space = _Mapped(X[: len(self.labels)], point)
        radii = _widened(self._radii(space, margin))
        rows = random.permutation(np.flatnonzero(self._copies))
        # Only pairs within one of `stride` random groups are searched. That costs 1 / stride of a
        # whole search, and finds each pair with probability 1 / stride.
        stride = ceil(len(rows) / _PILOT_ROWS)
        pilot = self._search(space, radii, [rows[::stride]], np.inf)
        assert pilot is not None
        estimate = len(pilot) * stride**2
        if stride == 1 and estimate <= _COMPLETE_BONUS * size:
            return self._counted(pilot, 1)
        stride = 1 if estimate <= _COMPLETE_BONUS * size else ceil(estimate / size)
        while True:
            stride = min(stride, max(len(rows) // 8, 1))
            expected = estimate // stride
            require_memory(
                _BYTES_PER_TRIPLET * expected,
                f"Listing about {expected:,} triplets with impostors",
                "Use fewer rows, or TripletSVM, which mines a fixed number.",
            )
            groups = [rows[start::stride] for start in range(stride)]
            found = self._search(space, radii, groups, _COMPLETE_BONUS * max(size, expected))
            if found is not None:
                return self._counted(found, stride)
            estimate = 2 * max(estimate, size * stride)
            stride = 2 * stride

    def pieces(self, X: Matrix, point: Point, margin: float, size: int) -> Iterator[Triplets]:
        space = _Mapped(X[: len(self.labels)], point)
        radii = _widened(self._radii(space, margin))
        rows = np.flatnonzero(self._copies)
        total = np.sum(self.find_at(X, point, margin, size, 0).weights)
        count = min(int(np.sqrt(4 * total / size)) + 2, len(rows))
        groups = np.random.RandomState(0).permutation(len(self.labels)) % count
        for pair in itertools.combinations_with_replacement(range(count), 2):
            chosen = rows[np.isin(groups[rows], pair)]
            if len(chosen):
                found = self._search(space, radii, [chosen], np.inf)
                assert found is not None
                across = groups[found[:, 0]] != groups[found[:, 2]]
                yield self._counted(found[across == (pair[0] != pair[1])], 1)

    def census(self, X: Matrix, point: Point, margin: float, size: int, seed: int | None) -> Census:
        rows = np.asarray(X[: len(self.labels)], np.float64)
        space = _Mapped(rows, point)
        radii = self._radii(space, margin)
        reach = _widened(radii).max(axis=1)
        anchors = Anchors(self.labels, self._copies, self.targets, radii, reach)
        return take_census(rows, space.rows, space.signs, anchors, point.space, size, seed)

    def _radii(self, space: "_Mapped", margin: float) -> Matrix:
        """Return, for each target, the squared distance within which an impostor violates it."""
        radii = np.full(self.targets.shape, -np.inf)
        radii[self.targets >= 0] = space.distances(neighbor_pairs(self.targets)) + margin
        return radii

    def _evenly_drawn(self, size: int, random: np.random.RandomState) -> Triplets:
        """Draw one from each equal stretch of all triplets, so that no anchor is passed over."""
        rows = np.flatnonzero(self._copies)
        order, starts, stops = sort_by_class(self.labels[rows])
        rows = rows[order]
        sizes = stops - starts
        places, slots = np.nonzero(self.targets[rows] >= 0)
        ends = np.cumsum(len(rows) - sizes[places])
        step = int(ends[-1]) // size if ends[-1] > _COMPLETE_BONUS * size else 1
        drawn = np.arange(0, ends[-1], step)
        drawn += random.randint(step, size=len(drawn), dtype=np.int64)
        drawn = drawn[drawn < ends[-1]]
        which = np.searchsorted(ends, drawn, side="right")
        anchors = places[which]
        others = ends[which] - 1 - drawn
        others += sizes[anchors] * (others >= starts[anchors])
        targets = self.targets[rows[anchors], slots[which]]
        return self._counted(np.column_stack([rows[anchors], targets, rows[others]]), step)

    def _counted(self, triplets: Indices, stride: int) -> Triplets:
        counts = self._copies[triplets[:, 0]] * self._copies[triplets[:, 2]]
        return CountedTriplets(triplets, counts, np.full(len(counts), float(stride)))

    def _search(
        self, space: "_Mapped", radii: Matrix, groups: Sequence[Indices], limit: float
    ) -> Indices | None:
        reach = radii.max(axis=1)
        found = []
        for rows in groups:
            pairs = self.backend.close_pairs(
                space.rows[rows], self.labels[rows], reach[rows], limit, space.signs
            )
            if pairs is None:
                return None
            found.append(rows[pairs])
            limit -= len(pairs)
        pairs = np.concatenate(found)
        pairs = pairs[np.argsort(pairs @ [len(reach), 1])]
        numbers, slots = np.nonzero(space.distances(pairs)[:, None] <= radii[pairs[:, 0]])
        anchors, impostors = pairs[numbers].T
        return np.column_stack([anchors, self.targets[anchors, slots], impostors])


def _widened(radii: Matrix) -> Matrix:
    return np.where(radii > 0, 1 + _SLACK, 1 - _SLACK) * radii


class _Mapped:
    """Rows whose squared distance, with some columns counting negatively, is that under M."""

    def __init__(self, X: Matrix, point: Point) -> None:
        positive, negative = point.space.factors(point.values)
        positive = positive[abs(positive).sum(axis=1) >= abs(positive).max() * _NEGLIGIBLE]
        stack = sparse.vstack if sparse.issparse(positive) else np.vstack
        self.rows = mapped_rows(X, stack([positive, negative]))
        self._split = positive.shape[0]
        self.signs = np.where(np.arange(self.rows.shape[1]) < self._split, 1.0, -1.0)

    def distances(self, pairs: Indices) -> Vector:
        distances = squared_distances(self.rows[:, : self._split], pairs)
        if self.rows.shape[1] > self._split:
            distances -= squared_distances(self.rows[:, self._split :], pairs)
        return distances
