"""The loop that lets any solver handle constraints too many to list.

While the metric is poor, most triplets are violated, so short solves run on weighted samples. Once
the violated ones can all be listed they join a working set, which is solved, checked against a new
search, and grown. The working set's dual point, padded with zeros, is feasible for the whole
problem; the last search lists every triplet that has a loss. So the objective and the gap are those
of the whole problem.
"""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from kcml_framework.model.certificate import certify, gap_divisor, relative_gap
from kcml_framework.model.constraints import CountedTriplets, LazyConstraints, Triplets, is_complete
from kcml_framework.model.monitor import note_pace
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.model.space import Point
from kcml_framework.solving.run import SolverRun
from kcml_framework.support.progress import log
from kcml_framework.support.types import Indices, Matrix, Vector

# The first sample has this many triplets for each row, and the first solve this many iterations.
# Both grow each round, so that a poor metric is never polished.
_FIRST_SIZE_PER_ROW = 3
_FIRST_SIZE_AT_LEAST = 10_000
_FIRST_ITERATIONS = 10
_GROWTH = 1.7
_GROWING_ROUNDS = 40
# The answer on a sample, or on the first whole list, is only a start. It gets this many iterations.
_SAMPLE_ITERATIONS = 30
# If a round leaves this share of the violations, few more will go, so the sample grows this much.
_SETTLING = 0.8
_LEAP = 4.0
_LOOSEST_TOL = 0.03
# A round's tolerance is the last search's change of the objective, divided by this; and at least
# this share of tol. The rest of tol is left for the triplets that the next search finds.
_TIGHTENING = 5.0
_TIGHTEST = 0.7
# With no gap to go by, a search must move the objective by less than this share of tol.
_SETTLED = 0.1
_UNCHANGED = 1e-12
# The start puts a typical similar pair this many margins apart, near where optima tend to be.
_START_MARGINS = 4.0
# Triplets whose multiplier is zero leave the working set only in its first rounds, so that it
# cannot cycle.
_PRUNING_ROUNDS = 6
_MOST_SHRINKS = 40


