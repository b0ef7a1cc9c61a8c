"""Dual coordinate descent, for a Frobenius regularizer with a hinge-like loss.

M is kept equal to ``prior + Σ α A``. One step maximises the dual in one multiplier. Each sweep is
in a new random order, and drops the constraints that rest firmly at a bound. Two couplings remain:

- the doublets' ``Σ α h = 0`` is met by the method of multipliers, whose multiplier is the bias;
- the PSD constraint adds a PSD matrix to M, which is re-estimated, with momentum, between rounds.

It stops when the proven gap is within ``tol``. Where it crawls, on badly scaled data or at a large
C, and ``"auto"`` chose it, it hands over to a solver that does not mind those.
"""

import numpy as np

from kcml_framework.extend import (
    Answer,
    Indices,
    Matrix,
    Monitor,
    Problem,
    Solver,
    Vector,
    blocks,
    gap_divisor,
    positive_part,
    psd_factor,
    symmetric_part,
)
from kcml_plugins.solvers import _handover, _needs, _quasi_newton
from kcml_plugins.solvers._sweep import sweep

# The weight on (Σ α h)², relative to a typical constraint's own curvature.
_BIAS_PENALTY = 0.1
# A constraint is dropped when it is inside its bound by this many typical violations.
_SHRINK_MARGIN = 0.25
# A round ends when its running estimate of the gap has fallen by this factor...
_ROUND_REDUCTION = 0.1
# ...or after this many passes over all constraints, or sweeps; fewer if the PSD term is waiting.
_ROUND_PASSES = 4
_ROUND_SWEEPS = 16
_CONSTRAINED_SWEEPS = 4
# float32 doubles the speed, and its rounding is harmless at this tol and this spread of sizes.
_SINGLE_TOL = 1e-4
_SINGLE_SPREAD = 1e5
# Arithmetic between two chances to hear Ctrl-C.
_WORK_PER_CALL = 4e9
# With this many terms for each row, L-BFGS, whose products share the rows among constraints, is
# faster if the loss is smooth or if there are this many features.
_MANY_FEATURES = 64
_MANY_TERMS_PER_ROW = 40


class DualCD(Solver):
    """Dual coordinate descent: the fastest solver for doublet-SVM, triplet-SVM and their kin."""

    def refusal(self, problem: Problem) -> str | None:
        return _needs.frobenius(problem) or _needs.box(problem)

    def priority(self, problem: Problem) -> float:
        crowded = problem.operator.terms.size > _MANY_TERMS_PER_ROW * len(problem.X)
        smooth = problem.loss.offers("box") and problem.loss.box().curvature > 0
        many_features = problem.n_features > _MANY_FEATURES
        slow = (crowded and (smooth or many_features)) or problem.operator.on_device
        return 20.0 if slow else 50.0

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        monitor = Monitor(problem, tol, max_iter)
        descent = _Descent(monitor, start)
        while not monitor.done:
            descent.run_round()
            if monitor.done or not self.may_hand_over:
                continue
            _handover.to_interior_point(monitor, "dual_cd", descent.work)
            if not monitor.done and _handover.is_crawling(monitor):
                monitor.hand_over(_quasi_newton.name_for(problem))
                _quasi_newton.minimise(monitor, monitor.answer(), may_hand_over=True)
                break
        return monitor.answer()


