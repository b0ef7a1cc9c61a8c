"""The proof of how near the optimum an answer is.

For any multipliers α with ``Σ α h = 0`` and ``H = Σ α A``, weak duality gives

    optimum >= -r*(H) - Σ C w loss*(-α / (C w)).

A reducer is first replaced by a tangent, which lies below it and is a weighted sum again. A
solver's multipliers are only nearly feasible, so they are shrunk until they are exactly so.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kcml_framework.model.balancing import balance_biases, balance_diagonal
from kcml_framework.model.problem import Problem
from kcml_framework.model.reducer import ReducedLoss, Relaxation, Tangent
from kcml_framework.model.regularizer import PSDMode, dual_bound
from kcml_framework.model.solution import Answer, Solution, Stage
from kcml_framework.model.space import FullSpace, Point
from kcml_framework.model.splitting import on_diagonal
from kcml_framework.support.linalg import positive_part, symmetric_part
from kcml_framework.support.types import Matrix, Vector

# An objective below this fraction of the problem's least natural size counts as zero.
_GAP_FLOOR = 1e-9
_LIST_FLOOR = 1e-3
# Dividing by the costs can push a multiplier that is on the edge of its domain just outside it.
_INSIDE = 1 - 1e-15
# A bound above the objective by more than this fraction is a fault in a part, not rounding.
_CONTRADICTION = 1e-6


class Bound(NamedTuple):
    """A proven lower bound on the optimum, and the feasible dual point that proves it."""

    value: float
    dual: Vector
    subgradient: Matrix | None = None
    tangent: Tangent | None = None


def lower_bound(
    problem: Problem,
    dual: Vector,
    subgradient: Matrix | None = None,
    H: Matrix | None = None,
    *,
    M: Matrix | None = None,
    tangent: Tangent | None = None,
) -> Bound | None:
    """Return the bound that these multipliers prove, or None if the parts give none.

    Pass ``H`` if ``Σ α A`` is known already. ``subgradient`` belongs to the term that has a kink,
    or stacks those of several. A sum's smooth terms take their gradients at ``M``. A reducer needs
    the ``tangent`` that the multipliers go with.
    """
    if not (problem.convex and problem.summed.has_conjugate):
        return None
    if problem.splitting:
        at = problem.space.identity() if M is None else M
        subgradient = (
            problem.splitting.shares(at, subgradient) if problem.splitting.usable else None
        )
    if subgradient is None and (problem.splitting or problem.regularizer.ignores_diagonal()):
        return None
    relaxed = Relaxation(problem.summed, 0.0, slice(None), dual, None)
    if isinstance(problem.summed, ReducedLoss):
        if tangent is None:
            return None
        relaxed = problem.summed.relaxed(tangent, dual)
        H = None
    summed, constant, chosen, dual, tangent = relaxed
    bounds = []
    for factor, conjugate, feasible, shares in _regularizer_bounds(problem, dual, subgradient, H):
        losses = summed.conjugate(feasible[chosen] * (factor * _INSIDE))
        value = problem.offset - conjugate - losses + constant
        bounds.append(Bound(value, factor * feasible, None if shares is None else factor * shares))
    best = max(bounds, key=lambda bound: bound.value, default=None)
    # An infinite conjugate that no part wrote down may stay so at the optimum.
    exact = problem.loss.offers("conjugate") and not problem.reducer
    if best is None or not (exact or np.isfinite(best.value)):
        return None
    return best._replace(tangent=tangent)


def _regularizer_bounds(
    problem: Problem, dual: Vector, subgradient: Matrix | None, H: Matrix | None
) -> Iterator[tuple[float, float, Vector, Matrix | None]]:
    """Yield a factor, the regularizer's conjugate, and the multipliers and subgradient to scale."""
    if problem.operator.n_biases:
        dual = balance_biases(problem, dual)
        H = None
    H = problem.operator.adjoint(dual) if H is None else H
    if problem.splitting:
        assert subgradient is not None
        for factor, conjugate, shares in problem.splitting.bounds(H, subgradient):
            yield factor, conjugate, dual, shares
        return
    if subgradient is not None:
        dual, H = _towards_subgradient(problem, dual, H, subgradient.reshape(H.shape))
        subgradient = H
    psd: PSDMode = "constrain" if problem.constrained else "project"
    if bound := dual_bound(problem.regularizer, H, psd):
        yield *bound, dual, subgradient


def _towards_subgradient(
    problem: Problem, dual: Vector, H: Matrix, subgradient: Matrix
) -> tuple[Vector, Matrix]:
    """Return multipliers, and a matrix near the subgradient that can replace H in the bound."""
    # Any matrix whose symmetric part is H will do or, over PSD matrices, one above H.
    excess = H - symmetric_part(subgradient)
    above = subgradient + (positive_part(excess) if problem.constrained else excess)
    if not problem.regularizer.ignores_diagonal():
        return dual, above
    room = above - H
    balanced = balance_diagonal(problem, dual, -(room if room.ndim == 1 else np.diag(room)))
    if balanced is None:
        return 0 * dual, 0 * H
    above = problem.operator.adjoint(balanced) + room
    return balanced, above - on_diagonal(above)


