"""Running the tuner's entries fold by fold, and dropping those that fall behind.

Every entry is measured by its gain over the starting metric on the folds that it has run, so that
entries which stopped at different folds can be compared. Who is dropped depends on scores alone,
never on seconds, so a race without a time limit is repeatable.
"""

from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from kcml_framework.evaluation.candidates import Course, Entry, try_entries
from kcml_framework.registry import run_jobs
from kcml_framework.supervision.base import Rating
from kcml_framework.supervision.folds import USUAL_FOLDS, Fold
from kcml_framework.supervision.scoring import as_reported
from kcml_framework.support.progress import log

# The key of the trial on a part of the first fold's training rows.
_HEAT = -1
#: With more cases than this, a heat on a third to a sixth of them, about this many, comes first.
MANY_CASES = 5000
_HEAT_PARTS = (3, 6)
# Each of the first two stages runs this share of the folds, and lets this many entries go on.
_STAGE_SHARE = 0.2
_PLACES = (6, 3)
# With more cases than this, one fold says more, and fewer go on.
_TELLING_CASES = 1000
_TELLING_PLACES = (4, 2)
# Most fits need far fewer. One that crawls has by now settled which rows are near which.
_MOST_ITERATIONS = 30
# Few cases give noisy scores and cheap fits, so their folds are drawn twice. Many get three folds,
# and very many a single held-out part of about the given size.
_FEW_CASES = 300
_VERY_MANY_CASES = 30_000
_HELD_OUT_CASES = 10_000


def tuning_folds(course: Course, cv: Any, groups: Any, random: Any) -> list[Fold]:
    """Split by ``cv`` or, without one, into folds that suit the number of cases."""
    X, known, _, scoring, *_ = course
    if cv is not None:
        return known.folds(cv, X, groups, random, scoring)
    size, single = known.size, known.size > _VERY_MANY_CASES
    count = round(size / _HELD_OUT_CASES) if single else 3 if size > MANY_CASES else USUAL_FOLDS
    count, folds = max(min(count, known.most_folds(groups, scoring)), 2), []
    for _ in range(2 if size < _FEW_CASES else 1):
        folds += known.folds(count, X, groups, random, scoring)
    # Searching all other rows takes the luck of the split out of k-NN, and suits k to the number of
    # rows that `predict` will search.
    if groups is None:
        folds = [replace(fold, searches_all=True) for fold in folds]
    return folds[:1] if single else folds


class Line(NamedTuple):
    """One line of results: an entry with one k."""

    entry: Entry
    #: The place of its k among ``ks``.
    place: int

    def rating(self, keys: list[int]) -> Rating:
        """Return its score over these folds."""
        return Rating.pooled([self.entry.trials[key].scores[self.place] for key in keys])

    def mean(self, keys: list[int]) -> float:
        """Return the mean of its scores on these folds."""
        return float(np.mean([self.entry.trials[key].scores[self.place].value for key in keys]))


