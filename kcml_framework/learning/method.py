"""Methods: recipes that name the parts of the one model, and hold no optimisation code."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.utils import check_random_state

from kcml_framework.learning.learner import Learner
from kcml_framework.learning.solving import solve
from kcml_framework.learning.task import Task
from kcml_framework.learning.transformer import parameters
from kcml_framework.model.constraints import Constraints, Doublets, LazyConstraints, check_amounts
from kcml_framework.model.loss import Loss
from kcml_framework.model.miner import Miner
from kcml_framework.model.part import Part
from kcml_framework.model.problem import Problem, check_settings
from kcml_framework.model.regularizer import Binding, PSDMode, Regularizer
from kcml_framework.model.solution import Solution
from kcml_framework.model.solver import Solver
from kcml_framework.registry import resolve
from kcml_framework.support.arrays import Vector
from kcml_framework.support.checks import check_number

#: Gives each doublet a bound, from the scaled data.
BoundRule: TypeAlias = Callable[[Binding, np.random.RandomState], Vector]

# Outside the span of wide data, M is sought among multiples of the identity up to this.
_LARGEST_MULTIPLE = 1e3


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


@parameters
class Method(Learner):
    """The base of every instance of the model. A subclass gives a :meth:`recipe`.

    Parameters
    ----------
    C : float
        The weight of the summed loss. Larger fits the constraints more closely.
    solver : str or Solver
        ``"auto"`` takes the fastest solver that can handle the problem.

    The other parameters are those of :class:`Learner`.
    """

    _: KW_ONLY
    C: float = 1.0
    solver: str | Solver = "auto"

    @abstractmethod
    def recipe(self) -> Recipe:
        """Name the parts."""

    def make_miner(self) -> Miner:
        miner: Miner = resolve("miner", self.recipe().miner)
        return miner

    def make_problem(self, task: Task) -> Problem:
        """Return the problem that the recipe poses on this task."""
        recipe = self.recipe()
        constraints = self._with_bounds(task, recipe.bounds)
        if (
            isinstance(constraints, Doublets)
            and constraints.bounds is None
            and (constraints.similar.all() or not constraints.similar.any())
        ):
            raise ValueError(
                "The pairs are all of one class, so no threshold between similar and dissimilar "
                "can be learned. Give pairs of both kinds, or give them bounds."
            )
        return Problem(
            task.X,
            constraints,
            resolve("regularizer", recipe.regularizer),
            resolve("loss", recipe.loss),
            self.C,
            recipe.margin,
            recipe.psd,
            convert=task.scaling.convert,
            offset=task.outside_penalty,
        )

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        return solve(self.make_problem(task), self.solver, start, self.tol, self.max_iter)

    def outside_span(self) -> tuple[float, float] | None:
        recipe = self.recipe()
        penalty: Any = resolve("regularizer", recipe.regularizer).outside_span
        if penalty(1.0) is None or not getattr(recipe.bounds, "isotropic", True):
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
        recipe = self.recipe()
        regularizer, loss = resolve("regularizer", recipe.regularizer), resolve("loss", recipe.loss)
        check_settings(regularizer, loss, self.C, recipe.margin, recipe.psd)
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

    def _with_bounds(self, task: Task, bounds: Any) -> Constraints | LazyConstraints:
        pairs = task.constraints
        if bounds is None:
            return pairs
        if not isinstance(pairs, Doublets):
            raise ValueError(
                f"{type(self).__name__} sets a bound for each pair, so it needs doublets, and got "
                "triplets. Give pairs, or use a method for triplets such as TripletSVM."
            )
        if pairs.bounds is not None:
            return pairs
        if callable(bounds):
            data = Binding(task.X, pairs, task.scaling.convert)
            values = bounds(data, check_random_state(self.random_state))
            values = check_amounts(f"bounds from {bounds!r}", values, len(pairs))
        else:
            values = np.where(pairs.similar, *bounds)
        return Doublets(pairs.indices, pairs.similar, values, pairs.weights)


@parameters
class MetricLearner(Method):
    """Compose a metric learner: minimise ``r(M) + C Σ w loss(score, target)`` over constraints.

    Parameters
    ----------
    regularizer, loss, miner : str or part
        A registered name, or an object such as ``Frobenius() + Pull(weight=0.1)``.
    margin : float
        The target of each score, as a squared distance.
    psd : {"constrain", "project"}
        Optimise over PSD matrices, or over symmetric ones and project afterwards.
    bounds : (float, float) or callable, optional
        For doublets: the squared distance that similar pairs should stay below and the one that
        dissimilar pairs should stay above, or a rule that gives each pair its own.

    The other parameters are those of :class:`Method` and :class:`Learner`.
    """

    regularizer: str | Regularizer = "frobenius"
    loss: str | Loss = "hinge"
    miner: str | Miner = "nearest_triplets"
    _: KW_ONLY
    margin: float = 1.0
    psd: PSDMode = "constrain"
    bounds: tuple[float, float] | BoundRule | None = None

    def recipe(self) -> Recipe:
        return Recipe(self.regularizer, self.loss, self.miner, self.psd, self.margin, self.bounds)
