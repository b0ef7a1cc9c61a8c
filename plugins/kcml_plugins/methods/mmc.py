"""Mahalanobis metric learning for clustering."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from sklearn.exceptions import ConvergenceWarning

from kcml_framework.extend import (
    Method,
    Problem,
    Recipe,
    Solution,
    Task,
    parameters,
    squared_distances,
    warn,
)
from kcml_framework.support.checks import NonNegative
from kcml_plugins.losses import LogSpread
from kcml_plugins.miners import RandomDoublets
from kcml_plugins.regularizers import Pull

# A ridge up to this is only there to keep M finite, and should decide nothing.
_SAFEGUARD = 1e-6


@parameters
class MMC(Method):
    """Collapse the similar pairs while the dissimilar ones stay apart, as a clustering needs.

    It minimises ``Σ distance²`` over the similar pairs, less ``C log Σ distance`` over the
    dissimilar ones. A full M tends to have a very low rank, which suits clusters that are single
    blobs, and seldom nearest neighbours.

    Parameters
    ----------
    n_pairs : int, optional
        How many random pairs to draw from labels: by default four a row, and at least 2,000.
    ridge : float
        The share at which dissimilar pairs are pulled too. It keeps M finite if, in some direction,
        only they differ.
    C : float
        It sets only the size of M.

    References
    ----------
    Xing, Ng, Jordan and Russell, "Distance Metric Learning, with Application to Clustering with
    Side-Information", 2002.
    """

    n_pairs: int | None = None
    _: KW_ONLY
    ridge: NonNegative = 1e-8

    completes_pairs = True

    def recipe(self) -> Recipe:
        return Recipe(Pull(dissimilar=self.ridge), LogSpread(), RandomDoublets(self.n_pairs))

    def C_values(self) -> Sequence[float]:
        return ()

    def make_problem(self, task: Task) -> Problem:
        if not len(task.constraints.similar_pairs()):
            raise ValueError("MMC needs similar pairs, and was given none. Give some.")
        return super().make_problem(task)

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        solution = super().optimise(task, start)
        pairs, near, weights = task.constraints.fixed.labelled_pairs()
        pulls = weights * squared_distances(solution.point.map(task.X), pairs)
        if self.ridge <= _SAFEGUARD and self.ridge * pulls[~near].sum() > pulls[near].sum():
            warn(
                "The constraints are separable, so the objective has no minimum: in some direction "
                "only dissimilar pairs differ. This M measures little else, and its size is "
                "arbitrary. Give more similar pairs, or fewer features.",
                ConvergenceWarning,
            )
            return solution.but(converged=False)
        return solution
