"""The path that every learner follows: scale, mine, optimise, and map back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.learning import scaling as scales
from kcml_framework.learning.decision import Rule
from kcml_framework.learning.metric import Metric
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.solving import warn_of_zero
from kcml_framework.learning.task import Task
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.model.backend import Backend, backend_for
from kcml_framework.model.constraints import (
    Constraints,
    Doublets,
    Unlisted,
    fixed_part,
)
from kcml_framework.model.miner import Miner
from kcml_framework.model.solution import Solution
from kcml_framework.model.space import Point
from kcml_framework.model.span import Span
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.labels import UNLABELLED
from kcml_framework.supervision.reading import supervision_of
from kcml_framework.support.arrays import Indices, Matrix
from kcml_framework.support.checks import check_choice, check_count, check_number
from kcml_framework.support.memory import require_memory
from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.resources import resources
from kcml_framework.support.warning import warn

_CLASSES_NAMED = 10
_USUAL_CS = (0.1, 1.0, 10.0)


class SmallClassWarning(UserWarning):
    """A class has fewer rows than the neighbours asked for."""


class Candidate(NamedTuple):
    """Settings that a learner offers the tuner, and the values of C to try with them."""

    settings: dict[str, Any]
    Cs: Sequence[float]


@parameters
class Learner(MetricTransformer, ABC):
    """The base of every metric learner. Instances of the one model extend :class:`Method`.

    Parameters
    ----------
    scale : {"auto", "standard", "global", None}
        How the data is scaled before solving. ``"global"`` applies one factor, ``"standard"``
        standardises each feature first, ``"auto"`` takes whichever of the two agrees better with
        the supervision, and None solves on the data as given.
    n_components : int, optional
        The number of columns that ``transform`` gives. The directions kept are those along which
        the mapped rows vary most.
    normalize : bool
        Centre the output of ``transform`` and scale it to unit length, for a cosine index. The
        distances of pairs and their threshold follow.
    tol : float
        Stop when the objective is proven to be within this fraction of the optimum.
    max_iter : int
        The most passes over the constraints.
    random_state : int, RandomState or None
        Seeds random miners and bounds. The default makes every fit repeatable.
    n_jobs : int, optional
        Threads to use; all cores by default. It does not change the result.
    device : str or Backend, optional
        A PyTorch device, such as ``"cuda"``, for the neighbour search and the matrix products.
    verbose : int
        1 prints each stage and shows bars on a terminal; 2 also prints each check of the gap.

    Attributes
    ----------
    solution_ : Solution
        The objective, the proven gap and the solver's M, in the scaled space.
    scale_ : str or None
        The scaling that was used.
    n_iter_ : int
        The iterations that the solver took.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> Learner(n_components=2).fit(X, y).transform(X).shape
    (178, 2)
    """

    _: KW_ONLY
    scale: str | None = "auto"
    n_components: int | None = None
    normalize: bool = False
    tol: float = 1e-3
    max_iter: int = 20_000
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    device: str | Backend | None = None
    verbose: int = 0

    #: The statistic that decides whether a pair is similar.
    decision_rule: ClassVar[Rule] = "distance"

    @abstractmethod
    def optimise(self, task: Task, start: Solution | None) -> Solution:
        """Learn M in the task's coordinates."""

    def make_miner(self) -> Miner | None:
        """Return the miner that turns labels into constraints, if the learner needs any."""
        return None

    def takes(self) -> tuple[str, ...]:
        """Name the kinds of supervision that this learner takes.

        They are ``"classes"``, ``"partial"`` (classes, with -1 for none), ``"target"`` and
        ``"constraints"``.
        """
        return getattr(self.make_miner(), "takes", "classes"), "constraints"

    def outside_span(self) -> tuple[float, float] | None:
        """Ask for wide data to be solved in the span of its rows, which rotates the features.

        Return the multiple of the identity that M is outside the span, and its penalty for each
        dimension there; or None, to solve in all dimensions.
        """
        return None

    def always_in_span(self) -> bool:
        """Say whether nothing else settles M along directions in which the rows never vary."""
        return False

    def keep_directions(self, task: Task, solution: Solution) -> Point:
        """Return the M from which ``n_components`` directions are taken."""
        return solution.point

    def C_values(self) -> Sequence[float]:
        """Return the values of C that the tuner should try; none, if C changes nothing."""
        return _USUAL_CS if hasattr(self, "C") else ()

    def candidates(self, retrieval: bool) -> list[Candidate]:
        """Return what to try when the tuner picks this learner itself, for k-NN or retrieval."""
        return [Candidate({}, self.C_values())]

    def validate(self) -> None:
        """Raise ValueError for a bad parameter value."""
        check_choice("scale", self.scale, scales.SCALES)
        check_count("n_components", self.n_components, optional=True)
        check_choice("normalize", self.normalize, (False, True))
        check_number("tol", self.tol)
        check_count("max_iter", self.max_iter)
        check_count(
            "verbose", int(self.verbose) if self.verbose in (0, 1) else self.verbose, least=0
        )
        if not isinstance(self.random_state, np.random.RandomState):
            check_count("random_state", self.random_state, least=0, optional=True)
        backend_for(self.device)
        if miner := self.make_miner():
            miner.validate()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric from the rows' class labels or, if the learner takes one, target."""
        with self.working():
            return self.fit_task(self.prepare(self.check_rows(X), y))

    def fit_constraints(self, X: ArrayLike, constraints: Constraints) -> Self:
        """Learn the metric from your own doublets, triplets, quadruplets or lists of rows of X."""
        with self.working():
            return self.fit_task(self.prepare_constraints(self.check_rows(X), constraints))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Check the parameters, and run the block with this learner's threads and verbosity."""
        self.validate()
        with resources(self.n_jobs), verbosity(self.verbose):
            yield

    def prepare(
        self, X: Matrix, y: Any, *, miner: Miner | None = None, unlabelled: Matrix | None = None
    ) -> Task:
        """Scale checked rows and mine them. ``unlabelled`` rows are placed after the others."""
        known, miner = supervision_of(X, y, self.takes()), miner or self.make_miner()
        if isinstance(known, Classes):
            _warn_of_small_classes(known, *(miner.neighbors_wanted() if miner else (1, 1)))
            X, known = _labelled_first(X, known, unlabelled)
        task = self._scaled(X, known)
        labels, random = known.for_miner(), check_random_state(self.random_state)
        mined: Constraints | Unlisted
        if miner is None:
            mined = known.pairs(random)
        else:
            mined = miner.on(task.backend).mine(task.X[: len(labels)], labels, random)
            if not isinstance(mined, Unlisted):
                mined = Given.of(mined, len(labels), f"{miner!r}.mine returned").constraints
        kind = task.scaling.kind
        log(f"Mined {fixed_part(mined)!r} from {len(labels):,} rows, with scale={kind!r}")
        return _finished(task, mined, labels if isinstance(known, Classes) else None)

    def prepare_constraints(self, X: Matrix, constraints: Constraints) -> Task:
        """Scale checked rows to suit the given constraints."""
        given = Given.of(constraints, len(X))
        if given.kind not in self.takes():
            raise ValueError(
                f"{type(self).__name__} learns from labels, not from pairs or triplets. Use "
                f"fit(X, y), or a method such as {advised('pairs')}."
            )
        return _finished(self._scaled(X, given), given.constraints, None)

    def fit_task(self, task: Task, start: Solution | None = None) -> Self:
        """Finish a fit from a prepared task, starting from its solution at another C, if given."""
        task = self.in_own_coordinates(task)
        return self.adopt(task, self.optimise(task, start))

    def in_own_coordinates(self, task: Task) -> Task:
        """Return the task in the span of its rows, if this learner asks for that."""
        outside = self.outside_span() if task.wide or self.always_in_span() else None
        return task if outside is None else task.in_span(*outside)

    def adopt(self, task: Task, solution: Solution) -> Self:
        """Keep a solution of the task as this learner's result."""
        log(f"Finished with {solution!r}")
        point = (
            solution.point if self.n_components is None else self.keep_directions(task, solution)
        )
        metric = self.make_metric(task, point, solution)
        if not (metric.components.any() or np.any(metric.outside)):
            warn_of_zero(task.X)
        if task.basis is not None and not task.wide:
            solution = solution.but(M=replace(solution.point, span=Span(task.basis, task.outside)))
        self.solution_, self.n_iter_, self.scale_ = solution, solution.n_iter, task.scaling.kind
        facts = ("solver", "objective", "gap", "converged", "n_iter")
        self.set_metric(
            metric,
            n_rows=len(task.X),
            scale=self.scale_,
            **{name: getattr(solution, name) for name in facts},
        )
        return self

    def make_metric(self, task: Task, point: Point, solution: Solution) -> Metric:
        """Return the metric of this M in the user's units, with its threshold for pairs."""
        metric = task.metric(point, self.n_components, self.decision_rule, normalize=self.normalize)
        learned = np.ndim(solution.bias) == 0 and solution.bias != 0
        if self.decision_rule == "raw" and metric.decision and learned:
            return replace(
                metric, decision=replace(metric.decision, threshold=-float(solution.bias))
            )
        return metric

    def _scaled(self, X: Matrix, known: Supervision) -> Task:
        """Return a task of the rows with their features scaled, and no constraints yet."""
        if (self.n_components or 0) > X.shape[1]:
            raise ValueError(
                f"n_components={self.n_components} is more than n_features={X.shape[1]}. "
                "Lower it, or leave it None."
            )
        require_memory(
            24 * X.size,
            f"Fitting {len(X):,} rows of {X.shape[1]:,} features",
            "Use fewer rows, or fewer dimensions, for example with PCA.",
        )
        backend = backend_for(self.device)
        scaling = scales.feature_scaling(X, self.scale, partial(known.rate, backend=backend))
        nothing = Doublets([], [])
        return Task(
            scaling.apply(X),
            nothing,
            None,
            scaling,
            scaling.mean(X),
            backend=backend,
            supervision=known,
        )


