"""Maximally collapsing metric learning."""

from kcml_framework.extend import Recipe, parameters
from kcml_plugins.losses import Softmax
from kcml_plugins.methods._bases import ListMethod, Unregularized
from kcml_plugins.miners import ClassLists


@parameters
class MCML(Unregularized, ListMethod):
    """Make each row's random neighbour as near as possible to uniform over its own class.

    The objective is the summed KL divergence. It is convex, but without a ``prior`` it has no
    proven gap.

    Collapsing whole classes can spoil a row's neighbours. For k-NN, use
    ``MCML(prior="identity", miner="nearest_triplets")``.

    References
    ----------
    Globerson and Roweis, "Metric Learning by Collapsing Classes", 2005.
    """

    local_miner = "nearest_triplets"

    def recipe(self) -> Recipe:
        miner = self.miner or ClassLists(self.n_candidates)
        return Recipe(self.regularizer(), Softmax(divergence=True), miner)
