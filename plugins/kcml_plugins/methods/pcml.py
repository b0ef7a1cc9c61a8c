"""Positive-semidefinite constrained metric learning (Zuo et al., 2017)."""

from kcml_framework.extend import Recipe, parameters
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius


@parameters
class PCML(NearestMethod):
    """Doublet-SVM with the PSD constraint kept.

    Each row is compared with its ``n_similar`` nearest rows of the same class and its
    ``n_dissimilar`` nearest of other classes.

    References
    ----------
    Zuo, Wang, Zhang, Lin, Huang, Meng and Zhang, "Distance Metric Learning via Iterated Support
    Vector Machines", 2017.
    """

    def recipe(self) -> Recipe:
        miner = NearestDoublets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), Hinge(), miner, psd="constrain")
