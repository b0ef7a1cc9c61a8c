"""The two votes: kernel ridge regression, and the nearest rows. Each gives scores for new rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, solve_triangular
from threadpoolctl import threadpool_limits

from kcml_framework.compute.neighbors.search import nearest_neighbors
from kcml_framework.prediction.known import KnownRows
from kcml_framework.supervision.base import shuffled
from kcml_framework.supervision.copies import nearest_others
from kcml_framework.support.arrays import blocks, first_copies
from kcml_framework.support.laplace import distances_between, laplace_kernel, typical_distance
from kcml_framework.support.memory import require_memory
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

# Above this many cases, the kernel vote has a model for each k-means cell. A cell has about 700
# cases of its own, and is fitted on 2,000: those, and the ones nearest to its edge.
_MOST_CASES, _CELL_CASES, _CELL_SURROUNDINGS = 3000, 700, 2000
_SAMPLE_PER_CELL, _MOST_SPLITS = 50, 10
# Less than this on the diagonal, and a float32 Cholesky factor may fail.
_LEAST_RIDGE = 1e-3
_QUERY_BLOCK = 1024
# With fewer distinct rows than this, a table is a count of patterns and not a list of records.
_FEW_PATTERNS = 10


class Vote(ABC):
    """Known rows as a metric maps them. Those that it maps to one point are one case."""

    #: The values of its one setting that are tried.
    settings: ClassVar[tuple[float, ...]]

    def __init__(self, mapped: Matrix, known: KnownRows) -> None:
        self.known, self._centre = known, np.median(mapped, axis=0)
        firsts, self.case_of = np.unique(first_copies(mapped), return_inverse=True)
        self.unit = typical_distance(mapped[firsts])
        self.cases = self.placed(mapped[firsts])
        self._weights, totals = _totals(known, self.case_of)
        self._outputs = totals / self._weights[:, None]

    def placed(self, mapped: Matrix) -> Matrix:
        """Return mapped rows in the coordinates of ``cases``, whose typical distance is 1."""
        return np.asarray((mapped - self._centre) / self.unit, np.float64, order="C")

    @abstractmethod
    def scores(self, mapped: Matrix, setting: float) -> Matrix:
        """Return an estimate of the known rows' ``outputs`` for each of these mapped rows."""

    @abstractmethod
    def _from_others(self, cases: Indices, settings: Sequence[float], stays: Mask) -> list[Matrix]:
        """For each setting, predict the centred outputs of these cases from the other cases.

        A last column gives the weight of rows that such a prediction is worth. ``stays`` marks the
        cases that keep a part of their rows, and so will vote too.
        """

    def left_out(self, rows: Indices, settings: Sequence[float]) -> list[Matrix]:
        """For each setting, return the scores of these known rows, each from the other rows."""
        cases, places = np.unique(own := self.case_of[rows], return_inverse=True)
        weights, totals = (part[rows] for part in _left_out_parts(self.known))
        # What remains of a row's own case votes beside the other cases.
        rest = (self._weights[own] - weights)[:, None]
        rest *= rest > NEGLIGIBLE * weights[:, None]
        sums = (self._outputs[own] * self._weights[own, None] - totals) * (rest > 0)
        stays = np.bincount(places, rest[:, 0]) > 0
        found = (each[places] for each in self._from_others(cases, settings, stays))
        return [
            self.known.mean + (each[:, :-1] * each[:, -1:] + sums) / (each[:, -1:] + rest)
            for each in found
        ]


def _totals(known: KnownRows, groups: Indices) -> tuple[Vector, Matrix]:
    """Return the weight of each group of rows, and the weighted sum of its centred outputs."""
    members = sparse.csr_array((known.weights, (groups, np.arange(len(groups)))))
    return members.sum(axis=1), members @ (known.outputs - known.mean)


