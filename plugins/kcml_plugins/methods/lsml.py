"""Least squared-residual metric learning."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from kcml_framework.extend import Method, Recipe, parameters
from kcml_plugins.losses import RootHinge
from kcml_plugins.miners import RandomQuadruplets
from kcml_plugins.regularizers import LogDet

_CS = (10.0, 100.0, 1000.0)


@parameters
class LSML(Method):
    """Stay near a prior while putting each quadruplet's, or triplet's, two distances in order.

    It minimises the LogDet divergence plus C times the weighted mean of ``max(0, near - far)²``,
    in distances that are not squared.

    Parameters
    ----------
    prior : {"identity", "covariance"} or array of shape (d, d)
        The matrix to stay near. An array is in the units of X.
    n_quadruplets : int, optional
        How many to draw from labels: by default two a row, and at least 1,000.
    C : float
        The weight of the mean loss. The published 1 hardly moves M where distances are near 1, as
        they are after scaling.

    References
    ----------
    Liu, Guo, Zhang, Jojic and Wang, "Metric Learning from Relative Comparisons by Minimizing
    Squared Residual", 2012.
    """

    prior: str | ArrayLike = "identity"
    n_quadruplets: int | None = None
    _: KW_ONLY
    C: float = 100.0

    def recipe(self) -> Recipe:
        miner = RandomQuadruplets(self.n_quadruplets)
        return Recipe(LogDet(prior=self.prior), RootHinge(), miner, reducer="mean")

    def C_values(self) -> Sequence[float]:
        return _CS
