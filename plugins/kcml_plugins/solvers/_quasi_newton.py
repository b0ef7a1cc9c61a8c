"""The outer loop of the two L-BFGS solvers: the method of multipliers.

Each round smooths the problem's kinks, chooses coordinates that suit its curvature, runs L-BFGS,
and moves the multipliers. If most of the remaining error comes from smoothing, the smoothing
narrows; otherwise the rounds lengthen.

It stops when the proven gap is within ``tol``. Where the parts give no gap, it stops when, for two
rounds running, the smoothing error, the round's progress and the gain predicted for a further
(projected) gradient step add up to less than a twentieth of ``tol``, relative to the objective.
If a part has a kink, the slope must also be small whatever the curvature.
"""

from typing import NamedTuple

import numpy as np

from kcml_framework import (
    Answer,
    Matrix,
    Monitor,
    Problem,
    Vector,
    gap_divisor,
    is_separable,
    psd_factor,
)
from kcml_plugins.solvers import _handover
from kcml_plugins.solvers._charts import (
    Chart,
    FactorChart,
    SymmetricChart,
    linear_gain,
    projected_step,
    whitening,
)
from kcml_plugins.solvers._descent import Sample, descend
from kcml_plugins.solvers._smoothing import SmoothLoss, SmoothPenalty

# The first smoothing width, in typical targets, and the factor by which it narrows.
_FIRST_WIDTH = 0.5
_NARROWING = 0.5
_NARROWEST = 1e-6
_FIRST_STEPS = 10
_MOST_STEPS = 300
_LENGTHENING = 1.4
_STATIONARY_SHARE = 0.05
# The linear gain overstates what is left by far, since near the optimum the way to it is short.
_LINEAR_SHARE = 1e-3
# After this many rounds that improve neither objective nor bound, rounding has won.
_IDLE_ROUNDS = 12
# Multiples of the typical target at which a start may put the typical distance.
_START_SIZES = (0.25, 1.0, 4.0, 16.0)


class _Point(NamedTuple):
    M: Matrix
    L: Matrix | None
    bias: Vector
    scores: Vector
    #: The smoothed loss and penalty, the multipliers and their adjoint, and the gradient in M.
    loss: float
    penalty: float
    dual: Vector
    H: Matrix
    gradient: Matrix

    @property
    def value(self) -> float:
        return self.loss + self.penalty


def name_for(problem: Problem) -> str:
    """Return the name of the solver that runs this algorithm on this problem."""
    return "factored" if problem.constrained else "lbfgs"


def minimise(monitor: Monitor, start: Answer | None, may_hand_over: bool) -> None:
    """Run rounds until the monitor is satisfied, or no more progress is possible."""
    rounds, idle, best = _Rounds(monitor, start), 0, (np.inf, np.inf)
    while True:
        rounds.run()
        state = (monitor.objective, monitor.gap or 0.0)
        idle, best = 0 if state != best else idle + 1, state
        stuck = idle >= _IDLE_ROUNDS
        if monitor.done or rounds.separated:
            return
        crawling = stuck or monitor.n_iter > monitor.max_iter / 2 > _MOST_STEPS
        name = name_for(monitor.problem)
        if (
            may_hand_over and _handover.to_interior_point(monitor, name, rounds.work, crawling)
        ) or stuck:
            return


