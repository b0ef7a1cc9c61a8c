"""The loop that lets any solver handle constraints too many to list.

It begins on samples. The triplets that are then violated join a working set, which is solved,
checked against a new search, and grown. The working set's dual point, padded with zeros, is
feasible for the whole problem; the last search lists every triplet that has a loss. So the
objective and the gap are those of the whole problem.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from kcml_framework.model.certificate import certify, gap_divisor, proven_bound, relative_gap
from kcml_framework.model.constraints import CountedTriplets, LazyConstraints, Triplets, is_complete
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.model.space import Point
from kcml_framework.solving.folding import can_fold, solve_by_folding
from kcml_framework.solving.pool import approach
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.search import Search, triplet_keys
from kcml_framework.support.progress import log
from kcml_framework.support.types import Indices, Matrix, Vector

# The first solve has this many iterations. They grow each round, so that a poor metric is never
# polished.
_FIRST_ITERATIONS = 30
_GROWTH = 1.7
_GROWING = 40
_LOOSEST_TOL = 0.03
# A round's tolerance is the last search's change of the objective, divided by this; and at least
# this share of tol. The rest of tol is left for the triplets that the next search finds.
_TIGHTENING = 5.0
_TIGHTEST = 0.7
# With no gap to go by, a search must move the objective by less than this share of tol.
_SETTLED = 0.1
_UNCHANGED = 1e-12
# Triplets whose multiplier is zero leave the working set only in its first rounds, so that it
# cannot cycle.
_PRUNING_ROUNDS = 6


def solve_by_working_set(
    problem: Problem, run: SolverRun, start: Answer | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the problem over the final working set, and the whole problem's solution."""
    search = Search(problem)
    part, solution = _grow_and_solve(problem, run, search, start, tol, max_iter)
    if solution.converged or not run.exhausted(max_iter):
        return part, solution
    # A round that is cut short may have walked into triplets that it had not listed.
    first = search.first_metric() if start is None else start.M
    at_first = search.objective(first, search.first_size)
    if at_first < solution.objective:
        solution = _rescored(part, solution, at_first).but(M=Point(problem.space, first))
    return part, solution


def _grow_and_solve(
    problem: Problem,
    run: SolverRun,
    search: Search,
    start: Answer | None,
    tol: float,
    max_iter: int,
) -> tuple[Problem, Solution]:
    answer, working, violated = approach(problem, run, search, start, max_iter)
    reached = np.inf
    round_tol = max(tol, _LOOSEST_TOL)
    allowed = 0
    size = search.first_size
    next_size = violated
    best = None
    for number in count():
        if working is not None and can_fold(problem, search, violated):
            assert isinstance(search.lazy, LazyConstraints)
            if number:
                # The samples seemed settled too soon, and M is not yet near enough to fold.
                answer, _, violated = approach(problem, run, search, answer, max_iter, to_fold=True)
            return solve_by_folding(problem, run, search.lazy, answer.M, violated, tol, max_iter)
        exhausted = run.exhausted(max_iter)
        size = size if exhausted else max(size, int(next_size))
        found, M = search.find(answer.M, size, number, needed=working is None)
        complete = is_complete(found)
        budget = _FIRST_ITERATIONS * _GROWTH ** min(number, _GROWING)
        working, places = _merge(working, answer.dual, found, number < _PRUNING_ROUNDS)
        current = problem.restricted(working)
        answer = carried(answer, M, places)
        next_size = len(found) if complete else _GROWTH * size
        violated = len(found) if complete else float(found.weights.sum())
        if run.name and (complete or exhausted):
            solution = certify(current, answer, run.name, tol)
            missed = (solution.objective - reached) / gap_divisor(current, solution.objective)
            if not complete:
                solution = _rescored(current, solution, search.objective(M, size))
            run.note(solution.objective, solution.gap)
            log(f"Over all triplets: {solution!r}", detail=2)
            settled = solution.gap is not None or (round_tol <= tol and missed <= _SETTLED * tol)
            if solution.converged and settled and complete:
                return current, run.whole(solution)
            if best is None or solution.objective <= best[1].objective:
                best = current, solution
            # A solver that stops short with iterations to spare, on an unchanged set, is stuck.
            stuck = round_tol <= tol and missed <= _UNCHANGED and answer.n_iter < allowed
            if exhausted or stuck:
                return best[0], run.whole(best[1], converged=False)
            round_tol = max(_TIGHTEST * tol, min(round_tol, abs(missed)) / _TIGHTENING)
            budget = max_iter if missed < _LOOSEST_TOL and np.isfinite(reached) else budget
        allowed = min(int(budget), max_iter - run.n_iter)
        answer, outcome = run.solve(current, answer, round_tol, allowed)
        reached = outcome.objective
    raise AssertionError("count() never ends")


def _rescored(part: Problem, solution: Solution, objective: float) -> Solution:
    """Return the solution with the whole problem's objective, and the bound that a part proves."""
    if solution.gap is None:
        return solution.but(objective=objective)
    gap = relative_gap(part, objective, proven_bound(part, solution))
    return solution.but(objective=objective, gap=gap)


def _merge(
    working: Triplets | None, dual: Vector | None, found: Triplets, prune: bool
) -> tuple[Triplets, Indices | None]:
    """Add the triplets found to the working set. Return it, and each one's old place or -1."""
    found = CountedTriplets.of(found)
    if working is None or dual is None:
        return found, None
    kept = np.flatnonzero(dual) if prune and len(found) else np.arange(len(dual))
    both = working[kept].joined(found)
    _, first = np.unique(triplet_keys(both.indices), return_index=True)
    return both[first], np.append(kept, np.full(len(found), -1))[first]


def carried(answer: Answer, M: Matrix, places: Indices | None) -> Answer:
    """Return the answer at M, with the multipliers of the constraints at these old places."""
    if places is None or answer.dual is None:
        return replace(answer, M=M, dual=None, tangent=None)
    tangent = answer.tangent and answer.tangent.taken(places, len(answer.dual))
    return replace(answer, M=M, dual=np.append(answer.dual, 0.0)[places], tangent=tangent)
