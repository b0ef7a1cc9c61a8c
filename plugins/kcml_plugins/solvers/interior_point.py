"""An interior-point method, for few dimensions and bad conditioning.

It takes a regularizer of Frobenius and linear terms, with a hinge-like loss or a smooth one that
becomes straight. Barriers round the loss and keep M positive definite. Each iteration is one Newton
step in the d(d+1)/2 entries of M, with a line search, and the barriers shrink whenever little is
left to gain. Two or three dozen suffice whatever C and the sizes of the constraints. It stops when
the proven gap is within ``tol`` or, with no gap, when the barriers and the gain left are within it.
"""

from collections.abc import Callable

import numpy as np

from kcml_framework.extend import Answer, Monitor, Problem, Solver, Vector
from kcml_framework.model.certificate import gap_divisor, is_separable
from kcml_framework.model.loss import has_kink
from kcml_framework.support.arrays import positive_or
from kcml_framework.support.memory import memory_shortfall
from kcml_framework.support.threads import thread_count
from kcml_plugins.solvers._barriers import Cone, RoundedLoss, steepest_slope
from kcml_plugins.solvers._newton import NewtonSystem, sample_size

USUAL_ITERATIONS = 25
# After this many iterations at the narrowest barriers that lower neither the gap nor the gain left
# by a tenth, rounding limits the accuracy. Beside steep constraints the gap falls only in the last
# few.
_IDLE_ITERATIONS = 8
_MOST_ITERATIONS = 150
# The barriers shrink by this factor when the gain left is below this share of their cost, twice if
# it is below the share's square, and until they cost this share of tol.
_SHRINKING = 0.3
_CENTRED = 0.01
_NARROWEST = 0.1
# The cone's barrier weighs this share of the loss's. A lighter one would block the steps.
_CONE_SHARE = 0.2
# A line search ends when the slope is this share of the first.
_LEVEL = 0.1
_MOST_TRIALS = 15
# Newton's equations are solved to this share at first, and more finely as the barriers narrow.
_LOOSEST_STEP = 0.1
# Beyond this many unknowns one factorisation takes seconds, and Ctrl-C would go unheard.
_MOST_UNKNOWNS = 5100
_MOST_WEIGHTS = 1000
# The decompositions that scale the cone cost about this many times d³.
_CONE_WORK = 60
# The rest of a step costs this much for each constraint.
_CONSTRAINT_WORK = 8000


class InteriorPoint(Solver):
    """Newton steps on all entries of M: slow in many dimensions, but indifferent to scaling."""

    structures = ("full", "diagonal")

    def refusal(self, problem: Problem) -> str | None:
        quadratic = problem.quadratic
        loss = problem.loss
        targets = problem.targets
        if quadratic is None:
            return f"it needs Frobenius or linear terms, and got {problem.regularizer!r}"
        boxed = loss.offers("box")
        if not quadratic.curvature and (
            quadratic.linear.any() != problem.constrained or (boxed and not problem.constrained)
        ):
            return "it needs a Frobenius term, or a linear one with `psd='constrain'`"
        unknowns = problem.space.n_unknowns
        if unknowns > _MOST_UNKNOWNS or problem.n_features > _MOST_WEIGHTS:
            return (
                f"it handles up to 100 dimensions, or {_MOST_WEIGHTS:,} for a diagonal M, and got "
                f"{problem.n_features}"
            )
        if not boxed and (np.isinf(steepest_slope(loss, targets)) or has_kink(loss, targets)):
            return f"it needs a hinge-like loss, or a smooth one that levels off, and got {loss!r}"
        return memory_shortfall(8 * unknowns**2 * (5 + 2 * thread_count()), "its Newton matrix")

    def priority(self, problem: Problem) -> float:
        return 15.0

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        monitor = Monitor(problem, tol, max_iter)
        minimise(monitor)
        return monitor.answer()


def estimated_work(problem: Problem) -> float:
    """Estimate the floating-point operations of a whole solve."""
    unknowns = problem.space.n_unknowns
    matrix = sample_size(problem) * (unknowns**2 + 100 * unknowns)
    fixed = unknowns**3 / 3 + _CONE_WORK * problem.n_features**3 + 4e7
    return USUAL_ITERATIONS * (matrix + _CONSTRAINT_WORK * len(problem.costs) + fixed)


