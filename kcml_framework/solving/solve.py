"""Solving a problem: choose a solver, score its answer, and warn of what fell short."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcml_framework.model.certificate import is_separable
from kcml_framework.model.constraints import LazyConstraints
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.model.solver import Solver, limits_to_raise
from kcml_framework.model.space import Point
from kcml_framework.registry import advised
from kcml_framework.solving.resampling import solve_by_resampling
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.working_set import solve_by_working_set
from kcml_framework.support.arrays import varying_columns
from kcml_framework.support.messages import NoGainWarning, warn
from kcml_framework.support.progress import log, out_of_time, progress
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Matrix


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    start: Solution | Point | None = None,
    tol: float = 1e-3,
    max_iter: int = 20_000,
) -> Solution:
    """Minimise ``problem`` until the gap is within ``tol``, or warn that it is not.

    ``start`` is the solution of a similar problem, or any M over the same features.
    """
    with threads(), progress("Solving"):
        _require_feasible(problem)
        run = SolverRun(solver)
        if problem.has_convex_relative:
            log("Solving the convex relative, for a start")
            start = _solved(problem.convex_relative(), run, start, tol, max_iter)[1]
            max_iter += run.n_iter
        listed, solution = _solved(problem, run, start, tol, max_iter)
        solution = solution.but(n_inert=listed.n_inert)
        if solution.n_inert:
            log(f"{solution.n_inert:,} constraints have a score that no M can change")
        return _with_warnings(problem, listed, solution, run.solver, tol, max_iter)


def _solved(
    problem: Problem, run: SolverRun, start: Solution | Point | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the problem over the constraints that were listed last, and the solution."""
    first = _first_answer(problem, start)
    if problem.lazy is None:
        solution = run.solve(problem, first, tol, max_iter - run.n_iter)[1]
        return problem, run.whole(solution, history=solution.history)
    exact = problem.convex and isinstance(problem.lazy, LazyConstraints)
    loop = solve_by_working_set if exact else solve_by_resampling
    return loop(problem, run, first, tol, max_iter)


def _require_feasible(problem: Problem) -> None:
    sets = [term for term in problem.regularizer.terms() if term.is_set() and term.offers("prox")]
    M = problem.feasible(problem.space.identity()) if sets else None
    if M is not None and not all(np.isfinite(each.value(M)) for each in sets):
        raise ValueError(
            f"No PSD matrix of {problem.n_features} features was found that lies in "
            f"{' and '.join(map(repr, sets))}. Widen the set, or leave one out."
        )


def _first_answer(problem: Problem, start: Solution | Point | None) -> Answer | None:
    point = start.point if isinstance(start, Solution) else start
    if point is None or point.space.n_features != problem.n_features:
        return None
    M = point.moved_to(problem.space).values
    if problem.lazy is not None:
        return Answer(M)
    operator = problem.operator
    if isinstance(start, Solution) and point.space == problem.space:
        # Under a reducer, multipliers mean nothing without their tangent.
        fits = (
            start.dual is not None and len(start.dual) == operator.n_scores and not problem.reducer
        )
        return Answer(M, np.resize(start.bias, operator.n_biases), start.dual if fits else None)
    if not operator.n_biases:
        return Answer(M)
    typical = np.median(problem.space.distances(operator.geometry, M))
    return Answer(M, np.full(operator.n_biases, -typical))


def _with_warnings(
    whole: Problem, problem: Problem, solution: Solution, solver: Solver, tol: float, max_iter: int
) -> Solution:
    M = solution.point.values
    bias = np.resize(solution.bias, problem.operator.n_biases)
    unproven = solution.gap is None or problem.regularizer.ignores_diagonal()
    if unproven and is_separable(problem, M, problem.operator.scores(M, bias)):
        warn(
            "The constraints are separable, so the objective has no minimum: it keeps falling as "
            "M grows. This M separates them, but its size is arbitrary. "
            f"{problem.regularizer.remedy}",
            ConvergenceWarning,
        )
        return solution.but(converged=False)
    if not solution.converged:
        warn_unconverged(solution, tol, max_iter, solver)
        return solution
    if not problem.space.quadratic:
        return solution
    at_zero = problem.objective(0 * M, scores=problem.operator.bias_scores(bias))
    if (
        at_zero <= solution.objective
        and isinstance(whole.lazy, LazyConstraints)
        and not whole.reducer
    ):
        at_zero = whole.all_violated()
    if M.any() and at_zero <= solution.objective:
        warn_of_zero(problem.X, " in all but rounding")
        return solution.but(collapsed=True)
    return solution


def warn_unconverged(
    solution: Solution, tol: float, max_iter: int, solver: Solver | None = None
) -> None:
    """Say how far from converged the solution is, and what its solver advises."""
    exhausted = solution.n_iter >= max_iter
    state = "before its stationarity test passed"
    cause = ""
    if solution.gap is not None:
        state = f"with a proven gap of {solution.gap:.2g}, above `tol={tol:g}`"
    stop = f"after {solution.n_iter} iterations"
    if out_of_time():
        message = f"Solver {solution.solver!r} reached the time limit {stop}, {state}."
        warn(f"{message} Raise `time_limit`.", ConvergenceWarning)
        return
    if not exhausted:
        cause = (
            "It had stopped making progress, as happens when `tol` is below the rounding of the "
            "objective, or when some rows lie far out beside the rest. "
        )
    remedy = solver.remedy(exhausted) if solver else f"Raise {limits_to_raise(exhausted)}."
    warn(f"Solver {solution.solver!r} stopped {stop} {state}. {cause}{remedy}", ConvergenceWarning)


def warn_of_zero(X: Matrix, how: str = "") -> None:
    """Say that the fit on these rows ended at M = 0, and what would give a learned metric."""
    if not varying_columns(X).any():
        warn("The fit ended at M = 0. No feature varies. Give rows that differ.", NoGainWarning)
        return
    message = (
        f"The fit ended at M = 0{how}, which measures nothing. Unless `scale=None`, the starting "
        "distance is kept in its place. Raise `C` if the regularizer outweighs the loss. If in "
        "every direction the rows that should be near are farther apart than those that should be "
        "far, no `C` does any good. Then check that the constraints are not reversed, or use a "
        f"method that stays near the given distance, such as {advised('pairs')} or "
        f"{advised('cautious')}."
    )
    warn(message, NoGainWarning)
