"""Kernel logistic regression on doublets."""

from kcml_framework.extend import Recipe, parameters
from kcml_plugins.losses import Logistic
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius


@parameters
class KLR(NearestMethod):
    """Logistic regression on pairs, with a Frobenius term that gives it a minimum.

    Each row is compared with its ``n_similar`` nearest rows of the same class and its
    ``n_dissimilar`` nearest of other classes.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    def recipe(self) -> Recipe:
        miner = NearestDoublets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), Logistic(), miner, psd="project", margin=0.0)
