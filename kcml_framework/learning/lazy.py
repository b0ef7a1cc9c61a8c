"""The loop that lets any solver handle constraints too many to list.

While the metric is poor, most triplets are violated, so short solves run on weighted samples. Once
the violated ones can all be listed they join a working set, which is solved, checked against a new
search, and grown. The working set's dual point, padded with zeros, is feasible for the whole
problem; the last search lists every triplet that has a loss. So the objective and the gap are those
of the whole problem.
"""

import time
from dataclasses import replace
from itertools import count

import numpy as np

from kcml_framework.model.certificate import certify, gap_divisor
from kcml_framework.model.constraints import Constraints, Triplets
from kcml_framework.model.geometry import squared_distances
from kcml_framework.model.problem import BYTES_PER_CONSTRAINT, Problem
from kcml_framework.model.solution import Answer, Solution, Stage, Step
from kcml_framework.model.solver import Solver
from kcml_framework.registry import choose_solver, name_of
from kcml_framework.support.arrays import Indices, Matrix, Vector
from kcml_framework.support.memory import require_memory
from kcml_framework.support.progress import log

# The first sample has this many triplets for each row, and the first solve this many iterations.
# Both grow each round, so that a poor metric is never polished.
_FIRST_SIZE_PER_ROW = 3
_FIRST_SIZE_AT_LEAST = 10_000
_FIRST_ITERATIONS = 10
_GROWTH = 1.7
_LOOSEST_TOL = 0.03
# The start puts a typical similar pair this many margins apart, near where optima tend to be.
_START_MARGINS = 4.0
# Idle triplets leave the working set only in its first rounds, so that it cannot cycle.
_PRUNING_ROUNDS = 6
_MOST_SHRINKS = 40


def solve_lazily(
    problem: Problem, wanted: str | Solver, start: Solution | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the problem over the final working set, and the whole problem's solution."""
    search, started = _Search(problem), time.perf_counter()
    M = search.first_metric() if start is None else start.M
    size = max(_FIRST_SIZE_PER_ROW * len(problem.X), _FIRST_SIZE_AT_LEAST)
    working: Triplets | None = None
    answer, name, reached, round_tol = Answer(M), "", np.inf, max(tol, _LOOSEST_TOL)
    n_iter, n_merges, allowed, history = 0, 0, 0, []
    stages: tuple[Stage, ...] = ()
    for number in count():
        growth, exhausted = _GROWTH ** min(number, 40), n_iter >= max_iter
        found, M = search.find(answer.M, int(size * growth), number, complete=exhausted)
        complete, dual = found.weights.max() == 1, None
        if complete or working is not None:
            n_merges += 1
            working, dual = _merge(working, answer.dual, found, n_merges <= _PRUNING_ROUNDS)
        current = problem.restricted(found if working is None else working)
        answer = replace(answer, M=M, dual=dual)
        budget = int(_FIRST_ITERATIONS * growth)
        if complete and name:
            solution = certify(current, answer, name, tol)
            missed = (solution.objective - reached) / gap_divisor(current, solution.objective)
            history.append(
                Step(n_iter, time.perf_counter() - started, solution.objective, solution.gap)
            )
            log(f"Over all triplets: {solution!r}", detail=2)
            settled = solution.gap is not None or (round_tol <= tol and missed <= tol / 10)
            converged = solution.converged and settled
            # A solver that stops short with iterations to spare, on an unchanged set, is stuck.
            stuck = round_tol <= tol and missed <= 1e-12 and answer.n_iter < allowed
            if converged or exhausted or stuck:
                final = replace(
                    solution,
                    converged=converged,
                    n_iter=n_iter,
                    history=tuple(history),
                    stages=stages,
                )
                return current, final
            round_tol = max(0.7 * tol, min(round_tol, abs(missed)) / 5)
            if n_merges > 1 and missed < _LOOSEST_TOL:
                budget = max_iter
        allowed = min(budget, max_iter - n_iter)
        solver = choose_solver(current, wanted)
        name = name_of("solver", solver)
        log(f"Round {number + 1}: solving over {current.constraints!r} with {name!r}")
        answer = solver.solve(current, answer, round_tol, allowed)
        outcome = certify(current, answer, name, round_tol)
        answer = replace(answer, M=outcome.M, dual=outcome.dual)
        reached, n_iter = outcome.objective, n_iter + outcome.n_iter
        stages += outcome.stages
    raise AssertionError("count() never ends")


class _Search:
    """Asks the lazy constraints for the triplets that matter under a metric."""

    def __init__(self, problem: Problem) -> None:
        assert problem.lazy is not None
        self._lazy, self._X = problem.lazy, problem.X
        # Triplets may be left out only if they cost nothing, and if no subset can be unbounded.
        quadratic = problem.quadratic
        bounded = problem.constrained or quadratic is None or quadratic.curvature > 0
        self._margin = problem.margin if problem.loss.vanishes() and bounded else np.inf
        self._unit = problem.margin or 1.0

    def first_metric(self) -> Matrix:
        distances = squared_distances(self._X, self._lazy.fixed.indices)
        typical = np.median(distances[distances > 0]) if distances.any() else 1.0
        return np.eye(self._X.shape[1]) * (_START_MARGINS * self._unit / typical)

    def find(self, M: Matrix, size: int, seed: int, complete: bool) -> tuple[Triplets, Matrix]:
        """Return some triplets and their M, which is shrunk until there are any to find."""
        for shrinks in count():
            margin = self._margin if shrinks < _MOST_SHRINKS else np.inf
            found = self._lazy.find(self._X, M, margin, size, seed)
            while complete and len(found) and found.weights.max() > 1:
                size = 2 * max(size, int(found.weights.sum()))
                _require_listing(found)
                found = self._lazy.find(self._X, M, margin, size, seed)
            if len(found):
                return found, M
            if np.isinf(margin):
                break
            M = M / 2
        raise ValueError(f"{self._lazy!r} holds no triplets, so there is nothing to learn from.")


def _require_listing(sample: Constraints) -> None:
    total = int(sample.weights.sum())
    require_memory(
        BYTES_PER_CONSTRAINT * total,
        f"Listing the {total:,} or so triplets that are still violated",
        "Raise max_iter, use fewer rows, or use TripletSVM, which mines a fixed number.",
    )


def _merge(
    working: Triplets | None, dual: Vector | None, found: Triplets, prune: bool
) -> tuple[Triplets, Vector | None]:
    """Add the triplets found, with weight 1, to the working set, and carry its multipliers over."""
    if working is None or dual is None:
        return Triplets(found.indices), None
    kept = dual != 0 if prune else slice(None)
    indices = np.concatenate([working.indices[kept], found.indices])
    _, first = np.unique(_keys(indices), return_index=True)
    return Triplets(indices[first]), np.append(dual[kept], np.zeros(len(found)))[first]


def _keys(triplets: Indices) -> Indices:
    """Number triplets in their sort order, without overflow for any number of rows."""
    n_rows = int(triplets.max()) + 1
    pairs = triplets[:, 0] * n_rows + triplets[:, 1]
    if n_rows > 2**20:
        pairs = np.unique(pairs, return_inverse=True)[1]
    return pairs * n_rows + triplets[:, 2]
