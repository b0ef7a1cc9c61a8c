"""The loop for constraints that are only ever sampled, such as long lists: sample, solve, repeat.

Each round lists the candidates that are near under the current metric, with a random sample of the
rest, and takes some steps. Those partly overfit the sample, so a round's gain is measured on the
next, fresh one. The loop ends when that gain is below any of these:

- ``tol`` for every ten steps;
- half of the gain on the round's own sample;
- for lists, two standard errors of the summed loss.

Over cosines, ``tol`` is a share of the gain so far, since late steps fit only the training rows. A
sample of triplets also keeps those that were violated earlier, so that they stay satisfied.
"""

from itertools import count

import numpy as np

from kcml_framework.model.certificate import certify, stationary_divisor
from kcml_framework.model.constraints import Triplets, is_complete
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.search import Search, triplet_keys
from kcml_framework.support.progress import log
from kcml_framework.support.types import Matrix, Vector

# The first round is short, because its list was made under a poor metric.
_FIRST_ITERATIONS = 10
_GROWTH = 1.2
_MOST_ITERATIONS = 100
_REAL_SHARE = 0.5
_ERRORS = 2.0
# In the first rounds the metric moves so far that a sample is soon out of date. That is no
# overfitting.
_FIRST_ROUNDS = 3
# Nor is a small gain, while the triplets that are kept still grow the sample by this factor.
_SETTLED_GROWTH = 1.05
# A sample of triplets is this many times the size of the exact loop's first.
_SAMPLE_GROWTH = 5


def solve_by_resampling(
    problem: Problem, run: SolverRun, start: Answer | None, tol: float, max_iter: int
) -> tuple[Problem, Solution]:
    """Return the best round's problem, and the solution as its list scores it."""
    search = Search(problem)
    answer = start or Answer(search.first_metric())
    current = None
    first = np.inf
    lowest = np.inf
    in_sample = np.inf
    steps = 0
    for number in count():
        found, M = search.find(answer.M, _SAMPLE_GROWTH * search.first_size, number)
        exact = is_complete(found)
        dual = None
        settled = True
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
        flat = abs(gain) <= tol * size * max(steps / _FIRST_ITERATIONS, 1)
        stale = number < _FIRST_ROUNDS or not settled
        overfitting = not stale and gain <= _REAL_SHARE * (lowest - in_sample)
        overfitting = overfitting or (number > 1 and abs(gain) < noise)
        if number == 0 or gain > 0:
            lowest = objective
            best = (current, M, exact)
        if flat or overfitting or run.exhausted(max_iter):
            current, M, exact = best
            solution = certify(current, Answer(M), run.name, tol)
            changes = {"gap": None, "converged": flat or overfitting, "sampled": not exact}
            return current, run.whole(solution, **changes)
        grown = _FIRST_ITERATIONS * _GROWTH ** min(number, _MOST_ITERATIONS)
        budget = min(grown, _MOST_ITERATIONS, max_iter - run.n_iter)
        answer, outcome = run.solve(current, Answer(best[1], dual=dual), tol, int(budget))
        in_sample = outcome.objective
        steps = outcome.n_iter
    raise AssertionError("count() never ends")


def _with_satisfied(
    found: Triplets, last: Problem, M: Matrix, dual: Vector | None
) -> tuple[Triplets, Vector | None]:
    """Add the last list's triplets that M satisfies, and carry the multipliers over."""
    old = last.constraints
    satisfied = np.flatnonzero(last.operator.scores(M) >= last.targets)
    keys = triplet_keys(np.concatenate([found.indices, old.indices]))
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    kept = np.unique(np.append(places[: len(found)], places[len(found) + satisfied]))
    both = found.joined(old)[first[kept]]
    if dual is None:
        return both, None
    multipliers = np.zeros(len(first))
    multipliers[places[len(found) :]] = dual / old.weights
    return both, multipliers[kept] * both.weights
