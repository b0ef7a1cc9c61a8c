"""FrobMetric (Shen, Kim and Wang)."""

from kcml_framework import Loss, Recipe, check_choice, parameters
from kcml_plugins.methods._nearest import NearestMethod
from kcml_plugins.miners import MixedTriplets, NearestTriplets
from kcml_plugins.regularizers import Frobenius


@parameters
class FrobMetric(NearestMethod):
    """Triplet-SVM with the PSD constraint kept.

    On embeddings, try 10 or more of ``n_similar`` and ``n_dissimilar`` with
    ``loss="squared_hinge"``. For retrieval, ``similar="random"`` takes random rows of the class
    instead of the nearest. The other parameters are those of :class:`~kcml_framework.Method`.
    """

    loss: str | Loss = "hinge"
    similar: str = "nearest"

    def recipe(self) -> Recipe:
        miners = {"nearest": NearestTriplets, "random": MixedTriplets}
        check_choice("similar", self.similar, miners)
        miner = miners[self.similar](self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), self.loss, miner, psd="constrain")
