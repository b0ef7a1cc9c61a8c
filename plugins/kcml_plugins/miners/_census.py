"""A census of LMNN's triplets: one scan of all pairs, which holds only a few of them.

A triplet's *sensitivity* is the norm of its matrix A in the coordinates that M maps to: about how
far its score moves when M changes by a given share. Its distance from the margin is measured in
that unit. A sample is Duffield, Lund and Thorup's priority sample: it keeps the triplets of highest
importance over a uniform random number, and weights them to stand for the rest.
"""

import threading
from math import ceil
from typing import NamedTuple

import numpy as np

from kcml_framework.compute.backends import NativeBackend
from kcml_framework.extend import Indices, Matrix, Space, Vector, kernel
from kcml_framework.model.constraints import Census, CountedTriplets
from kcml_framework.support.arrays import (
    blocks,
    neighbor_pairs,
    positive_or,
    squared_lengths,
)
from kcml_framework.support.progress import report_progress
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Mask

# A tile of distances stays in the second-level cache.
_TILE_ROWS = 96
_TILE_COLUMNS = 768
# A sample has this share more of triplets that are satisfied by far, so that a step cannot violate
# them unseen. They are drawn from among this many impostors for each anchor.
_DISTANT_SHARE = 0.2
_DISTANT_COLUMNS = 64
# A feature that M ignores may come to have this share of the mean weight.
_UNWEIGHTED_SHARE = 0.05
# Stands in for a distance from the margin of zero.
_TINY = 1e-12
# The sums are second moments about the centre. Rows this many reaches from it leave four digits.
_FARTHEST = 4e5


class Anchors(NamedTuple):
    """What is known of each row, at one M."""

    labels: Indices
    #: How many rows it stands for.
    copies: Vector
    #: Its targets, and the squared distance within which an impostor violates each.
    targets: Indices
    radii: Matrix
    #: An impostor beyond this squared distance is far from violating any.
    reach: Vector


class _Sums(NamedTuple):
    """Over the violated triplets: their weight at each target, and weight times impostor."""

    violations: Matrix
    pulls: Matrix


def take_census(
    X: Matrix,
    mapped: Matrix,
    signs: Vector,
    anchors: Anchors,
    space: Space,
    size: int,
    seed: int | None,
) -> Census:
    """See :meth:`LazyConstraints.census`. Columns of ``mapped`` count with these ``signs``."""
    X, mapped = (rows - np.median(rows, axis=0).astype(np.float64) for rows in (X, mapped))
    scan = _Scan(X, mapped, signs, anchors, seed)
    near = _Reservoir(size)
    distant = _Reservoir(int(_DISTANT_SHARE * size))
    parts = blocks(len(scan.rows), _TILE_ROWS)
    counted = parallel_map(lambda block: scan.block(block, near, distant), parts)
    as_impostor = sum(report_progress("Counting impostors", counted, len(parts)), np.zeros(len(X)))
    # A reach is zero or less without a target, or under an indefinite M.
    reaches = scan.sums.violations.sum(axis=1) @ anchors.reach.clip(min=1.0)
    if as_impostor @ squared_lengths(mapped) > _FARTHEST**2 * reaches:
        raise ValueError(
            f"Groups of rows lie over {_FARTHEST:,.0f} times as far out as their neighbours lie "
            "apart, so the sum over their many impostors would be lost in rounding. Move the "
            "groups closer together, or use TripletSVM."
        )
    kept = zip(near.kept(), distant.kept(), strict=True)
    triplets, violated, weights = (np.concatenate(each) for each in kept)
    counts = anchors.copies[triplets[:, 0]] * anchors.copies[triplets[:, 2]]
    listed = CountedTriplets(triplets, counts, None if seed is None else weights)
    H = _summed(X, anchors.targets, scan.sums, as_impostor, space)
    return Census(float(as_impostor.sum()), H, listed, violated)