class _Rounds:
    def __init__(self, monitor: Monitor, start: Answer | None) -> None:
        self._monitor, self._problem = monitor, monitor.problem
        problem, self._operator = monitor.problem, monitor.problem.operator
        self._unit = float(np.median(np.abs(problem.targets))) or 1.0
        warm = start is not None and start.dual is not None
        width = min(_FIRST_WIDTH, 8 * np.sqrt(monitor.tol)) if warm else _FIRST_WIDTH
        self._loss = SmoothLoss(problem, start.dual if start else None, width * self._unit)
        self._penalty, self._softness = SmoothPenalty(problem), 1.0
        self._steps, self._calm_rounds = float(_FIRST_STEPS), 0
        self._M, self._bias, self._scores = _first_point(problem, start, self._unit)
        self.work, self.separated = 0.0, False

    def run(self) -> None:
        """Run one round."""
        problem, monitor = self._problem, self._monitor
        S, bias_scales = self._loss_curvature()
        if self._penalty.kinked:
            self._penalty.step = self._softness / (float(np.mean(np.diag(S))) ** 2 or 1.0)
        K = self._penalty.curvature(self._M)
        first = point = self._evaluate(self._M, None, self._bias, self._scores)
        if first is None or point is None:
            monitor.n_iter += 1
            return
        chart: Chart
        if problem.constrained:
            point, gain = self._step_in_cone(point, K + S)
            chart = FactorChart(point.M, K, S, point.gradient)
            point = point._replace(L=chart.point(chart.origin)[1])
        else:
            chart, gain = SymmetricChart(point.M, K, S), 0.0
        point, slope = self._descend(chart, point, bias_scales)
        self._M, self._bias, self._scores = point.M, point.bias, point.scores
        self._review(point, S, first.value - point.value + gain + slope)

    def _evaluate(
        self, M: Matrix, L: Matrix | None, bias: Vector, scores: Vector | None = None
    ) -> _Point | None:
        self.work += _handover.product_work(self._problem) + 12 * len(M) ** 3
        penalty, slope = self._penalty(M) if np.abs(M).max() < 1e100 else (np.inf, M)
        if not np.isfinite(penalty):
            return None
        if scores is None:
            operator = self._operator
            scores = operator.scores(M, bias) if L is None else operator.factor_scores(L, bias)
        loss, dual = self._loss(scores)
        if not loss < 1e100:
            return None
        H = self._operator.adjoint(dual)
        return _Point(M, L, bias, scores, loss, penalty, dual, H, slope - H)

    def _loss_curvature(self) -> tuple[Matrix, Vector]:
        """Return S, as the charts define it, and the scale of each bias."""
        problem, operator, scores = self._problem, self._operator, self._scores
        nudge = max(self._loss.width, 0.1 * self._unit)
        dual = self._loss(scores)[1]
        curvatures = np.abs(dual - self._loss(scores + nudge)[1]) / nudge
        # Where the loss is straight or flat now, it may not be after a step.
        curvatures += 0.05 * np.abs(dual) / (np.abs(problem.targets - scores) + self._unit)
        curvatures += 1e-4 * curvatures.mean() or 1e-4 * problem.C / self._unit
        weights = operator.pair_weights(curvatures)
        S = operator.geometry.scatter(weights) * np.sqrt(2 / weights.sum())
        totals = operator.bias_adjoint(curvatures * operator.signs)
        return S, 1 / np.sqrt(np.where(totals > 0, totals, 1.0))

    def _step_in_cone(self, point: _Point, curvature: Matrix) -> tuple[_Point, float]:
        """Take a projected step in M, since a factor that has lost rank cannot regain it."""
        change, gain = projected_step(point.M, curvature, point.gradient)
        slope = self._operator.scores(change)
        for length in 0.25 ** np.arange(8):
            M, scores = point.M + length * change, point.scores + length * slope
            if self._penalty(M)[0] + self._loss(scores)[0] < point.value:
                return self._evaluate(M, None, point.bias, scores) or point, gain
        return point, gain

    def _descend(self, chart: Chart, first: _Point, bias_scales: Vector) -> tuple[_Point, float]:
        """Run L-BFGS; return where it ended, and the gain that the gradient there predicts."""
        monitor, size = self._monitor, len(chart.origin)

        def sample(position: Vector, point: _Point) -> Sample[_Point]:
            bias_gradient = -self._operator.bias_adjoint(point.dual) * bias_scales
            gradient = np.concatenate([chart.pull_back(point.gradient, point.L), bias_gradient])
            return Sample(position, point.value, gradient, point)

        def function(position: Vector) -> Sample[_Point] | None:
            bias = first.bias + position[size:] * bias_scales
            point = self._evaluate(*chart.point(position[:size]), bias)
            return point and sample(position, point)

        start = sample(np.concatenate([chart.origin, 0 * bias_scales]), first)
        allowed = min(int(self._steps), monitor.max_iter - monitor.n_iter)
        end, n_steps = descend(function, start, allowed, 2 * monitor.floor)
        monitor.n_iter += max(n_steps, 1)
        return end.details, float(end.gradient @ end.gradient) / 2

    def _review(self, point: _Point, S: Matrix, unfinished: float) -> None:
        """Report the round, move the multipliers, and attack the largest source of error."""
        problem, monitor, penalty = self._problem, self._monitor, self._penalty
        sparse_versions = list(penalty.sparse_versions(point.M))
        penalty.recentre(point.M)
        self._loss.recentre(point.dual)
        subgradient = penalty.centres[0].copy() if len(penalty.kinked) == 1 else None
        objective, bound = monitor.observe(
            point.M, point.bias, point.dual, point.scores, H=point.H, subgradient=subgradient
        )
        for sparse in sparse_versions:
            if problem.constrained:
                sparse -= min(np.linalg.eigvalsh(sparse)[0], 0.0) * np.diag(sparse.any(axis=0))
            monitor.offer(sparse, point.bias, point.dual)
        penalty_error = abs(problem.penalty(point.M) - point.penalty) if penalty.kinked else 0.0
        loss_error = abs(objective - problem.offset - problem.penalty(point.M) - point.loss)
        enough = _STATIONARY_SHARE * monitor.tol * gap_divisor(problem, objective)
        calm = unfinished + penalty_error + loss_error <= enough
        if calm and bound is None and (penalty.kinked or self._loss.kinked):
            # A narrowly rounded kink has a huge curvature, which makes any slope look spent.
            gain = linear_gain(point.M, S, point.gradient, problem.constrained)
            calm, unfinished = _LINEAR_SHARE * gain <= enough, unfinished + _LINEAR_SHARE * gain
        self._calm_rounds = self._calm_rounds + 1 if calm else 0
        monitor.stationary = self._calm_rounds >= 2
        self.separated = bound is None and is_separable(problem, point.M, point.scores)
        if bound is not None:
            unfinished = point.value + problem.offset - bound
        if loss_error > max(unfinished, penalty_error) and self._loss.kinked:
            self._loss.width = max(_NARROWING * self._loss.width, _NARROWEST * self._unit)
        elif penalty_error > unfinished:
            self._softness = max(_NARROWING * self._softness, _NARROWEST)
        else:
            self._steps = min(_LENGTHENING * self._steps, _MOST_STEPS)


