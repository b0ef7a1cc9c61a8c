"""Learning a predictor's metric in folds, so that every choice is made on rows it has not seen.

A feature weighting is learned on all the features, ramps included, and a full M on the plain ones.
Each is scaled to a typical distance of 1, and their squared distances are summed. Held-out rows
choose between that sum, each of its parts, and the starting distance. The final M is the mean of
the folds' own, so nothing is fitted again. A table of many rows has one fold, in which the two
parts are learned together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone

from kcml_framework.learning.transformer import metric_of
from kcml_framework.metric.metric import Metric
from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.cells import Layout
from kcml_framework.prediction.features import (
    BOTH,
    DIRECTIONS,
    START,
    WEIGHTS,
    Features,
    method_for,
)
from kcml_framework.prediction.held_out import HeldOutRows
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.outcome import COVERAGE, Outcome
from kcml_framework.prediction.votes import VOTES, Settings, Vote
from kcml_framework.registry import name_of
from kcml_framework.supervision.folds import USUAL_FOLDS, Fold, later_fold, make_folds
from kcml_framework.supervision.held_out import best_of, nested_cv_scores
from kcml_framework.support.arrays import first_copies
from kcml_framework.support.messages import counted, warn
from kcml_framework.support.progress import report_progress
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Indices, Matrix, Seed, Vector

#: The parts that a candidate sums; and those with a setting of the vote.
Parts: TypeAlias = tuple[str, ...]
TrialKey: TypeAlias = tuple[Parts, float]

_FOLDS = 3
# Two thirds of this many rows are the most that a method can see whole.
_MANY_ROWS = 3750
# So many held-out rows are enough to choose a setting and to calibrate.
_ENOUGH_ROWS = 3000
# With more features, a full M is too large to sum, and only the weights are learned.
_MOST_FEATURES = 2000
_OWN = ("own",)


@dataclass(frozen=True, eq=False)
class Choice:
    """A metric with its calibrated vote, and the scores of the rows that were held out."""

    metric: Metric
    #: The known rows, with the target modelled as the held-out ones chose.
    known: KnownRows
    calibration: Calibration
    held_out: HeldOutRows
    #: The rows that each fold held out, and the scores of them all.
    tests: list[Indices]
    scores: Matrix


class Chooser:
    """The folds of the known rows, each candidate's metric in each, and their rows' scores."""

    def __init__(
        self, features: Features, times: Vector | None, kind: str, may_unlog: bool, random: Seed
    ) -> None:
        self._features = features
        self._kind = kind
        self._may_unlog = may_unlog
        self._known = known = features.known
        self._times: Any = times
        self._folds = _folds(known, random)
        self._later = later_fold(times, known.groups)
        self._every = [*self._folds, *filter(None, [self._later])]
        self._tests = [fold.test for fold in self._folds]
        self._rows = np.concatenate(self._tests)
        self._settings = VOTES[kind].settings(len(known))
        self._start = features.factor(START, self._rows)
        self._metrics: dict[Parts, list[Metric]] = {}
        self._metrics[START,] = [features.metric([self._start])] * len(self._every)
        self._scores: dict[TrialKey, Matrix] = {}

    def automatic(self) -> Choice:
        """Learn the parts, and choose among their sums."""
        features = self._features
        n_folds = len(self._folds)
        parts: Parts = (WEIGHTS, DIRECTIONS) if n_folds > 1 else (BOTH,)
        parts = parts if features.X.shape[1] <= _MOST_FEATURES else (WEIGHTS,)
        jobs = {
            (n, p): partial(features.factor, p, f.train)
            for p in parts
            for n, f in enumerate(self._every)
        }
        learned = self._learned(jobs)
        factors: dict[Parts, list[list[Matrix]]] = {(START,): [[self._start]]}
        for each in dict.fromkeys([parts, *((part,) for part in parts)]):
            factors[each] = [[learned[n, part] for part in each] for n in range(len(self._every))]
            self._metrics[each] = list(map(features.metric, factors[each]))

        def final(winner: Parts) -> Metric:
            names = [p if p == START else name_of("method", method_for(p)) for p in winner]
            metric = features.metric([L for each in factors[winner][:n_folds] for L in each])
            return replace(metric, provenance={"method": " + ".join(names)})

        return self._chosen([*list(factors)[1:], (START,)], final)

    def with_learner(self, learner: Any, metric: Metric | None = None) -> Choice:
        """Calibrate a learner's metric of all the rows, or this one, by its fits in the folds."""
        features = self._features
        start = self._metrics[START,][0]
        metric = metric or metric_of(
            features.known.supervision.final_fit(clone(learner), features.X)
        )
        jobs = {
            f: partial(features.learned, learner, features.X[f.train], f.train) for f in self._every
        }
        self._metrics[_OWN] = [each or start for each in self._learned(jobs, map).values()]
        return self._chosen([_OWN], lambda _: metric)

    def with_metric(self, metric: Metric) -> Choice:
        """Calibrate a metric that has not seen these rows. It stands for the starting one too."""
        self._metrics[START,] = [metric] * len(self._every)
        return self._chosen([(START,)], lambda _: metric)

    def _learned(self, jobs: dict[Any, Any], mapping: Any = parallel_map) -> dict[Any, Any]:
        """Run the fits, and warn of those that failed."""
        results = mapping(lambda job: job(), list(jobs.values()))
        found = list(report_progress("Learning metrics", results, len(jobs)))
        if failures := self._features.failures:
            warn(
                f"{counted(len(failures), 'fit')} on a part of the rows failed, and the starting "
                "distance stands in there. So the held-out scores are partly its own. The first "
                f"failure: {min(failures)}"
            )
        return dict(zip(jobs, found, strict=True))

    def _chosen(self, rivals: list[Parts], final: Callable[[Parts], Metric]) -> Choice:
        """Choose among these candidates, of which the first is the usual one."""
        winner, setting = self._best(rivals)
        if self._may_unlog:
            logged = self._known
            tried = self._scores
            usual = self._outcome(tried[winner, setting])
            self._known, self._scores = replace(logged, logged=False), {}
            plain = self._best([winner])
            if not self._outcome(self._scores[plain]).rating().beats(usual.rating()):
                self._known, self._scores = logged, tried
            winner, setting = self._best(rivals)
        self._try([(START,)], self._settings)
        known = self._known
        rows = self._rows
        after = self._fair_scores(rivals)
        calibration = Calibration.of(self._kind, setting, known, rows, after)
        later = None
        if self._later:
            test, scores = self._backtest(self._later, self._metrics[winner][-1], setting)
            later = self._outcome(scores, test, calibration)
            own = Calibration.of(self._kind, setting, known, test, scores, later=True)
            if own.error > calibration.error:
                calibration = replace(calibration, later=own.values, n_later=own.n_rows)
        outcome = self._outcome(after, rows, calibration)
        held_out = HeldOutRows(
            outcome.ignoring_features(known.y, known.weights),
            self._outcome(self._fair_scores([(START,)])),
            outcome,
            later,
            known.units[rows],
            int(np.isin(known.places, rows).sum()),
            self._folds[0],
            self._metrics[winner][0],
        )
        return Choice(final(winner), known, calibration, held_out, self._tests, after)

    def _backtest(self, latest: Fold, metric: Metric, setting: float) -> tuple[Indices, Matrix]:
        """Predict the latest rows from earlier ones, and likewise the block before them.

        The rows of a block share one drift, so a single block can be a lucky one.
        """
        folds = [latest]
        rows = latest.train
        bent = ~self._features.plain
        if before := later_fold(self._times[rows], self._known.among(rows).groups):
            folds.append(Fold(rows[before.train], rows[before.test]))
        scores = []
        for train, test in folds:
            # A ramp is flat beyond the rows that are known.
            earlier, later = self._features.X[train], self._features.X[test]
            later = np.where(bent, np.minimum(later, earlier.max(axis=0)), later)
            vote = VOTES[self._kind](_mapped(metric, earlier), self._known.among(train), Layout())
            scores.append(vote.scores(_mapped(metric, later), (setting,))[0])
        return np.concatenate([fold.test for fold in folds]), np.vstack(scores)

    def _best(self, rivals: list[Parts]) -> TrialKey:
        """Return the candidate and setting of least error. The first chooses the setting."""
        self._try(rivals[:1], self._settings)
        self._try([each for each in rivals if each == (START,)], self._settings)
        self._try(rivals[1:], (best_of(*self._merits(rivals[:1]))[1],))
        return best_of(*self._merits(rivals))

    def _try(self, candidates: Sequence[Parts], settings: Settings) -> None:
        """Score those that are new. A held-out row is predicted by other rows, as a new one is."""
        jobs = list[tuple[Parts, Metric, Indices]]()
        for each in (each for each in candidates if (each, settings[0]) not in self._scores):
            # The starting distance is the same in every fold.
            parts = [self._rows] if each == (START,) else self._tests
            jobs += [
                (each, metric, rows)
                for metric, rows in zip(self._metrics[each], parts, strict=False)
            ]
        found = list(parallel_map(lambda job: self._vote(job[1]).left_out(job[2], settings), jobs))
        for each in dict.fromkeys(job[0] for job in jobs):
            scores = np.hstack(
                [own for job, own in zip(jobs, found, strict=True) if job[0] == each]
            )
            self._scores |= {
                (each, value): own for value, own in zip(settings, scores, strict=True)
            }

    def _vote(self, metric: Metric) -> Vote:
        return VOTES[self._kind](_mapped(metric, self._features.X), self._known, Layout())

    def _outcome(
        self, scores: Matrix, rows: Indices | None = None, calibration: Calibration | None = None
    ) -> Outcome:
        known = self._known
        rows = self._rows if rows is None else rows
        calibration = calibration or Calibration.of(self._kind, 1.0, known, rows, scores)
        results = calibration.results(known, scores, COVERAGE)
        return Outcome(results, known.names, truth=known.y[rows], weights=known.weights[rows])

    def _fair_scores(self, candidates: Sequence[Parts]) -> Matrix:
        """Return scores that are not flattered by being the best of several."""
        return nested_cv_scores(
            *self._merits(candidates), self._known.units[self._rows], self._scores
        )

    def _merits(self, candidates: Sequence[Parts]) -> tuple[dict[TrialKey, Vector], list[TrialKey]]:
        known = self._known
        rows = self._rows
        merits = {
            key: -known.weights[rows] * known.errors(rows, scores)
            for key, scores in self._scores.items()
            if key[0] in candidates
        }
        return merits, [key for key in merits if key[0] == candidates[0]]


def _mapped(metric: Metric, X: Matrix) -> Matrix:
    if len(metric.components):
        return metric.transform(X)
    # Under a diagonal M, the features of no weight can go.
    roots = np.sqrt(metric.scaled_diagonal()) * metric.scaling
    return X[:, roots > 0] * roots[roots > 0]


def _folds(known: KnownRows, random: Seed) -> list[Fold]:
    """Return three folds or, of many rows, one held-out part."""
    n_distinct = int(known.copies.max()) + 1
    if n_distinct < 2:
        raise ValueError("Every row has the same features, so there is nothing to predict from.")
    many = n_distinct >= _MANY_ROWS
    count = max(USUAL_FOLDS, n_distinct // _ENOUGH_ROWS) if many else _FOLDS
    n_units = int(known.units.max()) + 1
    if n_units < 2:
        raise ValueError(
            "Every row is in the same group, so none can be held out. Name other groups."
        )
    # Equal rows of two groups are two cases, so only the groups count.
    copies = first_copies(known.copies[:, None]) if known.groups is None else None
    stratify = known.names is not None
    folds = make_folds(min(count, n_units), None, known.y, known.groups, random, stratify, copies)
    return folds[:1] if many else folds