def _summed(X: Matrix, targets: Indices, sums: _Sums, as_impostor: Vector, space: Space) -> Matrix:
    """Return ``Σ w A``. An anchor's impostors count through their mean and their second moment."""
    as_anchor = sums.violations.sum(axis=1)
    rows = np.arange(len(X))
    origin = np.full(len(X), 2 * len(X))
    means = sums.pulls / positive_or(as_anchor, 1.0)[:, None]
    terms = [
        (np.column_stack([rows, len(X) + rows]), as_anchor),
        (np.column_stack([rows, origin]), as_impostor),
        (np.column_stack([len(X) + rows, origin]), -as_anchor),
        (neighbor_pairs(targets), -sums.violations[targets >= 0]),
    ]
    pairs, weights = map(np.concatenate, zip(*terms, strict=True))
    geometry = NativeBackend().pair_geometry(np.vstack([X, means, 0 * X[:1]]), pairs)
    return space.pull_back(geometry, weights, None)


class _Scan:
    """Sets blocks of anchors against the rows of other classes."""

    def __init__(
        self, X: Matrix, mapped: Matrix, signs: Vector, anchors: Anchors, seed: int | None
    ) -> None:
        self._X = X
        self._anchors = anchors
        self._seed = seed
        rows = np.flatnonzero(anchors.copies)
        self.rows = rows[np.argsort(anchors.labels[rows], kind="stable")]
        self._labels = anchors.labels[self.rows]
        self.sums = _Sums(np.zeros(anchors.radii.shape), np.zeros(X.shape))
        # A row of the one times a row of the other is a squared distance.
        squares = mapped**2 @ signs
        ones = np.ones(len(X))
        self._left = np.column_stack([-2 * signs * mapped, squares, ones])[self.rows]
        self._right = np.column_stack([mapped, ones, squares])[self.rows]
        # Sensitivity is measured with a little of every feature, since M may yet come to weigh it.
        spreads = X.std(axis=0)
        unit = np.sqrt(_UNWEIGHTED_SHARE * mapped.var(axis=0).sum() / X.shape[1]) or 1.0
        self._probe = np.hstack([mapped, X * (unit / positive_or(spreads, np.inf))])
        apart = (self._probe - self._probe[each] for each in anchors.targets.T)
        self._near = np.column_stack([squared_lengths(each) for each in apart])

    def block(self, block: slice, near: "_Reservoir", distant: "_Reservoir") -> Vector:
        """Offer a block's triplets. Return the weight of each impostor's violated ones."""
        labels = self._labels
        as_impostor = np.zeros(len(self._X))
        # Rows are in the order of their classes, so a block within one class can pass over it.
        start, stop = np.searchsorted(labels, labels[block.start] + np.arange(2)).tolist()
        stop = stop if block.stop <= stop else start
        tiles = [
            (slice(left, min(left + _TILE_COLUMNS, end)), near)
            for first, end in ((0, start), (stop, len(labels)))
            for left in range(first, end, _TILE_COLUMNS)
        ]
        random = np.random.default_rng([self._seed or 0, block.start])
        if self._seed is not None:
            step = ceil(len(labels) / _DISTANT_COLUMNS)
            tiles.append((slice(int(random.integers(step)), None, step), distant))
        states = random.integers(1, 2**63, len(tiles)) * (self._seed is not None)
        most = _TILE_ROWS * _TILE_COLUMNS * self._near.shape[1]
        room = np.empty((0 if near.bar == distant.bar == np.inf else most, len(_COLUMNS)))
        for (tile, reservoir), state in zip(tiles, states.tolist(), strict=True):
            count = _scan_tile(
                self._left[block] @ self._right[tile].T,
                (self.rows[block], np.ascontiguousarray(self.rows[tile])),
                (self._X, self._probe, self._near),
                self._anchors,
                (reservoir is distant, float(tile.step or 1), reservoir.bar, state),
                (*self.sums, as_impostor, room),
            )
            reservoir.add(room[:count])
        return as_impostor


# What is kept of a triplet.
_COLUMNS = ("anchor", "target", "impostor", "violated", "stands for", "importance", "priority")


