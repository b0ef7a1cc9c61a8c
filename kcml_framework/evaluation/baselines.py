"""The two distances that a learned metric has to beat."""

import numpy as np
from scipy.linalg import eigh

from kcml_framework.learning.learner import Learner
from kcml_framework.learning.task import Task
from kcml_framework.model.miner import Miner
from kcml_framework.model.solution import Solution
from kcml_framework.registry import resolve
from kcml_framework.support.arrays import Matrix, class_means

# Added to the within-class correlations, so that dependent columns do not get infinite weight.
_RIDGE = 1e-4


class _Baseline(Learner):
    def make_miner(self) -> Miner:
        # The pairs only set the unit of distance, so the cheapest will do.
        miner: Miner = resolve("miner", "random_doublets")
        return miner


class Euclidean(_Baseline):
    """Learn nothing: Euclidean distance after the scaling that ``scale`` names."""

    def method_name(self) -> str:
        return "euclidean"

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        return _closed_form(np.eye(task.X.shape[1]))

    def outside_span(self) -> tuple[float, float]:
        return 1.0, 0.0


class LinearDiscriminant(_Baseline):
    """Fisher's linear discriminant analysis: whiten within classes, and keep the directions in
    which the class means differ."""

    def method_name(self) -> str:
        return "lda"

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        X, y = task.X, task.labels(self)
        sizes, means = np.bincount(y), class_means(X, y)
        residuals, offsets = X - means[y], means - X.mean(axis=0)
        within, between = residuals.T @ residuals, (offsets.T * sizes) @ offsets
        floors = np.diag(within) + _RIDGE * np.diag(between)
        within += _RIDGE * np.diag(np.where(floors > 0, floors, 1.0))
        directions = eigh(between / len(X), within / len(X))[1][:, ::-1][:, : len(sizes) - 1]
        return _closed_form(directions @ directions.T)


def _closed_form(M: Matrix) -> Solution:
    return Solution(M, 0.0, None, np.nan, None, converged=True, solver="closed form", n_iter=1)