def solve_by_working_set(
    problem: Problem, run: SolverRun, start: Answer | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the problem over the final working set, and the whole problem's solution."""
    search = Search(problem)
    answer = start or Answer(search.first_metric())
    working: Triplets | None = None
    reached, round_tol, n_merges, allowed = np.inf, max(tol, _LOOSEST_TOL), 0, 0
    size, violated = search.first_size, np.inf
    for number in count():
        growth, exhausted = _GROWTH ** min(number, _GROWING_ROUNDS), run.exhausted(max_iter)
        found, M = search.find(answer.M, size, number, needed=working is None)
        if not (complete := is_complete(found)):
            note_pace(1.0 if number > _PRUNING_ROUNDS else None, tol)
        if exhausted and not complete:
            current = problem.restricted(working or CountedTriplets.of(found))
            answer = carried(answer, M, np.arange(len(working)) if working else None)
            return current, _unfinished(current, run, answer, search.objective(M, size), tol)
        places = None
        if complete or working is not None:
            n_merges += 1
            working, places = _merge(working, answer.dual, found, n_merges <= _PRUNING_ROUNDS)
        current = problem.restricted(found if working is None else working)
        answer = carried(answer, M, places)
        budget = int(_FIRST_ITERATIONS * growth)
        budget = min(budget, _SAMPLE_ITERATIONS) if n_merges <= 1 else budget
        violated, last = float(found.weights.sum()), violated
        if complete:
            size = max(size, len(found))
        else:
            size = int(size * (_LEAP if violated > _SETTLING * last else _GROWTH))
        if complete and run.name:
            solution = certify(current, answer, run.name, tol)
            missed = (solution.objective - reached) / gap_divisor(current, solution.objective)
            run.note(solution.objective, solution.gap)
            log(f"Over all triplets: {solution!r}", detail=2)
            settled = solution.gap is not None or (round_tol <= tol and missed <= _SETTLED * tol)
            converged = solution.converged and settled
            # A solver that stops short with iterations to spare, on an unchanged set, is stuck.
            stuck = round_tol <= tol and missed <= _UNCHANGED and answer.n_iter < allowed
            if converged or exhausted or stuck:
                return current, run.whole(solution, converged=converged)
            round_tol = max(_TIGHTEST * tol, min(round_tol, abs(missed)) / _TIGHTENING)
            if n_merges > 1 and missed < _LOOSEST_TOL:
                budget = max_iter
        allowed = min(budget, max_iter - run.n_iter)
        answer, outcome = run.solve(current, answer, round_tol, allowed)
        reached = outcome.objective
    raise AssertionError("count() never ends")


def _unfinished(
    part: Problem, run: SolverRun, answer: Answer, objective: float, tol: float
) -> Solution:
    """Return the solution with the whole problem's objective, and the bound that a part proves."""
    solution = certify(part, answer, run.name, tol)
    gap = solution.gap
    if gap is not None:
        bound = solution.objective - gap * gap_divisor(part, solution.objective)
        gap = relative_gap(part, objective, bound)
    run.note(objective, gap)
    return run.whole(solution, objective=objective, gap=gap, converged=False)


class Search:
    """Asks unlisted constraints for those that matter under a metric."""

    def __init__(self, problem: Problem) -> None:
        assert problem.lazy is not None
        self._problem, self._lazy = problem, problem.lazy.merged(problem.X)
        # Triplets may be left out only if they cost nothing, and if no subset can be unbounded.
        quadratic = problem.quadratic
        bounded = problem.constrained or quadratic is None or quadratic.curvature > 0
        self._margin = problem.margin if problem.loss.vanishes() and bounded else np.inf
        self.first_size = max(_FIRST_SIZE_PER_ROW * len(problem.X), _FIRST_SIZE_AT_LEAST)

    def first_metric(self) -> Matrix:
        """Return the multiple of the identity to start from."""
        problem = self._problem
        distance = 1.0 if problem.over_lists else _START_MARGINS * (problem.margin or 1.0)
        return problem.sized(problem.space.identity(), distance).values

    def find(self, M: Matrix, size: int, seed: int, needed: bool = True) -> tuple[Any, Matrix]:
        """Return some constraints and their M, which is shrunk until there are any, if needed."""
        X, space = self._problem.X, self._problem.space
        for shrinks in count():
            margin = self._margin if shrinks < _MOST_SHRINKS else np.inf
            found = self._lazy.find_at(X, Point(space, M), margin, size, seed)
            if len(found) or not needed:
                return found, M
            if np.isinf(margin):
                break
            M = space.scaled(M, 0.5)
        raise ValueError(f"{self._lazy!r} holds no triplets, so there is nothing to learn from.")

    def objective(self, M: Matrix, size: int) -> float:
        """Return the objective over all triplets, holding about ``size`` of them at a time."""
        problem, lazy = self._problem, self._lazy
        assert isinstance(lazy, LazyConstraints)
        pieces = lazy.pieces(problem.X, Point(problem.space, M), self._margin, size)
        parts = (problem.restricted(piece) for piece in pieces if len(piece))
        scored = ((part, part.operator.scores(M)) for part in parts)
        if problem.reducer is None:
            total = sum(part.total_loss(scores) for part, scores in scored)
        else:
            listed = [
                (part.summed.losses(scores), part.constraints.weights) for part, scores in scored
            ]
            losses, weights = map(np.concatenate, zip(*listed, strict=True))
            if (unlisted := lazy.total_weight(problem.X) - weights.sum()) > 0:
                losses, weights = np.append(losses, 0.0), np.append(weights, unlisted)
            total = problem.C * problem.reducer.value(losses, weights)
        return problem.penalty(M) + problem.offset + total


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


def triplet_keys(triplets: Indices) -> Indices:
    """Number triplets in their sort order, without overflow for any number of rows."""
    n_rows = int(triplets.max()) + 1
    pairs = triplets[:, 0] * n_rows + triplets[:, 1]
    if n_rows > 2**20:
        pairs = np.unique(pairs, return_inverse=True)[1]
    return pairs * n_rows + triplets[:, 2]
