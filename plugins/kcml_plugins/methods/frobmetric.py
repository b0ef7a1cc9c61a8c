"""FrobMetric (Shen, Kim and Wang)."""

from kcml_framework import Loss, Recipe, parameters
from kcml_plugins.methods._nearest import NearestMethod
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.regularizers import Frobenius


@parameters
class FrobMetric(NearestMethod):
    """Triplet-SVM with the PSD constraint kept.

    On embeddings, try 10 or more of ``n_similar`` and ``n_dissimilar`` with
    ``loss="squared_hinge"``. The other parameters are those of :class:`~kcml_framework.Method`.
    """

    loss: str | Loss = "hinge"

    def recipe(self) -> Recipe:
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), self.loss, miner, psd="constrain")
