"""When a first-order solver gives up. Work is counted, not timed, so that fits are repeatable."""

import numpy as np

from kcml_framework.extend import Monitor, Problem
from kcml_plugins.solvers import interior_point

#: What a step in Python costs, in floating-point operations that take as long.
CALL_WORK = 3e6
#: Products of this much work are worth taking in float32.
FLOAT32_WORK = 1e9
# One pass costs this much for each row and parameter, for each pair and feature, and for each
# score; and this many steps in Python.
_ROW_WORK = 4
_GATHER_WORK = 120
_SCORE_WORK = 600
_CALLS = 4
# A step on a device takes as long as this many, and this many steps are usual there.
_DEVICE_CALLS = 30
_DEVICE_PATIENCE = 300
# The first passes say little of the rate.
_FIRST_PASSES = 4
# After this many passes a solver counts as slow, whatever they cost.
_PATIENCE = 1000
# Under the PSD constraint a whole solve on a factor costs about as much as this many passes,
# whatever the tails. Where dual_cd is fast, a fifth of them show it.
_FACTORED_PASSES = 25
# A slow solver still does not hand over to one that would take hours.
_MOST_WORK = 2e13


def product_work(problem: Problem) -> float:
    """Estimate the work of computing all scores and one adjoint."""
    operator = problem.operator
    size = problem.n_features
    rows = min(len(problem.X), 2 * operator.n_pairs)
    return float(
        _ROW_WORK * rows * int(np.prod(problem.space.shape))
        + _GATHER_WORK * operator.n_pairs * size
        + _SCORE_WORK * operator.n_scores
        + _CALLS * CALL_WORK
    )


def is_slow(monitor: Monitor) -> bool:
    """Say whether L-BFGS is likely to finish sooner than further passes of ``dual_cd``."""
    passes = monitor.n_iter
    judged = _FACTORED_PASSES / 5 <= passes <= monitor.max_iter - 2 * _FACTORED_PASSES
    if judged and monitor.problem.constrained and passes * _growth(monitor) > _FACTORED_PASSES:
        return True
    return passes >= _PATIENCE


def _growth(monitor: Monitor) -> float:
    """Return the whole work over that so far, at the gap's mean rate; this tends to be low."""
    return np.log(monitor.tol) / np.log(np.clip(monitor.gap or monitor.tol, 1e-300, 0.9))


def to_interior_point(monitor: Monitor, caller: str, work: float, stuck: bool = False) -> bool:
    """Run the interior-point method if it is now the cheaper way; say if that was the end."""
    problem = monitor.problem
    cost = interior_point.estimated_work(problem)
    if problem.operator.on_device:
        # Its products cost little, so only the launches count, once they have long led nowhere.
        work = _DEVICE_CALLS * CALL_WORK * (monitor.n_iter - _DEVICE_PATIENCE)
    # Once the work so far equals the other method's cost, switching at most doubles the total.
    judged = work >= cost / 10 and monitor.n_iter >= _FIRST_PASSES
    cheaper = work >= cost or (judged and work * _growth(monitor) >= 1.5 * cost)
    due = cheaper or (stuck and cost <= _MOST_WORK)
    room = monitor.max_iter - monitor.n_iter >= interior_point.USUAL_ITERATIONS
    if not (due and room) or "interior_point" in monitor.tried:
        return False
    if interior_point.InteriorPoint().objection(problem):
        return False
    monitor.hand_over("interior_point")
    interior_point.minimise(monitor)
    if not monitor.done:
        monitor.hand_over(caller)
    return monitor.done
