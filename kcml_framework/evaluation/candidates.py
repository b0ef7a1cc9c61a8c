"""The settings that :class:`MetricLearnerCV` tries, and trying them on one fold."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.compute.native import SharedSearches
from kcml_framework.learning.learner import Candidate, Learner
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Aim, Rating, Supervision
from kcml_framework.supervision.folds import Fold
from kcml_framework.support.messages import collected_warnings, note_of
from kcml_framework.support.types import Matrix

# Ranking candidates needs no tighter gap than this; the winner is refitted at its own tol.
_SEARCH_TOL = 1e-2
_NEIGHBOR_COUNTS = ("n_similar", "n_dissimilar", "n_neighbors")
_REPORTED = ("C", "scale", "loss", "similar", "temperature", *_NEIGHBOR_COUNTS)


class Trial(NamedTuple):
    """How one configuration did on one fold: a score for each k, and that of k-NN for each k."""

    scores: Sequence[Rating] = ()
    predictions: Sequence[Rating] = ()
    seconds: float = np.nan
    converged: bool = False
    failure: str = ""


class Family(NamedTuple):
    """A learner with all but C and ``normalize`` fixed. Its members share their constraints."""

    learner: Learner
    #: Rising values, or just None for a learner that has no C.
    Cs: Sequence[float | None] = (None,)
    #: The parameters, beside the usual ones, in which it differs from its method's other families.
    marks: tuple[str, ...] = ()


@dataclass(eq=False)
class Configuration:
    """One member of a family, and its trial on each fold so far."""

    family: Family
    C: float | None
    normalize: bool
    trials: dict[int, Trial] = field(default_factory=dict)

    def learner(self) -> Learner:
        """Return a new learner with these settings."""
        learner: Learner = clone(self.family.learner)
        if learner.normalize != self.normalize:
            learner.set_params(normalize=self.normalize)
        return learner if self.C is None else learner.set_params(C=self.C)

    def settings(self) -> dict[str, Any]:
        """Return the method's name, and what must be set to make this learner of it."""
        learner, shown = self.learner(), {*_REPORTED, *self.family.marks}
        shown |= {"normalize"} if self.normalize else set()
        values = learner.get_params()
        return {
            "method": learner.method_name(),
            **{name: values[name] for name in values if name.removeprefix("miner__") in shown},
        }

    @property
    def failure(self) -> str:
        """The first error that it raised, if any."""
        return next((trial.failure for trial in self.trials.values() if trial.failure), "")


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


def given_learners(methods: Sequence[Any] | None) -> list[Learner]:
    """Return the user's methods as learners."""
    learners = [resolve("method", method) for method in methods or ()]
    for learner in learners:
        if not isinstance(learner, Learner):
            raise ValueError(f"MetricLearnerCV tunes subclasses of Learner, and got {learner!r}.")
    return learners


def families(
    learners: Sequence[Learner],
    Cs: Sequence[float] | None,
    n_neighbors: Any,
    aim: Aim,
    kinds: set[str],
) -> list[Family]:
    """Return the families of these learners or, given none, those that the plugins offer.

    An offer counts only if its learner takes one of these ``kinds`` of supervision.
    """
    offers = [
        (learner, Candidate(_own_settings(learner, learners), learner.C_values()))
        for learner in learners
    ]
    for learner in () if learners else given_learners(preset("tuning")):
        if kinds & set(learner.takes()):
            offers += [(learner, candidate) for candidate in learner.candidates(aim)]
    found = []
    for learner, (settings, usual) in offers:
        offered = clone(learner).set_params(**settings)
        values: Sequence[float | None] = sorted(usual if Cs is None else Cs) if usual else [None]
        counts = [None] if n_neighbors is None else n_neighbors
        changes = [_neighbor_settings(offered, count) for count in counts]
        for change in changes if changes[0] else [{}]:
            found.append(Family(clone(offered).set_params(**change), values, tuple(settings)))
    return found


