"""The sweep of dual coordinate descent in many dimensions, where the products are all of its cost.

It differs from the plain one in four ways. Only the tiles on and above M's diagonal are held, and
they are shared among the threads. Constraints that have a pair in common are visited together, so
that its distance and its update are computed once. And since steps within a batch are nearly free,
each batch is gone through several times.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from kcml_framework.extend import Indices, Matrix, Problem, Vector, kernel
from kcml_framework.support.arrays import blocks
from kcml_framework.support.threads import parallel_map, parallel_run, thread_count
from kcml_framework.support.types import Mask
from kcml_plugins.solvers._sweep import StepSettings, Sweeper, SweepState, add, step

#: From this many features on, tiles are faster even on one thread.
FEWEST_FEATURES = 192
# Widths that suit the vector registers. Handling a tile costs about as much as a few more columns.
_WIDTHS = range(64, 129, 16)
_HANDLING = 8
# A longer batch needs fewer meetings of the threads, and a larger Gram matrix.
_BATCH_PAIRS = 160
_REPEATS = 4
# So many batches are gathered at a time, side by side.
_BATCHES_AHEAD = 16
# M is added to its running mean about this many times in a sweep.
_SAMPLES = 16


class _Batch(NamedTuple):
    #: Its stretch of the order.
    span: slice
    #: The differences of its distinct pairs, cut into strips of features: (strips, pairs, width).
    strips: Matrix
    #: The squares of their inner products.
    couplings: Matrix


class TiledSweeper(Sweeper):
    """Visits constraints a batch at a time, on all threads. Their number changes no result."""

    def __init__(self, problem: Problem, X: Matrix, table: Matrix) -> None:
        pairs = problem.operator.pairs
        terms = problem.operator.terms
        self._X = X
        self._pairs = pairs
        self._terms = terms
        self._coefficients = problem.operator.coefficients
        self._table = table
        self._n_strips, self._width = min(
            ((ceil(X.shape[1] / width), width) for width in _WIDTHS),
            key=lambda cut: cut[0] * (cut[0] + 1) * cut[1] * (cut[1] + _HANDLING),
        )
        self._places = np.column_stack(np.triu_indices(self._n_strips))
        # The triplets of one anchor share their pairs.
        shared = terms.size > len(terms)
        self._families = problem.constraints.indices[:, 0] if shared else terms[:, 0]
        self.step_work = len(pairs) * 3 * X.shape[1] ** 2 // len(terms)

    def order(self, active: Indices, random: np.random.Generator) -> Indices:
        active = random.permutation(active)
        ranks = random.permutation(self._families.max() + 1)
        return active[np.argsort(ranks[self._families[active]], kind="stable")]

    def sweep(
        self, M: Matrix, order: Indices, settings: StepSettings, state: SweepState
    ) -> tuple[Mask, Matrix, Vector]:
        starts, firsts, numbers, slots = _batched(
            self._terms[order], len(self._pairs), _BATCH_PAIRS
        )
        tiles = self._tiles(M)
        kept = np.empty(len(order), bool)
        sums = np.zeros(tiles.shape)
        bias_sum = np.zeros(len(state.bias))
        n_sums = 0
        shares = blocks(len(tiles), ceil(len(tiles) / thread_count()))
        nothing = np.empty((self._n_strips, 0, self._width), M.dtype)

        def gathered(number: int) -> _Batch:
            first, second = self._pairs[numbers[firsts[number] : firsts[number + 1]]].T
            rows = np.zeros((len(first), self._n_strips * self._width), M.dtype)
            np.subtract(self._X[first], self._X[second], out=rows[:, : len(M)], dtype=M.dtype)
            strips = rows.reshape(-1, self._n_strips, self._width).swapaxes(0, 1).copy()
            return _Batch(
                slice(starts[number], starts[number + 1]), strips, np.square(rows @ rows.T)
            )

        def advance(moved: tuple[Matrix, Vector], summed: bool, strips: Matrix) -> Vector:
            parts = np.empty((len(tiles), strips.shape[1]))
            parallel_run(
                lambda at: _advance(
                    tiles[at], sums[at], self._places[at], moved, summed, strips, parts[at]
                ),
                shares,
            )
            return parts.sum(axis=0)

        n_batches = len(starts) - 1
        moved: tuple[Matrix, Vector] = (nothing, np.zeros(0))
        summed = False
        period = max(n_batches // _SAMPLES, 1)
        for ahead in blocks(n_batches, _BATCHES_AHEAD):
            coming = range(ahead.start, ahead.stop)
            for number, batch in zip(coming, list(parallel_map(gathered, coming)), strict=True):
                distances = advance(moved, summed, batch.strips)
                span = batch.span
                facts = (order[span], slots[span], self._coefficients, self._table)
                amounts = _steps(settings, state, facts, batch.couplings, distances, kept[span])
                moved = (batch.strips, amounts)
                if summed := (n_batches - 1 - number) % period == 0:
                    bias_sum += state.bias + settings.penalty * state.imbalance
                    n_sums += 1
        advance(moved, summed, nothing)
        M[:] = self._whole(tiles)
        return kept, self._whole(sums) / n_sums, bias_sum / n_sums

    def _tiles(self, M: Matrix) -> Matrix:
        padded = np.pad(M, (0, self._n_strips * self._width - len(M)))
        return np.ascontiguousarray(self._grid(padded)[*self._places.T])

    def _whole(self, tiles: Matrix) -> Matrix:
        size = self._X.shape[1]
        rows, columns = self._places.T
        padded = np.empty((self._n_strips * self._width,) * 2, tiles.dtype)
        self._grid(padded)[columns, rows] = tiles.swapaxes(1, 2)
        self._grid(padded)[rows, columns] = tiles
        return padded[:size, :size]

    def _grid(self, padded: Matrix) -> Matrix:
        return padded.reshape((self._n_strips, self._width) * 2).swapaxes(1, 2)


@kernel
def _batched(terms: Indices, n_pairs: int, size: int) -> tuple[Indices, Indices, Indices, Indices]:
    """Cut constraints into batches of about ``size`` distinct pairs.

    Return where each batch starts among the constraints and in the list of pairs, that list, and
    each term's place in its batch's part of it.
    """
    starts, firsts = np.zeros((2, len(terms) + 1), np.int64)
    numbers = np.empty(terms.size, np.int64)
    slots = np.empty_like(terms)
    listed_at = np.full(n_pairs, -1)
    batch = 0
    count = 0
    for constraint in range(len(terms)):
        if count - firsts[batch] > max(size - terms.shape[1], 0):
            batch += 1
            starts[batch] = constraint
            firsts[batch] = count
        for term in range(terms.shape[1]):
            pair = terms[constraint, term]
            if listed_at[pair] < firsts[batch]:
                listed_at[pair] = count
                numbers[count] = pair
                count += 1
            slots[constraint, term] = listed_at[pair] - firsts[batch]
    starts[batch + 1] = len(terms)
    firsts[batch + 1] = count
    return starts[: batch + 2], firsts[: batch + 2], numbers, slots


@kernel
def _steps(
    settings: StepSettings,
    state: SweepState,
    facts: tuple[Indices, Indices, Matrix, Matrix],
    couplings: Matrix,
    distances: Vector,
    kept: Mask,
) -> Vector:
    """Step on a batch's constraints. Return how much of each pair's outer product M gains."""
    order, slots, coefficients, table = facts
    amounts = np.zeros(len(distances))
    for repeat in range(_REPEATS):
        for place, constraint in enumerate(order):
            score = 0.0
            for term in range(slots.shape[1]):
                score += coefficients[constraint, term] * distances[slots[place, term]]
            gain, in_play = step(settings, state, table, constraint, constraint, score)
            kept[place] = in_play or (repeat > 0 and kept[place])
            if gain == 0:
                continue
            for term in range(slots.shape[1]):
                slot = slots[place, term]
                amount = gain * coefficients[constraint, term]
                amounts[slot] += amount
                for other in range(len(distances)):
                    distances[other] += amount * couplings[slot, other]
        # Only the first visit of each constraint counts in the totals.
        state = SweepState(state.dual, state.bias, state.imbalance, np.zeros(3))
    return amounts


@kernel
def _advance(
    tiles: Matrix,
    sums: Matrix,
    places: Indices,
    moved: tuple[Matrix, Vector],
    summed: bool,
    strips: Matrix,
    parts: Matrix,
) -> None:
    """Add the last batch's steps to each tile, and find its part of the next batch's distances."""
    last, amounts = moved
    number = tiles.dtype.type
    pairs = np.flatnonzero(amounts)
    width = tiles.shape[1]
    change = np.empty_like(tiles[0])
    products = np.empty_like(strips[0])
    # Each thread picks out the pairs that moved for itself, so that they stay in its own cache.
    plain = np.empty((len(pairs), width), tiles.dtype)
    weighted = np.empty_like(plain)
    for at in range(len(tiles)):
        tile = tiles[at]
        row = places[at, 0]
        column = places[at, 1]
        for place, pair in enumerate(pairs):
            amount = number(amounts[pair])
            left = last[row, pair]
            right = last[column, pair]
            for feature in range(width if at == 0 or row != places[at - 1, 0] else 0):
                weighted[place, feature] = amount * left[feature]
            for feature in range(width):
                plain[place, feature] = right[feature]
        if len(pairs):
            np.dot(weighted.T, plain, change)
            add(tile.ravel(), change.ravel())
        if summed:
            add(sums[at].ravel(), tile.ravel())
        if strips.size:
            np.dot(strips[row], tile, products)
        for coming in range(len(products)):
            part = number(0)
            for feature in range(width):
                part += products[coming, feature] * strips[column, coming, feature]
            parts[at, coming] = part if row == column else 2 * part