def _first_point(
    problem: Problem, start: Answer | None, unit: float
) -> tuple[Matrix, Vector, Vector]:
    """Return the given start if it is usable, else the best multiple of I or of the whitening."""
    operator = problem.operator
    if start is not None:
        factor = psd_factor(start.M)
        M = factor.T @ factor if problem.constrained else start.M
        bias = np.resize(start.bias, operator.n_biases)
        scores = operator.scores(M, bias)
        if problem.objective(M, scores=scores) < 1e100:
            return M, bias, scores
    whiten, _ = whitening(operator.geometry.scatter(np.ones(len(operator.pairs))))
    best = None
    for L in (np.eye(problem.n_features), whiten.T):
        distances = operator.geometry.factor_distances(L)
        typical = float(np.median(distances[distances > 0])) if distances.any() else unit
        bias = np.full(operator.n_biases, -typical)
        shape, scores = L.T @ L, operator.G @ distances + operator.bias_scores(bias)
        # The last size is so small that no loss, however steep, overflows.
        safe = unit / (distances.max() or unit)
        for size in (1.0, *(size * unit / typical for size in _START_SIZES), safe):
            value = problem.objective(size * shape, scores=size * scores)
            if best is None or value < best[0]:
                best = (value, size * shape, size * bias, size * scores)
    assert best is not None
    return best[1:]
