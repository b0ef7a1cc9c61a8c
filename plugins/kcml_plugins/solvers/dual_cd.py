"""Dual coordinate descent, for a Frobenius regularizer with a hinge-like loss.

M is kept equal to ``prior + Σ α A``. One step maximises the dual in one multiplier. Each sweep is
in a new random order, and drops the constraints that rest firmly at a bound. Once few enough are
left, the steps are chosen greedily among those. Two couplings remain:

- the doublets' ``Σ α h = 0`` is met by the method of multipliers, whose multiplier is the bias;
- the PSD constraint adds a PSD matrix to M, which is re-estimated, with momentum, between rounds.

It stops when the proven gap is within ``tol``. Where it is slow, on badly scaled data or at a large
C, and ``"auto"`` chose it, it hands over to a solver that does not mind those.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from kcml_framework.extend import (
    Answer,
    Indices,
    Matrix,
    Monitor,
    Problem,
    Solver,
    Vector,
    positive_part,
    squared_distances,
    symmetric_part,
    tolerances,
)
from kcml_framework.model.certificate import gap_divisor, lower_bound
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.support.arrays import typical_size
from kcml_framework.support.linalg import psd_factor
from kcml_plugins.solvers import _handover, _quasi_newton
from kcml_plugins.solvers._greedy import Greedy
from kcml_plugins.solvers._sparse_sweep import SparseSweeper
from kcml_plugins.solvers._sweep import StepSettings, Sweeper, SweepState
from kcml_plugins.solvers._tiled_sweep import FEWEST_FEATURES, TiledSweeper

# The weight on (Σ α h)², relative to a typical constraint's own curvature.
_BIAS_PENALTY = 0.1
# A constraint is dropped when it is inside its bound by this many typical violations. Each is taken
# over its constraint's norm, or a few huge constraints would keep all the others active. This share
# of the typical squared norm is added first, so that tiny ones cannot do the same.
_SHRINK_MARGIN = 0.25
_NORM_FLOOR = 0.1
# A round ends when its running estimate of the gap has fallen by this factor...
_ROUND_REDUCTION = 0.1
# ...or after this many passes over all constraints, or sweeps; fewer if the PSD term needs
# updating.
_ROUND_PASSES = 4
_ROUND_SWEEPS = 16
_CONSTRAINED_SWEEPS = 4
# Steps turn greedy once a sweep keeps this share of its constraints, if that costs less than so
# many more sweeps, or than the work so far. Up to this many constraints they begin so, and no sweep
# is compiled.
_SETTLED_SHARE = 0.8
_SWEEPS_SAVED = 25
_FEW_CONSTRAINTS = 1024
# Where products are heavy, the first sweep is over this share of the constraints.
_HARDEST_SHARE = 0.25
# float32 doubles the speed, and its rounding is harmless within this spread of sizes.
_FLOAT32_SPREAD = 300.0
# With this many terms for each row, L-BFGS, whose products share the rows among constraints, is
# faster if the loss is smooth or if there are this many features.
_MANY_FEATURES = 64
_MANY_TERMS_PER_ROW = 40


class DualCD(Solver):
    """Dual coordinate descent: the fastest solver for doublet-SVM, triplet-SVM and their kin."""

    def refusal(self, problem: Problem) -> str | None:
        if problem.quadratic is None or problem.quadratic.curvature <= 0:
            return f"it needs a Frobenius regularizer, and got {problem.regularizer!r}"
        if not problem.loss.offers("box"):
            return f"it needs a hinge-like loss, and got {problem.loss!r}"
        return None

    def priority(self, problem: Problem) -> float:
        crowded = problem.operator.terms.size > _MANY_TERMS_PER_ROW * len(problem.X)
        smooth = problem.loss.box().curvature > 0
        many_features = problem.n_features > _MANY_FEATURES
        slow = (crowded and (smooth or many_features)) or problem.operator.on_device
        return 20.0 if slow else 50.0

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        monitor = Monitor(problem, tol, max_iter)
        descent = _Descent(monitor, start)
        while not (monitor.done or monitor.stalled):
            descent.run_round()
            if monitor.done or not self.may_hand_over:
                continue
            _handover.to_interior_point(monitor, "dual_cd", descent.work)
            if not monitor.done and _handover.is_slow(monitor):
                monitor.hand_over(_quasi_newton.name_for(problem))
                _quasi_newton.minimise(monitor, monitor.answer(), may_hand_over=True)
                break
        return monitor.answer()


class _Descent:
    def __init__(self, monitor: Monitor, start: Answer | None) -> None:
        problem = monitor.problem
        assert problem.quadratic is not None
        operator = problem.operator
        size = problem.n_features
        self._monitor = monitor
        self._problem = problem
        self._quadratic = problem.quadratic
        self._random = np.random.default_rng(0)
        upper, curvature = problem.loss.box()
        norms = operator.squared_norms / self._quadratic.curvature
        typical = typical_size(norms)
        self._penalty = _BIAS_PENALTY * typical if operator.n_biases else 0.0
        self._floor = _NORM_FLOOR * typical
        self._lengths = np.sqrt(norms + self._floor)
        self._table: Matrix = np.column_stack(
            [problem.targets, problem.costs, norms, operator.signs, operator.groups]
        )
        self._box = (float(upper), float(curvature))
        sizes = np.sqrt(norms / typical)
        self._uneven = sizes.max() > _FLOAT32_SPREAD
        self._few = len(norms) <= _FEW_CONSTRAINTS
        self._set_precision(
            not self._few
            and monitor.tol >= tolerances.FLOAT32_TOL
            and _FLOAT32_SPREAD**-2 < typical < _FLOAT32_SPREAD**2
            and sizes.mean() < _FLOAT32_SPREAD
        )
        self._last_gap = np.inf
        self._last_bound = -np.inf
        self._dual = np.zeros(len(norms))
        self._bias = np.zeros(max(operator.n_biases, 1))
        self._H: Matrix = np.zeros((size, size))
        if start is not None and start.dual is not None:
            self._dual = np.clip(start.dual, 0.0, upper * problem.costs)
            self._bias[: operator.n_biases] = start.bias
            self._H = operator.adjoint(self._dual)
        self._cone = _ConeTerm(self._quadratic.maximiser(self._H), problem.constrained)
        self._active: Indices = np.arange(len(norms))
        if start is not None and start.dual is None:
            self._begin_near(start)
        self._violation = np.inf
        self._goal = 0.1 * problem.reference
        self._enough = np.inf
        self._visits = 0
        self._settled = False
        #: Arithmetic done so far, in floating-point operations.
        self.work = 0.0
        if start is None and (rough := self._rough) and not rough.n_biases:
            # Few will bind but those that Euclidean distance serves worst.
            scores = rough.combine(squared_distances(rough.X, rough.pairs))
            self._active = np.flatnonzero(scores <= np.quantile(scores, _HARDEST_SHARE))

    def _set_precision(self, float32: bool) -> None:
        problem = self._problem
        operator = problem.operator.rough() if float32 else problem.operator
        self._precision: type[np.floating[Any]] = np.float32 if float32 else np.float64
        self._stepper = operator
        vars(self).pop("_sweeper", None)
        settings = self._settings(np.inf)
        self._greedy = Greedy(problem, operator.X, self._table, settings, self._precision)
        heavy = float32 and _handover.product_work(problem) > _handover.FLOAT32_WORK
        self._rough = operator if heavy and not problem.constrained else None

    @cached_property
    def _sweeper(self) -> Sweeper:
        kind = TiledSweeper if self._problem.n_features >= FEWEST_FEATURES else Sweeper
        if self._stepper.geometry.sparse_differences:
            kind = SparseSweeper
        return kind(self._problem, self._stepper.X, self._table)

    def _begin_near(self, start: Answer) -> None:
        """Use an M that brings no multipliers: as a point to beat."""
        problem = self._problem
        M = problem.space.projected(start.M) if problem.constrained else start.M
        self._bias[: problem.operator.n_biases] = start.bias
        self._monitor.offer(M, start.bias, self._dual)

    def run_round(self) -> None:
        """Step on the active constraints for a while, then check all of them."""
        problem = self._problem
        monitor = self._monitor
        operator = problem.operator
        M = (self._quadratic.maximiser(self._H) + self._cone.shift).astype(self._precision)
        mean, bias = self._descend(M)
        monitor.n_iter = max(math.ceil(self._visits / len(self._dual)), monitor.n_iter + 1)
        mean = symmetric_part(mean)
        bias = bias[: operator.n_biases]
        if self._rough and self._planned_roughly(self._rough, M, mean, bias) and not monitor.done:
            return
        self._rough = None
        self._H = operator.adjoint(self._dual)
        if problem.constrained:
            free = mean - self._cone.shift
            L = psd_factor(free)
            mean = L.T @ L
            scores = operator.factor_scores(L, bias)
        else:
            scores = operator.scores(mean, bias)
        objective, bound = monitor.observe(mean, bias, self._dual, scores, H=self._H)
        assert bound is not None
        if self._uneven and bound <= self._last_bound and self._precision is np.float32:
            self._set_precision(False)
        self._last_bound = bound
        if not monitor.done:
            if problem.constrained:
                self._cone.update(mean - free, bound)
            self._plan(objective, bound, scores)

    def _planned_roughly(
        self, rough: ConstraintOperator, M: Matrix, mean: Matrix, bias: Vector
    ) -> bool:
        """Plan the next round in float32, if the gap is falling fast and is still far from tol."""
        problem = self._problem
        scores = rough.scores(mean, bias)
        self._H = self._quadratic.gradient(symmetric_part(M.astype(np.float64)))
        objective = problem.objective(mean, scores=scores)
        bound = lower_bound(problem, self._dual, H=self._H)
        assert bound is not None
        gap = (objective - bound.value) / gap_divisor(problem, objective)
        if not self._monitor.tol < gap < self._last_gap / 2:
            return False
        self._last_gap = gap
        self._plan(objective, bound.value, scores)
        return True

    def _plan(self, objective: float, bound: float, scores: Vector) -> None:
        """Set the next round's goal and its active constraints."""
        self._enough = 0.5 * self._monitor.tol * gap_divisor(self._problem, objective)
        least = min(self._enough, self._goal / 2)
        self._goal = max(_ROUND_REDUCTION * (objective - bound), least)
        self._active = self._unsettled(scores)
        self.work += _handover.product_work(self._problem)

    def _descend(self, M: Matrix) -> tuple[Matrix, Vector]:
        """Move the multipliers, and M with them. Return the M and the bias to check."""
        count = len(self._dual)
        n_sweeps = _CONSTRAINED_SWEEPS if self._cone.binding else _ROUND_SWEEPS
        last = min(self._visits + _ROUND_PASSES * count, self._monitor.max_iter * count)
        if self._greedy.admit(self._active, self._greedy_budget()):
            return self._step_greedily(M, min(last - self._visits, n_sweeps * len(self._active)))
        # A first sweep drops nothing, and a check in float32 does so for less than a second one.
        for _ in range(1 if self._rough and not self._visits else n_sweeps):
            estimate, mean, bias = self._sweep(M)
            if estimate <= self._goal or self._visits >= last or not len(self._active):
                break
        # The mean over the last sweep is much nearer the optimum than the point where it ended.
        return mean, bias

    def _greedy_budget(self) -> float:
        """Return the work that greedy steps on the active constraints may cost."""
        if self._few:
            return np.inf
        # Under the PSD constraint its own term is the slow part, and better steps save no rounds.
        if self._cone.binding or not self._settled:
            return 0.0
        return max(_SWEEPS_SAVED * self._sweep_work(), self.work)

    def _sweep(self, M: Matrix) -> tuple[float, Matrix, Vector]:
        """Visit each active constraint once; return the gap seen, and the mean M and bias."""
        order = self._sweeper.order(self._active, self._random)
        state = self._state()
        kept, mean, bias = self._sweeper.sweep(
            M, order, self._settings(_SHRINK_MARGIN * self._violation), state
        )
        self._bias += self._penalty * state.imbalance
        self._settled = bool(np.isfinite(self._violation) and kept.mean() >= _SETTLED_SHARE)
        self._count(len(order), self._sweep_work(), state)
        self._active = order[kept]
        return state.totals[0], mean, bias

    def _step_greedily(self, M: Matrix, most_steps: int) -> tuple[Matrix, Vector]:
        # Such steps cost little beside a check, so they go all the way unless the PSD term lags.
        goal = self._goal if self._cone.binding else min(self._goal, self._enough)
        state = self._state()
        greedy = self._greedy
        n_steps = greedy.descend(M, state, goal, most_steps)
        self._count(n_steps, greedy.work + _handover.CALL_WORK, state)
        greedy.work = 0.0
        return M.astype(np.float64), self._bias.copy()

    def _count(self, n_steps: int, work: float, state: SweepState) -> None:
        _, squares, n_violations = state.totals
        self._violation = math.sqrt(squares / max(n_violations, 1))
        self._visits, self.work = self._visits + n_steps, self.work + work

    def _sweep_work(self) -> float:
        return float(len(self._active) * self._sweeper.step_work + _handover.CALL_WORK)

    def _settings(self, margin: float) -> StepSettings:
        reach = 1 / self._quadratic.curvature
        return StepSettings(*self._box, reach, self._penalty, self._floor, margin)

    def _state(self) -> SweepState:
        imbalance = np.resize(self._problem.operator.bias_adjoint(self._dual), len(self._bias))
        return SweepState(self._dual, self._bias, imbalance, np.zeros(3))

    def _unsettled(self, scores: Vector) -> Indices:
        upper, curvature = self._box
        costs = self._problem.costs
        forces = self._problem.targets - scores - curvature * self._dual / costs
        at_bound = np.where(forces < 0, self._dual == 0, self._dual == upper * costs)
        settled = at_bound & (np.abs(forces) > _SHRINK_MARGIN * self._violation * self._lengths)
        return np.flatnonzero(~settled) if not settled.all() else np.arange(len(scores))


class _ConeTerm:
    """The PSD matrix that the constraint ``M ⪰ 0`` adds to ``prior + Σ α A``."""

    def __init__(self, free: Matrix, constrained: bool) -> None:
        self.binding = constrained
        self.shift = self._last = positive_part(-free) if constrained else np.zeros_like(free)
        self._rounds = 0
        self._bound = -np.inf

    def update(self, exact: Matrix, bound: float) -> None:
        """Move towards ``exact``, which is the term that suits the round's mean multipliers."""
        # Nesterov's momentum, which starts afresh whenever the dual falls.
        self._rounds = self._rounds + 1 if bound > self._bound else 1
        self.shift = exact + (self._rounds - 1) / (self._rounds + 2) * (exact - self._last)
        self._last = exact
        self._bound = bound