class _Descent:
    def __init__(self, monitor: Monitor, start: Answer | None) -> None:
        problem = monitor.problem
        assert problem.quadratic is not None
        operator, size = problem.operator, problem.n_features
        self._monitor, self._problem, self._quadratic = monitor, problem, problem.quadratic
        self._random = np.random.default_rng(0)
        upper, curvature = problem.loss.box()
        norms = operator.squared_norms / self._quadratic.curvature
        typical = float(np.median(norms[norms > 0])) if norms.any() else 1.0
        self._penalty = _BIAS_PENALTY * typical if operator.n_biases else 0.0
        self._table: Matrix = np.column_stack(
            [problem.targets, problem.costs, norms, operator.signs, operator.groups]
        )
        self._ends = operator.pairs[operator.terms]
        self._box = (float(upper), float(curvature))
        self._single = monitor.tol >= _SINGLE_TOL and (
            1 / _SINGLE_SPREAD < typical < _SINGLE_SPREAD and norms.max() < _SINGLE_SPREAD * typical
        )
        self._X: Matrix = problem.X.astype(np.float32) if self._single else problem.X
        self._dual, self._bias = np.zeros(len(norms)), np.zeros(max(operator.n_biases, 1))
        self._H: Matrix = np.zeros((size, size))
        if start is not None and start.dual is not None:
            self._dual = np.clip(start.dual, 0.0, upper * problem.costs)
            self._bias[: operator.n_biases] = start.bias
            self._H = operator.adjoint(self._dual)
        self._cone = _ConeTerm(self._quadratic.maximiser(self._H), problem.constrained)
        self._active: Indices = np.arange(len(norms))
        if start is not None and start.dual is None:
            self._begin_near(start)
        self._violation, self._goal = np.inf, 0.1 * problem.reference
        self._visits = 0
        self._step_work = operator.terms.shape[1] * (4 * size**2 + 4000)
        #: Arithmetic done so far, in floating-point operations.
        self.work = 0.0

    def _begin_near(self, start: Answer) -> None:
        """Use an M that brings no multipliers: as a point to beat, and to pick the constraints."""
        problem = self._problem
        M = problem.space.projected(start.M) if problem.constrained else start.M
        self._bias[: problem.operator.n_biases] = start.bias
        scores = problem.operator.scores(M, start.bias)
        self._monitor.offer(M, start.bias, self._dual, scores)
        near = scores < problem.targets + np.abs(problem.targets)
        self._active = np.flatnonzero(near) if near.any() else self._active

    def run_round(self) -> None:
        """Sweep the active constraints a few times, then check all of them."""
        problem, monitor, operator = self._problem, self._monitor, self._problem.operator
        M = (self._quadratic.maximiser(self._H) + self._cone.shift).astype(self._X.dtype)
        last = min(
            self._visits + _ROUND_PASSES * len(self._dual), monitor.max_iter * len(self._dual)
        )
        for _ in range(_CONSTRAINED_SWEEPS if self._cone.binding else _ROUND_SWEEPS):
            estimate, mean, bias = self._sweep(M)
            if estimate <= self._goal or self._visits >= last or not len(self._active):
                break
        monitor.n_iter = max(-(-self._visits // len(self._dual)), monitor.n_iter + 1)
        self._H = operator.adjoint(self._dual)
        # The mean over the last sweep is much nearer the optimum than the point where it ended.
        mean, bias = symmetric_part(mean), bias[: operator.n_biases]
        if problem.constrained:
            L = psd_factor(mean - self._cone.shift)
            mean, scores = L.T @ L, operator.factor_scores(L, bias)
        else:
            scores = operator.scores(mean, bias)
        objective, bound = monitor.observe(mean, bias, self._dual, scores, H=self._H)
        assert bound is not None
        if not monitor.done:
            self._cone.update(self._quadratic.maximiser(self._H), bound)
            enough = 0.5 * monitor.tol * gap_divisor(problem, objective)
            self._goal = max(_ROUND_REDUCTION * (objective - bound), min(enough, self._goal / 2))
            self._active = self._unsettled(scores)
            self.work += _handover.product_work(problem)

    def _sweep(self, M: Matrix) -> tuple[float, Matrix, Vector]:
        """Visit each active constraint once; return the gap seen, and the mean M and bias."""
        operator, order = self._problem.operator, self._random.permutation(self._active)
        imbalance = np.resize(operator.bias_adjoint(self._dual), len(self._bias))
        state = (M, self._dual, self._bias, imbalance)
        settings = (*self._box, 1 / self._quadratic.curvature, self._penalty, self._margin())
        kept, totals = np.empty(len(order), bool), np.zeros(4)
        sums = (np.zeros(M.shape), np.zeros(len(self._bias)), totals)
        for block in blocks(len(order), int(_WORK_PER_CALL / self._step_work)):
            data = (self._X, self._ends, operator.coefficients, self._table)
            sweep(data, state, settings, order[block], kept[block], sums)
        estimate, squares, n_moved, n_sums = totals
        self._bias += self._penalty * imbalance
        self._violation = np.sqrt(squares / max(n_moved, 1))
        self._active = order[kept]
        self._visits += len(order)
        self.work += len(order) * self._step_work + _handover.CALL_WORK
        return estimate, sums[0] / n_sums, sums[1] / n_sums

    def _margin(self) -> float:
        return float(_SHRINK_MARGIN * self._violation)

    def _unsettled(self, scores: Vector) -> Indices:
        (upper, curvature), costs = self._box, self._problem.costs
        forces = self._problem.targets - scores - curvature * self._dual / costs
        settled = np.where(forces < 0, self._dual == 0, self._dual == upper * costs) & (
            np.abs(forces) > self._margin()
        )
        return np.flatnonzero(~settled) if not settled.all() else np.arange(len(scores))


class _ConeTerm:
    """The PSD matrix that the constraint ``M ⪰ 0`` adds to ``prior + Σ α A``."""

    def __init__(self, free: Matrix, constrained: bool) -> None:
        self.binding = constrained
        self.shift = self._last = positive_part(-free) if constrained else np.zeros_like(free)
        self._rounds, self._bound = 0, -np.inf

    def update(self, free: Matrix, bound: float) -> None:
        if self.binding:
            # Nesterov's momentum, which starts afresh whenever the dual falls.
            self._rounds = self._rounds + 1 if bound > self._bound else 1
            exact = positive_part(-free)
            self.shift = exact + (self._rounds - 1) / (self._rounds + 2) * (exact - self._last)
            self._last, self._bound = exact, bound
