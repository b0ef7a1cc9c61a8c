"""Successive halving: running the tuner's configurations fold by fold, and dropping the worst.

Each is measured by its gain over the starting metric on the folds that it has run, so that those
which stopped at different folds can be compared. Dropping depends on scores and never on seconds,
so a search without a time limit is repeatable.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.utils import _safe_indexing

from kcml_framework.evaluation.candidates import Configuration
from kcml_framework.evaluation.trials import TuningData, try_configurations
from kcml_framework.registry import run_jobs
from kcml_framework.supervision.base import Rating
from kcml_framework.supervision.folds import USUAL_FOLDS, Fold
from kcml_framework.supervision.held_out import draw_folds
from kcml_framework.supervision.scoring import as_reported
from kcml_framework.support.progress import log
from kcml_framework.support.types import CV, Seed

# The key of the trial on a part of the first fold's training rows.
_SUBSAMPLE = -1
#: With more cases than this, a first round runs on a subsample: a third to a sixth of them.
MANY_CASES = 5000
_SUBSAMPLE_PARTS = (3, 6)
# Each of the first two stages runs this share of the folds, and keeps this many configurations.
_STAGE_SHARE = 0.2
_SURVIVORS = (6, 3)
# With more cases than this, one fold says more, and fewer go on.
_RELIABLE_CASES = 1000
_SURVIVORS_OF_MANY = (4, 2)
# Most fits need far fewer iterations, and a slow one has by then settled which rows are neighbours.
_MOST_ITERATIONS = 30
# Few cases give noisy scores and cheap fits, so their folds are drawn twice. Many get three folds,
# and very many a single held-out part of about the given size.
_FEW_CASES = 300
_VERY_MANY_CASES = 30_000
_HELD_OUT_CASES = 10_000


def tuning_folds(data: TuningData, cv: CV, groups: ArrayLike | None, random: Seed) -> list[Fold]:
    """Split by ``cv`` or, without one, into folds that suit the number of cases."""
    X, supervision, _, scoring, *_ = data
    if cv is not None:
        return supervision.folds(cv, X, groups, random, scoring)
    size = supervision.size
    single = size > _VERY_MANY_CASES
    count = round(size / _HELD_OUT_CASES) if single else 3 if size > MANY_CASES else USUAL_FOLDS
    draws = range(2 if size < _FEW_CASES else 1)
    folds = [
        fold for _ in draws for fold in draw_folds(supervision, X, count, groups, random, scoring)
    ]
    # Letting a held-out row search all other rows lowers the variance of k-NN, and chooses k for as
    # many rows as `predict` will search.
    if groups is None:
        folds = [replace(fold, searches_all=True) for fold in folds]
    return folds[:1] if single else folds


class ResultLine(NamedTuple):
    """One line of results: a configuration with one k."""

    config: Configuration
    #: The place of its k among ``ks``.
    place: int

    def rating(self, keys: list[int]) -> Rating:
        """Return its score over these folds."""
        return Rating.pooled([self.config.trials[key].scores[self.place] for key in keys])

    def mean(self, keys: list[int]) -> float:
        """Return the mean of its scores on these folds."""
        return float(np.mean([self.config.trials[key].scores[self.place].value for key in keys]))


class SuccessiveHalving:
    """The configurations, their trials, and which of them have been dropped."""

    start: ResultLine

    def __init__(self, data: TuningData, folds: list[Fold], n_jobs: int | None) -> None:
        self.data = data
        self.folds = folds
        self._n_jobs = n_jobs
        self.configs: list[Configuration] = []
        self._dropped: set[Configuration] = set()

    def run_all(self, configs: list[Configuration], timed: bool = True) -> None:
        """Run these configurations on every fold."""
        self.configs += configs
        self._run(configs, list(range(len(self.folds))), timed)

    def run_dropping(self, configs: list[Configuration], random: np.random.RandomState) -> None:
        """Run these configurations in stages, with fewer in each."""
        self.configs += configs
        self.data = self.data._replace(max_iter=_MOST_ITERATIONS)
        size = int(np.ceil(_STAGE_SHARE * len(self.folds)))
        keys = list(range(len(self.folds)))
        stages = [
            stage for stage in (keys[:size], keys[size : 2 * size], keys[2 * size :]) if stage
        ]
        places = list(
            _SURVIVORS_OF_MANY if self.data.supervision.size > _RELIABLE_CASES else _SURVIVORS
        )
        if self.data.supervision.size > MANY_CASES:
            self._run_on_subsample([self.start.config, *configs], random)
            configs = self._survivors(configs, places[0] - (len(stages) == 1))
            places = places[1:]
        for number, stage in enumerate(stages):
            self._run(configs, stage)
            if number < len(stages) - 1:
                configs = self._survivors(configs, places[min(number, len(places) - 1)])

    def lines(self, config: Configuration) -> list[ResultLine]:
        """Return a line for each k. If the scoring ignores k, return only that of the best k-NN."""
        if self.data.supervision.depends_on_k(self.data.scoring):
            return [ResultLine(config, place) for place in range(len(self.data.ks))]
        trials = [config.trials[key] for key in _keys(config)]
        sums = np.sum([[rating.value for rating in trial.predictions] for trial in trials], axis=0)
        return [ResultLine(config, int(np.argmax(sums)) if trials else 0)]

    def best_line(self, config: Configuration) -> ResultLine:
        """Return the best line, on the folds that it has run; of equals, the first."""
        keys = _keys(config)
        return max(self.lines(config), key=lambda line: round(line.mean(keys), 12))

    def results(
        self, rivals: Collection[Configuration]
    ) -> tuple[list[ResultLine], dict[str, Any], int]:
        """Return every line, their columns of results, and the place of the winning rival."""
        lines = [line for config in self.configs if config.trials for line in self.lines(config)]
        every = list(range(len(self.folds)))
        means = np.array([self.start.mean(every) + self._gain(line) for line in lines]).round(12)
        dropped = np.array([line.config in self._dropped for line in lines])
        out = dropped | [line.config not in rivals for line in lines]
        best = int(np.nanargmax(np.where(out, np.nan, means)))
        keys = _keys(lines[best].config)
        gained = lines[best].rating(keys).displaces(self.start.rating(keys))
        if self.start.config in rivals and not gained:
            best = lines.index(self.start)
        means = np.where(dropped, np.minimum(means, means[best]), means)
        order = np.nan_to_num(means - 1e-9 * dropped, nan=-np.inf)
        splits = np.full((len(lines), len(every)), np.nan)
        for row, line in enumerate(lines):
            for key in set(_keys(line.config)) - {_SUBSAMPLE}:
                splits[row, key] = line.mean([key])
        trials = [list(line.config.trials.values()) for line in lines]
        scoring = self.data.scoring
        splits = as_reported(splits, scoring)
        columns = {
            **{f"split{key}_test_score": splits[:, key] for key in every},
            "mean_test_score": as_reported(means, scoring),
            "std_test_score": np.ma.masked_invalid(splits).std(axis=1).filled(np.nan),
            "rank_test_score": rankdata(-order, "min").astype(int),
            "n_folds": np.isfinite(splits).sum(axis=1),
            "mean_fit_time": np.array([np.mean([t.seconds for t in each]) for each in trials]),
            "converged": np.array([all(t.converged for t in each) for each in trials]),
        }
        return lines, columns, best

    def _gain(self, line: ResultLine) -> float:
        keys = _keys(line.config)
        return line.mean(keys) - self.start.mean(keys) if keys else np.nan

    def _survivors(self, configs: list[Configuration], places: int) -> list[Configuration]:
        """Keep the best few, less any that the leader clearly beats."""
        lines = [self.best_line(config) for config in configs if _keys(config)]
        lines.sort(key=lambda line: -round(self._gain(line), 12))
        kept = set()
        for line in lines[:places]:
            shared = [key for key in _keys(line.config) if key in lines[0].config.trials]
            if not (shared and lines[0].rating(shared).beats(line.rating(shared))):
                kept.add(line.config)
        self._dropped |= set(configs) - kept
        log(f"{len(kept)} of {len(configs)} candidates go on")
        return [config for config in configs if config in kept]

    def _run_on_subsample(
        self, configs: list[Configuration], random: np.random.RandomState
    ) -> None:
        """Learn from a part of the first fold's training rows, and score on all its test rows."""
        X, supervision, *_ = self.data
        fold = self.folds[0]
        training = supervision.among(fold.train)
        count = int(np.clip(training.size // MANY_CASES, *_SUBSAMPLE_PARTS))
        part = fold.train[training.part(count, random)]
        rows = np.unique(
            np.concatenate([part, fold.test, supervision.tested(fold).indices.ravel()])
        )
        data = self.data._replace(X=_safe_indexing(X, rows), supervision=supervision.among(rows))
        train = np.searchsorted(rows, part)
        test = np.searchsorted(rows, fold.test)
        subsample = replace(fold, train=train, test=test, copies=fold.copies_among(rows))
        self._record(configs[:1], data._replace(deadline=np.inf), {_SUBSAMPLE: subsample})
        self._record(configs[1:], data, {_SUBSAMPLE: subsample})

    def _run(self, configs: list[Configuration], keys: list[int], timed: bool = True) -> None:
        data = self.data if timed else self.data._replace(deadline=np.inf)
        self._record(configs, data, {key: self.folds[key] for key in keys})

    def _record(
        self, configs: list[Configuration], data: TuningData, folds: dict[int, Fold]
    ) -> None:
        groups = [list(group) for _, group in groupby(configs, lambda e: e.family.learner.scale)]
        work = [(key, group) for key in folds for group in groups]
        # A job is sent no earlier trials.
        jobs = [
            ([replace(each, trials={}) for each in group], data, folds[key]) for key, group in work
        ]
        outcomes = list(run_jobs("Trying settings", try_configurations, jobs, self._n_jobs))
        for (key, group), trials in zip(work, outcomes, strict=True):
            for config, trial in zip(group, trials, strict=True):
                if trial is not None:
                    config.trials[key] = trial


def _keys(config: Configuration) -> list[int]:
    """Return the folds to judge by. The subsample counts only if no whole fold was run."""
    if config.failure:
        return []
    return [key for key in config.trials if key != _SUBSAMPLE] or list(config.trials)
