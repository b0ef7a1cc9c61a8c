"""The settings that :class:`MetricLearnerCV` tries, and trying them on one fold."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.evaluation.scores import map_at_r
from kcml_framework.learning.learner import Candidate, Learner
from kcml_framework.model.backend import SharedSearches
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.folds import Fold
from kcml_framework.support.arrays import Matrix, Vector
from kcml_framework.support.warning import collected_warnings

# Ranking candidates needs no tighter gap than this; the winner is refitted at its own tol.
_SEARCH_TOL = 1e-2
# Retrieval is scored among at most this many held-out rows, since its cost grows with the square.
_RETRIEVAL_ROWS = 5000


class Family(NamedTuple):
    """A learner with all but C fixed. Its members share their constraints."""

    learner: Learner
    #: Rising values, or just None for a learner that has no C.
    Cs: Sequence[float | None]

    def member(self, C: float | None) -> Learner:
        """Return a new learner with this C."""
        learner: Learner = clone(self.learner)
        return learner if C is None else learner.set_params(C=C)


class Trial(NamedTuple):
    """How one candidate did on one fold."""

    accuracies: Vector
    retrieval: float = np.nan
    seconds: float = np.nan
    converged: bool = False
    failure: str = ""


def families(
    methods: Sequence[Any] | None,
    Cs: Sequence[float] | None,
    n_neighbors: Sequence[Any] | None,
    retrieval: bool,
) -> list[Family]:
    """Return the families to try; what the user left None gets its default."""
    found = []
    for method in preset("tuning") if methods is None else methods:
        learner = resolve("method", method)
        if not isinstance(learner, Learner):
            raise ValueError(f"MetricLearnerCV tunes subclasses of Learner, and got {learner!r}.")
        given = [Candidate({}, learner.C_values())]
        for settings, usual in learner.candidates(retrieval) if methods is None else given:
            offered = clone(learner).set_params(**settings)
            values: Sequence[float | None] = (
                sorted(usual if Cs is None else Cs) if usual else [None]
            )
            changes = [_neighbor_settings(offered, count) for count in n_neighbors or [None]]
            for change in changes if changes[0] else [{}]:
                found.append(Family(clone(offered).set_params(**change), values))
    return found


def try_families(
    group: list[Family], X: Matrix, known: Classes, fold: Fold, ks: Sequence[int], retrieval: bool
) -> list[list[Trial]]:
    """Fit and score every member of each family. One neighbour search serves them all."""
    miners = [family.learner.make_miner() for family in group]
    needs = [miner.neighbors_wanted() if miner else (1, 1) for miner in miners]
    searches = SharedSearches(*np.max(needs, axis=0))
    group = [
        Family(clone(learner).set_params(device=learner.device or searches), Cs)
        for learner, Cs in group
    ]
    with collected_warnings():
        # What matters about the data is said once, by the final fit.
        return [_try_family(family, X, known, fold, ks, retrieval) for family in group]


def _try_family(
    family: Family, X: Matrix, known: Classes, fold: Fold, ks: Sequence[int], retrieval: bool
) -> list[Trial]:
    trials, task, start = [], None, None
    for C in family.Cs:
        learner = family.member(C).set_params(tol=max(family.learner.tol, _SEARCH_TOL))
        try:
            with learner.working():
                started = time.perf_counter()
                task = task or known.among(fold.train).prepare(learner, X[fold.train])
                start = learner.fit_task(task, start).solution_
                seconds = time.perf_counter() - started
                mapped = learner.metric_.transform(X)
                accuracies = known.held_out(mapped, fold, ks)
                few = fold.test[:: -(-len(fold.test) // _RETRIEVAL_ROWS)]
                precision = map_at_r(mapped[few], known.labels[few]) if retrieval else np.nan
            trials.append(Trial(accuracies, precision, seconds, start.converged))
        except (ValueError, MemoryError) as error:
            trials.append(Trial(np.full(len(ks), np.nan), failure=str(error)))
    return trials


def _neighbor_settings(learner: Learner, count: Any) -> dict[str, Any]:
    if count is None:
        return {}
    if np.shape(count) not in ((), (2,)):
        raise ValueError(f"Each of n_neighbors must be a number or a pair, got {count!r}.")
    similar, dissimilar = count if np.ndim(count) else (count, count)
    wanted = {"n_similar": similar, "n_dissimilar": dissimilar, "n_neighbors": similar}
    return {
        name: wanted[last]
        for name in learner.get_params()
        if (last := name.removeprefix("miner__")) in wanted
    }
