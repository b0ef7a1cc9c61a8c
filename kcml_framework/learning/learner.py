"""The path that every learner follows: scale, mine, optimise, and map back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.learning import scaling as scales
from kcml_framework.learning.gain import (
    is_zero,
    lacks_directions,
    rate_metric,
    rate_start,
    starting_point,
    warn_of_loss,
    warn_of_lost_directions,
)
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.task import Task
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.metric.decision import DecisionRule
from kcml_framework.metric.metric import Metric, row_checksums
from kcml_framework.model.constraints import Constraints, Doublets, Miner, Unlisted
from kcml_framework.model.part import checked
from kcml_framework.model.solution import Solution
from kcml_framework.model.space import FullSpace, Point, Space
from kcml_framework.solving.solve import warn_of_zero
from kcml_framework.supervision.base import Aim, Rating, Supervision
from kcml_framework.supervision.doubts import doubtful_rows
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.reading import not_taken, supervision_of
from kcml_framework.supervision.search import stack_search
from kcml_framework.supervision.twins import Twins, with_twins_known
from kcml_framework.support.array_api import device_work
from kcml_framework.support.checks import (
    AutoFlag,
    Count,
    Flag,
    OptionalCount,
    Positive,
    check_count,
    check_parameters,
    one_of,
)
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import COLUMN_NAMES, MUTED, warn
from kcml_framework.support.objects import set_within
from kcml_framework.support.progress import clocked, log, verbosity
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, Matrix

_USUAL_CS = (0.1, 1.0, 10.0)


class DoubtfulLabelWarning(UserWarning):
    """Some labels look wrong, and their rows were left out of the learning."""


class Candidate(NamedTuple):
    """Settings that a learner offers the tuner, and the values of C to try with them."""

    settings: dict[str, Any]
    Cs: Sequence[float | str] = ()


@parameters
class Learner(MetricTransformer, ABC):
    """The base of every metric learner. Instances of the one model extend :class:`Method`.

    Parameters
    ----------
    scale : {"auto", "standard", "mixed", "global", None}
        How the data is scaled before solving. ``"global"`` applies one factor, ``"standard"``
        standardises each feature first, ``"mixed"`` does so but leaves 0/1 columns alone,
        ``"auto"`` takes whichever agrees best with the supervision, and None solves on the data as
        given.
    clean : {"auto", True, False}
        Leave out of the learning the rows whose class their neighbours outvote. ``"auto"`` does so
        only on evidence of wrong labels, and warns. Under ``scale=None`` nothing is left out.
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
        Seeds whatever the method draws at random, such as its pairs. The default makes every fit
        repeatable.
    n_jobs : int, optional
        Threads to use; all cores by default. It does not change the result.
    device : str or Backend, optional
        Where the neighbour search and the solver's steps run: a PyTorch device, such as
        ``"cuda"``. With ``"dask"``, the search runs on the current ``dask.distributed`` cluster.
    verbose : int
        1 prints each stage and shows bars on a terminal; 2 also prints each check of the gap.

    Attributes
    ----------
    solution_ : Solution
        The objective, the proven gap and the solver's M, in the scaled space.
    scale_ : str or None
        The scaling that was used.
    doubtful_ : array of int
        The numbers of the rows that ``clean`` left out.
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
    scale: Annotated[str | None, one_of(*scales.SCALES)] = "auto"
    clean: AutoFlag = False
    n_components: OptionalCount = None
    normalize: Flag = False
    tol: Positive = 1e-3
    max_iter: Count = 20_000
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    device: str | Backend | None = None
    verbose: int = 0

    #: The statistic that decides whether a pair is similar.
    decision_rule: ClassVar[DecisionRule] = "distance"
    #: Whether, given similar pairs alone, it takes random pairs of the rows as dissimilar.
    completes_pairs: ClassVar[bool] = False

    @abstractmethod
    def optimise(self, task: Task, start: Solution | None) -> Solution:
        """Learn M in the task's coordinates."""

    def make_miner(self) -> Miner | None:
        """Return the miner that turns labels into constraints, if the learner needs any."""
        return None

    def takes(self) -> tuple[str, ...]:
        """Name the kinds of supervision that this learner takes.

        They are ``"classes"``, ``"partial"`` (classes, with -1 for none), ``"target"``,
        ``"constraints"``, ``"matches"``, a plugin's own kind, or ``"any"``.
        """
        return getattr(self.make_miner(), "takes", "classes"), "constraints"

    def outside_span(self) -> tuple[float, float] | None:
        """Ask for wide data to be solved in the span of its rows, which rotates the features.

        Return the multiple of the identity that M is outside the span, and its penalty for each
        dimension there; or None, to solve in all dimensions.
        """
        return None

    def _always_in_span(self) -> bool:
        """Say whether M is undetermined outside the rows' span, even for narrow data."""
        return False

    def _keep_directions(self, task: Task, solution: Solution) -> Point:
        """Return the M to truncate to ``n_components``."""
        return solution.point

    def C_values(self) -> Sequence[float | str]:
        """Return the values of C that the tuner should try; none, if C changes nothing."""
        return _USUAL_CS if hasattr(self, "C") else ()

    def candidates(self, aim: Aim) -> list[Candidate]:
        """Return what to try when the tuner picks this learner itself."""
        return [Candidate({}, self.C_values())]

    def validate(self) -> None:
        """Raise ValueError for a bad parameter value."""
        check_parameters(self)
        if self.verbose not in (False, True):
            check_count("verbose", self.verbose, least=0)
        if not isinstance(self.random_state, np.random.RandomState):
            check_count("random_state", self.random_state, least=0, optional=True)
        backend_for(self.device)
        if miner := self.make_miner():
            miner.validate()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric from class labels or, for a method that takes one, a numeric target.

        Parameters
        ----------
        X : array-like, sparse matrix or tensor of shape (n_samples, n_features)
            The rows to learn from. They must be finite.
        y : array-like of shape (n_samples,)
            Each row's class, or its number. A plugin's own ``Supervision`` is given here too.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._working():
            return self._fit_task(self._prepare(self._check_rows(X), y))

    def fit_constraints(self, X: ArrayLike, constraints: Constraints) -> Self:
        """Learn the metric from your own doublets, triplets, quadruplets or lists of rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or tensor of shape (n_samples, n_features)
            The rows to learn from. They must be finite.
        constraints : Doublets, Triplets, Quadruplets or Lists
            The constraints, as row numbers of X.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._working():
            return self._fit_task(self._prepare_constraints(self._check_rows(X), constraints))

    def fit_search(
        self,
        queries: ArrayLike,
        documents: ArrayLike,
        matches: ArrayLike | None = None,
        relevance: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from queries and their relevant documents, if the learner's miner takes those.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            The queries' embeddings. They may be float16 or memory-mapped.
        documents : array-like of shape (n_documents, n_features)
            The documents' embeddings. They may be float16 or memory-mapped.
        matches : array-like of shape (n_matches, 2), default=None
            Each row holds a query's number and a document's, from 0. None matches query i with
            document i.
        relevance : array-like of shape (n_matches,), default=None
            A grade for each match. 0 marks a judged negative. None grades all as 1.
        sample_weight : array-like of shape (n_matches,), default=None
            A weight for each match or judged negative, such as its clicks. Only their ratios count,
            and the weights of repeated lines add up.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._working():
            X, supervision = stack_search(
                queries, documents, matches, relevance, sample_weight, self._takes_any_widths()
            )
            self._check_rows(X[:1])
            return self._fit_task(self._prepare(X, supervision))

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Check the parameters, and run the block with this learner's threads and verbosity."""
        self.validate()
        clock = clocked(getattr(self, "time_limit", None))
        with threads(self.n_jobs), verbosity(self.verbose), device_work(), clock:
            yield

    def _prepare(self, X: Matrix, y: Any, *, miner: Miner | None = None) -> Task:
        """Scale checked rows and mine them."""
        given = supervision_of(X, y, self.takes())
        miner = miner or self.make_miner()
        given = given if self.scale is None else given.clipped()
        wanted = miner.neighbors_wanted() if miner else (1, 1)
        task = self._scaled(*given.arranged(X, wanted))
        classes = task.supervision.class_numbers()
        if classes is not None:
            doubtful = self._find_mislabelled(task.X[: len(classes)], classes, task.backend, miner)
            _tell_of_doubts(len(doubtful), len(classes), asked=self.clean != "auto")
            task = task.without(doubtful, given.rows_given(())[doubtful])
            miner = miner and miner.without(doubtful)
        supervision = task.supervision
        labels = supervision.for_miner()
        random = check_random_state(self.random_state)
        mined: Constraints | Unlisted
        if miner is None:
            mined = supervision.pairs(random)
        else:
            mined = miner.on(task.backend).mine(task.X[: len(labels)], labels, random)
            if not isinstance(mined, Unlisted):
                mined = Given.of(mined, len(labels), f"{miner!r}.mine returned").constraints
        kind = task.scaling.kind
        log(f"Mined {mined.fixed!r} from {len(labels):,} rows, with scale={kind!r}")
        return task.with_constraints(mined, supervision.class_numbers())

    def _find_mislabelled(
        self, X: Matrix, y: Indices, backend: Backend, miner: Miner | None
    ) -> Indices:
        """Return the rows whose labels look wrong. Votes stay within the miner's groups."""
        if self.scale is None:
            if self.clean not in ("auto", False):
                warn("`clean=True` has no effect with `scale=None`, which changes no row.")
            return np.zeros(0, np.int64)
        return doubtful_rows(X, y, self.clean, backend, None if miner is None else miner.row_groups)

    def _prepare_constraints(self, X: Matrix, constraints: Constraints) -> Task:
        """Scale checked rows to suit the given constraints."""
        given = with_twins_known(Given.of(constraints, len(X)), X)
        if given.kind not in self.takes():
            raise not_taken(self, given.kind)
        # Twins that were handed on as such are completed for any learner, as other pairs were.
        completes = self.completes_pairs or given is constraints
        task = self._scaled(X, given)
        pairs = given.completed(task.X) if completes else given
        if not isinstance(given, Twins):
            task = replace(task, supervision=pairs)
        return task.with_constraints(pairs.constraints, None)

    def _fit_task(self, task: Task) -> Self:
        """Finish a fit from its task. One that is muted is not checked, and decides no pair."""
        task = replace(self._in_own_coordinates(task), decides=not MUTED.get())
        self._set_fitted(task, self.optimise(task, None))
        if task.given is not None and task.decides:
            self.metric_.provenance["rows_seen"] = row_checksums(task.given[0])
            before, after = self._ratings(task, *task.given)
            log(f"Its {task.given[1].measure}: from {before.value:.3f} to {after.value:.3f}", 2)
            if before.beats(after):
                warn_of_loss(task, before, after, remedy=self._remedy())
            elif self.n_components is None and self._lost_directions(task, after.beats(before)):
                warn_of_lost_directions(task)
        return self

    def _takes_any_widths(self) -> bool:
        """Say whether the queries and the documents may come from encoders of different widths."""
        return False

    def _remedy(self) -> str:
        """Return a sentence on how this learner could do better, to follow a warning of a loss."""
        return ""

    def _lost_directions(self, task: Task, gained: bool) -> bool:
        """Say whether M is zero in the directions that no constraint speaks of, and those count."""
        outside = self.outside_span() if lacks_directions(task, self.metric_, gained) else None
        return outside is not None and not outside[0]

    def _ratings(self, task: Task, X: Matrix, known: Supervision) -> tuple[Rating, Rating]:
        """Rate the starting metric and the learned one, on the rows as the user gave them."""
        metric = self.metric_
        first = self.solution_.point.space.start()
        if self._space_type().quadratic or self.scale:
            start = rate_start(task, X, known, self.n_components, metric.normalize)
        elif first is not None and len(first) < X.shape[1]:
            start = known.rate(known.mapped(replace(metric, components=first), X))
        else:
            start = known.rate(X)
        return start, rate_metric(task, X, known, metric)

    def _in_own_coordinates(self, task: Task) -> Task:
        """Return the task in the span of its rows, if this learner asks for that."""
        outside = self.outside_span() if task.wide or self._always_in_span() else None
        return task if outside is None else task.in_span(*outside, self._space_type())

    def _set_fitted(self, task: Task, solution: Solution) -> Self:
        """Turn a solution of the task into ``metric_`` and the other fitted attributes."""
        log(f"Finished with {solution!r}")
        point = solution.point
        plain = task
        zero = not task.scaling.factors.any() or (not task.outside and is_zero(point))
        if zero and not solution.collapsed:
            warn_of_zero(task.X)
        if (zero or solution.collapsed) and task.scaling.kind is not None:
            point = starting_point(task, point, self.n_components)
            plain = replace(task, outside=float(task.wide and task.basis is not None))
        elif self.n_components is not None:
            point = self._keep_directions(task, solution)
        metric = self.make_metric(plain, point, solution)
        self.doubtful_ = task.doubtful
        solution = solution.but(M=task.reported(solution.point))
        self.solution_ = solution
        self.n_iter_ = solution.n_iter
        self.scale_ = task.scaling.kind
        left_out = len(task.doubtful)
        kind = task.supervision.kind
        facts = {"n_rows": len(task.X) + left_out, "supervision": kind, "scale": self.scale_}
        facts |= {"n_doubtful": left_out} if left_out else {}
        proof = ("solver", "objective", "gap", "converged", "n_iter")
        self._set_metric(metric, **facts, **{name: getattr(solution, name) for name in proof})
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

    def _space_type(self) -> type[Space]:
        return FullSpace

    def _scaled(self, X: Matrix, supervision: Supervision) -> Task:
        """Return a task of the rows with their features scaled, and no constraints yet."""
        size = X.shape[1]
        backend = backend_for(self.device)
        if (self.n_components or 0) > size:
            raise ValueError(
                f"`n_components={self.n_components}` is more than n_features={size}. Lower it, or "
                "leave it None."
            )
        if self._space_type().quadratic or self.scale or supervision.scalable:
            require_memory(
                24 * X.size,
                f"Fitting {len(X):,} rows of {size:,} features",
                "Use fewer rows, or fewer dimensions, for example with PCA.",
            )
            backend = backend.holding(X)
            rated = supervision.placed(X, backend)
            scale = self.scale
            if scale == "auto" and not self._space_type().quadratic and scales.are_embeddings(X):
                scale = "global"  # An encoder's columns share a unit, and its cosine is the start.
            with set_within(COLUMN_NAMES, getattr(self, "feature_names_in_", COLUMN_NAMES.get())):
                scaling = scales.feature_scaling(
                    X, scale, lambda each: supervision.rate(each.apply(rated), backend)
                )
            rows = backend.derived(scaling.apply, X)
            mean = scaling.mean(X)
            given = (X, supervision)
        else:
            scaling = scales.Scaling(np.zeros(size), np.ones(size), None)
            rows = X
            mean = scaling.centre
            given = supervision.rated_part(X)
        task = Task(rows, Doublets([], []), None, scaling, mean, backend=backend)
        return replace(task, supervision=supervision, given=given)


