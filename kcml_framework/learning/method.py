"""Methods: recipes that name the parts of the one model, and hold no optimisation code."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Self, TypeAlias, cast

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.utils import check_random_state

from kcml_framework.learning.learner import Learner
from kcml_framework.learning.low_rank import better_start, solve_at_rank
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.task import Task
from kcml_framework.metric.metric import Metric
from kcml_framework.model.constraints import Constraints, Doublets, LazyConstraints, Miner, Unlisted
from kcml_framework.model.lists import Lists, TargetLists
from kcml_framework.model.loss import Loss
from kcml_framework.model.part import Part, UnsupportedError
from kcml_framework.model.problem import Problem, check_settings
from kcml_framework.model.reducer import Reducer
from kcml_framework.model.regularizer import Binding, PSDMode, Regularizer
from kcml_framework.model.solution import Solution
from kcml_framework.model.solver import Solver
from kcml_framework.model.space import STRUCTURES, LowRankSpace, Point, Space
from kcml_framework.model.space_factory import SpaceFactory
from kcml_framework.registry import advised, name_of, preset, resolve
from kcml_framework.solving.solve import solve
from kcml_framework.support.arrays import fingerprint
from kcml_framework.support.checks import Flag, OptionalPositive, check_number, one_of
from kcml_framework.support.objects import copied
from kcml_framework.support.progress import log
from kcml_framework.support.types import Matrix, Vector
from kcml_framework.support.validation import check_amounts

#: Gives each doublet a bound, from the scaled data.
BoundRule: TypeAlias = Callable[[Binding, np.random.RandomState], Vector]

# Outside the span of wide data, M is sought among multiples of the identity up to this.
_LARGEST_MULTIPLE = 1e3
_KINDS = ("miner", "regularizer", "loss", "reducer")


@dataclass(frozen=True)
class Recipe:
    """The parts of a method. Each is a registered name or an object."""

    regularizer: str | Regularizer
    loss: str | Loss
    miner: str | Miner
    psd: PSDMode = "constrain"
    margin: float = 1.0
    #: For doublets that bring no bounds: (upper for similar, lower for dissimilar), or a rule.
    bounds: tuple[float, float] | BoundRule | None = None
    _: KW_ONLY
    #: Where M lives; by default, in the space that ``structure`` names. A class of space is made
    #: from the number of features, or else by :meth:`Method.space_of`.
    space: str | SpaceFactory | type[Space] | None = None
    #: What makes one number of the constraints' losses.
    reducer: str | Reducer = "sum"


@parameters
class Method(Learner):
    """The base of every instance of the model. A subclass gives a :meth:`recipe`.

    Parameters
    ----------
    C : float or "auto"
        The weight of the loss. Larger fits the constraints more closely. ``"auto"`` is 1 for a sum
        of losses, and the constraints' total weight for a reducer that is as large as one loss.
    solver : str or Solver
        ``"auto"`` takes the fastest solver that can handle the problem. A named one works alone.
    structure : {"full", "diagonal", "low_rank"}
        The shape of M. ``"diagonal"`` learns a weight for each feature. ``"low_rank"`` optimises a
        factor of ``n_components`` rows, forms no d × d matrix, and is not convex.
    n_components : int, optional
        The number of columns that ``transform`` gives. With the full structure, the problem is
        solved as usual and that many directions are then optimised at their rank. With the
        diagonal one, the features of most weight are kept. Where the principal or discriminant
        directions serve the supervision better than the optimised ones, they are used instead;
        with ``"low_rank"``, not if ``scale=None`` or a start is named.
    warm_start : bool
        Start the next ``fit`` from the last metric, on the same rows or on others.
    time_limit : float, optional
        Stop solving after this many seconds of the fit, and return the best M so far, with its true
        gap and a warning. The mining, the step under way and the final scoring come on top.

    Attributes
    ----------
    low_rank_solution_ : Solution or None
        The second fit, at the rank ``n_components``, if the full structure made one and kept it.
    """

    _: KW_ONLY
    clean: bool | str = "auto"
    C: float | str = 1.0
    solver: str | Solver = "auto"
    structure: Annotated[str, one_of(*STRUCTURES)] = "full"
    warm_start: Flag = False
    time_limit: OptionalPositive = None

    # What a warm start needs of the last fit: its metric, its solution, and what it was fitted to.
    _last = cast(tuple[Metric, Solution, bytes] | None, None)

    @abstractmethod
    def recipe(self) -> Recipe:
        """Name the parts."""

    def make_miner(self) -> Miner:
        return self._parts().miner

    def make_problem(self, task: Task) -> Problem:
        """Return the problem that the recipe poses on this task."""
        recipe = self._parts()
        constraints = self._with_bounds(task, recipe.bounds)
        biased = constraints if isinstance(constraints, Doublets) else None
        if biased is not None and biased.bounds is None and not np.ptp(biased.signs):
            raise ValueError(
                "The pairs are all of one class, so no threshold between similar and dissimilar "
                "can be learned. Give pairs of both kinds, or give them bounds. Similar pairs "
                f"alone are enough for {advised('pairs')} and for PairClassifier."
            )
        if isinstance(constraints, LazyConstraints) and not self._space_type().quadratic:
            raise UnsupportedError(
                f"{recipe.miner!r} finds its triplets by a Mahalanobis distance, and not by a "
                "cosine. Use a miner that lists them, or leave `space` out."
            )
        reducer = recipe.reducer.automatic() if self.C == "auto" else recipe.reducer
        return Problem(
            task.X,
            constraints,
            recipe.regularizer,
            recipe.loss,
            self._loss_weight(task),
            recipe.margin,
            recipe.psd,
            convert=task.scaling.convert,
            offset=task.outside_penalty,
            space=self.space_of(task),
            backend=task.backend,
            reducer=None if reducer.offers("factor") else reducer,
        )

    def _loss_weight(self, task: Task) -> float:
        """Return the weight of the reduced loss or, for a sum or a mean, of the summed one."""
        reducer = self._parts().reducer
        factor = reducer.factor(task.constraints, task.X) if reducer.offers("factor") else None
        if self.C != "auto":
            return float(self.C) * (factor or 1.0)
        # Equal losses then cost what they would in a plain sum.
        return 1.0 if factor else task.constraints.total_weight(task.X) / _slope_of(reducer)

    def space_of(self, task: Task) -> Space:
        """Return the space to solve this task in."""
        recipe = self._parts()
        if isinstance(recipe.space, SpaceFactory):
            return recipe.space.make(task.X, task.supervision, recipe.loss, self.n_components)
        return self._space(task.X.shape[1])

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        settings = {name: getattr(self, name) for name in ("solver", "tol", "max_iter")}
        first = start or self._warm_start(task) or self.first_guess(task)
        if self._space_type() is LowRankSpace:
            return solve_at_rank(self.make_problem, task, first, self._mining(task), **settings)
        problem = self.make_problem(task)
        own = problem.space.start()
        if own is not None:
            first = Point(problem.space, own)
        solution = solve(problem, start=first, **settings)
        # A space that is not quadratic may cache all the mapped rows. A deep copy drops that cache.
        light = problem.space.quadratic
        return solution if light else solution.but(M=copy.deepcopy(solution.point), dual=None)

    def first_guess(self, task: Task) -> Point | None:
        """Return the M to start from, in the task's coordinates; None leaves it to the solver."""
        return None

    def _keep_directions(self, task: Task, solution: Solution) -> Point:
        assert self.n_components is not None
        if self.structure == "diagonal" or self._parts().space:
            return solution.point
        if self.n_components >= task.X.shape[1]:
            return solution.point
        if self.structure == "low_rank":
            if self.scale is None or self.first_guess(task):
                return solution.point
            return better_start(task, None, solution.point, mined=False) or solution.point
        low = copied(self, structure="low_rank", solver="auto", warm_start=False, _resolved=[])
        try:
            kept = low.optimise(task, solution)
        except UnsupportedError as error:
            log(f"The kept directions are not optimised at their rank. {error}")
            return solution.point
        mined = task.y is not None and isinstance(task.constraints, Constraints)
        if start := better_start(task, solution.point, kept.point, mined):
            log("Optimising the kept directions gained nothing clear, so their start is kept")
            return start
        self.low_rank_solution_: Solution | None = kept
        return kept.point

    def _set_fitted(self, task: Task, solution: Solution) -> Self:
        self.low_rank_solution_ = None
        super()._set_fitted(task, solution)
        self._last = (self.metric_, solution, _fingerprint(task) if self.warm_start else b"")
        return self

    def _always_in_span(self) -> bool:
        penalty = self._parts().regularizer.outside_span
        return bool(penalty(1.0) == penalty(2.0) == 0)

    def outside_span(self) -> tuple[float, float] | None:
        recipe = self._parts()
        penalty = recipe.regularizer.outside_span
        if penalty(1.0) is None or not getattr(recipe.bounds, "isotropic", True):
            return None
        if not self._space_type().quadratic:
            return None
        lowest = 0.0 if recipe.psd == "constrain" or np.isinf(penalty(-1.0)) else -_LARGEST_MULTIPLE
        if lowest and penalty(2 * lowest) < penalty(lowest):
            return None
        limits = (lowest, _LARGEST_MULTIPLE)
        found = minimize_scalar(penalty, bounds=limits, options={"xatol": 1e-12}).x
        multiple = float(min((0.0, 1.0, found), key=penalty))
        return max(multiple, 0.0), float(penalty(multiple))

    def validate(self) -> None:
        super().validate()
        if self.structure == "low_rank" and self.n_components is None:
            raise ValueError('`structure="low_rank"` needs a rank. Give it as `n_components`.')
        recipe = self._parts()
        C = 1.0 if self.C == "auto" else cast(float, self.C)
        check_settings(
            recipe.regularizer, recipe.loss, C, recipe.margin, recipe.psd, recipe.reducer
        )
        self._check_space(recipe)
        if self.solver != "auto":
            resolve("solver", self.solver).validate()
        if isinstance(recipe.bounds, Part):
            recipe.bounds.validate()
        elif recipe.bounds is not None and not callable(recipe.bounds):
            if np.shape(recipe.bounds) != (2,):
                raise ValueError(
                    "bounds must be two squared distances (upper for similar pairs, lower for "
                    f"dissimilar ones) or a rule, got {recipe.bounds!r}."
                )
            for bound in recipe.bounds:
                check_number("Each of the bounds", bound, zero=True)

    def _check_space(self, recipe: Any) -> None:
        """Refuse what does not go with the recipe's space."""
        space = recipe.space
        quadratic = self._space_type().quadratic
        if recipe.loss.takes_cosines and quadratic:
            raise UnsupportedError(f'{recipe.loss!r} is a loss on cosines. Use `space="cosine"`.')
        if not isinstance(space, SpaceFactory):
            return
        space.validate()
        reason = space.refusal(recipe)
        if self.structure == "diagonal":
            reason = 'it gives M a shape of its own. Leave `structure="diagonal"` out'
        if self.warm_start and not quadratic:
            reason = "each fit there begins at the map that it is held near. Use `warm_start=False`"
        if reason:
            raise UnsupportedError(f"{space!r} does not go with this method: {reason}.")

    def _normalizes(self, metric: Metric) -> bool:
        solution = getattr(self, "solution_", None)
        return super()._normalizes(metric) or bool(solution and not solution.point.space.quadratic)

    def _space(self, n_features: int) -> Space:
        """Return the space that the recipe or else ``structure`` names, for so many features."""
        kind = self._space_type()
        if kind is LowRankSpace:
            return LowRankSpace(n_features, min(self.n_components or n_features, n_features))
        return kind(n_features)

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._resolved: list[Recipe] = []
        try:
            with super()._working():
                yield
        finally:
            self.__dict__.pop("_resolved", None)

    def _parts(self) -> Any:
        """Return the recipe with an object for each name. A fit resolves it only once."""
        resolved = getattr(self, "_resolved", [])
        if not resolved:
            recipe = self.recipe()
            parts = {kind: resolve(kind, getattr(recipe, kind)) for kind in _KINDS}
            if recipe.space is not None and Space not in getattr(recipe.space, "__mro__", ()):
                parts["space"] = resolve("space", recipe.space)
            resolved.append(replace(recipe, **parts))
        return resolved[0]

    def _space_type(self) -> type[Space]:
        space = self._parts().space or STRUCTURES[self.structure]
        return space.makes if isinstance(space, SpaceFactory) else space

    def _warm_start(self, task: Task) -> Solution | Point | None:
        if not self.warm_start or self._last is None:
            return None
        metric, solution, fitted_to = self._last
        if metric.n_features != len(task.mean):
            raise ValueError(
                f"warm_start=True, but the last fit had {metric.n_features} features and X has "
                f"{len(task.mean)}. Give the same features, or set warm_start=False."
            )
        # Multipliers mean something only for the constraints that they were found on.
        return solution if fitted_to == _fingerprint(task) else task.point(metric)

    def _mining(self, task: Task) -> Callable[[Matrix], Any] | None:
        """Return what mines the task's labels on other coordinates of its rows, if it has any."""
        y = task.y
        miner = self.make_miner().on(task.backend)
        if y is None:
            return None
        return lambda X: miner.mine(X[: len(y)], y, check_random_state(self.random_state))

    def _with_bounds(self, task: Task, bounds: Any) -> Constraints | Unlisted:
        pairs = task.constraints
        if bounds is None:
            return pairs
        if not isinstance(pairs, Doublets):
            raise ValueError(
                f"{type(self).__name__} sets a bound for each pair, so it needs doublets, and got "
                f"triplets. Give pairs, or use a method for triplets such as {advised('triplets')}."
            )
        if pairs.bounds is not None:
            return pairs
        if callable(bounds):
            data = Binding(task.X, pairs, task.scaling.convert, task.backend)
            values = bounds(data, check_random_state(self.random_state))
            values = check_amounts(f"bounds from {bounds!r}", values, len(pairs))
        else:
            values = np.where(pairs.similar, *bounds)
        return Doublets(pairs.indices, pairs.similar, values, pairs.weights)


