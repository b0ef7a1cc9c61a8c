"""The path that every learner follows: scale, mine, optimise, and map back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.learning import scaling as scales
from kcml_framework.learning.decision import Rule
from kcml_framework.learning.task import Task
from kcml_framework.learning.transformer import MetricTransformer, parameters
from kcml_framework.learning.validation import check_classes, check_labels
from kcml_framework.model.constraints import Constraints, LazyConstraints
from kcml_framework.model.miner import Miner
from kcml_framework.model.solution import Solution
from kcml_framework.support.arrays import Indices, Labels, Matrix
from kcml_framework.support.checks import check_choice, check_count, check_number
from kcml_framework.support.memory import require_memory
from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.resources import resources
from kcml_framework.support.warning import warn

_CLASSES_NAMED = 10


class SmallClassWarning(UserWarning):
    """A class has fewer rows than the neighbours asked for."""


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
        Keep only this many leading directions of M.
    normalize : bool
        Centre the output of ``transform`` and scale it to unit length, for a cosine index.
    tol : float
        Stop when the objective is proven to be within this fraction of the optimum.
    max_iter : int
        The most passes over the constraints.
    random_state : int, RandomState or None
        Seeds random miners and bounds. The default makes every fit repeatable.
    n_jobs : int, optional
        Threads to use; all cores by default. It does not change the result.
    device : str, optional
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
    """

    _: KW_ONLY
    scale: str | None = "auto"
    n_components: int | None = None
    normalize: bool = False
    tol: float = 1e-3
    max_iter: int = 20_000
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    device: str | None = None
    verbose: int = 0

    #: What decides whether a pair is similar: its learned distance, or how far that changed.
    decision_rule: ClassVar[Rule] = "distance"

    @abstractmethod
    def make_miner(self) -> Miner:
        """Return the miner that turns labels into constraints."""

    @abstractmethod
    def optimise(self, task: Task, start: Solution | None) -> Solution:
        """Learn M in the task's coordinates."""

    def outside_span(self) -> tuple[float, float] | None:
        """For wide data: M outside the span of the rows, and its penalty for each dimension.

        M there is given as a multiple of the identity. None means that it is no such thing, and
        the problem is solved in all dimensions.
        """
        return 0.0, 0.0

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
        self.make_miner().validate()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Mine constraints from class labels and learn the metric."""
        with self.working():
            return self.fit_task(self.prepare(self.check_rows(X), y))

    def fit_constraints(self, X: ArrayLike, constraints: Constraints) -> Self:
        """Learn the metric from your own :class:`Doublets` or :class:`Triplets` of rows of X."""
        with self.working():
            return self.fit_task(self.prepare_constraints(self.check_rows(X), constraints))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Check the parameters, and run the block with this learner's threads and verbosity."""
        self.validate()
        with resources(self.n_jobs, self.device), verbosity(self.verbose):
            yield

    def prepare(
        self, X: Matrix, y: Any, *, miner: Miner | None = None, unlabelled: Matrix | None = None
    ) -> Task:
        """Scale checked rows and mine them. ``unlabelled`` rows are placed after the others."""
        miner = miner or self.make_miner()
        classes, numbers = check_labels(y, len(X))
        check_classes(classes, numbers)
        _warn_of_small_classes(classes, numbers, *miner.neighbors_wanted())
        # Number the classes as they first appear, so that their spelling cannot steer a miner.
        numbers = np.argsort(np.argsort(np.unique(numbers, return_index=True)[1]))[numbers]
        X = X if unlabelled is None else np.concatenate([X, unlabelled])
        scaling = self._feature_scaling(X, scales.label_agreement(numbers))
        scaled = scaling.apply(X)
        mined = miner.mine(scaled[: len(numbers)], numbers, check_random_state(self.random_state))
        if not isinstance(mined, LazyConstraints):
            mined = _usable(mined, len(numbers), f"{miner!r}.mine returned")
        listed = mined.fixed if isinstance(mined, LazyConstraints) else mined
        log(f"Mined {listed!r} from {len(numbers):,} rows, with scale={scaling.kind!r}")
        scaling = scales.with_global_factor(scaling, scaled, listed)
        return Task(scaled, mined, numbers, scaling, scaling.mean(X))

    def prepare_constraints(self, X: Matrix, constraints: Constraints) -> Task:
        """Scale checked rows to suit the given constraints."""
        constraints = _usable(constraints, len(X), "fit_constraints was given")
        scaling = self._feature_scaling(X, scales.constraint_agreement(constraints))
        scaled = scaling.apply(X)
        scaling = scales.with_global_factor(scaling, scaled, constraints)
        return Task(scaled, constraints, None, scaling, scaling.mean(X))

    def fit_task(self, task: Task, start: Solution | None = None) -> Self:
        """Finish a fit from a prepared task, starting from its solution at another C, if given."""
        if task.X.shape[1] > len(task.X) and (outside := self.outside_span()) is not None:
            task = task.in_span(*outside)
        return self.adopt(task, self.optimise(task, start))

    def adopt(self, task: Task, solution: Solution) -> Self:
        """Keep a solution of the task as this learner's result."""
        log(f"Finished with {solution!r}")
        metric = task.metric(solution.M, self.n_components, self.decision_rule)
        if not (metric.components.any() or metric.outside):
            warn(
                "The fit ended at M = 0, so every distance is zero. Raise C or lower the "
                "regularizer's weight; check that the features vary and that the constraints are "
                "not reversed.",
            )
        self.solution_, self.n_iter_, self.scale_ = solution, solution.n_iter, task.scaling.kind
        facts = ("solver", "objective", "gap", "converged", "n_iter")
        self.set_metric(
            metric,
            n_rows=len(task.X),
            scale=self.scale_,
            **{name: getattr(solution, name) for name in facts},
        )
        return self

    def _feature_scaling(self, X: Matrix, agreement: scales.Agreement) -> scales.Scaling:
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
        return scales.feature_scaling(X, self.scale, agreement)


def _usable(constraints: Any, n_rows: int, origin: str) -> Constraints:
    if not isinstance(constraints, Constraints):
        raise ValueError(
            f"{origin} {type(constraints).__name__}; it must be Doublets(indices, similar) or "
            "Triplets(indices)."
        )
    try:
        constraints.check_rows(n_rows)
    except ValueError as error:
        raise ValueError(f"{origin} a row that does not exist. {error}") from None
    if not constraints.weights.any():
        raise ValueError(f"{origin} no constraints with a weight above zero. Give at least one.")
    return constraints if constraints.weights.all() else constraints[constraints.weights > 0]


def _warn_of_small_classes(
    classes: Labels, numbers: Indices, n_similar: int, n_dissimilar: int
) -> None:
    sizes = np.bincount(numbers)
    small = classes[(sizes <= n_similar) | (len(numbers) - sizes < n_dissimilar)].tolist()
    if small:
        more = f" and {len(small) - _CLASSES_NAMED} more" if len(small) > _CLASSES_NAMED else ""
        warn(
            f"Classes {small[:_CLASSES_NAMED]}{more} have too few rows for {n_similar} neighbours "
            f"inside the class and {n_dissimilar} outside it; those there are will be used.",
            SmallClassWarning,
        )
