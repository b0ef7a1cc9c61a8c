"""Shrinkage expansion adaptive metric learning (Wang, Zuo, Zhang and Li, 2014)."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY

from kcml_framework.extend import Recipe, Vector, parameters
from kcml_plugins.bounds import AdaptiveBounds
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius


@parameters
class SEAML(NearestMethod):
    """Similar pairs must shrink and dissimilar pairs grow, each from its own original distance.

    ``shrink``, ``expand`` and ``ceiling`` go to :class:`~kcml_plugins.bounds.AdaptiveBounds`, whose
    defaults are a reconstruction.

    Parameters
    ----------
    shrink, expand : callable, optional
        Map the original squared distances to the bounds of similar and of dissimilar pairs.
    ceiling : float
        What the default functions take the largest squared distance to be; at least 4.
    C : float
        The weight of the summed loss. The default bounds ask for far more growth than most
        dissimilar pairs can have, so a larger value spends M on those that cannot.

    References
    ----------
    Wang, Zuo, Zhang and Li, "Shrinkage Expansion Adaptive Metric Learning", 2014.
    """

    shrink: Callable[[Vector], Vector] | None = None
    expand: Callable[[Vector], Vector] | None = None
    ceiling: float = 10.0
    _: KW_ONLY
    C: float = 0.03

    decision_rule = "change"

    def recipe(self) -> Recipe:
        miner = NearestDoublets(self.n_similar, self.n_dissimilar)
        bounds = AdaptiveBounds(self.shrink, self.expand, self.ceiling)
        return Recipe(Frobenius(), Hinge(), miner, psd="constrain", bounds=bounds)

    def C_values(self) -> Sequence[float]:
        return 0.003, 0.03, 0.3
