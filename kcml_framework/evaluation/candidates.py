"""The settings that :class:`MetricLearnerCV` tries, and trying them on one fold."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from kcml_framework.compute.native import SharedSearches
from kcml_framework.evaluation.grids import Grid, points_for, with_settings
from kcml_framework.evaluation.preprocessing import parted, preprocessed
from kcml_framework.learning.learner import Learner
from kcml_framework.learning.task import Task
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Aim, Rating, Supervision
from kcml_framework.supervision.folds import Fold
from kcml_framework.support.messages import collected_warnings, note_of
from kcml_framework.support.types import Matrix
from kcml_framework.support.validation import check_rows

# Ranking candidates needs no tighter gap than this; the winner is refitted at its own tol.
_SEARCH_TOL = 1e-2
_NEIGHBOR_COUNTS = ("n_similar", "n_dissimilar", "n_neighbors")
_PREPARING = ("prepare", "prepare_constraints", "doubt")
# What a task depends on, beside the learner's class and its miner.
_MINED_WITH = ("scale", "clean", "random_state", "n_components", "structure", "device")
Result = TypeVar("Result")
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
    #: Rising values; none, to leave C as it is.
    Cs: Sequence[float] = ()
    #: The parameters, beside the usual ones, in which it differs from its method's other families.
    marks: tuple[str, ...] = ()
    #: The pipeline that the learner is the last step of, if any.
    pipeline: Pipeline | None = None
    #: The point of the user's grid that it has, by the grid's own names. C's value there is unused.
    point: dict[str, Any] | None = None

    @property
    def steps(self) -> Pipeline | None:
        """The steps before the learner."""
        return parted(self.pipeline)[0]

    def named(self, parameter: str) -> str:
        """Return the name that one of the learner's parameters has in a grid."""
        return f"{self.pipeline.steps[-1][0]}__{parameter}" if self.pipeline else parameter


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
        family, learner = self.family, self.learner()
        shown = {*_REPORTED, *family.marks} | ({"normalize"} if self.normalize else set())
        values = learner.get_params()
        own = {name: values[name] for name in values if name.removeprefix("miner__") in shown}
        point = {
            name: self.C if name == family.named("C") else value
            for name, value in (family.point or {}).items()
        }
        return {"method": learner.method_name(), **own, **point}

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


def given_methods(methods: Sequence[Any] | None) -> list[Any]:
    """Return the user's methods as learners, or as pipelines that end in one."""
    resolved = [resolve("method", method) for method in methods or ()]
    for method in resolved:
        if not isinstance(parted(method)[1], Learner):
            raise ValueError(
                "MetricLearnerCV tunes subclasses of Learner, and pipelines that end in one, and "
                f"got {method!r}."
            )
    return resolved


def families(
    methods: Sequence[Any],
    Cs: Sequence[float] | None,
    n_neighbors: Any,
    grid: Grid | None,
    aim: Aim,
    kinds: set[str],
) -> list[Family]:
    """Return the families of these methods or, given none, those that the plugins offer.

    An offer counts only if its learner takes one of these ``kinds`` of supervision.
    """
    offers, learners = [], [parted(method)[1] for method in methods]
    for method, learner in zip(methods, learners, strict=True):
        usual = learner.C_values() if grid is None or Cs is not None else ()
        pipeline = method if method is not learner else None
        offers.append(Family(learner, usual, tuple(_own_settings(learner, learners)), pipeline))
    for learner in () if methods else given_methods(preset("tuning")):
        for settings, usual in learner.candidates(aim) if kinds & set(learner.takes()) else ():
            offers.append(Family(clone(learner).set_params(**settings), usual, tuple(settings)))
    found = []
    every = points_for([each.pipeline or each.learner for each in offers], grid)
    for offer, points in zip(offers, every, strict=True):
        values = sorted(offer.Cs if Cs is None else Cs) if offer.Cs else []
        for family in _on_grid(offer._replace(Cs=values), points):
            counts = [None] if n_neighbors is None else n_neighbors
            changes = [_neighbor_settings(family.learner, count) for count in counts]
            for change in changes if changes[0] else [{}]:
                found.append(family._replace(learner=clone(family.learner).set_params(**change)))
    return found


