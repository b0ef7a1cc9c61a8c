"""The settings that :class:`MetricLearnerCV` tries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from kcml_framework.evaluation.grids import Grid, differ, digest, points_for, with_settings
from kcml_framework.learning.learner import Learner
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Aim, Rating
from kcml_framework.supervision.held_out import split_pipeline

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
    #: Rising values; none, to leave C as it is.
    Cs: Sequence[float | str] = ()
    #: The parameters, beside the usual ones, in which it differs from its method's other families.
    marks: tuple[str, ...] = ()
    #: The pipeline that the learner is the last step of, if any.
    pipeline: Pipeline | None = None
    #: The point of the user's grid that it has, by the grid's own names. C's value there is unused.
    point: dict[str, Any] | None = None

    @property
    def steps(self) -> Pipeline | None:
        """The steps before the learner."""
        return split_pipeline(self.pipeline)[0]

    def named(self, parameter: str) -> str:
        """Return the name that one of the learner's parameters has in a grid."""
        return f"{self.pipeline.steps[-1][0]}__{parameter}" if self.pipeline else parameter


@dataclass(eq=False)
class Configuration:
    """One member of a family, and its trial on each fold so far."""

    family: Family
    C: float | str | None
    normalize: bool
    trials: dict[int, Trial] = field(default_factory=dict)

    def learner(self) -> Learner:
        """Return a new learner with these settings."""
        learner = clone(self.family.learner)
        if learner.normalize != self.normalize:
            learner.set_params(normalize=self.normalize)
        return learner if self.C is None else learner.set_params(C=self.C)

    def settings(self) -> dict[str, Any]:
        """Return the method's name, and what must be set to make this learner of it."""
        family = self.family
        learner = self.learner()
        shown = {*_REPORTED, *family.marks} | ({"normalize"} if self.normalize else set())
        values = learner.get_params()
        own = {name: values[name] for name in values if name.removeprefix("miner__") in shown}
        point = {
            name: self.C if name == family.named("C") else value
            for name, value in (family.point or {}).items()
        }
        return {"method": learner._method_name(), **own, **point}

    @property
    def failure(self) -> str:
        """The first error that it raised, if any."""
        return next((trial.failure for trial in self.trials.values() if trial.failure), "")


def given_methods(methods: Sequence[Any] | None) -> list[Any]:
    """Return the user's methods as learners, or as pipelines that end in one."""
    resolved = [resolve("method", method) for method in methods or ()]
    for method in resolved:
        if not isinstance(split_pipeline(method)[1], Learner):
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
    offers = []
    learners = [split_pipeline(method)[1] for method in methods]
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
        values = _rising(offer.Cs if Cs is None else Cs) if offer.Cs else []
        for family in _on_grid(offer._replace(Cs=values), points):
            counts = [None] if n_neighbors is None else n_neighbors
            changes = [_neighbor_settings(family.learner, count) for count in counts]
            for change in changes if changes[0] else [{}]:
                found.append(family._replace(learner=clone(family.learner).set_params(**change)))
    return found


def _rising(Cs: Iterable[float | str]) -> list[float | str]:
    return sorted(Cs, key=lambda C: 0 if isinstance(C, str) else C)


def _on_grid(family: Family, points: list[dict[str, Any]]) -> list[Family]:
    """Return a family for each of the points. Those that differ only in C are one family."""
    name = family.named("C")
    found: dict[object, Family] = {}
    for point in points:
        method = with_settings(family.pipeline or family.learner, point)
        pipeline, learner = (method, method[-1]) if family.pipeline else (None, method)
        rest = point | {name: None} if name in point else point
        key = digest(rest)
        Cs = family.Cs
        if name in point:
            Cs = _rising({point[name], *(found[key].Cs if key in found else ())})
        found[key] = Family(learner, Cs, family.marks, pipeline, rest)
    return list(found.values())


def configurations_of(
    group: Sequence[Family], scales: Sequence[str | None] = (), normalizing: Sequence[bool] = ()
) -> list[Configuration]:
    """Return every member of these families, in each way given or else as they are.

    A family keeps what the user's grid has set, and what its learner has no choice of.
    """

    def is_set(family: Family, name: str) -> bool:
        return family.named(name) in (family.point or ()) or name not in vars(family.learner)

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
        for C in list[float | str | None](family.Cs) or [None]
        for flag in (() if is_set(family, "normalize") else normalizing)
        or [family.learner.normalize]
    ]


def _own_settings(learner: Learner, learners: Sequence[Learner]) -> dict[str, Any]:
    """Return the parameters in which the learners of this one's method are not all alike."""
    alike = [each.get_params(deep=False) for each in learners if type(each) is type(learner)]
    own = learner.get_params(deep=False)
    return {name: own[name] for name in own if any(differ(own[name], o[name]) for o in alike)}


def _neighbor_settings(learner: Learner, count: Any) -> dict[str, Any]:
    if count is None:
        return {}
    if np.shape(count) not in ((), (2,)):
        raise ValueError(f"Each of n_neighbors must be a number or a pair, got {count!r}.")
    similar, dissimilar = count if np.ndim(count) else (count, count)
    wanted = dict(zip(_NEIGHBOR_COUNTS, (similar, dissimilar, similar), strict=True))
    names = {name: name.removeprefix("miner__") for name in learner.get_params()}
    return {name: wanted[last] for name, last in names.items() if last in wanted}
