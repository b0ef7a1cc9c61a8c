"""Triplet-SVM."""

from kcml_framework.extend import Aim, Candidate, Recipe, parameters
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.regularizers import Frobenius


@parameters
class TripletSVM(NearestMethod):
    """An SVM on triplets: each row should be nearer to its own class than to the others.

    Each row is compared with its ``n_similar`` nearest rows of the same class and its
    ``n_dissimilar`` nearest of other classes.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    def recipe(self) -> Recipe:
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), Hinge(), miner, psd="project")

    def candidates(self, aim: Aim) -> list[Candidate]:
        if not (aim.votes or aim.scoring == "map_at_r"):
            return []
        return [*super().candidates(aim), Candidate({"clean": True}, (self.C,))]
