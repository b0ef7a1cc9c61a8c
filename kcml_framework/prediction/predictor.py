"""A metric, known rows and a vote: all that a prediction needs."""

from functools import cached_property

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.neighbors import list_nearest
from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.votes import VOTES
from kcml_framework.supervision.base import rated_rows, shuffled
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.types import Indices, Matrix, Vector

#: So many held-out rows are enough to choose a setting and to calibrate.
ENOUGH_ROWS = 3000
# This share of the known rows, each left out, have a novelty of at most 1.
_FAMILIAR = 0.99


class Predictor:
    """Predicts from the rows ``X``, which are the features of ``known``, in its order.

    The metric's own calibration is used for the rows that it was learned from. For others a new one
    is made, by leaving each out. Since the metric may have seen some of them, the old one is kept
    if it is the more cautious.
    """

    def __init__(self, metric: Metric, X: Matrix, known: KnownRows, kind: str) -> None:
        check_choice("vote", kind, VOTES)
        if metric.side != "both":
            raise ValueError("This metric maps queries to search documents, and cannot predict.")
        self.metric, self.known, self.vote = metric, known, VOTES[kind](metric.transform(X), known)
        own = Calibration.from_dict(metric.vote) if metric.vote else None
        if own and (own.kind, own.numeric, own.logged) != (kind, known.names is None, known.logged):
            own = None
        if own and own.digest == known.digest(X):
            self.calibration = own
            return
        rows, settings = shuffled(len(known))[:ENOUGH_ROWS], self.vote.settings
        tried = dict(zip(settings, self.vote.left_out(rows, settings), strict=True))
        best = min(tried, key=lambda each: known.weights[rows] @ known.errors(rows, tried[each]))
        new = Calibration.of(kind, best, known, rows, tried[best])
        self.calibration = own if own and own.error > new.error else new

    def scores(self, X: Matrix) -> Matrix:
        """Return the vote's scores for these features."""
        return self.vote.scores(self.metric.transform(X), self.calibration.setting)

    def left_out(self) -> Matrix:
        """Return the scores of each of the user's rows that is known, from the other rows."""
        places = self.known.places[self.known.places >= 0]
        return self.vote.left_out(places, [self.calibration.setting])[0]

    def nearest(self, X: Matrix, k: int) -> tuple[Matrix, Indices]:
        """Return the distances to the ``k`` nearest of the user's rows, and their numbers."""
        check_count("n_neighbors", k)
        present = np.flatnonzero(self.known.places >= 0)
        if k > len(present):
            raise ValueError(f"n_neighbors={k} is more than the {len(present)} known rows.")
        rows = self.vote.cases[self.vote.case_of[self.known.places[present]]]
        _, _, near, distances = list_nearest(self.vote.placed(self.metric.transform(X)), rows, k)
        return distances.reshape(-1, k) * self.vote.unit, present[near].reshape(-1, k)

    def novelty(self, X: Matrix, scores: Matrix) -> Vector:
        """Return how strange these rows are, which have these scores, beside the known rows."""
        return self._strangeness(self.nearest(X, 1)[0][:, 0], scores) / self._usual_strangeness

    def _strangeness(self, distances: Vector, scores: Matrix) -> Vector:
        """Return the distance to the nearest row, up to doubled for a row that no class claims."""
        claims = 1.0 if self.known.names is None else scores.max(axis=1).clip(0, 1)
        return np.asarray(distances * (2 - claims))

    @cached_property
    def _usual_strangeness(self) -> float:
        cases, rows = self.vote.cases, rated_rows(len(self.known))
        if len(cases) < 2:
            return 1.0
        own = self.vote.case_of[rows]
        distances = list_nearest(cases[own], cases, 1, own=own)[-1] * self.vote.unit
        scores = self.vote.left_out(rows, [self.calibration.setting])[0]
        return float(np.quantile(self._strangeness(distances, scores), _FAMILIAR)) or 1.0