def minimise(monitor: Monitor) -> None:
    """Follow the central path until the monitor is satisfied or rounding stops the steps."""
    problem = monitor.problem
    path = _Path(problem)
    idle = 0
    best = np.full(2, np.inf)
    for _ in range(_MOST_ITERATIONS):
        try:
            with np.errstate(over="raise", divide="raise", invalid="raise"):
                dual, gain = path.step()
        except (np.linalg.LinAlgError, FloatingPointError):
            return
        monitor.n_iter += 1
        M = path.system.held(path.M)
        cost = path.softness * path.loss.size
        objective, bound = monitor.observe(M, path.bias, dual, path.scores)
        narrow = cost <= _NARROWEST * monitor.tol * gap_divisor(problem, objective)
        centred = gain <= _CENTRED * cost
        monitor.stationary = narrow and centred
        errors = np.array([monitor.gap or gain, gain])
        if narrow:
            fallen = errors < 0.9 * best
            idle = 0 if fallen.any() else idle + 1
            best = np.where(fallen, errors, best)
        if monitor.done or idle >= _IDLE_ITERATIONS:
            return
        if bound is None and is_separable(problem, M, path.scores):
            return
        if centred and not narrow:
            path.softness *= _SHRINKING ** (1 + (gain <= _CENTRED**2 * cost))


class _Path:
    """The iterate, and the share of a typical target over which the barriers act."""

    def __init__(self, problem: Problem) -> None:
        assert problem.quadratic is not None
        self._problem = problem
        self._operator = problem.operator
        self._quadratic = problem.quadratic
        self.loss = RoundedLoss(problem)
        self.softness = 1.0
        size = problem.n_features
        self.system = NewtonSystem(problem)
        self.bias = np.zeros(self._operator.n_biases)
        self.M = np.zeros((size, size))
        self._cone = None
        if problem.constrained:
            spreads = self._operator.geometry.diagonal_scatter(
                self._operator.pair_weights(problem.costs)
            )
            spreads = spreads + np.abs(np.diag(self.system.whole(self._quadratic.linear)))
            spreads = positive_or(spreads, spreads.max() or 1.0)
            self.M = np.diag(self.loss.unit * problem.costs.sum() / size / spreads)
            self._cone = Cone(self.M, self._cone_weight())
        self.scores = self._operator.scores(self.system.held(self.M), self.bias)

    def step(self) -> tuple[Vector, float]:
        """Take a step. Return the multipliers that it points to, and the gain that it promised."""
        operator = self._operator
        cone = self._cone
        weight = self._cone_weight()
        system = self.system
        dual = self.loss.multipliers(self.scores, self.softness)
        curvatures = self.loss.curvatures(self.scores, self.softness)
        W = cone and cone.scaled_at(self.M)
        slope = self._quadratic.gradient(system.held(self.M))
        force = system.packed((cone.force(weight) if cone else 0) - system.whole(slope), dual)
        accuracy = min(_LOOSEST_STEP, self.softness / _LOOSEST_STEP)
        step, changes = system.solve(curvatures, W, force, accuracy)
        change, bias = system.unpacked(step)
        gain = float(force @ step)
        self.loss.moved(changes)
        rates, constant = cone.follow(change, weight) if cone else (np.zeros(1), 0.0)
        constant += float(np.vdot(slope, system.held(change)))
        stiffness = self._quadratic.curvature * float(np.vdot(change, change))

        def slope_at(length: float) -> float:
            forces = self.loss.multipliers(self.scores + length * changes, self.softness)
            barrier = weight * np.sum(rates / (1 + length * rates))
            return float(constant + length * stiffness - barrier - forces @ changes)

        length = _level_length(slope_at, gain, -1 / rates.min() if rates.min() < 0 else np.inf)
        self.M = self.M + length * change
        self.bias = self.bias + length * bias
        self.scores = operator.scores(system.held(self.M), self.bias)
        return self.loss.feasible(dual - curvatures * changes), gain

    def _cone_weight(self) -> float:
        return _CONE_SHARE * self.softness * self.loss.size / len(self.M)


def _level_length(slope_at: Callable[[float], float], gain: float, limit: float) -> float:
    """Return a length below ``limit`` at which a slope that starts at ``-gain`` is about level."""
    low = 0.0
    high = limit
    length = min(1.0, 0.9 * limit)
    for _ in range(_MOST_TRIALS):
        slope = slope_at(length)
        if abs(slope) <= _LEVEL * gain:
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        if high - low <= _LEVEL * low:
            break
        length = min(2 * low, (low + high) / 2) if low else high / 3
    return low
