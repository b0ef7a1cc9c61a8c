"""The loop for a hinge on more violated triplets than are worth holding.

Near a given M most of them stay violated, and their losses add up to one linear term. Each round
takes a census of that term, folds it into the regularizer, and lists only triplets near the margin.

- While M still moves far, the list is a weighted sample. The model then has the true value and
  gradient at M, and the sample's curvature, so each round removes most of the remaining error.
- Once few triplets cross the margin, the list holds the nearest ones, each once. That model lies
  below the objective everywhere, so its dual bound holds for the whole problem.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from kcml_framework.model.certificate import certify, gap_divisor, proven_bound, relative_gap
from kcml_framework.model.constraints import Census, CountedTriplets, LazyConstraints
from kcml_framework.model.problem import Problem
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.regularizer import PSDMode, Regularizer
from kcml_framework.model.restriction import Restricted
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.model.solver import QUICKER, UnboundedError
from kcml_framework.model.space import Point
from kcml_framework.solving.run import SolverRun
from kcml_framework.solving.search import Search
from kcml_framework.support.progress import log, warn_if_long
from kcml_framework.support.types import Matrix

# A list has this many triplets for each unknown of M, and at least this many. With more violated
# triplets a census costs more, so the list has at least this many times the root of their number.
_PER_UNKNOWN = 250
_AT_LEAST = 50_000
_PER_ROOT = 20
# Folding pays if the violated triplets would fill this many lists.
_WORTHWHILE = 3
# A round on a sample needs no proof, and gets this many iterations. Its tolerance is this multiple
# of the squared share of the violated triplets that last crossed, so that it resolves the next few.
_SAMPLE_ITERATIONS = 43
_SAMPLE_TOL = 0.01
_FIRST_SHARE = 0.1
# It has failed unless at most this share of the last round's crossings are left.
_CONTRACTION = 0.6
# A proof lists this many triplets for each of the last round's crossings, in at most so many lists.
_PROOF_ROOM = 2
_LONGEST_PROOF = 3
# It gets this share of tol. The rest is left for the triplets that are not listed.
_PROOF_TOL = 0.5
# The lists double after each round that fails. After this many, rounding limits the accuracy.
_MOST_FAILURES = 5
# A step that raised the objective is cut to this share, or less.
_SHORTENING = 0.25


def can_fold(problem: Problem, search: Search, n_violated: float) -> bool:
    """Say whether the parts allow folding, and so many violated triplets make it worthwhile."""
    many = n_violated > _WORTHWHILE * _list_size(problem, n_violated)
    return bool(many and search.has_census and problem.quadratic)


def solve_by_folding(
    problem: Problem,
    run: SolverRun,
    lazy: LazyConstraints,
    M: Matrix,
    n_violated: float,
    tol: float,
    max_iter: int,
) -> tuple[Problem, Solution]:
    """Go on from an M near the optimum. Return the best model, and the whole problem's solution."""
    best = None
    bound = -np.inf
    crossed = np.inf
    failures = 0
    for number in count():
        size = _list_size(problem, n_violated) << failures
        proving = _PROOF_ROOM * crossed <= _LONGEST_PROOF * size
        size, seed = (max(size, int(_PROOF_ROOM * crossed)), None) if proving else (size, number)
        census = lazy.census(problem.X, Point(problem.space, M), problem.margin, size, seed)
        model, start = _model(problem, census, CountedTriplets.of(census.listed), M)
        here = certify(model, start, run.name, tol)
        bound = max(bound, proven_bound(model, here))
        if best is None or here.objective <= best[1].objective:
            best = model, here
        gap = relative_gap(model, best[1].objective, bound)
        run.note(best[1].objective, gap)
        warn_if_long(QUICKER)
        log(f"Over all triplets: objective {here.objective:.8g}, gap {gap:.2g}", detail=2)
        if gap <= tol or run.exhausted(max_iter) or failures > _MOST_FAILURES:
            break
        rise = (here.objective - best[1].objective) / gap_divisor(model, best[1].objective)
        if rise > tol:
            # The step went into triplets that were not listed, on heavy tails by any distance.
            share = min(_SHORTENING, 1 / rise)
            M = share * M + (1 - share) * best[1].point.values
            failures += crossed < np.inf
            crossed = np.inf
        elif proving:
            failures += 1
            # A list that is too short may leave the model's linear piece with no minimum.
            with suppress(UnboundedError):
                outcome = run.solve(model, start, _PROOF_TOL * tol, max_iter - run.n_iter)[1]
                bound = max(bound, proven_bound(model, outcome))
                gap = relative_gap(model, best[1].objective, bound)
                if gap <= tol:
                    run.note(best[1].objective, gap)
                    break
                crossed = _n_crossed(model, census, outcome)
                M = outcome.point.values
        else:
            model, start = _model(problem, census, census.listed, M)
            allowed = min(max_iter - run.n_iter, _SAMPLE_ITERATIONS)
            share = min(crossed / n_violated, _FIRST_SHARE)
            outcome = run.solve(model, start, _SAMPLE_TOL * share**2, allowed, proving=False)[1]
            last = crossed
            crossed = _n_crossed(model, census, outcome)
            M = outcome.point.values
            failures = failures + (crossed > _CONTRACTION * last)
            log(f"About {crossed:,.0f} triplets crossed the margin", detail=2)
    assert best is not None
    return best[0], run.whole(best[1], gap=gap, converged=gap <= tol)


