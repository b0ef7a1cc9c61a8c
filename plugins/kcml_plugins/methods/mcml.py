"""Maximally collapsing metric learning (Globerson and Roweis), one of the paper's baselines."""

import time

import numpy as np

from kcml_framework import (
    Indices,
    Learner,
    Matrix,
    Miner,
    Solution,
    Step,
    Task,
    Vector,
    class_means,
    log,
    parallel_map,
    require_memory,
    symmetric_part,
    warn_unconverged,
)
from kcml_plugins.methods._softmax import block_choices, choice_blocks
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.solvers._charts import whitening
from kcml_plugins.solvers._descent import Sample, descend

_STEPS_PER_ROUND = 10
# Mixed into the within-class scatter, so that a column equal to the label can be whitened.
_TOTAL_SCATTER_SHARE = 0.01
# Classes that collapse perfectly have an objective of zero, so progress is measured against at
# least this much for each row.
_OBJECTIVE_FLOOR = 1e-3


class MCML(Learner):
    """Make each row's random neighbour as near as possible to uniform over its own class.

    It minimises the summed KL divergence by L-BFGS on the factor of M. Memory is linear in the
    rows, but each iteration's time grows with their square. It is not an instance of the model and
    has no proven gap: it stops when ten iterations gain less than a tenth of ``tol``, relative to
    the objective. The parameters are those of :class:`~kcml_framework.Learner`.
    """

    def make_miner(self) -> Miner:
        # The pairs only set the unit of distance.
        return NearestDoublets(1, 1)

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        size, started = task.X.shape[1], time.perf_counter()
        require_memory(
            8 * 50 * size**2, f"MCML in {size:,} dimensions", "Use fewer, for example with PCA."
        )
        divergence = _Divergence(task.X, task.labels(self))
        point = divergence(np.eye(size).ravel() / np.sqrt(size))
        n_iter, converged, history = 0, False, []
        while not converged and n_iter < self.max_iter:
            before, allowed = point.value, min(_STEPS_PER_ROUND, self.max_iter - n_iter)
            point, n_steps = descend(divergence, point, allowed)
            n_iter += max(n_steps, 1)
            gain = (before - point.value) / max(point.value, _OBJECTIVE_FLOOR)
            converged = gain <= self.tol / 10
            objective = point.value * len(task.X)
            history.append(Step(n_iter, time.perf_counter() - started, objective, None))
            log(f"iteration {n_iter}: objective {objective:.8g}", detail=2)
        L = point.position.reshape(size, size) @ divergence.whiten.T
        solution = Solution(
            L.T @ L, 0.0, None, objective, None, converged, "mcml", n_iter, tuple(history)
        )
        if not converged:
            warn_unconverged(solution, self.tol, self.max_iter)
        return solution


class _Divergence:
    """The mean KL divergence and its gradient, as functions of the whitened factor."""

    def __init__(self, X: Matrix, y: Indices) -> None:
        sizes, means = np.bincount(y), class_means(X, y)
        centred, residuals = X - X.mean(axis=0), X - means[y]
        # A row that is alone in its class has no neighbour to aim for.
        self._counted = (sizes[y] > 1) * 1.0
        partners = np.maximum(sizes[y] - 1, 1)
        # Σ_i (the mean of z zᵀ over i's class), in closed form.
        pull = 2 * (residuals.T * (sizes[y] / partners)) @ residuals
        self.whiten, _ = whitening((pull + _TOTAL_SCATTER_SHARE * centred.T @ centred) / len(X))
        self._X, self._pull = centred @ self.whiten, self.whiten.T @ pull @ self.whiten
        self._entropy = float(np.log(partners).sum())

    def __call__(self, position: Vector) -> Sample[None]:
        X = self._X
        L = position.reshape(X.shape[1], -1)
        mapped = X @ L.T
        norms = np.einsum("ij,ij->i", mapped, mapped)

        def share(block: slice) -> tuple[float, Vector, Matrix]:
            chances, logs = block_choices(mapped, norms, block)
            counted = self._counted[block]
            product = (X[block].T * counted) @ (chances @ X)
            return float(counted @ logs), counted @ chances, product

        value = float(np.vdot(L @ self._pull, L)) - self._entropy
        degrees, cross = self._counted.copy(), np.zeros_like(L)
        for logs, received, product in parallel_map(share, choice_blocks(len(X))):
            value += logs
            degrees += received
            cross += product
        gradient = self._pull - (X.T * degrees) @ X + 2 * symmetric_part(cross)
        return Sample(position, value / len(X), np.ravel(2 * L @ gradient) / len(X), None)
