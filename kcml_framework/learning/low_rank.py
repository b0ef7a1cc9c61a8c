"""Solving at a low rank, where the start decides which local minimum is found."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg

from kcml_framework.learning.task import Task
from kcml_framework.model.constraints import Constraints
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Solution
from kcml_framework.model.space import Point
from kcml_framework.solving.solve import solve
from kcml_framework.supervision.base import Rating
from kcml_framework.support.arrays import centred, mapped_rows, principal_directions, scatter_of
from kcml_framework.support.progress import out_of_time
from kcml_framework.support.tolerances import FACTOR_ROUNDING
from kcml_framework.support.types import Matrix

# Starts are sought among at least this many principal directions.
_DIRECTIONS = 256
# The share of the within-class scatter that is replaced by a multiple of the identity.
_SHRINKAGE = 0.01
# The rows are mined again this many times, if the rank has a clear cost.
_MINING_ROUNDS = 4


def solve_at_rank(
    pose: Callable[[Task], Problem],
    task: Task,
    start: Solution | Point | None,
    mine: Callable[[Matrix], Constraints] | None,
    **settings: Any,
) -> Solution:
    """Solve the task at the rank of the problem that ``pose`` makes of it.

    Rows that were far apart can be mapped together at a low rank, and no mined constraint covers
    them. So if the result serves the supervision clearly worse than all dimensions do, ``mine`` is
    given the mapped rows, and what it finds is added. The best-rated round is kept.
    """
    problem = pose(task)
    best = solution = solve(problem, start=_first(problem, task, start), **settings)
    if mine is None or not isinstance(task.constraints, Constraints):
        return best
    rating = task.rate(best.point)
    constraints = task.constraints
    for _ in range(_MINING_ROUNDS if _loses_accuracy(task, rating) else 0):
        found = mine(solution.point.map(task.X))
        if out_of_time() or np.array_equal(found.indices, task.constraints.indices):
            break
        constraints = constraints.joined(found)
        problem = pose(replace(task, constraints=constraints))
        solution = solve(problem, start=solution.point, **settings)
        new = task.rate(solution.point)
        if new.value > rating.value:
            best = solution
            rating = new
    return best


def _first(problem: Problem, task: Task, start: Solution | Point | None) -> Solution | Point:
    """Return the given start if it has this rank, and otherwise the best-rated of several."""
    point = start.point if isinstance(start, Solution) else start
    if start is not None and point is not None and point.space == problem.space:
        return start
    best = _best_start(task, point, problem.space.shape[0])
    return problem.sized(best.moved_to(problem.space).values, problem.margin or 1.0)


def better_start(task: Task, whole: Point | None, fitted: Point, mined: bool) -> Point | None:
    """Return the best initial factor if it serves the supervision better than the fitted one does.

    A few ``mined`` neighbours of each row are easily fitted in few dimensions, to no use for new
    rows. So where the rank is too low to keep the accuracy, such a fit must be clearly better.
    """
    start = _best_start(task, whole, fitted.space.shape[0])
    rating = task.rate(fitted)
    at_start = task.rate(start)
    if mined and _loses_accuracy(task, rating):
        return None if rating.beats(at_start) else start
    return start if at_start.value > rating.value else None


def _best_start(task: Task, point: Point | None, rank: int) -> Point:
    starts = [] if point is None else [point.truncated(task.X, rank)]
    return max(starts + starting_points(task, rank), key=lambda each: task.rate(each).value)


def _loses_accuracy(task: Task, rating: Rating) -> bool:
    return task.supervision.rate(task.X, task.backend).beats(rating)


def starting_points(task: Task, rank: int) -> list[Point]:
    """Return the principal directions, and the discriminant ones."""
    basis = principal_directions(task.X, max(_DIRECTIONS, 2 * rank))
    scores = mapped_rows(task.X, basis)
    # Directions in which no row varies, such as a constant feature's, must not be whitened.
    spreads = scores.max(axis=0) - scores.min(axis=0)
    count = max(int(np.sum(spreads > FACTOR_ROUNDING * spreads.max())), 1)
    scores = scores[:, :count]
    residuals = task.supervision.residuals(scores)
    within = scatter_of(residuals) / max(len(residuals), 1)
    total = scatter_of(centred(scores)) / max(len(scores) - 1, 1)
    floor = np.trace(within) or np.trace(total) or 1.0
    within += _SHRINKAGE * floor / count * np.eye(count)
    directions = scipy.linalg.eigh(total, within)[1][:, ::-1][:, :rank].T
    discriminant = np.vstack([directions @ basis[:count], basis[count:rank]])
    return [Point.of_factor(basis[:rank]), Point.of_factor(discriminant)]