class Race:
    """The entries, their trials, and who is still in."""

    start: Line

    def __init__(self, course: Course, folds: list[Fold], n_jobs: int | None) -> None:
        self.course, self.folds, self._n_jobs = course, folds, n_jobs
        self.entries: list[Entry] = []
        self._dropped: set[Entry] = set()

    def run_all(self, entries: list[Entry], timed: bool = True) -> None:
        """Run these entries on every fold."""
        self.entries += entries
        self._run(entries, list(range(len(self.folds))), timed)

    def run_dropping(self, entries: list[Entry], random: np.random.RandomState) -> None:
        """Run these entries in stages, with fewer in each."""
        self.entries += entries
        self.course = self.course._replace(max_iter=_MOST_ITERATIONS)
        size, keys = int(np.ceil(_STAGE_SHARE * len(self.folds))), list(range(len(self.folds)))
        stages = [
            stage for stage in (keys[:size], keys[size : 2 * size], keys[2 * size :]) if stage
        ]
        places = list(_TELLING_PLACES if self.course.known.size > _TELLING_CASES else _PLACES)
        if self.course.known.size > MANY_CASES:
            self._heat([self.start.entry, *entries], random)
            entries = self._survivors(entries, places[0] - (len(stages) == 1))
            places = places[1:]
        for number, stage in enumerate(stages):
            self._run(entries, stage)
            if number < len(stages) - 1:
                entries = self._survivors(entries, places[min(number, len(places) - 1)])

    def lines(self, entry: Entry) -> list[Line]:
        """Return an entry's line for each k or, if k does not count, for the best in k-NN."""
        if self.course.known.depends_on_k(self.course.scoring):
            return [Line(entry, place) for place in range(len(self.course.ks))]
        trials = [entry.trials[key] for key in _keys(entry)]
        sums = np.sum([[rating.value for rating in trial.predictions] for trial in trials], axis=0)
        return [Line(entry, int(np.argmax(sums)) if trials else 0)]

    def best_line(self, entry: Entry) -> Line:
        """Return the entry's best line, on the folds that it has run; of equals, the first."""
        keys = _keys(entry)
        return max(self.lines(entry), key=lambda line: round(line.mean(keys), 12))

    def results(self) -> tuple[list[Line], dict[str, Any], int]:
        """Return every line, their columns of results, and the winner's place among them."""
        lines = [line for entry in self.entries if entry.trials for line in self.lines(entry)]
        # Of equals the first wins, and the starting metric comes before all but its other scale.
        every = list(range(len(self.folds)))
        means = np.array([self.start.mean(every) + self._gain(line) for line in lines]).round(12)
        dropped = np.array([line.entry in self._dropped for line in lines])
        best = int(np.nanargmax(np.where(dropped, np.nan, means)))
        means = np.minimum(means, means[best])
        order = np.nan_to_num(means - 1e-9 * dropped, nan=-np.inf)
        splits = np.full((len(lines), len(every)), np.nan)
        for row, line in enumerate(lines):
            for key in set(_keys(line.entry)) - {_HEAT}:
                splits[row, key] = line.mean([key])
        trials = [list(line.entry.trials.values()) for line in lines]
        splits, scoring = as_reported(splits, self.course.scoring), self.course.scoring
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

    def _gain(self, line: Line) -> float:
        keys = _keys(line.entry)
        return line.mean(keys) - self.start.mean(keys) if keys else np.nan

    def _survivors(self, entries: list[Entry], places: int) -> list[Entry]:
        """Keep the best few, less any that the leader clearly beats."""
        lines = [self.best_line(entry) for entry in entries if _keys(entry)]
        lines.sort(key=lambda line: -round(self._gain(line), 12))
        kept = set()
        for line in lines[:places]:
            shared = [key for key in _keys(line.entry) if key in lines[0].entry.trials]
            if not (shared and lines[0].rating(shared).beats(line.rating(shared))):
                kept.add(line.entry)
        self._dropped |= set(entries) - kept
        log(f"{len(kept)} of {len(entries)} candidates go on")
        return [entry for entry in entries if entry in kept]

    def _heat(self, entries: list[Entry], random: np.random.RandomState) -> None:
        """Learn from a part of the first fold's training rows, and score on all its test rows."""
        (X, known, *_), fold = self.course, self.folds[0]
        training = known.among(fold.train)
        count = int(np.clip(training.size // MANY_CASES, *_HEAT_PARTS))
        part = fold.train[training.part(count, random)]
        rows = np.unique(np.concatenate([part, fold.test, known.tested(fold).indices.ravel()]))
        course = self.course._replace(X=X[rows], known=known.among(rows))
        train, test = np.searchsorted(rows, part), np.searchsorted(rows, fold.test)
        heat = replace(fold, train=train, test=test, copies=fold.copies_among(rows))
        self._record(entries[:1], course._replace(deadline=np.inf), {_HEAT: heat})
        self._record(entries[1:], course, {_HEAT: heat})

    def _run(self, entries: list[Entry], keys: list[int], timed: bool = True) -> None:
        course = self.course if timed else self.course._replace(deadline=np.inf)
        self._record(entries, course, {key: self.folds[key] for key in keys})

    def _record(self, entries: list[Entry], course: Course, folds: dict[int, Fold]) -> None:
        groups = [list(group) for _, group in groupby(entries, lambda e: e.family.learner.scale)]
        work = [(key, group) for key in folds for group in groups]
        jobs = [
            ([Entry(entry.family, entry.C, entry.normalize) for entry in group], course, folds[key])
            for key, group in work
        ]
        outcomes = list(run_jobs("Trying settings", try_entries, jobs, self._n_jobs))
        for (key, group), trials in zip(work, outcomes, strict=True):
            for entry, trial in zip(group, trials, strict=True):
                if trial is not None:
                    entry.trials[key] = trial


def _keys(entry: Entry) -> list[int]:
    """Return the folds that an entry is judged on: the heat only if it has run no other."""
    if entry.failure:
        return []
    return [key for key in entry.trials if key != _HEAT] or list(entry.trials)