class _Reservoir:
    """Keeps the triplets of highest priority, in whatever order the threads offer them."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._count = 0
        self._pieces: list[Matrix] = [np.zeros((0, len(_COLUMNS)))]
        #: The highest priority that has been turned away.
        self.bar = 0.0 if size else np.inf

    def add(self, offered: Matrix) -> None:
        with self._lock:
            self._pieces.append(offered.copy())
            self._count += len(offered)
            if self._count > 2 * self._size:
                self._thin()

    def kept(self) -> tuple[Indices, Mask, Vector]:
        """Return the triplets in sort order, which are violated, and their weights in a sample."""
        table = self._thin()
        table = table[np.lexsort(table.T[2::-1])]
        violated, stands_for, importances, _ = table[:, 3:].T
        weights = stands_for * np.maximum(self.bar / importances, 1.0)
        return table[:, :3].astype(np.int64), violated > 0, weights

    def _thin(self) -> Matrix:
        table = np.concatenate(self._pieces)
        if len(table) > self._size:
            self.bar = max(self.bar, np.partition(table[:, -1], -self._size - 1)[-self._size - 1])
        table = table[table[:, -1] > self.bar]
        self._pieces, self._count = [table], len(table)
        return table


@kernel
def _scan_tile(
    distances: Matrix,
    ends: tuple[Indices, Indices],
    tables: tuple[Matrix, Matrix, Matrix],
    anchors: Anchors,
    settings: tuple[bool, float, float, int],
    out: tuple[Matrix, Matrix, Vector, Matrix],
) -> int:
    """Add up the violated triplets of the pairs within reach, or else look at the distant pairs.

    Those whose priority is above the bar are listed, and their number returned. A random ``state``
    of 0 asks for no sample.
    """
    X, probe, nears = tables
    labels, copies, targets, radii, reaches = anchors
    distant, stands_for, bar, state = settings
    violations, pulls, as_impostor, room = out
    sampling = state != 0
    count = 0
    found = np.empty(len(ends[1]) + 1, np.uint64)
    # Unsigned row numbers spare numba its test for a negative index.
    for row, anchor in enumerate(ends[0].view(np.uint64)):
        own = distances[row]
        reach = reaches[anchor]
        n_found = 0
        for column in range(len(own)):
            n_found += (own[column] > reach) == distant
        # The columns are listed without a branch, which the processor would often guess wrong.
        place = np.uint64(0)
        for column in range(len(own) if n_found else 0):
            found[place] = column
            place += np.uint64((own[column] > reach) == distant)
        for column in found[:n_found]:
            impostor = np.uint64(ends[1][column])
            if labels[impostor] == labels[anchor]:
                continue
            weight = copies[anchor] * copies[impostor]
            total = 0.0
            far = 0.0
            for feature in range(probe.shape[1]):
                far += (probe[anchor, feature] - probe[impostor, feature]) ** 2
            for slot in range(targets.shape[1]):
                shortfall = radii[anchor, slot] - own[column]
                near = nears[anchor, slot]
                violation = weight * (shortfall > 0)
                violations[anchor, slot] += violation
                total += violation
                # A sample must also favour the triplets that pull hardest once they do cross.
                size = 1.0
                luck = 1.0
                most = 2 * near + 1
                if sampling:
                    state = state * 6364136223846793005 + 1442695040888963407
                    luck = (((state >> 11) & (2**53 - 1)) + 1) * 2.0**-53
                    size = weight * stands_for * min(near + far, most)
                # The sum of the two distances is above the sensitivity, and costs nothing more.
                apart = abs(shortfall) + _TINY
                if size * (near + far) <= bar * luck * apart or targets[anchor, slot] < 0:
                    continue
                target = targets[anchor, slot]
                inner = 0.0
                for feature in range(probe.shape[1]):
                    at = probe[anchor, feature]
                    inner += (at - probe[target, feature]) * (at - probe[impostor, feature])
                sensitivity = np.sqrt(max(near**2 + far**2 - 2 * inner**2, 0.0))
                size = weight * stands_for * min(sensitivity, most) if sampling else 1.0
                importance = size * sensitivity / apart
                if importance > bar * luck:
                    room[count, 0], room[count, 1], room[count, 2] = anchor, target, impostor
                    room[count, 3], room[count, 4] = shortfall > 0, stands_for
                    room[count, 5], room[count, 6] = importance, importance / luck
                    count += 1
            as_impostor[impostor] += total
            for feature in range(X.shape[1]):
                pulls[anchor, feature] += total * X[impostor, feature]
    return count
