"""Making multipliers feasible along the directions that cost nothing, or next to nothing.

If a bias or M's diagonal is not penalised, dual feasibility needs ``Σ α A`` to be exactly zero
along it. Scaling all multipliers by one factor cannot achieve that. So each constraint's are shrunk
by a factor of their own, which also keeps them in the domain of the loss's conjugate.
"""

import numpy as np

from kcml_framework.model.problem import Problem
from kcml_framework.support.arrays import positive_or
from kcml_framework.support.memory import memory_shortfall
from kcml_framework.support.tolerances import SUM_ROUNDING
from kcml_framework.support.types import Matrix, Vector

_MOST_STEPS = 40
_MOST_HALVINGS = 40
_RIDGE = 1e-10


def balance_biases(problem: Problem, dual: Vector) -> Vector:
    """Make ``Σ α h = 0`` hold for each bias, by scaling its heavier side down."""
    operator = problem.operator
    forces = dual * operator.signs
    sides = 2 * operator.groups + (forces > 0)
    totals = np.bincount(sides, np.abs(forces), 2 * operator.n_biases).reshape(-1, 2)
    factors = totals.min(axis=1, keepdims=True) / positive_or(totals, 1.0)
    return dual * factors.ravel()[sides]


def balance_diagonal(problem: Problem, dual: Vector, goal: Vector) -> Vector | None:
    """Bring the diagonal of ``Σ α A`` to ``goal``, with the biases balanced; None if that fails."""
    operator = problem.operator
    table = dual.reshape(len(problem.costs), -1)
    live = np.flatnonzero(table.any(axis=1))
    scores = (live[:, None] * table.shape[1] + np.arange(table.shape[1])).ravel()
    if memory_shortfall(48 * len(scores) * len(goal), "balancing"):
        return None
    forces = np.hstack([operator.diagonal_features(scores), operator.bias_features(scores)])
    forces = (forces * dual[scores, None]).reshape(len(live), table.shape[1], forces.shape[1])
    forces = forces.sum(axis=1)
    goal = np.append(goal, np.zeros(operator.n_biases))
    sizes = np.abs(forces).sum(axis=0)
    sizes = positive_or(sizes, np.inf)
    forces /= sizes
    shares = _least_shares(
        forces, np.abs(table[live]).sum(axis=1), forces.sum(axis=0) - goal / sizes
    )
    if shares is None:
        return None
    kept = np.zeros(len(table))
    kept[live] = 1 - shares
    return np.ravel(table * kept[:, None])


def _least_shares(forces: Matrix, masses: Vector, excess: Vector) -> Vector | None:
    """Minimise ``masses @ shares²`` over shares from 0 to 1 with ``shares @ forces = excess``.

    This is Newton's method on its dual, which has one variable for each column.
    """

    def at(duals: Vector) -> tuple[Vector, Vector, float]:
        unclipped = forces @ duals / masses
        shares = np.clip(unclipped, 0.0, 1.0)
        return (
            unclipped,
            shares,
            float(duals @ excess - masses @ (shares * (unclipped - shares / 2))),
        )

    duals = np.zeros(len(excess))
    unclipped, shares, value = at(duals)
    ridge = _RIDGE * (1 / masses @ forces**2).max(initial=0.0) * np.eye(len(excess))
    for _ in range(_MOST_STEPS):
        missing = excess - shares @ forces
        if np.abs(missing).max() <= SUM_ROUNDING:
            return shares
        free = (unclipped >= 0) & (unclipped <= 1)
        step = np.linalg.solve(forces[free].T / masses[free] @ forces[free] + ridge, missing)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            trial = at(duals + length * step)
            if trial[2] >= value - SUM_ROUNDING * abs(value):
                break
        duals = duals + length * step
        unclipped, shares, value = trial
    return None
