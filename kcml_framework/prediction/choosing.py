"""Learning a predictor's metric in folds, so that every choice is made on rows it has not seen.

A feature weighting is learned on all the features, ramps included, and a full M on the plain ones.
Each is scaled to a typical distance of 1, and their squared distances are summed. Held-out rows
choose between that sum, each of its parts, and the starting distance. The final M is the mean of
the folds' own, so nothing is fitted again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone

from kcml_framework.learning.scaling import feature_scaling
from kcml_framework.metric.metric import Metric
from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.held_out import HeldOutRows
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.predictor import ENOUGH_ROWS
from kcml_framework.prediction.votes import VOTES
from kcml_framework.registry import name_of, preset, resolve
from kcml_framework.supervision.base import rated_rows
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.supervision.held_out import best_of, nested_cv_scores
from kcml_framework.support.arrays import first_copies, psd_factor
from kcml_framework.support.laplace import typical_distance
from kcml_framework.support.messages import collected_warnings, counted, warn
from kcml_framework.support.progress import report_progress
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Indices, Matrix, Seed, Vector
from kcml_framework.tables.derived import MOST_BENT
from kcml_framework.tables.encoding import Encoding

START, WEIGHTS, DIRECTIONS = "starting distance", "predictor_weights", "predictor_directions"
_FOLDS = 3
# With more features, a full M is too large to sum, and only the weights are learned.
_MOST_FEATURES = 2000


@dataclass(frozen=True, eq=False)
class Choice:
    """A learned metric with its calibrated vote, and the scores of the rows that were held out."""

    metric: Metric
    held_out: HeldOutRows
    #: The first fold's metric, and the rows that it has not seen.
    fold_metric: Metric
    fold_rows: Indices


class Features:
    """The known rows' features, scaled so that each of the table's columns counts about alike."""

    def __init__(self, X: Matrix, encoding: Encoding, known: KnownRows) -> None:
        self.X, self.known, owners = X, known, encoding.owners
        #: The fits that failed, and why.
        self.failures: list[str] = []
        columns = encoding.features
        #: Which features are not ramps.
        self.plain = np.array(
            [True] * sum(encoding.widths)
            + [c.marks_gaps and not n for c in columns for n in range(len(c.derived_names))]
        )
        roles = np.array([column.role for column in columns])[owners]
        # Very many numbers and nothing else may share a unit, as an embedding's do.
        unit = self.plain.all() and (roles == "number").all() and len(roles) > MOST_BENT
        # The scaling's advice is for those who can choose another, and it would count the ramps.
        with collected_warnings():
            scaling = feature_scaling(X, "auto" if unit else "mixed", known.supervision.rate)
        factors = np.where((roles == "category") | (roles == "text"), 1.0, scaling.factors)
        spreads = np.sqrt(np.bincount(owners, X.var(axis=0) * ~self.plain))[owners]
        np.divide(1.0, spreads, out=factors, where=~self.plain & (spreads > 0))
        self.scaling = replace(scaling, factors=factors * (scaling.factors > 0))
        self.scaled, self.mean = self.scaling.apply(X), X.mean(axis=0)

    def factor(self, part: str, rows: Indices) -> Matrix:
        """Learn a part on these rows: a factor L of M or, for a diagonal M, a vector of roots."""
        L = self.plain * 1.0
        used = self.plain | (part == WEIGHTS)
        if part != START and (
            metric := self.learned(_unscaled(part), self.scaled[rows][:, used], rows)
        ):
            if len(metric.components):
                L = np.zeros((metric.n_outputs, len(used)))
                L[:, used] = metric.linear_map()
            else:
                L[used] = np.sqrt(metric.scaled_diagonal()) * metric.scaling
        sample = self.metric([L]).transform(self.X[rated_rows(len(self.X))])
        return np.asarray(L / typical_distance(sample))

    def learned(self, learner: Any, X: Matrix, rows: Indices) -> Metric | None:
        """Fit a copy of the learner on these rows, or return None if they are too few for it."""
        supervision = self.known.supervision.among(rows)
        if len(np.unique(self.known.y[rows])) < 2:
            return None
        try:
            with collected_warnings():
                metric: Metric = supervision.fit(clone(learner), X).metric_
        except ValueError as error:
            self.failures.append(f"{type(learner).__name__} ({error})")
            return None
        return metric

    def metric(self, factors: Sequence[Matrix]) -> Metric:
        """Return the metric whose squared distance is the mean of these factors' own."""
        scales, mean = self.scaling.factors, self.mean
        weights = sum((L**2 for L in factors if L.ndim == 1), np.zeros(len(scales))) / len(factors)
        if not (full := [L for L in factors if L.ndim == 2]):
            none = np.zeros((0, len(scales)))
            return Metric(none, scales, mean, outside=weights * (scales > 0), span=none)
        L = np.vstack(full) / np.sqrt(len(factors))
        if weights.any() or len(full) > 1:
            L = psd_factor(L.T @ L + np.diag(weights))[::-1]
        return Metric(L * scales, scales, mean)


def _unscaled(purpose: str) -> Any:
    return resolve("method", preset(purpose)[0]).set_params(scale=None)


