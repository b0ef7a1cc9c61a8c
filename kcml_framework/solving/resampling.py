"""The loop for lists, and for whatever else is never listed in full: list, solve, and list again.

Each round lists the candidates that are near under the current metric, with a random sample that
stands for the rest, and takes some steps. Steps on one list partly fit its accidents, so a round is
judged by the objective on the next, fresh list. The loop ends when that has gained less than
``tol`` for every ten steps, or less than half of what the round seemed to gain or, for lists, less
than two standard errors of the summed loss: more steps would fit only accidents.
Over cosines, where late steps fit only the training rows, ``tol`` is a share of the gain so far.
A list of triplets also keeps those that were violated before, to guard against a step back there.
"""

from itertools import count

import numpy as np

from kcml_framework.model.certificate import certify, stationary_divisor
from kcml_framework.model.constraints import Triplets, is_complete
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.working_set import Search, triplet_keys
from kcml_framework.support.progress import log
from kcml_framework.support.types import Matrix, Vector

# The first round is short, because its list was made under a poor metric.
_FIRST_ITERATIONS = 10
_GROWTH = 1.2
_MOST_ITERATIONS = 100
_REAL_SHARE = 0.5
_ERRORS = 2.0
# The first lists go stale as the metric moves, which is no sign of fitting accidents.
_FIRST_ROUNDS = 3
# Nor is a shortfall, while guards still lengthen the list by this factor.
_SETTLED_GROWTH = 1.05
# A sample of triplets is this many times the size of the exact loop's first.
_SAMPLE_GROWTH = 5


def solve_by_resampling(
    problem: Problem, run: SolverRun, start: Answer | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the best round's problem, and the solution as its list scores it."""
    search = Search(problem)
    answer = start or Answer(search.first_metric())
    current: Problem | None = None
    first, lowest, claimed, steps = np.inf, np.inf, np.inf, 0
    for number in count():
        found, M = search.find(answer.M, _SAMPLE_GROWTH * search.first_size, number)
        exact, dual, settled = is_complete(found), None, True
        if current is not None and isinstance(found, Triplets):
            found, dual = _with_satisfied(found, current, M, answer.dual)
            settled = len(found) <= _SETTLED_GROWTH * len(current.constraints)
        current = problem.restricted(found)
        scores = current.operator.scores(M)
        objective = current.objective(M, scores=scores)
        noise = _ERRORS * current.summed.error(scores) if problem.over_lists else 0.0
        run.note(objective, None)
        log(f"On list {number + 1}: objective {objective:.8g}")
        gain = lowest - objective
        first = objective if number == 0 else first
        so_far = abs(first - objective)
        size = stationary_divisor(current, objective) if problem.space.quadratic else so_far
        level = abs(gain) <= tol * size * max(steps / _FIRST_ITERATIONS, 1)
        stale = number < _FIRST_ROUNDS or not settled
        spent = not stale and gain <= _REAL_SHARE * (lowest - claimed)
        spent = spent or (number > 1 and abs(gain) < noise)
        if number == 0 or gain > 0:
            lowest, best = objective, (current, M, exact)
        if level or spent or run.n_iter >= max_iter:
            current, M, exact = best
            solution = certify(current, Answer(M), run.name, tol)
            changes = {"gap": None, "converged": level or spent, "sampled": not exact}
            return current, run.whole(solution, **changes)
        grown = _FIRST_ITERATIONS * _GROWTH ** min(number, _MOST_ITERATIONS)
        budget = min(grown, _MOST_ITERATIONS, max_iter - run.n_iter)
        answer, outcome = run.solve(current, Answer(best[1], dual=dual), tol, int(budget))
        claimed, steps = outcome.objective, outcome.n_iter
    raise AssertionError("count() never ends")


def _with_satisfied(
    found: Triplets, last: Problem, M: Matrix, dual: Vector | None
) -> tuple[Triplets, Vector | None]:
    """Add the last list's triplets that M satisfies, and carry the multipliers over."""
    old = last.constraints
    idle = np.flatnonzero(last.operator.scores(M) >= last.targets)
    keys = triplet_keys(np.concatenate([found.indices, old.indices]))
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    kept = np.unique(np.append(places[: len(found)], places[len(found) + idle]))
    both = found.joined(old)[first[kept]]
    if dual is None:
        return both, None
    forces = np.zeros(len(first))
    forces[places[len(found) :]] = dual / old.weights
    return both, forces[kept] * both.weights