def gap_divisor(problem: Problem, objective: float) -> float:
    """Return the size against which errors in the objective are measured."""
    return max(abs(objective), _GAP_FLOOR * problem.least_size)


def stationary_divisor(problem: Problem, objective: float) -> float:
    """Return the size against which progress is measured where there is no gap.

    A list loss tends to zero as the classes separate, so its starting size sets a floor.
    """
    floor = problem.reference * (_LIST_FLOOR if problem.loss.convex else 1.0)
    return max(gap_divisor(problem, objective), floor if problem.over_lists else 0.0)


def relative_gap(problem: Problem, objective: float, bound: float) -> float:
    """Return ``(objective - bound) / abs(objective)``, never below 0."""
    if not np.isfinite(objective):
        return np.inf
    if bound - objective > _CONTRADICTION * max(abs(objective), problem.least_size):
        raise ValueError(
            f"The dual bound {bound:.6g} is above the objective {objective:.6g}. The problem may "
            "have no minimum, if the loss keeps falling in a direction that the regularizer leaves "
            f"free. {problem.regularizer.remedy} Otherwise {problem.regularizer!r}.dual_bound or "
            f"{problem.loss!r}.conjugate is wrong, or a part is not convex and does not say so. "
            "Check them with kcml_framework.testing."
        )
    return max(objective - bound, 0.0) / gap_divisor(problem, objective)


def proven_bound(problem: Problem, solution: Solution) -> float:
    """Return the lower bound on the optimum that a solution's gap stands for."""
    gap = np.inf if solution.gap is None else solution.gap
    return solution.objective - gap * gap_divisor(problem, solution.objective)


def certify(problem: Problem, answer: Answer, solver: str, tol: float) -> Solution:
    """Compute the objective and the gap of an answer, without relying on the solver's own."""
    who = f"Solver {solver!r}"
    operator = problem.operator
    space = problem.space
    if not isinstance(answer, Answer):
        raise ValueError(f"{who} returned {type(answer).__name__}; it must return an Answer.")
    M = space.tidied(_finite(who, "M", answer.M, space.shape))
    bias = _finite(who, "a bias", np.atleast_1d(answer.bias), (operator.n_biases,))
    if problem.constrained and isinstance(space, FullSpace):
        # Through its factor, no distance comes out below zero.
        M, scores = space.projected(M), operator.factor_scores(space.factor(M), bias)
    else:
        M = space.projected(M) if problem.constrained else M
        scores = operator.scores(M, bias)
    objective = problem.objective(M, scores=scores)
    if objective == np.inf:
        M = problem.feasible(M)
        scores = operator.scores(M, bias)
        objective = problem.objective(M, scores=scores)
    dual = problem.multipliers(scores) if answer.dual is None else answer.dual
    dual = _finite(who, "multipliers", dual, scores.shape)
    tangent = answer.tangent
    if tangent is None and isinstance(problem.summed, ReducedLoss) and np.isfinite(objective):
        tangent = problem.summed.tangent(problem.summed.losses(scores))
    bound = lower_bound(problem, dual, answer.subgradient, M=M, tangent=tangent)
    gap = None if bound is None else relative_gap(problem, objective, bound.value)
    n_iter = max(answer.n_iter, 1)
    own = Stage(solver, n_iter - sum(stage.n_iter for stage in answer.handovers))
    return Solution(
        Point(space, M),  # type: ignore[arg-type]
        bias=bias if len(bias) > 1 else float(bias.sum()),
        dual=dual if bound is None else bound.dual,
        objective=objective,
        gap=gap,
        converged=bool(answer.stationary if gap is None else gap <= tol),
        solver=solver,
        n_iter=n_iter,
        history=tuple(answer.history),
        convex=problem.convex,
        stages=(own, *answer.handovers),
    )


def is_separable(problem: Problem, M: Matrix, scores: Vector) -> bool:
    """Say whether growing M and the bias together lowers the objective for ever."""
    return bool(
        problem.space.quadratic
        and not problem.over_lists
        and len(scores)
        and scores.min() > 0
        and not problem.loss.vanishes()
        and problem.penalty(problem.space.scaled(M, 2))
        <= problem.penalty(M)
        == problem.penalty(0 * M)
        and problem.total_loss(4 * scores) <= problem.total_loss(2 * scores)
        and problem.total_loss(2 * scores) <= problem.total_loss(scores)
    )


def _finite(who: str, name: str, values: Matrix, shape: tuple[int, ...]) -> Matrix:
    if np.shape(values) != shape:
        raise ValueError(f"{who} returned {name} of shape {np.shape(values)}, not {shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{who} returned {name} holding NaN or infinity.")
    return np.asarray(values, np.float64)
