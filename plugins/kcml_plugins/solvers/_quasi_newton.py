"""The outer loop of the two L-BFGS solvers: the method of multipliers.

Each round smooths the problem's kinks, chooses coordinates that suit its curvature, runs L-BFGS,
and moves the multipliers. If most of the remaining error comes from smoothing, the smoothing
narrows; otherwise the rounds lengthen. On a device a whole round stays there, and only
its last point comes to the host, to be scored in float64.

It stops when the proven gap is within ``tol``. Where the parts give no gap, it stops when, for two
rounds running, the smoothing error, the round's progress and the gain predicted for a further
(projected) gradient step add up to less than a twentieth of ``tol``, relative to the objective.
Over smooth lists one such round is enough, if its last step promised next to nothing.
If a part has a kink, the slope must also be small whatever the curvature. A problem that is not
convex has no optimum to be near, and stops after one round that gains less than ``tol`` for
every ten steps or, if its loss is not convex, at the first step that does.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.extend import Answer, Matrix, Monitor, Problem, Vector, namespace, tolerances
from kcml_framework.model.certificate import is_separable, lower_bound, stationary_divisor
from kcml_framework.model.moving import moved
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.model.solver import UnboundedError
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.arrays import positive_or, typical_size
from kcml_plugins.solvers import _handover
from kcml_plugins.solvers._curvature import CurvatureModel, curvature_of
from kcml_plugins.solvers._descent import Descent, Sample, descend
from kcml_plugins.solvers._preconditioners import Preconditioner
from kcml_plugins.solvers._smooth_loss import SmoothLoss, SmoothReducedLoss
from kcml_plugins.solvers._smooth_penalty import SmoothPenalty

# The first smoothing width, in typical targets; the most that it is where a convex problem starts
# with multipliers; and the factor by which it narrows.
_FIRST_WIDTH = 0.5
_WARM_WIDTH = 0.25
_NARROWING = 0.5
_NARROWEST = 1e-6
_FIRST_STEPS = 10
_MOST_STEPS = 300
_LENGTHENING = 1.4
_STATIONARY_SHARE = 0.05
# If a descent stopped for lack of gain but is not stationary, its least gain shrinks by this
# factor.
_TIGHTENING = 0.1
# The linear gain is for a move as long as M, so near the optimum only this share of it counts.
_LINEAR_SHARE = 1e-3
# Multipliers at the cap of a loss can cycle, and a round then gains little but what their last move
# lost. So this share of the gain counts, where a round ends above the best objective.
_CYCLING_SHARE = 0.3
# After this many rounds that improve neither objective nor bound, rounding limits the accuracy.
_IDLE_ROUNDS = 12
# Multiples of the typical target at which a start may put the typical distance.
_START_SIZES = (0.25, 1.0, 4.0, 16.0)
# The loss's curvature is measured over at least this share of a typical target. Where the loss is
# straight or flat now it may not be after a step, so shares of its slope and of the mean are added.
_CURVATURE_REACH = 0.1
_SLOPE_SHARE = 0.05
_MEAN_SHARE = 1e-4
# A root is infinitely steep on the cone's edge, so a projected step goes this share of the way.
_INSIDE_CONE = 0.99
# A point is multiplied by this to see whether the objective falls without limit.
_FAR_ALONG_RAY = 1e14
# Random signs repeat after this many, a prime that lines up with no length of list.
_SIGNS = 10_007
# Steps are taken in float32 on a device, or if the products are heavy and tol is loose, for as long
# as the error is below this share of a round's gain.
_FLOAT32_SHARE = 1e-3


# A loss, or an entry of M, of this size means that the point lies outside the domain.
_HUGE = 1e100
# An M that ends a round this near that size follows a loss that falls for ever, however slowly.
_RUNAWAY = 1e90


class _Iterate(NamedTuple):
    M: Matrix
    L: Matrix | None
    bias: Vector
    scores: Vector
    #: The smoothed penalty and loss, the multipliers α, ``Σ α A``, and the gradient in M.
    penalty: float
    loss: float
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
    rounds = _Rounds(monitor, start)
    idle = 0
    best = (np.inf, np.inf)
    while True:
        rounds.run()
        state = (monitor.objective, monitor.gap or 0.0)
        idle = 0 if state != best else idle + 1
        best = state
        stuck = idle >= _IDLE_ROUNDS or monitor.stalled
        if monitor.done or rounds.separated:
            return
        slow = stuck or monitor.n_iter > monitor.max_iter / 2 > _MOST_STEPS
        name = name_for(monitor.problem)
        ended = may_hand_over and _handover.to_interior_point(monitor, name, rounds.work, slow)
        if ended or stuck:
            return


class _Rounds:
    def __init__(self, monitor: Monitor, start: Answer | None) -> None:
        self._monitor = monitor
        self._problem = monitor.problem
        problem = monitor.problem
        self._operator = problem.operator.placed()
        self._send = partial(moved, send=self._operator.send)
        # A list's targets are no distances; its scores are exponents, whose unit is 1.
        self._unit = 1.0 if problem.over_lists else float(np.median(np.abs(problem.targets))) or 1.0
        warm = start is not None and start.dual is not None
        widest = _WARM_WIDTH if warm and problem.convex else _FIRST_WIDTH
        width = min(widest, 8 * np.sqrt(monitor.tol)) if warm else widest
        smoothed = SmoothReducedLoss if problem.reducer else SmoothLoss
        self._loss = smoothed(problem, start, width * self._unit)
        self._penalty = SmoothPenalty(problem, self._operator.send)
        self._softness = 1.0
        self._steps = float(_FIRST_STEPS)
        self._stationary_rounds = 0
        self._curvature = curvature_of(problem, self._operator, self._penalty)
        M, bias, scores = _first_point(problem, self._operator, self._curvature, start, self._unit)
        if problem.nonconvex_parts and start is not None:
            monitor.offer(M, bias, problem.multipliers(scores), scores)
        self._M, self._bias, self._scores = map(self._send, (M, bias, scores))
        self._is_strict = problem.space.linear and not problem.nonconvex
        self.work = 0.0
        self.separated = False
        self._gain_share = 1.0
        heavy = (
            _handover.product_work(problem) > _handover.FLOAT32_WORK
            and monitor.tol >= tolerances.FLOAT32_TOL
        )
        self._stepper = self._operator.rough() if heavy or self._operator.send else self._operator
        if not (self._curvature.needs_measuring or self._loss.kinked):
            # A new round would only lose what L-BFGS has learned of the curvature.
            self._steps = float(_MOST_STEPS)

    def run(self) -> None:
        """Run one round."""
        self._placed_loss = self._loss.placed(self._operator.send)
        bias_scales = self._bias
        if self._curvature.needs_measuring or self._operator.n_biases:
            weights, bias_scales = map(self._send, self._loss_curvature())
            self._curvature.measure(self._M, weights, self._softness)
        first = self._evaluate(self._stepper, self._M, None, self._bias, self._scores)
        if first is None:
            self._monitor.n_iter += 1
            return
        if self._is_on_plateau(first):
            self._monitor.n_iter += 1
            self._review(first, 0.0, exhausted=True)
            return
        point, gain = self._step_in_cone(first)
        preconditioner = self._curvature.preconditioner(point.M, point.gradient)
        point = point._replace(L=preconditioner.point(preconditioner.origin)[1])
        end, n_steps, exhausted = self._descend(preconditioner, point, bias_scales)
        self._monitor.n_iter += max(n_steps, 1)
        point, trusted = self._exactly(end.details, point, first.value)
        self._M, self._bias, self._scores = point.M, point.bias, point.scores
        progress, exhausted = (first.value - point.value, exhausted) if trusted else (np.inf, False)
        rounds_before = self._stationary_rounds
        if self._is_strict:
            self._review(point, progress + gain + float(end.gradient @ end.gradient) / 2, exhausted)
        elif not self._problem.nonconvex:
            self._review(point, progress / max(n_steps / _FIRST_STEPS, 1), exhausted=True)
        else:
            self._review(point, 0.0 if exhausted else np.inf, exhausted)
        if not trusted:
            # A round that rounding cut short is no evidence either way.
            self._stationary_rounds = rounds_before

    def _is_on_plateau(self, point: _Iterate) -> bool:
        """Whether a capped loss is flat here, so that a step would only magnify rounding."""
        if not (self._is_strict and self._problem.nonconvex_parts) or point.dual.any():
            return False
        step = self._curvature.projected_step(point.M, point.gradient)
        return step is not None and step[1] <= tolerances.NEGLIGIBLE * abs(point.value)

    def _evaluate(
        self,
        operator: ConstraintOperator,
        M: Matrix,
        L: Matrix | None,
        bias: Vector,
        scores: Vector | None = None,
    ) -> _Iterate | None:
        """Evaluate M, whose factor or scores may be known; None if it is outside the domain."""
        size = math.prod(M.shape)
        self.work += _handover.product_work(self._problem) + 12 * size * math.isqrt(size)
        penalty, slope = self._penalty(M) if abs(M).max() < _HUGE else (np.inf, M)
        if not math.isfinite(penalty):
            return None
        if scores is None:
            scores = operator.scores(M, bias) if L is None else operator.factor_scores(L, bias)
        overflowed = operator is not self._operator and not math.isfinite(scores.sum())
        loss, dual = (np.inf, scores) if overflowed else self._placed_loss(scores)
        if not loss < _HUGE:
            return None
        H = operator.adjoint(dual, M)
        return _Iterate(M, L, bias, scores, penalty, loss, dual, H, slope - H)

    def _exactly(self, end: _Iterate, start: _Iterate, before: float) -> tuple[_Iterate, bool]:
        """Score a descent's end in float64, and give up float32 once its rounding shows."""
        if self._stepper is self._operator:
            return end, True
        point = self._evaluate(self._operator, end.M, end.L, end.bias) or start
        trusted = abs(point.value - end.value) < _FLOAT32_SHARE * (before - point.value)
        if not trusted:
            self._stepper = self._operator
        return point, trusted

    def _loss_curvature(self) -> tuple[Vector, Vector]:
        """Return the weights of the pairs whose scatter is S, and the scale of each bias."""
        problem = self._problem
        operator = problem.operator
        scores = from_tensor(self._scores)
        reach: Any = max(self._loss.width, _CURVATURE_REACH * self._unit)
        nudges = reach
        away = np.abs(problem.targets.ravel() - scores) + self._unit
        if problem.over_lists or problem.reducer:
            # Moving all of a list's scores together may change nothing.
            nudges = np.resize(
                np.random.default_rng(0).choice([-reach, reach], _SIGNS), len(scores)
            )
        if problem.loss.takes_roots:
            # A root has no unit, and is infinitely steep at a pair that no step will move.
            away = np.where(scores < 0, -scores - scores.mean(), np.inf)
            reach = _CURVATURE_REACH * away
            nudges = _CURVATURE_REACH * np.sign(nudges) * scores
        dual = self._loss(scores)[1]
        curvatures = np.abs(dual - self._loss(scores + nudges)[1]) / reach
        curvatures += _SLOPE_SHARE * np.abs(dual) / away
        curvatures += _MEAN_SHARE * (curvatures.mean() or problem.C / self._unit)
        weights = operator.pair_weights(curvatures)
        totals = operator.bias_adjoint(curvatures * operator.signs)
        return weights * np.sqrt(2 / weights.sum()), 1 / np.sqrt(positive_or(totals, 1.0))

    def _step_in_cone(self, point: _Iterate) -> tuple[_Iterate, float]:
        """Take a projected step in M, since a factor that has lost rank cannot regain it."""
        step = self._curvature.projected_step(point.M, point.gradient)
        if step is None:
            return point, 0.0
        change, gain = step
        if gain < self._least_gain(point):
            return point, gain
        slope = self._stepper.scores(change)
        longest = _INSIDE_CONE if self._problem.loss.takes_roots else 1.0
        for length in (longest * 0.25**power for power in range(8)):
            M = point.M + length * change
            scores = point.scores + length * slope
            if self._penalty(M)[0] + self._placed_loss(scores)[0] < point.value:
                return self._evaluate(self._stepper, M, None, point.bias, scores) or point, gain
        return point, gain

    def _descend(
        self, preconditioner: Preconditioner, first: _Iterate, bias_scales: Vector
    ) -> Descent[_Iterate]:
        """Run L-BFGS on the preconditioner's coordinates and the scaled biases."""
        monitor = self._monitor
        size = len(preconditioner.origin)
        xp = namespace(first.M)

        def sample(position: Vector, point: _Iterate) -> Sample[_Iterate]:
            slopes = preconditioner.pull_back(point.gradient, position[:size], point.L)
            gradient = xp.hstack([slopes, -self._operator.bias_adjoint(point.dual) * bias_scales])
            return Sample(position, point.value, gradient, point)

        def function(position: Vector) -> Sample[_Iterate] | None:
            bias = first.bias + position[size:] * bias_scales
            point = self._evaluate(self._stepper, *preconditioner.point(position[:size]), bias)
            return point and sample(position, point)

        start = sample(xp.hstack([preconditioner.origin, 0 * bias_scales]), first)
        allowed = min(int(self._steps), monitor.max_iter - monitor.n_iter)
        rough = self._stepper is not self._operator
        return descend(function, start, allowed, 2 * monitor.floor, self._least_gain(first), rough)

    def _least_gain(self, point: _Iterate) -> float:
        """Return the gain below which a step is not worth its cost. A proof needs every step."""
        problem = self._problem
        monitor = self._monitor
        enough = monitor.tol * stationary_divisor(problem, point.value)
        if problem.nonconvex:
            # Such a loss can go on gaining in bursts long after the gains mean anything.
            return enough
        smooth = problem.over_lists and problem.convex and not self._penalty.kinked
        if (
            not smooth
            or monitor.bound
            or lower_bound(problem, from_tensor(point.dual), H=from_tensor(point.H))
        ):
            return -np.inf
        return self._gain_share * _STATIONARY_SHARE * enough / _FIRST_STEPS

    def _review(self, point: _Iterate, unfinished: float, exhausted: bool) -> None:
        """Report the round, move the multipliers, and reduce the largest source of error."""
        problem = self._problem
        monitor = self._monitor
        penalty = self._penalty
        sparse_versions = list(penalty.sparse_versions(point.M))
        penalty.recentre(point.M)
        M, bias, dual, scores, H = map(
            from_tensor, (point.M, point.bias, point.dual, point.scores, point.H)
        )
        if abs(M).max() > _RUNAWAY:
            raise UnboundedError.of(problem)
        self._loss.recentre(scores, dual)
        subgradient = np.array(from_tensor(penalty.centres)) if penalty.kinked else None
        objective, bound = monitor.observe(
            M, bias, dual, scores, H=H, subgradient=subgradient, tangent=self._loss.tangent
        )
        for sparse in sparse_versions:
            sparse = self._curvature.into_cone(sparse) if problem.constrained else sparse
            monitor.offer(sparse, bias, dual)
        # The objective is that of a point inside any set, so its error includes the move there.
        loss = problem.total_loss(scores)
        penalty_error = abs(objective - problem.offset - loss - point.penalty) * bool(
            penalty.kinked
        )
        loss_error = abs(loss - point.loss)
        share = _STATIONARY_SHARE if self._is_strict else 1.0
        enough = share * monitor.tol * stationary_divisor(problem, objective)
        slope = 0.0
        if bound is None and (penalty.kinked or self._loss.kinked):
            # A narrowly rounded kink has a huge curvature, which makes the predicted gain of any
            # slope tiny.
            slope = _LINEAR_SHARE * self._curvature.linear_gain(point.M, point.gradient)
        stationary = max(unfinished + penalty_error + loss_error, slope) <= enough
        if exhausted and not stationary:
            self._gain_share *= _TIGHTENING
        unfinished += slope
        self._stationary_rounds = self._stationary_rounds + 1 if stationary else 0
        monitor.stationary = self._stationary_rounds >= (1 if exhausted else 2)
        if problem.reducer and bound is None and problem.space.quadratic:
            # A reducer flattens the slope so much that the steps alone would take long to show
            # this.
            far = problem.space.scaled(M, _FAR_ALONG_RAY)
            if problem.objective(far, scores=_FAR_ALONG_RAY * scores) < monitor.floor:
                raise UnboundedError.of(problem)
        self.separated = (bound or 0.0) <= 0 and is_separable(problem, M, scores)
        if bound is not None:
            unfinished = point.value + problem.offset - bound
        if not problem.loss.convex and objective > monitor.objective:
            unfinished *= _CYCLING_SHARE
        if loss_error > max(unfinished, penalty_error) and self._loss.kinked:
            self._loss.width = max(_NARROWING * self._loss.width, _NARROWEST * self._unit)
        elif penalty_error > unfinished:
            self._softness = max(_NARROWING * self._softness, _NARROWEST)
        else:
            self._steps = min(_LENGTHENING * self._steps, _MOST_STEPS)
            if slope > max(enough, unfinished / 2):
                self._softness = min(self._softness / _NARROWING, 1.0)