def configurations_of(
    group: Sequence[Family], scales: Sequence[str | None] = (), normalizing: Sequence[bool] = ()
) -> list[Configuration]:
    """Return every member of these families, in each way given or else as they are."""
    scaled = [
        family._replace(learner=clone(family.learner).set_params(scale=scale))
        for scale in scales
        for family in group
    ]
    return [
        Configuration(family, C, flag)
        for family in scaled or group
        for C in family.Cs
        for flag in normalizing or [family.learner.normalize]
    ]


def try_configurations(
    configs: list[Configuration], data: TuningData, fold: Fold
) -> list[Trial | None]:
    """Fit and score each, or give None once time is up. They share one neighbour search."""
    miners = [config.family.learner.make_miner() for config in configs]
    needs = [miner.neighbors_wanted() if miner else (1, 1) for miner in miners]
    searches = SharedSearches(*np.max(needs, axis=0))
    # What matters about the data is said once, by the final fit.
    with collected_warnings():
        members = (list(group) for _, group in groupby(configs, lambda config: id(config.family)))
        return [trial for group in members for trial in _try_family(group, data, fold, searches)]


def _try_family(
    configs: list[Configuration], data: TuningData, fold: Fold, searches: SharedSearches
) -> list[Trial | None]:
    X, supervision, ks, scoring, deadline, max_iter = data
    trials: list[Trial | None] = []
    task, solution, solved = None, None, None
    for config in configs:
        learner = config.learner()
        learner.tol, learner.device = max(learner.tol, _SEARCH_TOL), learner.device or searches
        learner.max_iter = int(min(learner.max_iter, max_iter))
        if time.time() > deadline:
            trials.append(None)
            continue
        try:
            with learner.working():
                if solution is None or solved != config.C:
                    started = time.perf_counter()
                    if task is None:
                        task = supervision.among(fold.train).prepare(learner, X[fold.train])
                        task = replace(learner.in_own_coordinates(task), decides=False)
                    solution, solved = learner.optimise(task, solution), config.C
                    seconds = time.perf_counter() - started
                assert task is not None
                mapped = supervision.mapped(learner.adopt(task, solution).metric_, X)
                scores = supervision.scores(mapped, fold, ks, scoring)
                predictions = scores
                if not supervision.depends_on_k(scoring) and supervision.predicts:
                    predictions = supervision.held_out(mapped, fold, ks)
            trials.append(Trial(scores, predictions, seconds, solution.converged))
        except (ValueError, MemoryError) as error:
            trials.append(Trial(failure=note_of(error)))
    return trials


def _own_settings(learner: Learner, learners: Sequence[Learner]) -> dict[str, Any]:
    """Return the parameters in which the learners of this one's method are not all alike."""
    alike = [each.get_params(deep=False) for each in learners if type(each) is type(learner)]
    own = learner.get_params(deep=False)
    return {name: own[name] for name in own if any(_differ(own[name], o[name]) for o in alike)}


def _differ(first: Any, second: Any) -> bool:
    """Compare two values of a parameter. A repr would cut an array, or a long part, short."""
    if type(first) is type(second) and hasattr(first, "get_params"):
        others = second.get_params(deep=False)
        return any(_differ(value, others[name]) for name, value in first.get_params(False).items())
    return not np.array_equal(first, second)


def _neighbor_settings(learner: Learner, count: Any) -> dict[str, Any]:
    if count is None:
        return {}
    if np.shape(count) not in ((), (2,)):
        raise ValueError(f"Each of n_neighbors must be a number or a pair, got {count!r}.")
    similar, dissimilar = count if np.ndim(count) else (count, count)
    wanted = dict(zip(_NEIGHBOR_COUNTS, (similar, dissimilar, similar), strict=True))
    names = {name: name.removeprefix("miner__") for name in learner.get_params()}
    return {name: wanted[last] for name, last in names.items() if last in wanted}
