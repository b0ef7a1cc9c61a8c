"""Checking a solver."""

import functools
from typing import Any

import numpy as np

from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer
from kcml_framework.model.solver import Solver
from kcml_framework.model.space import DiagonalSpace, FullSpace
from kcml_framework.registry import preset, resolve
from kcml_framework.solving.solve import solve
from kcml_framework.testing._shared import (
    N_FEATURES,
    STEP,
    TIGHT,
    at_most,
    check_estimator,
    constraint_sets,
    equal,
    require,
    sample_data,
)

# A solver is asked for this gap, and must come within ten times it of the optimum.
_SOLVER_TOL = 1e-4
_MAX_ITER = 20_000


def check_solver(solver: Solver) -> None:
    """Check that a solver reaches cvxpy's optimum, cold and warm, on each problem that it accepts.

    The problems are small compositions of the built-in parts, in both PSD modes and in each
    convex structure.
    """
    check_estimator(solver, Solver)
    n_accepted = 0
    for name, problem in _problems().items():
        reason = solver.objection(problem)
        if reason is not None:
            require(solver, reason and isinstance(reason, str), "refusal must be a reason or None")
            continue
        n_accepted += 1
        answer = None
        for case in (name, f"{name}, from a warm start"):
            answer = solver.solve(problem, answer, _SOLVER_TOL, _MAX_ITER)
            _check_answer(solver, problem, answer, _optimum(name), case)
    require(solver, n_accepted, "it refuses every problem tried, so nothing could be checked")


def _check_answer(solver: Solver, problem: Problem, answer: Any, optimum: float, case: str) -> None:
    require(solver, isinstance(answer, Answer), f"solve must return an Answer ({case})")
    shapes = problem.space.shape, (problem.operator.n_biases,)
    fits = (np.shape(answer.M), np.shape(answer.bias)) == shapes
    require(solver, fits, f"M and bias must have the shapes {shapes} ({case})")
    equal(solver, f"M is not symmetric ({case})", answer.M, answer.M.T, TIGHT)
    if problem.constrained:
        least = np.linalg.eigvalsh(problem.space.matrix(answer.M))[0]
        at_most(solver, f"M is not PSD ({case})", 0.0, least, STEP)
    objective = problem.objective(answer.M, answer.bias)
    equal(solver, f"solve missed the optimum ({case})", objective, optimum, 10 * _SOLVER_TOL)


def _problems() -> dict[str, Problem]:
    X = sample_data()[0]
    sets = constraint_sets()
    problems = {}
    for regularizer, loss, kind, psd in preset("solver_checks"):
        for space in (FullSpace(N_FEATURES), DiagonalSpace(N_FEATURES)):
            name = f"{regularizer} and {loss} on {kind}, psd={psd!r}, structure={space.structure!r}"
            parts = resolve("regularizer", regularizer), resolve("loss", loss)
            problems[name] = Problem(X, sets[kind], *parts, psd=psd, space=space)
    return problems


@functools.cache
def _optimum(name: str) -> float:
    return solve(_problems()[name], preset("reference_solver")[0], tol=_SOLVER_TOL).objective