def _first_point(
    problem: Problem,
    placed: ConstraintOperator,
    curvature: CurvatureModel,
    start: Answer | None,
    unit: float,
) -> tuple[Matrix, Vector, Vector]:
    """Return the given start if it is usable, else the best multiple of a likely shape."""
    operator = problem.operator
    space = problem.space
    if start is not None:
        M = space.projected(start.M) if problem.constrained else start.M
        M = problem.feasible(M)
        bias = np.resize(start.bias, operator.n_biases)
        scores = operator.scores(M, bias)
        if problem.objective(M, scores=scores) < _HUGE:
            return M, bias, scores
    best = None
    for candidate in curvature.initial_shapes():
        distances = from_tensor(placed.space.distances(placed.geometry, candidate)).clip(min=0.0)
        shape = from_tensor(candidate)
        typical = typical_size(distances, unit)
        bias = np.full(operator.n_biases, -typical)
        scores = operator.combine(distances, bias)
        # The last size is so small that no loss, however steep, overflows.
        safe = unit / (distances.max() or unit)
        sizes = [size * unit / typical for size in _START_SIZES]
        # Lists have many scores, and cannot overflow.
        few = problem.over_lists and not problem.loss.takes_roots
        for size in sizes[1::2] if few else (1.0, *sizes, safe):
            M = problem.feasible(sized := space.scaled(shape, size))
            own = size * scores if M is sized else operator.scores(M, size * bias)
            value = problem.objective(M, scores=own)
            if best is None or value < best[0]:
                best = (value, M, size * bias, own)
    assert best is not None
    return best[1:]
