"""The SVM for little supervision."""

from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from kcml_framework.extend import Aim, Candidate, Recipe, parameters
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.regularizers import Frobenius
from kcml_plugins.regularizers._bases import check_prior

_CS = (0.03, 0.3, 3.0)
# With fewer labelled rows than this for each feature, a penalty towards zero discards much.
_FEW_ROWS_A_FEATURE = 3


@parameters
class PriorSVM(NearestMethod):
    """Start from the given distance, and move only as far as the constraints carry it.

    The other SVMs draw M towards zero, and so discard every direction that their constraints do
    not span. This one draws it towards a prior. It takes pairs, triplets or quadruplets, or mines
    triplets from labels. Given similar pairs alone, it takes random pairs as dissimilar.

    Parameters
    ----------
    prior : {"identity", "covariance"} or array of shape (d, d)
        The positive definite matrix to stay near. An array is in the units of X.
    C : float
        How far each constraint may move M. Above the default, random pairs are parted a little
        better, and nearest neighbours tend to suffer.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    _: KW_ONLY
    prior: str | ArrayLike = "identity"
    C: float = 0.3

    completes_pairs = True

    def validate(self) -> None:
        super().validate()
        check_prior(self.prior, definite=True)

    def recipe(self) -> Recipe:
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(prior=self.prior), Hinge(), miner, psd="constrain")

    def candidates(self, aim: Aim) -> list[Candidate]:
        if aim.kind == "constraints":
            return [Candidate({}, _CS), Candidate({"structure": "diagonal"}, (self.C,))]
        few = aim.n_rows < _FEW_ROWS_A_FEATURE * aim.n_columns and aim.kind != "target"
        return [Candidate({}, (self.C,))] if few else []