def _slope_of(reducer: Reducer) -> float:
    """Return how fast R rises when equal losses all rise, whose weights sum to 1."""
    return float(reducer.gradient(np.ones(2), np.full(2, 0.5)).sum()) or 1.0


def _fingerprint(task: Task) -> bytes:
    return fingerprint(task.X, task.constraints.fixed.indices)


@parameters
class MetricLearner(Method):
    """Compose a metric learner: minimise ``r(M) + C R(losses)`` over constraints.

    Parameters
    ----------
    regularizer, loss : str or part
        A registered name, or an object such as ``Frobenius() + Pull(weight=0.1)``.
    miner : str or Miner
        ``"auto"`` mines each row's nearest triplets. For a list loss in a named ``space``, and for
        one on a numeric target, it lists each row's candidates.
    space : str or SpaceFactory, optional
        ``"cosine"``, or an object such as ``Cosine(temperature=0.1)``, scores two rows by the
        cosine of their maps, which then have unit length. None learns a Mahalanobis distance.
    margin : float
        The target of each score, as a squared distance.
    psd : {"constrain", "project"}
        Optimise over PSD matrices, or over symmetric ones and project afterwards.
    bounds : (float, float) or callable, optional
        For doublets: the squared distance that similar pairs should stay below and the one that
        dissimilar pairs should stay above, or a rule that gives each pair its own.
    reducer : str or Reducer
        R, which makes one number of the losses: their weighted sum, their mean, the largest, the
        mean of the worst share, or a smooth maximum.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    regularizer: str | Regularizer = "frobenius"
    loss: str | Loss = "hinge"
    miner: str | Miner = "auto"
    _: KW_ONLY
    space: str | SpaceFactory | None = None
    margin: float = 1.0
    psd: PSDMode = "constrain"
    bounds: tuple[float, float] | BoundRule | None = None
    reducer: str | Reducer = "sum"
    C: float | str = "auto"

    def C_values(self) -> Sequence[float | str]:
        usual = super().C_values()
        return usual if name_of("reducer", resolve("reducer", self.reducer)) == "sum" else ("auto",)

    def recipe(self) -> Recipe:
        miner = self._usual_miner() if self.miner == "auto" else self.miner
        parts = self.regularizer, self.loss, miner, self.psd, self.margin, self.bounds
        return Recipe(*parts, space=self.space, reducer=self.reducer)

    def _usual_miner(self) -> Any:
        lists = getattr(resolve("loss", self.loss), "lists", None)
        if lists is TargetLists:
            return preset("target_lists")[0]
        return preset("classes_lists")[0] if lists is Lists and self.space else "nearest_triplets"
