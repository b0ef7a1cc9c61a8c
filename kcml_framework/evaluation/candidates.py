"""The settings that :class:`MetricLearnerCV` tries, and trying them on one fold."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.evaluation.folds import Fold, held_out_accuracy
from kcml_framework.evaluation.scores import map_at_r
from kcml_framework.learning.learner import Learner
from kcml_framework.neighbors import shared_searches
from kcml_framework.registry import resolve
from kcml_framework.support.arrays import Indices, Matrix, Vector
from kcml_framework.support.warning import collected_warnings

_CS = (0.1, 1.0, 10.0)
# Many neighbours make 25 to 100 times the triplets, so C is smaller by about as much.
_CS_FOR_MANY = (0.01, 0.1)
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
    plan: list[tuple[Any, Sequence[Any], Sequence[float]]]
    if methods is not None:
        plan = [(method, [None], _CS) for method in methods]
    else:
        smooth = resolve("method", "frobmetric").set_params(loss="squared_hinge")
        plan = [("triplet_svm", [2], _CS), ("doublet_svm", [2], _CS), (smooth, [10], _CS_FOR_MANY)]
        if retrieval:
            plan[1] = (clone(smooth).set_params(similar="random"), [(10, 40)], _CS_FOR_MANY)
    found = []
    for method, counts, default_Cs in plan:
        learner = resolve("method", method)
        if not isinstance(learner, Learner):
            raise ValueError(f"MetricLearnerCV tunes subclasses of Learner, and got {learner!r}.")
        values = sorted(default_Cs if Cs is None else Cs) if hasattr(learner, "C") else [None]
        changes = [_neighbor_settings(learner, count) for count in n_neighbors or counts]
        for settings in changes if changes[0] else [{}]:
            found.append(Family(clone(learner).set_params(**settings), values))
    return found


def try_families(
    group: list[Family], X: Matrix, y: Indices, fold: Fold, ks: Sequence[int], retrieval: bool
) -> list[list[Trial]]:
    """Fit and score every member of each family. One neighbour search serves them all."""
    needs = [family.learner.make_miner().neighbors_wanted() for family in group]
    with shared_searches(*np.max(needs, axis=0)), collected_warnings():
        # What matters about the data is said once, by the final fit.
        return [_try_family(family, X, y, fold, ks, retrieval) for family in group]


def _try_family(
    family: Family, X: Matrix, y: Indices, fold: Fold, ks: Sequence[int], retrieval: bool
) -> list[Trial]:
    trials, task, start = [], None, None
    for C in family.Cs:
        learner = family.member(C).set_params(tol=max(family.learner.tol, _SEARCH_TOL))
        try:
            with learner.working():
                started = time.perf_counter()
                task = task or learner.prepare(X[fold.train], y[fold.train])
                start = learner.fit_task(task, start).solution_
                seconds = time.perf_counter() - started
                mapped = learner.metric_.transform(X)
                accuracies = held_out_accuracy(mapped, y, fold, ks)
                few = fold.test[:: -(-len(fold.test) // _RETRIEVAL_ROWS)]
                precision = map_at_r(mapped[few], y[few]) if retrieval else np.nan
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