def _on_grid(family: Family, points: list[dict[str, Any]]) -> list[Family]:
    """Return a family for each of the points. Those that differ only in C are one family."""
    name, found = family.named("C"), list[Family]()
    for point in points:
        method = with_settings(family.pipeline or family.learner, point)
        pipeline, learner = (method, method[-1]) if family.pipeline else (None, method)
        Cs = [point[name]] if name in point else family.Cs
        rest = point | {name: None} if name in point else point
        for place, other in enumerate(found):
            if name in point and not _differ(other.point, rest):
                found[place] = other._replace(Cs=sorted({*other.Cs, *Cs}))
                break
        else:
            found.append(Family(learner, Cs, family.marks, pipeline, rest))
    return found


def configurations_of(
    group: Sequence[Family], scales: Sequence[str | None] = (), normalizing: Sequence[bool] = ()
) -> list[Configuration]:
    """Return every member of these families, in each way given or else as they are.

    A family keeps what the user's grid has set.
    """

    def is_set(family: Family, name: str) -> bool:
        return family.named(name) in (family.point or ())

    scaled = [family for family in group if not scales or is_set(family, "scale")]
    scaled += [
        family._replace(learner=clone(family.learner).set_params(scale=scale))
        for scale in scales
        for family in group
        if not is_set(family, "scale")
    ]
    return [
        Configuration(family, C, flag)
        for family in scaled
        for C in list[float | None](family.Cs) or [None]
        for flag in (() if is_set(family, "normalize") else normalizing)
        or [family.learner.normalize]
    ]


class _Shared:
    """One fold's preprocessed rows and mined task, which the next candidates use if they can."""

    def __init__(self, data: TuningData, fold: Fold, searches: SharedSearches) -> None:
        self._data, self._train, self.searches = data, fold.train, searches
        self._rows: list[tuple[object, Matrix]] = []
        self._tasks: list[tuple[object, Task]] = []

    def task(self, steps: Pipeline | None, learner: Learner) -> tuple[Matrix, Task]:
        """Return all the rows after the steps, and the learner's task on the training rows."""
        (given, supervision, *_), train = self._data, self._train
        X = _reused(
            self._rows, steps, lambda: check_rows(preprocessed(steps, given, supervision, train)[1])
        )
        # A learner that prepares in its own way may read any of its parameters there.
        own = any(getattr(type(learner), name) is not getattr(Learner, name) for name in _PREPARING)
        inputs = (
            learner
            if own
            else [learner.make_miner(), *(getattr(learner, n, None) for n in _MINED_WITH)]
        )
        key = [steps, type(learner), inputs]
        return X, _reused(
            self._tasks, key, lambda: supervision.among(train).prepare(learner, X[train])
        )


def _reused(last: list[tuple[object, Result]], key: object, make: Callable[[], Result]) -> Result:
    """Return the last result if it has this key, and otherwise make one in its place."""
    if not last or _differ(last[0][0], key):
        last[:] = [(key, make())]
    return last[0][1]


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
    _, supervision, ks, scoring, deadline, max_iter = data
    trials: list[Trial | None] = []
    task, solution, solved = None, None, None
    for config in configs:
        learner = config.learner()
        learner.tol, learner.device = (
            max(learner.tol, _SEARCH_TOL),
            learner.device or shared.searches,
        )
        learner.max_iter = int(min(learner.max_iter, max_iter))
        if time.time() > deadline:
            trials.append(None)
            continue
        try:
            with learner.working():
                if solution is None or solved != config.C:
                    started = time.perf_counter()
                    if task is None:
                        X, task = shared.task(config.family.steps, learner)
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
    if type(first) is type(second) and not isinstance(first, type) and hasattr(first, "get_params"):
        others = second.get_params(deep=False)
        return any(_differ(value, others[name]) for name, value in first.get_params(False).items())
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() != second.keys() or any(_differ(first[n], second[n]) for n in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) != len(second) or any(map(_differ, first, second))
    if hasattr(first, "get_params") or hasattr(second, "get_params"):
        return first is not second
    return first is not second and not np.array_equal(first, second)


def _neighbor_settings(learner: Learner, count: Any) -> dict[str, Any]:
    if count is None:
        return {}
    if np.shape(count) not in ((), (2,)):
        raise ValueError(f"Each of n_neighbors must be a number or a pair, got {count!r}.")
    similar, dissimilar = count if np.ndim(count) else (count, count)
    wanted = dict(zip(_NEIGHBOR_COUNTS, (similar, dissimilar, similar), strict=True))
    names = {name: name.removeprefix("miner__") for name in learner.get_params()}
    return {name: wanted[last] for name, last in names.items() if last in wanted}
