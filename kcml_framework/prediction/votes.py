"""The two votes: kernel ridge regression, and the nearest rows. Each gives scores for new rows."""

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, solve_triangular

from kcml_framework.prediction.cells import MOST_CASES, Cells, Layout
from kcml_framework.prediction.known import KnownRows
from kcml_framework.supervision.copies import nearest_others
from kcml_framework.supervision.folds import group_folds
from kcml_framework.support.arrays import (
    blocks,
    distinct_copies,
    evenly_spaced,
    positive_or,
)
from kcml_framework.support.laplace import distances_between, laplace_kernel, typical_distance
from kcml_framework.support.linalg import cholesky
from kcml_framework.support.memory import require_memory
from kcml_framework.support.threads import parallel_run
from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

#: Values of a vote's one setting. Scores have a first axis for them.
Settings: TypeAlias = tuple[float, ...]

# Less than this on the diagonal, and a float32 Cholesky factor may fail.
_LEAST_RIDGE = 1e-3
_QUERY_BLOCK = 1024
_CENTRE_ROWS = 300


class Vote(ABC):
    """Known rows as a metric maps them. Those that it maps to one point are one case."""

    def __init__(self, mapped: Matrix, known: KnownRows, layout: Layout) -> None:
        self.known = known
        self._layout = layout
        firsts, self.case_of = distinct_copies(mapped)
        mapped = mapped[firsts] if len(firsts) < len(mapped) else mapped
        self._centre = np.median(evenly_spaced(mapped, _CENTRE_ROWS), axis=0)
        self.unit = typical_distance(mapped)
        self.cases = self.placed(mapped)
        #: Each case's weight, and the mean of its rows' centred outputs.
        self.masses, totals = _totals(known, self.case_of)
        self._outputs = totals / self.masses[:, None]

    @staticmethod
    @abstractmethod
    def settings(n_rows: int) -> Settings:
        """Return the values to try for so many known rows."""

    @abstractmethod
    def weights(self, queries: Matrix, setting: float) -> Matrix:
        """Return each case's weight in the score of each of these placed rows."""

    @abstractmethod
    def _scores(self, queries: Matrix, settings: Settings) -> Matrix:
        """Estimate the centred outputs of these placed rows."""

    @abstractmethod
    def _from_others(self, cases: Indices, settings: Settings, stays: Mask) -> Matrix:
        """Estimate the centred outputs of these cases from the other cases.

        A last column gives the weight of rows that such an estimate is worth. ``stays`` marks the
        cases that keep a part of their rows, and so will vote too.
        """

    def placed(self, mapped: Matrix) -> Matrix:
        """Return mapped rows in the coordinates of ``cases``, whose typical distance is 1."""
        rows = np.subtract(mapped, self._centre, dtype=np.float64, order="C")
        rows /= self.unit
        return rows

    def scores(self, mapped: Matrix, settings: Settings) -> Matrix:
        """Estimate the known rows' ``outputs`` for each of these mapped rows."""
        return self.known.mean + self._scores(self.placed(mapped), settings)

    def apart(self, train: Indices, test: Indices, settings: Settings) -> Matrix:
        """Return the scores of some known rows, from a vote of only some others."""
        others = type(self)(self.cases[self.case_of[train]], self.known.among(train), self._layout)
        return others.scores(self.cases[self.case_of[test]], settings)

    def left_out(self, rows: Indices, settings: Settings) -> Matrix:
        """Return the scores of these known rows, each without its group or else its copies.

        Equal rows are usually one record entered again. Of a pattern, only one row is left out.
        """
        known = self.known
        if known.groups is not None:
            scores = np.empty((len(settings), len(rows), len(known.mean)))
            for train, own in group_folds(known.groups, rows):
                scores[:, own] = self.apart(train, rows[own], settings)
            return scores
        if known.has_patterns:
            gone: Vector = (known.weights * known.single)[rows]
            totals: Matrix = gone[:, None] * (known.outputs[rows] - known.mean)
        else:
            gone, totals = (part[known.copies[rows]] for part in _totals(known, known.copies))
        homes = self.case_of[rows]
        cases, places = np.unique(homes, return_inverse=True)
        # What remains of a row's own case votes beside the other cases.
        rest = (self.masses[homes] - gone)[:, None]
        rest *= rest > NEGLIGIBLE * gone[:, None]
        sums = (self._outputs[homes] * self.masses[homes, None] - totals) * (rest > 0)
        found = self._from_others(cases, settings, np.bincount(places, rest[:, 0]) > 0)[:, places]
        worth = found[..., -1:]
        return known.mean + (found[..., :-1] * worth + sums) / (worth + rest)


def _totals(known: KnownRows, groups: Indices) -> tuple[Vector, Matrix]:
    """Return the weight of each group of rows, and the weighted sum of its centred outputs."""
    members = sparse.csr_array((known.weights, (groups, np.arange(len(groups)))))
    return members.sum(axis=1), members @ (known.outputs - known.mean)