def choose_metric(features: Features, learner: Any, kind: str, random: Seed) -> Choice:
    """Learn a metric and calibrate its vote. ``learner`` is ``"auto"``, or the one method."""
    X, known = features.X, features.known
    folds = _folds(known, random)
    start = features.factor(START, np.arange(len(X)))
    if auto := isinstance(learner, str):
        parts = (WEIGHTS, DIRECTIONS)[: 1 + (X.shape[1] <= _MOST_FEATURES)]
        jobs = [(part, fold) for part in parts for fold in folds]
        found = parallel_map(lambda job: features.factor(job[0], job[1].train), jobs)
        learned = dict(
            zip(jobs, report_progress("Learning metrics", found, len(jobs)), strict=True)
        )
        sums = dict.fromkeys([parts, *((part,) for part in parts)])
        factors = {
            each: [[learned[part, fold] for part in each] for fold in folds] for each in sums
        }
        factors[START,] = [[start]] * len(folds)
        metrics = {each: list(map(features.metric, factors[each])) for each in factors}
    else:
        final = known.supervision.final_fit(clone(learner), X).metric_
        own = [features.learned(learner, X[fold.train], fold.train) for fold in folds]
        metrics = {("own",): [metric or features.metric([start]) for metric in own]}
        metrics[START,] = [features.metric([start])] * len(folds)
    if features.failures:
        message = (
            f"{counted(len(features.failures), 'fit')} on a part of the rows failed, and the "
            "starting distance stands in there. So the held-out scores are partly its own. The "
            f"first failure: {min(features.failures)}"
        )
        warn(message)
    rows = np.concatenate([fold.test for fold in folds])
    trials = _Trials(features, folds, rows, kind, metrics)
    first, *others, _ = metrics
    trials.run([first, (START,)], VOTES[kind].settings)
    trials.run(others, [trials.best([first])[1]])
    rivals = list(metrics) if auto else [first]
    winner, setting = trials.best(rivals)
    if auto:
        names = [part if part == START else name_of("method", _unscaled(part)) for part in winner]
        metric = features.metric([L for each in factors[winner] for L in each])
        final = replace(metric, provenance={"method": " + ".join(names)})
    after = trials.fair_scores(rivals)
    vote = replace(Calibration.of(kind, setting, known, rows, after), digest=known.digest(X))
    held_out = HeldOutRows.of(known, kind, rows, trials.fair_scores([(START,)]), after)
    return Choice(replace(final, vote=vote.to_dict()), held_out, metrics[winner][0], folds[0].test)


def _folds(known: KnownRows, random: Seed) -> list[Fold]:
    """Return three folds or, of many rows, one held-out part."""
    if (n_distinct := int(known.copies.max()) + 1) < 2:
        raise ValueError("Every row has the same features, so there is nothing to predict from.")
    count, firsts = (
        max(min(_FOLDS, n_distinct), n_distinct // ENOUGH_ROWS),
        first_copies(known.copies[:, None]),
    )
    folds = make_folds(count, None, known.y, None, random, known.names is not None, firsts)
    return folds[:1] if 2 * n_distinct >= _FOLDS * ENOUGH_ROWS else folds


#: The parts that a candidate sums; and those with a setting of the vote.
Parts: TypeAlias = tuple[str, ...]
TrialKey: TypeAlias = tuple[Parts, float]


class _Trials:
    """The held-out rows' scores under each candidate metric and each setting of the vote."""

    def __init__(
        self,
        features: Features,
        folds: list[Fold],
        rows: Indices,
        kind: str,
        metrics: dict[Parts, list[Metric]],
    ) -> None:
        self._features, self._folds, self._rows = features, folds, rows
        self._vote, self._metrics = VOTES[kind], metrics
        self._scores: dict[TrialKey, Matrix] = {}

    def run(self, candidates: Sequence[Parts], settings: Sequence[float]) -> None:
        """Score the candidates. A held-out row is predicted by all other rows, as a new one is."""

        def left_out(job: tuple[Metric, Indices]) -> list[Matrix]:
            vote = self._vote(job[0].transform(self._features.X), self._features.known)
            return vote.left_out(job[1], settings)

        tests = [fold.test for fold in self._folds]
        jobs = {
            # The starting distance is the same in every fold.
            each: [(own[0], self._rows)] if each == (START,) else list(zip(own, tests, strict=True))
            for each, own in self._metrics.items()
            if each in candidates
        }
        every = [job for own in jobs.values() for job in own]
        done = report_progress("Scoring held-out rows", parallel_map(left_out, every), len(every))
        found = iter(list(done))
        for each, own in jobs.items():
            for setting, *parts in zip(settings, *(next(found) for _ in own), strict=True):
                self._scores[each, setting] = np.vstack(parts)

    def best(self, candidates: Sequence[Parts]) -> TrialKey:
        """Return the candidate and setting of least squared error. The first is the usual one."""
        return best_of(*self._merits(candidates))

    def fair_scores(self, candidates: Sequence[Parts]) -> Matrix:
        """Return scores that are not flattered by being the best of several."""
        groups = self._features.known.copies[self._rows]
        return nested_cv_scores(*self._merits(candidates), groups, self._scores)

    def _merits(self, candidates: Sequence[Parts]) -> tuple[dict[TrialKey, Vector], list[TrialKey]]:
        known, rows = self._features.known, self._rows
        merits: dict[TrialKey, Vector] = {
            key: -known.weights[rows] * known.errors(rows, scores)
            for key, scores in self._scores.items()
            if key[0] in candidates
        }
        return merits, [key for key in merits if key[0] == candidates[0]]