def has_patterns(known: KnownRows) -> bool:
    """Say whether equal rows are separate observations: they are few, or their labels differ."""
    mixed = np.bincount(known.copies)[known.copies] > 1
    return bool(
        known.copies.max() + 1 < _FEW_PATTERNS or np.average(mixed, weights=known.weights) > 0.5
    )


def _left_out_parts(known: KnownRows) -> tuple[Vector, Matrix]:
    """Return the :func:`_totals` that go when each row is left out.

    Equal rows are usually one record entered again, and go together. Of a pattern, one row goes.
    """
    if has_patterns(known):
        weights = np.minimum(known.weights, known.single)
        return weights, weights[:, None] * (known.outputs - known.mean)
    weights, totals = _totals(known, known.copies)
    return weights[known.copies], totals[known.copies]


class NeighborVote(Vote):
    """The weighted mean of the k nearest cases' outputs."""

    settings = (1, 3, 5, 9, 15, 25, 50)

    def scores(self, mapped: Matrix, setting: float) -> Matrix:
        near = nearest_others(self.placed(mapped), self.cases, int(setting), None)
        return np.asarray(self.known.mean + self._averaged(near)[:, :-1])

    def _from_others(self, cases: Indices, settings: Sequence[float], stays: Mask) -> list[Matrix]:
        near = nearest_others(self.cases[cases], self.cases, int(max(settings)), cases)
        ranks = np.arange(near.shape[1]) + stays[:, None]
        return [self._averaged(near, ranks < k) for k in settings]

    def _averaged(self, near: Indices, voting: Mask | bool = True) -> Matrix:
        weights = self._weights[near] * voting
        sums = sum(w[:, None] * self._outputs[n] for w, n in zip(weights.T, near.T, strict=True))
        totals = weights.sum(axis=1, keepdims=True)
        return np.hstack([sums / np.where(totals > 0, totals, 1.0), totals])


class KernelVote(Vote):
    """Kernel ridge regression on the outputs. The setting is the ridge at the mean weight."""

    settings = (0.005, 0.04, 0.3, 2.0)

    def __init__(self, mapped: Matrix, known: KnownRows) -> None:
        super().__init__(mapped, known)
        self._centres = _centres_of(self.cases)
        self._members = _members_of(self.cases, self._centres)
        self._coefficients: dict[tuple[int, float], Matrix] = {}

    def scores(self, mapped: Matrix, setting: float) -> Matrix:
        queries = self.placed(mapped)
        cells, scores = (
            _cells_of(queries, self._centres),
            np.empty((len(queries), len(self.known.mean))),
        )

        def predict(cell: int) -> None:
            cases, own = self.cases[self._members[cell]], np.flatnonzero(cells == cell)
            for block in blocks(len(own), _QUERY_BLOCK):
                kernel = laplace_kernel(distances_between(queries[own[block]], cases))
                scores[own[block]] = kernel @ self._solved(cell, setting)

        parallel_run(predict, np.unique(cells).tolist())
        return np.asarray(self.known.mean + scores)

    def _solved(self, cell: int, ridge: float) -> Matrix:
        """Return a cell's coefficients, which are found when it is first asked."""
        if (cell, ridge) not in self._coefficients:
            members = self._members[cell]
            factor = _factor(self._kernel(members, np.float64), self._ridges(members, ridge))
            solved = cho_solve((factor, True), self._outputs[members], check_finite=False)
            self._coefficients[cell, ridge] = solved
        return self._coefficients[cell, ridge]

    def _from_others(self, cases: Indices, settings: Sequence[float], stays: Mask) -> list[Matrix]:
        cells = _cells_of(self.cases[cases], self._centres)
        results: list[Matrix] = [np.empty((len(cases), len(self.known.mean) + 1)) for _ in settings]

        def leave_out(cell: int) -> None:
            # With the cases last, their part of the inverse needs only the factor's last block.
            own = cases[cells == cell]
            members, last = np.append(np.setdiff1d(self._members[cell], own), own), -len(own)
            kernel, outputs = self._kernel(members, np.float32), self._outputs[members]
            for result, ridge in zip(results, settings, strict=True):
                ridges = self._ridges(members, ridge)
                factor = _factor(kernel.copy(), ridges)
                solved = cho_solve((factor, True), outputs.astype(np.float32), check_finite=False)
                identity = np.eye(len(own), dtype=np.float32)
                inverse = solve_triangular(factor[last:, last:], identity, lower=True)
                precision = np.square(inverse, dtype=np.float64).sum(axis=0)
                variance = np.maximum(1 / precision - ridges[last:], _LEAST_RIDGE**2)
                predicted = outputs[last:] - solved[last:] / precision[:, None]
                worth = ridges[last:] * self._weights[own] / variance
                result[cells == cell] = np.column_stack([predicted, worth])

        parallel_run(leave_out, np.unique(cells).tolist())
        return results

    def _kernel(self, members: Indices, dtype: type) -> Matrix:
        require_memory(24 * len(members) ** 2, "The kernel vote", 'Use `vote="neighbors"`.')
        rows = self.cases[members]
        return laplace_kernel(distances_between(rows, rows), dtype)

    def _ridges(self, members: Indices, ridge: float) -> Vector:
        ridges: Vector = ridge * self._weights.mean() / self._weights[members]
        return np.maximum(ridges, _LEAST_RIDGE)