@parameters
class ClosedForm(Learner):
    """The base of a learner whose map is a formula. A subclass gives :meth:`factor`.

    Parameters
    ----------
    tol : float
        No effect: a formula needs no iterations.
    max_iter : int
        No effect: a formula needs no iterations.
    random_state : int, RandomState or None
        Seeds the random pairs that set the unit of distance, and the threshold for pairs.

    Attributes
    ----------
    solution_ : Solution
        M in the scaled space. It has no objective and no gap.
    n_iter_ : int
        Always 1.
    """

    @abstractmethod
    def factor(self, task: Task) -> Matrix:
        """Return L, with a column for each of ``task.X``."""

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        L = np.asarray(self.factor(task))
        L = checked(self, "factor", L, (len(L), task.X.shape[1]))
        point: Any = Point.of_factor(L)
        return Solution(point, 0.0, None, np.nan, None, True, solver="closed form", n_iter=1)


def _tell_of_doubts(n_doubtful: int, n_rows: int, asked: bool) -> None:
    """Say how many rows were left out: in a warning, unless the user asked for it."""
    message = (
        f"Some labels look wrong: {n_doubtful:,} of {n_rows:,} rows are outvoted by their "
        "neighbours, and were left out of the learning. `doubtful_` lists them. To keep them, use "
        "`clean=False`."
    )
    if n_doubtful and asked:
        log(message)
    elif n_doubtful:
        warn(message, DoubtfulLabelWarning)
