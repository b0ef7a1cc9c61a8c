"""Information-theoretic metric learning (Davis et al.)."""

from numpy.typing import ArrayLike

from kcml_framework.extend import BoundRule, Method, Recipe, parameters
from kcml_plugins.bounds import PercentileBounds
from kcml_plugins.losses import LogDetSlack
from kcml_plugins.miners import RandomDoublets
from kcml_plugins.regularizers import LogDet


@parameters
class ITML(Method):
    """Stay near a prior while similar pairs come within one bound and the others pass another.

    Parameters
    ----------
    prior : {"identity", "covariance"} or array of shape (d, d)
        The matrix to stay near. An array is in the units of X.
    bounds : (float, float), optional
        The two bounds, as squared distances. By default, the 5th and 95th percentiles of random
        pairs' squared distances under the prior.
    n_pairs : int, optional
        How many random pairs to draw from labels.
    C : float
        ITML's γ. Tune it: where classes overlap, thousands of pairs outweigh the prior at ``C=1``,
        and a far smaller value does better.

    References
    ----------
    Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric Learning", 2007.
    """

    prior: str | ArrayLike = "identity"
    bounds: tuple[float, float] | BoundRule | None = None
    n_pairs: int | None = None

    def recipe(self) -> Recipe:
        bounds = PercentileBounds(prior=self.prior) if self.bounds is None else self.bounds
        miner = RandomDoublets(self.n_pairs)
        return Recipe(LogDet(prior=self.prior), LogDetSlack(), miner, bounds=bounds)
