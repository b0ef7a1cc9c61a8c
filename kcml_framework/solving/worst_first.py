"""The loop for a reducer that sees only a few of many listed losses, as the maximum does.

After a few steps on the whole, it solves over the worst constraints, with the others taken to have
no loss. It then scores them all, adds the worst of the others, and goes on from the last
multipliers. The gap is proven over them all.
"""

from dataclasses import replace

import numpy as np

from kcml_framework.model.certificate import certify
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.working_set import carried

# The first set has this many constraints. The loop pays if that is at most this share of them, and
# if the reducer sees at most that share of the set.
_FIRST_SIZE = 1500
_SHARE = 0.2
# About as many constraints as unknowns decide the optimum, so each round adds at least this many
# for each.
_PER_UNKNOWN = 6
# Each round adds this share of the set's size. It is solved to this share of the last gap or of
# tol.
_GROWTH = 0.7
_TIGHTENING = 0.1
_TIGHTEST = 0.7
_FIRST_ITERATIONS = 20


def sees_few_losses(problem: Problem) -> bool:
    """Say whether the reducer ignores nearly all losses, and a subset of them has a minimum."""
    count = len(problem.costs)
    if not (problem.reducer and problem.convex and _SHARE * count >= _FIRST_SIZE):
        return False
    slopes = problem.reducer.gradient(np.linspace(0, 1, count), problem.constraints.weights)
    has_floor = problem.summed.losses(problem.targets + 1e3).min() >= 0
    return bool(has_floor and np.count_nonzero(slopes) <= _SHARE * _FIRST_SIZE)


def solve_worst_first(
    problem: Problem, run: SolverRun, start: Answer | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the problem, and its solution."""
    count, gap = len(problem.costs), 1.0
    listed = np.zeros(count, bool)
    # A few steps over all constraints bring M near enough to show which will be the worst.
    answer = run.solve(problem, start, tol, min(_FIRST_ITERATIONS, max_iter - run.n_iter))[0]
    while True:
        losses = problem.summed.losses(problem.operator.scores(answer.M, answer.bias))
        size = max(
            _FIRST_SIZE, _PER_UNKNOWN * problem.space.n_unknowns, int(_GROWTH * listed.sum())
        )
        listed[np.argsort(np.where(listed, np.inf, -losses), kind="stable")[:size]] = True
        # One constraint of each bias and sign keeps every bias in the part, and bounded.
        sides = 2 * problem.operator.groups + (problem.operator.signs > 0)
        listed[np.unique(sides, return_index=True)[1]] = True
        chosen, places = np.flatnonzero(listed), np.where(listed, listed.cumsum() - 1, -1)
        round_tol = _TIGHTEST * tol if listed.all() else max(_TIGHTEST * tol, _TIGHTENING * gap)
        part, first = problem.among(chosen), carried(answer, answer.M, chosen)
        found = run.solve(part, first, round_tol, max(max_iter - run.n_iter, 1))[0]
        answer = carried(replace(found, stationary=False), found.M, places)
        solution = certify(problem, answer, run.name, tol)
        run.note(solution.objective, solution.gap)
        if solution.gap is None:
            # Without a proof only the whole problem's own stopping test will do.
            solution = run.solve(problem, answer, tol, max(max_iter - run.n_iter, 1))[1]
        if solution.gap is None or solution.converged or run.exhausted(max_iter) or listed.all():
            return problem, run.whole(solution)
        gap = min(gap, solution.gap)
