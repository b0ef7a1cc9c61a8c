"""Neighbourhood components analysis (Goldberger et al.), one of the paper's baselines."""

from dataclasses import KW_ONLY

import numpy as np

from kcml_framework import (
    Learner,
    Miner,
    Solution,
    Task,
    parameters,
    require_memory,
    warn_unconverged,
)
from kcml_plugins.methods._softmax import neighbor_choices
from kcml_plugins.miners import NearestDoublets

# scikit-learn holds about this many n × n arrays.
_SQUARES_HELD = 5


@parameters
class NCA(Learner):
    """scikit-learn's NCA, behind this project's interface and scaling.

    It is not an instance of the model and not convex, and its memory grows with the square of the
    rows. ``objective`` is the expected number of rows misclassified by a random neighbour. It
    stops when an iteration gains less than the fraction ``tol``. The other parameters are those of
    :class:`~kcml_framework.Learner`.
    """

    _: KW_ONLY
    tol: float = 1e-5

    def make_miner(self) -> Miner:
        # The pairs only set the unit of distance, which decides how soft the neighbours start.
        return NearestDoublets(1, 1)

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        from sklearn.neighbors import NeighborhoodComponentsAnalysis

        X, y = task.X, task.labels(self)
        require_memory(
            8 * (_SQUARES_HELD * len(X) ** 2 + 50 * X.shape[1] ** 2),
            f"NCA on {len(X):,} rows of {X.shape[1]:,} features",
            "Use fewer rows, or TripletSVM or MCML, whose memory is linear in the rows.",
        )
        model = NeighborhoodComponentsAnalysis(
            init="identity", tol=self.tol, max_iter=self.max_iter
        )
        L = model.fit(X, y).components_
        hits = sum(
            float(chances[y[block, None] == y].sum())
            for block, chances, _ in neighbor_choices(X @ L.T)
        )
        n_iter = max(int(model.n_iter_), 1)
        converged = n_iter < self.max_iter
        solution = Solution(
            np.asarray(L.T @ L),
            0.0,
            None,
            len(X) - hits,
            None,
            converged,
            "nca",
            n_iter,
            convex=False,
        )
        if not converged:
            warn_unconverged(solution, self.tol, self.max_iter)
        return solution
