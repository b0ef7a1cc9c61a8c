"""Pairs and constraints cut into shards, each of which one worker holds as a native operator."""

from operator import itemgetter
from typing import Any

import numpy as np

from kcml_framework.compute.native import NativeBackend
from kcml_framework.compute.workers import CachedJob, Job, WorkerPool
from kcml_framework.model.constraints import Constraints
from kcml_framework.model.geometry import Geometry
from kcml_framework.model.operator import operator_of
from kcml_framework.model.problem import Problem
from kcml_framework.model.space import Space
from kcml_framework.model.steps import LossGradient, ScoreLoss, StepEvaluator
from kcml_framework.support.types import Indices, Matrix, Vector


class _Sharded:
    """Geometries of some ``parts`` of a table, with ``width`` distances for each of its rows."""

    def __init__(
        self, workers: WorkerPool, shards: list[CachedJob], parts: list[Indices], width: int
    ) -> None:
        self._workers, self._shards, self._parts, self._width = workers, shards, parts, width

    def _gathered(self, method: str, M: Matrix) -> Vector:
        distances = np.empty((sum(map(len, self._parts)), self._width))
        found = self._workers.run([Job(_call, shard, method, M) for shard in self._shards])
        for part, values in zip(self._parts, found, strict=True):
            distances[part] = values.reshape(len(part), self._width)
        return distances.ravel()

    def _summed(self, method: str, weights: Vector, *before: Matrix) -> Matrix:
        table = weights.reshape(-1, self._width)
        jobs = [
            Job(_call, shard, method, *before, table[part].ravel())
            for shard, part in zip(self._shards, self._parts, strict=True)
        ]
        return np.asarray(sum(self._workers.run(jobs)))


class ShardedGeometry(_Sharded, Geometry):
    """The products over pairs."""

    def __init__(
        self, workers: WorkerPool, rows: Job, parts: list[Indices], pairs: Indices
    ) -> None:
        shards = [CachedJob(_ShardBackend().geometry, rows, pairs[part]) for part in parts]
        super().__init__(workers, shards, parts, 1)

    def distances(self, M: Matrix) -> Vector:
        return self._gathered("distances", M)

    def factor_distances(self, L: Matrix) -> Vector:
        return self._gathered("factor_distances", L)

    def diagonal_distances(self, diagonal: Vector) -> Vector:
        return self._gathered("diagonal_distances", diagonal)

    def scatter(self, weights: Vector) -> Matrix:
        return self._summed("scatter", weights)

    def factor_scatter(self, L: Matrix, weights: Vector) -> Matrix:
        return self._summed("factor_scatter", weights, L)

    def diagonal_scatter(self, weights: Vector) -> Vector:
        return self._summed("diagonal_scatter", weights)


class ShardedLists(_Sharded):
    """A space's own geometry of lists."""

    def __init__(
        self, workers: WorkerPool, rows: Job, parts: list[Indices], space: Space, lists: Indices
    ) -> None:
        shards = [CachedJob(space.list_geometry, rows, lists[part]) for part in parts]
        super().__init__(workers, shards, parts, lists.shape[1] - 1)

    def distances(self, L: Matrix) -> Vector:
        """Return the distance of each candidate."""
        return self._gathered("distances", L)

    def gradient(self, L: Matrix, weights: Vector) -> Matrix:
        """Return the gradient of ``weights @ distances``."""
        return self._summed("gradient", weights, L)


class ShardedEvaluator(StepEvaluator):
    """Steps in which each worker is sent M, and returns its constraints' loss and gradient."""

    def __init__(
        self, workers: WorkerPool, rows: Job, parts: list[Indices], problem: Problem, rough: bool
    ) -> None:
        operator = problem.operator
        super().__init__(operator, rough and problem.space.quadratic and operator.fits_float32)
        settings = (problem.space, operator.n_biases, self.rough)
        self._evaluators = [
            CachedJob(_evaluator, rows, problem.constraints[part], *settings) for part in parts
        ]
        self._workers, self._parts = workers, parts

    def load(self, loss: ScoreLoss) -> None:
        self._losses = [CachedJob.value(loss.moved(itemgetter(part))) for part in self._parts]

    def forces(self, M: Matrix, L: Matrix | None, bias: Vector) -> LossGradient | None:
        shards = zip(self._evaluators, self._losses, strict=True)
        shares = self._workers.run([Job(_forces, *shard, M, L, bias) for shard in shards])
        if any(share is None for share in shares):
            return None
        return LossGradient(*map(sum, zip(*shares, strict=True)))  # type: ignore[arg-type]


class _ShardBackend(NativeBackend):
    """A worker's backend, whose products take in only the rows that its pairs name."""

    def geometry(self, X: Matrix, pairs: Indices) -> Geometry:
        used = np.bincount(pairs.ravel(), minlength=len(X)) > 0
        return super().geometry(X[used], (np.cumsum(used) - 1)[pairs])


def _call(geometry: Geometry, method: str, *arguments: Any) -> Any:
    return getattr(geometry, method)(*arguments)


def _evaluator(
    X: Matrix, constraints: Constraints, space: Space, n_biases: int, rough: bool
) -> StepEvaluator:
    operator = operator_of(X, constraints, space, _ShardBackend())
    # A shard need not hold a constraint of every bias.
    operator.n_biases = n_biases
    return StepEvaluator(operator.rough() if rough else operator)


def _forces(
    evaluator: StepEvaluator, loss: ScoreLoss, M: Matrix, L: Matrix | None, bias: Vector
) -> Any:
    evaluator.load(loss)
    forces = evaluator.forces(M, L, bias)
    return forces and forces[:3]