class NeighborVote(Vote):
    """The weighted mean of the k nearest cases' outputs."""

    @staticmethod
    def settings(n_rows: int) -> Settings:
        return 1, 3, 5, 9, 15, 25, 50

    def weights(self, queries: Matrix, setting: float) -> Matrix:
        near = nearest_others(queries, self.cases, int(setting), None)
        weights = np.zeros((len(queries), len(self.cases)))
        np.put_along_axis(weights, near, self.masses[near], axis=1)
        return weights / weights.sum(axis=1, keepdims=True)

    def _scores(self, queries: Matrix, settings: Settings) -> Matrix:
        near = nearest_others(queries, self.cases, int(max(settings)), None)
        return self._averaged(near, np.arange(near.shape[1]), settings)[..., :-1]

    def _from_others(self, cases: Indices, settings: Settings, stays: Mask) -> Matrix:
        near = nearest_others(self.cases[cases], self.cases, int(max(settings)), cases)
        return self._averaged(near, np.arange(near.shape[1]) + stays[:, None], settings)

    def _averaged(self, near: Indices, ranks: Indices, settings: Settings) -> Matrix:
        weights = np.array([self.masses[near] * (ranks < k) for k in settings])
        sums = sum(weights[..., n, None] * self._outputs[cases] for n, cases in enumerate(near.T))
        totals = weights.sum(axis=2, keepdims=True)
        return np.dstack([sums / positive_or(totals, 1.0), totals])


class KernelVote(Vote):
    """Kernel ridge regression on the outputs. The setting is the ridge at the mean weight."""

    def __init__(self, mapped: Matrix, known: KnownRows, layout: Layout) -> None:
        super().__init__(mapped, known, layout)
        self._cells = Cells(self.cases, layout)
        # Each cell's members and coefficients, which are found when it is first asked.
        self._models: dict[tuple[int, Settings], tuple[Indices, Matrix]] = {}

    @staticmethod
    def settings(n_rows: int) -> Settings:
        # Many rows lie closer together, and so may need less.
        return (0.005, 0.04, 0.3, 2.0) if n_rows <= MOST_CASES else (0.001, 0.015, 0.2, 2.0)

    def weights(self, queries: Matrix, setting: float) -> Matrix:
        weights = np.zeros((len(queries), len(self.cases)))
        for cell, own in self._cells.of(queries):
            members = self._cells.members(cell)
            factor = _factor(self._kernel(members), self._ridges(members, setting))
            kernel = laplace_kernel(distances_between(queries[own], self.cases[members]))
            weights[own[:, None], members] = cho_solve((factor, True), kernel.T).T
        return weights

    def _scores(self, queries: Matrix, settings: Settings) -> Matrix:
        scores = np.empty((len(settings), len(queries), len(self.known.mean)))

        def predict(job: tuple[int, Indices]) -> None:
            members, coefficients = self._model(job[0], settings)
            own = job[1]
            cases = self.cases[members]
            for block in blocks(len(own), _QUERY_BLOCK):
                kernel = laplace_kernel(distances_between(queries[own[block]], cases))
                scores[:, own[block]] = kernel @ coefficients

        parallel_run(predict, self._cells.of(queries))
        return scores

    def _model(self, cell: int, settings: Settings) -> tuple[Indices, Matrix]:
        if (cell, settings) not in self._models:
            kernel = self._kernel(members := self._cells.members(cell))
            factors = (_factor(kernel.copy(), self._ridges(members, each)) for each in settings)
            solved = [
                cho_solve((each, True), self._outputs[members], False, False) for each in factors
            ]
            self._models[cell, settings] = members, np.array(solved)
        return self._models[cell, settings]

    def _from_others(self, cases: Indices, settings: Settings, stays: Mask) -> Matrix:
        results = np.empty((len(settings), len(cases), len(self.known.mean) + 1))

        def leave_out(job: tuple[int, Indices]) -> None:
            # With the cases last, their part of the inverse needs only the factor's last block.
            own = cases[job[1]]
            members = np.append(np.setdiff1d(self._cells.members(job[0]), own), own)
            last = -len(own)
            kernel = self._kernel(members, np.float32)
            outputs = self._outputs[members]
            identity = np.eye(len(own), dtype=np.float32)
            for result, ridge in zip(results, settings, strict=True):
                ridges = self._ridges(members, ridge)
                factor = _factor(kernel.copy(), ridges)
                solved = cho_solve((factor, True), outputs.astype(np.float32), check_finite=False)
                inverse = solve_triangular(factor[last:, last:], identity, lower=True)
                precision = np.square(inverse, dtype=np.float64).sum(axis=0)
                variance = np.maximum(1 / precision - ridges[last:], _LEAST_RIDGE**2)
                predicted = outputs[last:] - solved[last:] / precision[:, None]
                worth = ridges[last:] * self.masses[own] / variance
                result[job[1]] = np.column_stack([predicted, worth])

        parallel_run(leave_out, self._cells.of(self.cases[cases]))
        return results

    def _kernel(self, members: Indices, dtype: type = np.float64) -> Matrix:
        require_memory(24 * len(members) ** 2, "The kernel vote", 'Use `vote="neighbors"`.')
        rows = self.cases[members]
        return laplace_kernel(distances_between(rows, rows), dtype)

    def _ridges(self, members: Indices, ridge: float) -> Vector:
        ridges = ridge * self.masses.mean() / self.masses[members]
        return np.maximum(ridges, _LEAST_RIDGE)


def _factor(kernel: Matrix, ridges: Vector) -> Matrix:
    """Return the lower Cholesky factor of the kernel with these ridges, in its place."""
    np.fill_diagonal(kernel, 1 + ridges)
    return cholesky(kernel)


VOTES: dict[str, type[Vote]] = {"kernel": KernelVote, "neighbors": NeighborVote}