def _finished(task: Task, constraints: Constraints | Unlisted, y: Indices | None) -> Task:
    """Give a task its constraints, and the global factor that they set."""
    scaling = scales.with_global_factor(task.scaling, task.X, fixed_part(constraints))
    return replace(task, constraints=constraints, y=y, scaling=scaling)


def _labelled_first(X: Matrix, known: Classes, extra: Matrix | None) -> tuple[Matrix, Classes]:
    labels = known.labels[known.known]
    # Number the classes as they first appear, so that their spelling cannot steer a miner.
    order = np.argsort(np.unique(labels, return_index=True)[1])
    if known.kind == "partial" or extra is not None:
        X = np.concatenate([X[known.known], X[known.labels < 0], X[:0] if extra is None else extra])
    labels = np.append(np.argsort(order)[labels], np.full(len(X) - len(labels), UNLABELLED))
    return X, Classes(labels, known.names[order])


def _warn_of_small_classes(known: Classes, n_similar: int, n_dissimilar: int) -> None:
    sizes = np.bincount(known.for_miner())
    small = known.names[(sizes <= n_similar) | (sizes.sum() - sizes < n_dissimilar)].tolist()
    if small:
        more = f" and {len(small) - _CLASSES_NAMED} more" if len(small) > _CLASSES_NAMED else ""
        warn(
            f"Classes {small[:_CLASSES_NAMED]}{more} have too few rows for {n_similar} neighbours "
            f"inside the class and {n_dissimilar} outside it; those there are will be used.",
            SmallClassWarning,
        )