def _n_crossed(model: Problem, census: Census, solution: Solution) -> float:
    """Estimate how many triplets are on another side of the margin than at the census."""
    violated = model.operator.scores(solution.point.values) < model.margin
    return float(
        np.sum(model.constraints.weights / census.listed.counts, where=violated != census.violated)
    )


def _list_size(problem: Problem, n_violated: float) -> int:
    by_unknowns = _PER_UNKNOWN * problem.space.n_unknowns
    return max(by_unknowns, int(_PER_ROOT * np.sqrt(n_violated)), _AT_LEAST)


def _model(
    problem: Problem, census: Census, listed: CountedTriplets, M: Matrix
) -> tuple[Problem, Answer]:
    """Return the problem over this list with the other violated triplets folded in, and a start."""
    part = problem.restricted(listed)
    slope = problem.C * problem.loss.box().upper
    dual = slope * listed.weights * census.violated
    H = slope * census.H - part.operator.adjoint(dual)
    at_zero = problem.margin * (slope * census.weight - dual.sum())
    # What a sample leaves over is noise of either sign, and must not count as a loss cut off at 0.
    lift = 0.0
    if listed is census.listed:
        whole = slope * (problem.margin * census.weight - np.vdot(census.H, M))
        lift = max(float(np.vdot(H, M) - at_zero + whole), 0.0)
    folded = _Folded(problem.regularizer, H, at_zero + lift)
    return part.with_regularizer(folded).with_offset(-lift), Answer(M, dual=dual)


@dataclass(eq=False, repr=False)
class _Folded(Restricted):
    """A regularizer plus ``max(at_zero - <H, M>, 0)``: the hinge of a sum of triplets.

    Solvers are given its linear piece, since they stay near the M at which the sum was taken. The
    hinge keeps the model bounded, and lets the proof shrink the sum's multiplier with the others.
    """

    source: Regularizer
    H: Matrix
    at_zero: float

    def value(self, M: Matrix) -> float:
        return self.source.value(M) + max(self.at_zero - float(np.vdot(self.H, M)), 0.0)

    def gradient(self, M: Matrix) -> Matrix:
        return self.source.gradient(M) - self.H

    def quadratic(self, n_features: int) -> Quadratic:
        form = self.source.quadratic(n_features)
        return replace(form, linear=form.linear - self.H, constant=form.constant + self.at_zero)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        bound = self.source.dual_bound(H + self.H, psd)
        return bound and (bound[0], bound[1] - bound[0] * self.at_zero)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.source.expression(M) + cp.pos(self.at_zero - cp.sum(cp.multiply(self.H, M)))
