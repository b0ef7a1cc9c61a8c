"""Nearing the optimum on one weighted sample of triplets, pooled from searches at every M so far.

A sample of the triplets that one M violates says nothing of those that it satisfies, and a solver
would walk straight into them. So the pool begins with some of all triplets, and keeps what each
round draws. A triplet's weight is one over its chance of having been drawn in any round, which
makes the pool's loss a fair estimate near each of those M.
"""

from typing import NamedTuple

import numpy as np

from kcml_framework.model.certificate import gap_divisor
from kcml_framework.model.constraints import CountedTriplets, Triplets, is_complete
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer
from kcml_framework.model.space import Point
from kcml_framework.solving.folding import can_fold
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.search import Search, triplet_keys
from kcml_framework.support.progress import log
from kcml_framework.support.types import Matrix, Vector

# A round adds this many triplets for each unknown of M, within these limits for each row; and at
# least this many in all.
_PER_UNKNOWN = 20
_PER_ROW = (2, 40)
_AT_LEAST = 30_000
# The iterations of a round grow, so that a poor metric is never polished.
_ITERATIONS = (6, 10, 16, *[24] * 3, *[43] * 7)
_TOL = 0.003
# M is near enough once a round gains less than this share of the objective; the first is too short
# to tell. Folding, which forgets the pool, needs it nearer.
_SETTLED = 0.45
_SETTLED_TO_FOLD = 0.03
# A triplet is drawn if its far pair is within this multiple of the distance that would violate it,
# and forgotten once that pair is beyond this multiple.
_DRAWN_WITHIN = 1.1
_KEPT_WITHIN = 2.0


def approach(
    problem: Problem,
    run: SolverRun,
    search: Search,
    start: Answer | None,
    max_iter: int,
    to_fold: bool = False,
) -> tuple[Answer, Triplets | None, float]:
    """Bring M near the optimum by short solves on a growing pool.

    Return the answer, the triplets that its multipliers belong to, and about how many M violates.
    With ``to_fold``, come as near as folding needs, however few seem violated.
    """
    M = search.first_metric() if start is None else start.M
    pool = _Pool(problem)
    violated = 0.0
    size = max(pool.size, search.first_size)
    anywhere = search.lazy.find_at(problem.X, Point(problem.space, M), np.inf, size, 0)
    assert isinstance(anywhere, Triplets)
    if is_complete(anywhere):
        return Answer(M), None, len(anywhere)
    pool.add(anywhere, M, np.inf)
    for number, budget in enumerate(_ITERATIONS):
        found, M = search.find(M, size, number)
        pool.add(found, M, search.margin, forgetting=number > 0)
        current = problem.restricted(pool.triplets)
        violated = float(found.weights.sum())
        scores = current.operator.scores(M)
        weights = pool.triplets.weights
        before = current.objective(M, scores=scores)
        dual = None
        if number and not problem.reducer:
            forces = pool.forces * weights
            dual = np.where(np.isnan(forces), current.multipliers(scores), forces)
        budget = min(budget, max_iter - run.n_iter)
        # On heavy tails M can cost far more than M = 0. The solver then finds a start of its own.
        astray = before > current.objective(0 * M, scores=0 * scores)
        begin = None if astray else Answer(M, dual=dual)
        answer, outcome = run.solve(current, begin, _TOL, budget, proving=False)
        M = answer.M
        pool.forces = np.nan * weights if answer.dual is None else answer.dual / weights
        gain = (before - outcome.objective) / gap_divisor(current, before)
        log(f"About {violated:,.0f} triplets were violated or nearly so", detail=2)
        settled = _SETTLED_TO_FOLD if to_fold or can_fold(problem, search, violated) else _SETTLED
        if (number and gain < settled) or run.exhausted(max_iter):
            break
    dual = np.nan_to_num(pool.forces) * pool.triplets.counts
    return Answer(M, dual=dual), CountedTriplets.of(pool.triplets), violated


class _Draw(NamedTuple):
    M: Matrix
    margin: float
    #: The share of the violated triplets that the search found, and the importance from which one
    #: was then sure to be kept.
    share: float
    bar: float


class _Pool:
    """Samples of the violated triplets, in which those that could cost most are favoured."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._random = np.random.default_rng(0)
        least, most = (each * len(problem.X) for each in _PER_ROW)
        self.size = max(min(_PER_UNKNOWN * problem.space.n_unknowns, most), least, _AT_LEAST)
        self.triplets = CountedTriplets(np.zeros((0, 3), int), np.zeros(0))
        self._draws: list[_Draw] = []
        #: Each triplet's last multiplier for a unit of weight, or NaN if it is new.
        self.forces: Vector = np.zeros(0)

    def add(self, found: Triplets, M: Matrix, margin: float, forgetting: bool = False) -> None:
        """Draw from what a search at M found, and weight the whole pool anew."""
        counted = CountedTriplets.of(found)
        old = self.triplets
        priorities = self._measured(counted, M, margin)[0] / (1 - self._random.random(len(found)))
        thinned = len(found) > self.size and np.isfinite(margin)
        bar = np.partition(priorities, -self.size)[-self.size] if thinned else 0.0
        share = float(np.mean(counted.weights / found.weights))
        draw = _Draw(M, margin, share, max(bar, np.finfo(float).tiny))
        both = old.joined(counted[priorities > bar])
        firsts = np.unique(triplet_keys(both.indices), return_index=True)[1]
        new = both[np.sort(firsts[firsts >= len(old)])]
        missed = np.ones(len(new))
        for earlier in self._draws:
            missed *= 1 - _chances(self._measured(new, earlier.M, earlier.margin)[0], earlier)
        both = old.joined(new)
        missed = np.append(1 - old.counts / old.weights, missed)
        importances, ratios = self._measured(both, M, margin)
        chances = 1 - missed * (1 - _chances(importances, draw))
        kept = (ratios <= _KEPT_WITHIN) | (not forgetting)
        self.triplets = CountedTriplets(both.indices[kept], both.counts[kept], 1 / chances[kept])
        self.forces = np.append(self.forces, np.full(len(new), np.nan))[kept]
        self._draws.append(draw)

    def _measured(
        self, triplets: CountedTriplets, M: Matrix, margin: float
    ) -> tuple[Vector, Vector]:
        """Return each triplet's importance, and its far distance over that which violates it."""
        if np.isinf(margin) or not len(triplets):
            return triplets.counts, np.zeros(len(triplets))
        problem = self._problem
        pairs = triplets.terms()[0].reshape(-1, 2)
        geometry = problem.backend.pair_geometry(problem.X, pairs)
        far, near = problem.space.distances(geometry, M).reshape(-1, 2).T
        most = np.abs(near) + (margin or 1.0)
        ratios = 1 + (far - near - margin) / most
        return triplets.counts * most * (ratios <= _DRAWN_WITHIN), ratios


def _chances(importances: Vector, draw: _Draw) -> Vector:
    return draw.share * np.minimum(importances, draw.bar) / draw.bar
