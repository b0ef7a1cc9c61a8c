"""Solving a problem: choose a solver, score its answer, and warn of what fell short."""

from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcml_framework.learning.lazy import solve_lazily
from kcml_framework.model.certificate import certify, is_separable
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.model.solver import Solver
from kcml_framework.registry import choose_solver, name_of
from kcml_framework.support.progress import log, progress
from kcml_framework.support.resources import resources
from kcml_framework.support.warning import warn


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    start: Solution | None = None,
    tol: float = 1e-3,
    max_iter: int = 20_000,
) -> Solution:
    """Minimise ``problem`` until the gap is within ``tol``, or warn that it is not."""
    with resources(), progress("Solving"):
        if problem.lazy:
            problem, solution = solve_lazily(problem, solver, start, tol, max_iter)
        else:
            chosen = choose_solver(problem, solver)
            name = name_of("solver", chosen)
            log(f"Solving over {problem.constraints!r} with {name!r}")
            answer = chosen.solve(problem, _warm_start(problem, start), tol, max_iter)
            solution = certify(problem, answer, name, tol)
        if solution.n_inert:
            log(f"{solution.n_inert:,} constraints have a score that no M can change")
        return _reviewed(problem, solution, tol, max_iter)


def _warm_start(problem: Problem, start: Solution | None) -> Answer | None:
    if start is None or start.M.shape != (problem.n_features,) * 2:
        return None
    bias = np.resize(start.bias, problem.operator.n_biases)
    fits = start.dual is not None and len(start.dual) == len(problem.costs)
    return Answer(start.M, bias, start.dual if fits else None)


def _reviewed(problem: Problem, solution: Solution, tol: float, max_iter: int) -> Solution:
    M, bias = solution.M, np.resize(solution.bias, problem.operator.n_biases)
    if solution.gap is None and is_separable(problem, M, problem.operator.scores(M, bias)):
        warn(
            "The constraints are separable, so the objective has no minimum: it keeps falling as "
            "M grows. This M separates them, but its size is arbitrary. Use KLR, or add "
            "Frobenius() to the regularizer.",
            ConvergenceWarning,
        )
        return replace(solution, converged=False)
    if not solution.converged:
        warn_unconverged(solution, tol, max_iter)
        return solution
    at_zero = problem.objective(0 * M, scores=problem.operator.bias_scores(bias))
    if M.any() and at_zero <= solution.objective:
        warn(
            "The fit ended at M = 0 in all but rounding, so the distances mean nothing. Raise C "
            "or the margin, or lower the regularizer's weight.",
        )
    return solution


def warn_unconverged(solution: Solution, tol: float, max_iter: int) -> None:
    """Say how far from converged the solution is, and what to change."""
    state = (
        "before its stationarity test passed"
        if solution.gap is None
        else f"with a proven gap of {solution.gap:.2g}, above tol={tol:g}"
    )
    remedy = "Raise max_iter or tol" if solution.n_iter >= max_iter else "Raise tol"
    warn(
        f"Solver {solution.solver!r} stopped after {solution.n_iter} iterations {state}. "
        f'{remedy}, lower C, or use scale="standard".',
        ConvergenceWarning,
    )