def _centres_of(cases: Matrix) -> Matrix:
    """Return the centres of k-means cells, with more of them wherever a cell is too large."""
    if len(cases) <= _MOST_CASES:
        return cases[:1]
    from sklearn.cluster import k_means

    sample = cases[shuffled(len(cases))[: _SAMPLE_PER_CELL * (count := len(cases) // _CELL_CASES)]]
    # On several threads, the sums of k-means depend on which thread finishes first.
    with threadpool_limits(1, "openmp"):
        centres: Matrix = k_means(sample, count, init="random", n_init=1, random_state=0)[0]
    for _ in range(_MOST_SPLITS):
        cells = _cells_of(cases, centres)
        if not len(large := np.flatnonzero(np.bincount(cells) > _CELL_SURROUNDINGS)):
            break
        parts = [cases[cells == cell][_CELL_CASES::_CELL_CASES] for cell in large]
        centres = np.vstack([centres, *parts])
    return centres


def _members_of(cases: Matrix, centres: Matrix) -> list[Indices]:
    """Return the cases that each cell's model is fitted on."""
    if len(centres) == 1:
        return [np.arange(len(cases))]
    cells = _cells_of(cases, centres)
    lengths, gaps = np.einsum("ij,ij->i", centres, centres), distances_between(centres, centres)
    own = lengths[cells] - 2 * np.einsum("ij,ij->i", cases, centres[cells])

    def members(cell: int) -> Indices:
        # Twice each case's distance from the plane between its own cell and this one.
        margins = lengths[cell] - 2 * (cases @ centres[cell]) - own
        margins /= np.maximum(gaps[cell, cells], NEGLIGIBLE)
        near = np.argpartition(margins, _CELL_SURROUNDINGS)[:_CELL_SURROUNDINGS]
        return np.union1d(near, np.flatnonzero(cells == cell))

    return list(parallel_map(members, range(len(centres))))


def _cells_of(rows: Matrix, centres: Matrix) -> Indices:
    if len(centres) == 1:
        return np.zeros(len(rows), np.int64)
    return nearest_neighbors(rows, centres, 1)[:, 0]


def _factor(kernel: Matrix, ridges: Vector) -> Matrix:
    """Return the lower Cholesky factor of the kernel with these ridges, in its place."""
    np.fill_diagonal(kernel, 1 + ridges)
    return np.asarray(cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False))


VOTES: dict[str, type[Vote]] = {"kernel": KernelVote, "neighbors": NeighborVote}
