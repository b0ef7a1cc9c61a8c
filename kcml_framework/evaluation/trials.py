"""Trying the tuner's configurations on one fold, with all the work shared that can be."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from kcml_framework.compute.backends import SharedSearches
from kcml_framework.evaluation.candidates import Configuration, Trial
from kcml_framework.evaluation.grids import differ
from kcml_framework.learning.learner import Learner
from kcml_framework.learning.task import Task
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.held_out import preprocessed
from kcml_framework.support.messages import collected_warnings
from kcml_framework.support.types import Matrix
from kcml_framework.support.validation import check_rows

# Ranking candidates needs no tighter gap than this; the winner is refitted at its own tol.
_SEARCH_TOL = 1e-2
# The methods that make a task.
_PREPARING = ("_prepare", "_prepare_constraints", "_find_mislabelled")
# What a task depends on, beside the learner's class and its miner.
_MINED_WITH = ("scale", "clean", "random_state", "n_components", "structure", "device")


class TuningData(NamedTuple):
    """Everything that a trial needs, but the configurations and the fold."""

    X: Matrix
    supervision: Supervision
    ks: Sequence[int]
    scoring: str
    #: No fit starts after this time.
    deadline: float = np.inf
    #: The most iterations that a fit may take, if that is fewer than its learner allows.
    max_iter: float = np.inf
    #: The same, for a fit that starts from the solution at the last C.
    warm_max_iter: float = np.inf


class _Shared:
    """One fold's preprocessed rows and mined task, which the next candidates use if they can."""

    def __init__(self, data: TuningData, fold: Fold, searches: SharedSearches) -> None:
        self._data = data
        self._train = fold.train
        self.searches = searches
        # What the last rows and the last task were made with.
        self._steps: Any = ()
        self._key: Any = None

    def task(self, steps: Pipeline | None, learner: Learner) -> tuple[Matrix, Task]:
        """Return all the rows after the steps, and the learner's task on the training rows."""
        given, supervision, *_ = self._data
        train = self._train
        if differ(steps, self._steps):
            self._X = check_rows(preprocessed(steps, given, supervision, train)[1])
            self._steps, self._key = steps, None
        key = [type(learner), learner._space_type(), learner.make_miner()]
        key += [getattr(learner, name, None) for name in _MINED_WITH]
        # A learner that prepares in its own way may read any of its parameters there.
        own = any(getattr(type(learner), name) is not getattr(Learner, name) for name in _PREPARING)
        if own or self._key is None or any(map(differ, key, self._key)):
            self._task = supervision.among(train).prepare(learner, self._X[train])
            self._key = key
        return self._X, self._task


def try_configurations(
    configs: list[Configuration], data: TuningData, fold: Fold
) -> list[Trial | None]:
    """Fit and score each, or give None once time is up. They share one neighbour search."""
    miners = [config.family.learner.make_miner() for config in configs]
    needs = [miner.neighbors_wanted() if miner else (1, 1) for miner in miners]
    shared = _Shared(data, fold, SharedSearches(*np.max(needs, axis=0)))
    # What matters about the data is said once, by the final fit.
    with collected_warnings():
        members = (list(group) for _, group in groupby(configs, lambda config: id(config.family)))
        return [trial for group in members for trial in _try_family(group, data, fold, shared)]


def _try_family(
    configs: list[Configuration], data: TuningData, fold: Fold, shared: _Shared
) -> list[Trial | None]:
    _, supervision, ks, scoring, deadline, max_iter, warm_max_iter = data
    trials: list[Trial | None] = []
    task = None
    solution = None
    solved = None
    for config in configs:
        learner = config.learner()
        learner.tol = max(learner.tol, _SEARCH_TOL)
        learner.device = learner.device or shared.searches
        learner.max_iter = int(
            min(learner.max_iter, max_iter, warm_max_iter if solution else np.inf)
        )
        if time.time() > deadline:
            trials.append(None)
            continue
        try:
            with learner._working():
                if solution is None or solved != config.C:
                    started = time.perf_counter()
                    if task is None:
                        X, task = shared.task(config.family.steps, learner)
                        task = replace(learner._in_own_coordinates(task), decides=False)
                    solution = learner.optimise(task, solution)
                    solved = config.C
                    seconds = time.perf_counter() - started
                assert task is not None
                mapped = supervision.mapped(learner._set_fitted(task, solution).metric_, X)
                scores = supervision.scores(mapped, fold, ks, scoring)
                predictions = scores
                if not supervision.depends_on_k(scoring) and supervision.predicts:
                    predictions = supervision.held_out(mapped, fold, ks)
            trials.append(Trial(scores, predictions, seconds, solution.converged))
        except (ValueError, MemoryError) as error:
            trials.append(Trial(failure=str(error)))
    return trials
