"""Asking constraints that are not listed for those that matter under a metric."""

from itertools import count
from typing import Any

import numpy as np

from kcml_framework.model.constraints import LazyConstraints
from kcml_framework.model.problem import Problem
from kcml_framework.model.space import Point
from kcml_framework.support.arrays import numbered
from kcml_framework.support.types import Indices, Matrix

# The first sample has this many triplets for each row.
_FIRST_SIZE_PER_ROW = 3
_FIRST_SIZE_AT_LEAST = 10_000
# The start puts a typical similar pair this many margins apart, near where optima tend to be.
_START_MARGINS = 4.0
_MOST_SHRINKS = 40


class Search:
    """Asks unlisted constraints for those that matter under a metric."""

    def __init__(self, problem: Problem) -> None:
        assert problem.lazy is not None
        self._problem = problem
        self.lazy = problem.lazy.merged(problem.X)
        # Triplets may be left out only if they cost nothing, and if no subset can be unbounded.
        quadratic = problem.quadratic
        bounded = problem.constrained or quadratic is None or quadratic.curvature > 0
        self.margin = problem.margin if problem.loss.vanishes() and bounded else np.inf
        self.first_size = max(_FIRST_SIZE_PER_ROW * len(problem.X), _FIRST_SIZE_AT_LEAST)

    @property
    def has_census(self) -> bool:
        """Whether the violated triplets' losses add up to one linear term, which can be found."""
        problem = self._problem
        own = getattr(type(self.lazy), "census", LazyConstraints.census)
        hinge = problem.loss.offers("box") and not problem.loss.box().curvature
        counted = own is not LazyConstraints.census and np.isfinite(self.margin)
        return bool(hinge and counted and not problem.reducer)

    def first_metric(self) -> Matrix:
        """Return the multiple of the identity to start from."""
        problem = self._problem
        distance = 1.0 if problem.over_lists else _START_MARGINS * (problem.margin or 1.0)
        return problem.sized(problem.space.identity(), distance).values

    def find(self, M: Matrix, size: int, seed: int, needed: bool = True) -> tuple[Any, Matrix]:
        """Return some constraints and their M, which is shrunk until there are any, if needed."""
        space = self._problem.space
        for shrinks in count():
            margin = self.margin if shrinks < _MOST_SHRINKS else np.inf
            found = self.lazy.find_at(self._problem.X, Point(space, M), margin, size, seed)
            if len(found) or not needed:
                return found, M
            if np.isinf(margin):
                break
            M = space.scaled(M, 0.5)
        raise ValueError(f"{self.lazy!r} holds no triplets, so there is nothing to learn from.")

    def objective(self, M: Matrix, size: int) -> float:
        """Return the objective over all triplets, holding about ``size`` of them at a time."""
        problem = self._problem
        lazy = self.lazy
        assert isinstance(lazy, LazyConstraints)
        point = Point(problem.space, M)
        if self.has_census:
            census = lazy.census(problem.X, point, problem.margin, 0, None)
            shortfall = problem.margin * census.weight - float(np.vdot(census.H, M))
            slope = problem.C * problem.loss.box().upper
            return problem.penalty(M) + problem.offset + slope * shortfall
        pieces = lazy.pieces(problem.X, point, self.margin, size)
        parts = (problem.restricted(piece) for piece in pieces if len(piece))
        scored = ((part, part.operator.scores(M)) for part in parts)
        if problem.reducer is None:
            total = sum(part.total_loss(scores) for part, scores in scored)
        else:
            listed = [
                (part.summed.losses(scores), part.constraints.weights) for part, scores in scored
            ]
            losses, weights = map(np.concatenate, zip(*listed, strict=True))
            unlisted = lazy.total_weight(problem.X) - weights.sum()
            if unlisted > 0:
                losses = np.append(losses, 0.0)
                weights = np.append(weights, unlisted)
            total = problem.C * problem.reducer.value(losses, weights)
        return problem.penalty(M) + problem.offset + total


def triplet_keys(triplets: Indices) -> Indices:
    """Number triplets in their sort order, without overflow for any number of rows."""
    n_rows = int(triplets.max()) + 1
    pairs: Indices = triplets[:, 0] * n_rows + triplets[:, 1]
    if n_rows > 2**20:
        pairs = numbered(pairs)
    return pairs * n_rows + triplets[:, 2]
