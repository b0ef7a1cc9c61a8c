"""LMNN's triplets, which are never all listed."""

from collections.abc import Sequence

import numpy as np

from kcml_framework.extend import (
    Backend,
    Doublets,
    FullSpace,
    Indices,
    LazyConstraints,
    Matrix,
    Miner,
    Point,
    Triplets,
    Vector,
    backend_for,
    check_count,
    neighbor_pairs,
    require_memory,
    squared_distances,
)

# Triplets this near to violation are listed too, so that a small change of M adds few new ones.
_SLACK = 0.1
# The number of impostors is first estimated among about this many rows.
_PILOT_ROWS = 1500
# A complete list is worth this many times the size of a sample.
_COMPLETE_BONUS = 2
_BYTES_PER_TRIPLET = 100


class Impostors(Miner):
    """Every triplet of a row, one of its ``n_neighbors`` targets, and a row of another class.

    The targets are the nearest rows of the same class, and are fixed at the start.
    """

    def __init__(self, n_neighbors: int = 3) -> None:
        self.n_neighbors = n_neighbors

    def validate(self) -> None:
        check_count("n_neighbors", self.n_neighbors)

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
        self.targets, self.labels, self.backend = targets, labels, backend_for(backend)

    @property
    def fixed(self) -> Doublets:
        pairs = neighbor_pairs(self.targets)
        return Doublets(pairs, np.ones(len(pairs), bool))

    def find(self, X: Matrix, M: Matrix, margin: float, size: int, seed: int) -> Triplets:
        return self.find_at(X, Point(FullSpace(len(M)), M), margin, size, seed)

    def find_at(self, X: Matrix, point: Point, margin: float, size: int, seed: int) -> Triplets:
        space = _Mapped(X[: len(self.labels)], point)
        radii = np.full(self.targets.shape, -np.inf)
        radii[self.targets >= 0] = space.distances(neighbor_pairs(self.targets)) + margin
        radii[np.isfinite(radii)] += _SLACK * np.abs(radii[np.isfinite(radii)])
        rows = np.random.RandomState(seed).permutation(len(self.labels))
        # Only pairs within one of `stride` random groups are searched. That costs 1 / stride of a
        # whole search, and finds each pair with probability 1 / stride.
        stride = -(-len(rows) // _PILOT_ROWS)
        pilot = self._search(space, radii, [rows[::stride]], np.inf)
        assert pilot is not None
        estimate = len(pilot) * stride**2
        if stride == 1 and estimate <= _COMPLETE_BONUS * size:
            return Triplets(pilot)
        stride = 1 if estimate <= _COMPLETE_BONUS * size else -(-estimate // size)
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
                return Triplets(found, np.full(len(found), float(stride)))
            estimate, stride = 2 * max(estimate, size * stride), 2 * stride

    def _search(
        self, space: "_Mapped", radii: Matrix, groups: Sequence[Indices], limit: float
    ) -> Indices | None:
        reach, found = radii.max(axis=1), []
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


class _Mapped:
    """Rows whose squared distance, with some columns counting negatively, is that under M."""

    def __init__(self, X: Matrix, point: Point) -> None:
        positive, negative = point.space.factors(point.values)
        self.rows, self._split = np.hstack([X @ positive.T, X @ negative.T]), positive.shape[0]
        self.signs = np.where(np.arange(self.rows.shape[1]) < self._split, 1.0, -1.0)

    def distances(self, pairs: Indices) -> Vector:
        distances = squared_distances(self.rows[:, : self._split], pairs)
        if self.rows.shape[1] > self._split:
            distances -= squared_distances(self.rows[:, self._split :], pairs)
        return distances
