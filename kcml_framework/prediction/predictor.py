"""A metric, known rows and a calibrated vote: all that a prediction needs."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.neighbors import list_nearest
from kcml_framework.migrations import Upgraded
from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.cells import Layout
from kcml_framework.prediction.doubts import N_GUESSES, Doubts
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.outcome import Outcome
from kcml_framework.prediction.votes import VOTES, Vote
from kcml_framework.supervision.base import rated_rows
from kcml_framework.support.arrays import LARGE_BLOCK, blocks
from kcml_framework.support.checks import check_count
from kcml_framework.support.laplace import distances_between
from kcml_framework.support.types import Indices, Matrix, Vector
from kcml_framework.tables.dataset import Dataset

# This share of the known rows, each left out, have a novelty of at most 1.
_FAMILIAR = 0.99
# So few rows are searched for without a compiled loop, whose loading would be most of the wait.
_FEW_ROWS = 8
# A case that is this much farther away has the lower rank, of two of the same weight.
_TIE_BREAK = 1e-12


@dataclass(eq=False)
class Predictor(Upgraded):
    """It holds its rows once, as the table's own cells. The vote is made of them on first use."""

    metric: Metric
    table: Dataset
    known: KnownRows
    calibration: Calibration

    @classmethod
    def of(
        cls, metric: Metric, table: Dataset, known: KnownRows, calibration: Calibration, X: Matrix
    ) -> Self:
        """Return the predictor with its vote, given the features of the known rows."""
        predictor = cls(metric, table, known, calibration)
        predictor.vote = predictor._vote_of(X)
        return predictor

    @cached_property
    def vote(self) -> Vote:
        """The vote of the known rows."""
        return self._vote_of(self.table.among(self.known.rows).X)

    def _vote_of(self, X: Matrix) -> Vote:
        layout = Layout(*self.calibration.cells)
        return VOTES[self.calibration.kind](self.metric.transform(X), self.known, layout)

    @cached_property
    def _doubts(self) -> Doubts:
        return Doubts(self.table, self.known, self.calibration.cautious)

    def scores(self, X: Matrix) -> Matrix:
        """Return the vote's scores for these features."""
        return self.vote.scores(self.metric.transform(X), (self.calibration.setting,))[0]

    def plain_outcome(self, X: Matrix) -> Outcome:
        """Predict from features, with no regard to doubts or to time."""
        return Outcome(self.calibration.results(self.known, self.scores(X), None), self.known.names)

    def outcome(self, asked: Dataset, coverage: float | None = None) -> Outcome:
        """Predict new rows. A number gets an interval of this ``coverage``, if one is given."""
        X, doubts = self._doubts.of(asked)
        scores = self.scores(X)
        later = np.zeros(len(X), bool)
        if self.calibration.later and asked.times is not None:
            later = asked.times > self._doubts.latest
        results = self._results(scores, later, coverage)
        if coverage is None and self.known.names is None:
            return Outcome(results, None)
        for rows, guesses in self._doubts.guesses(X, doubts):
            others = self.scores(guesses).reshape(len(rows), N_GUESSES, -1)
            if self.known.names is None:
                spread = np.sqrt(np.square(others - scores[rows, None]).mean(axis=1))
                results[rows] = self._results(scores[rows], later[rows], coverage, spread)
            else:
                results[rows] = self._results(others, later[rows, None], None).mean(axis=1)
        return Outcome(results, self.known.names)

    def left_out(self, coverage: float) -> Matrix:
        """Return the results of each of the user's rows that is known, from the other rows."""
        places = self.known.places[self.known.places >= 0]
        scores = self.vote.left_out(places, (self.calibration.setting,))[0]
        return self.calibration.results(self.known, scores, coverage)

    def _results(
        self, scores: Matrix, later: Any, coverage: float | None, spread: Any = 0.0
    ) -> Matrix:
        results = partial(self.calibration.results, self.known, scores, coverage, spread)
        return np.where(later[..., None], results(True), results()) if later.any() else results()

    def nearest(self, X: Matrix, k: int) -> tuple[Matrix, Indices]:
        """Return the distances to the ``k`` nearest of the user's rows, and their numbers."""
        present, cases = self._present(k)
        _, _, near, distances = list_nearest(self._placed(X), self.vote.cases[cases], k)
        return distances.reshape(-1, k) * self.vote.unit, present[near].reshape(-1, k)

    def weightiest(self, asked: Dataset, predicted: Indices, k: int) -> tuple[Matrix, Indices]:
        """Return the weights of the ``k`` rows that count most for each prediction, and the rows.

        A row's score is the mean of all the rows' outputs under their weights, which sum to 1.
        """
        present, cases = self._present(k)
        known = self.known
        vote = self.vote
        places = known.places[present]
        queries = self._placed(self._doubts.of(asked)[0])
        own = np.ones(len(present)) if self.table.weights is None else self.table.weights[present]
        own = own * (known.weights / np.bincount(places, own))[places]
        weights = np.empty((len(queries), k))
        rows = np.empty((len(queries), k), np.int64)
        for block in blocks(len(queries), LARGE_BLOCK // len(present)):
            shares = vote.weights(queries[block], self.calibration.setting)
            # What the cases leave is made up by the mean of all rows.
            shares += np.outer(1 - shares.sum(axis=1), vote.masses / vote.masses.sum())
            shares = shares[:, cases] * (own / vote.masses[cases])
            keys = _TIE_BREAK * distances_between(queries[block], vote.cases)[:, cases] - shares
            if known.names is not None:
                against = (known.y[places] != predicted[block, None]) | (shares <= 0)
                keys += np.ptp(keys) * against
            best = np.argpartition(keys, k - 1, axis=1)[:, :k]
            best = np.take_along_axis(best, np.take_along_axis(keys, best, 1).argsort(axis=1), 1)
            weights[block] = np.take_along_axis(shares, best, 1)
            rows[block] = present[best]
        return weights, rows

    def novelty(self, asked: Dataset) -> Vector:
        """Return how strange these rows are, beside the known rows."""
        X, doubts = self._doubts.of(asked)
        queries = self._placed(asked.X)
        cases = self.vote.cases
        if len(queries) <= _FEW_ROWS:
            nearest = cases[distances_between(queries, cases).argmin(axis=1)]
            distances = np.linalg.norm(queries - nearest, axis=1)
        else:
            distances = list_nearest(queries, cases, 1)[-1]
        # A value that is filled in is as far from the truth as from the values that it might have.
        for rows, guesses in self._doubts.guesses(X, doubts):
            steps = (
                self._placed(guesses).reshape(len(rows), N_GUESSES, -1)
                - self._placed(X[rows])[:, None]
            )
            distances[rows] += np.sqrt(np.square(steps).sum(axis=2).mean(axis=1))
        scores = None if self.known.names is None else self.scores(X)
        return self._strangeness(distances, scores) / self._usual_strangeness

    def usual_strangeness(self, tests: list[Indices], scores: Matrix, **rule: Any) -> float:
        """Return the quantile, by NumPy's ``rule``, that few of the folds' held-out rows exceed."""
        if len(self.vote.cases) < 2:
            return 1.0
        strangeness = self._strangeness(np.concatenate([*map(self._gaps, tests)]), scores)
        return float(np.quantile(strangeness, _FAMILIAR, **rule)) or 1.0

    def _gaps(self, rows: Indices) -> Vector:
        """Return each row's distance to the nearest other case, outside the groups of them all."""
        cases = self.vote.cases
        own = self.vote.case_of[rows]
        groups = self.known.groups
        if groups is None:
            return list_nearest(cases[own], cases, 1, own=own)[-1]
        others = self.vote.case_of[~np.isin(groups, groups[rows])]
        return list_nearest(cases[own], cases[others], 1)[-1]

    @cached_property
    def _usual_strangeness(self) -> float:
        """A model of format 3 has none stored, and gets the one that it always had."""
        rows = rated_rows(len(self.known))
        settings = (self.calibration.setting,)
        return self.calibration.strangeness or self.usual_strangeness(
            [rows], self.vote.left_out(rows, settings)[0]
        )

    def _strangeness(self, distances: Vector, scores: Any) -> Vector:
        """Return the distance to the nearest row, up to doubled for a row that no class claims."""
        claims = 1.0 if self.known.names is None else scores.max(axis=1).clip(0, 1)
        return self.vote.unit * distances * (2 - claims)

    def _placed(self, X: Matrix) -> Matrix:
        return self.vote.placed(self.metric.transform(X))

    def _present(self, k: int) -> tuple[Indices, Indices]:
        """Return the user's rows that are known, if there are so many, and their cases."""
        check_count("n_neighbors", k)
        present = np.flatnonzero(self.known.places >= 0)
        if k > len(present):
            raise ValueError(f"`n_neighbors={k}` is more than the {len(present)} known rows.")
        return present, self.vote.case_of[self.known.places[present]]
