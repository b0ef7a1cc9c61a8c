"""Metric learning for kernel regression."""

from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from kcml_framework.extend import Aim, Candidate, Recipe, parameters
from kcml_plugins.losses import RegressionError
from kcml_plugins.methods._bases import LocalMethod
from kcml_plugins.miners import NeighborLists


@parameters
class MLKR(LocalMethod):
    """Learn a metric for a numeric target, under which a row's neighbours predict its value.

    It minimises the leave-one-out squared error of Gaussian kernel regression, in units of the
    target's variance. It is not convex. ``prior=None`` gives the published method, which overfits
    few rows.

    Parameters
    ----------
    C : float
        The weight of the summed loss against the ``prior``, if there is one.
    clean : {"auto", True, False}
        No effect: a numeric target has no classes to outvote.

    References
    ----------
    Weinberger and Tesauro, "Metric Learning for Kernel Regression", 2007.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> MLKR().fit(X, y).transform(X).shape
    (442, 10)
    """

    _: KW_ONLY
    prior: str | ArrayLike | None = "identity"

    def recipe(self) -> Recipe:
        return Recipe(self.regularizer(), RegressionError(), NeighborLists(self.n_candidates))

    def candidates(self, aim: Aim) -> list[Candidate]:
        if aim.kind != "target":
            return []
        return [*super().candidates(aim), Candidate({"structure": "diagonal"}, (self.C,))]
