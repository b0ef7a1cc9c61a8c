"""FrobMetric (Shen, Kim and Wang)."""

from kcml_framework.extend import Aim, Candidate, Loss, Recipe, check_choice, parameters
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import MixedTriplets, NearestTriplets
from kcml_plugins.regularizers import Frobenius

# Many neighbours make 25 to 100 times the triplets, so C is smaller by about as much.
_CS_FOR_MANY = (0.01, 0.1)


@parameters
class FrobMetric(NearestMethod):
    """Triplet-SVM with the PSD constraint kept.

    On embeddings, try 10 or more of ``n_similar`` and ``n_dissimilar`` with
    ``loss="squared_hinge"``. For retrieval, ``similar="random"`` takes random rows of the class
    instead of the nearest.

    Parameters
    ----------
    loss : str or Loss
        The penalty on a triplet that misses its margin.
    similar : {"nearest", "random"}
        Which rows of its own class each row is compared with.
    random_state : int, RandomState or None
        Seeds the rows of ``similar="random"``. No effect otherwise.

    References
    ----------
    Shen, Kim and Wang, "A Scalable Dual Approach to Semidefinite Metric Learning", 2011.
    """

    loss: str | Loss = "hinge"
    similar: str = "nearest"

    def recipe(self) -> Recipe:
        miners = {"nearest": NearestTriplets, "random": MixedTriplets}
        check_choice("similar", self.similar, miners)
        miner = miners[self.similar](self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), self.loss, miner, psd="constrain")

    def candidates(self, aim: Aim) -> list[Candidate]:
        smooth = {"loss": "squared_hinge"}
        if aim.kind in ("constraints", "target"):
            return [Candidate(smooth, self.C_values())] if aim.kind == "constraints" else []
        near = Candidate(smooth | {"n_similar": 10, "n_dissimilar": 10}, _CS_FOR_MANY)
        spread = Candidate(near.settings | {"n_dissimilar": 40, "similar": "random"}, _CS_FOR_MANY)
        if aim.votes:
            return [near, Candidate(smooth | {"structure": "diagonal"}, (self.C,))]
        return [spread] if aim.verifies else [spread, near]
