"""Doublet-SVM."""

from kcml_framework.extend import Aim, Candidate, Recipe, parameters
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius


@parameters
class DoubletSVM(NearestMethod):
    """An SVM on pairs: one threshold should part similar pairs from dissimilar ones.

    Each row is compared with its ``n_similar`` nearest rows of the same class and its
    ``n_dissimilar`` nearest of other classes.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    def recipe(self) -> Recipe:
        miner = NearestDoublets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), Hinge(), miner, psd="project")

    def candidates(self, aim: Aim) -> list[Candidate]:
        return super().candidates(aim) if aim.votes else []
