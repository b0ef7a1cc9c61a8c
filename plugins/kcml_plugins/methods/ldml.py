"""Logistic discriminant metric learning (Guillaumin, Verbeek and Schmid)."""

from kcml_framework.extend import Recipe, parameters
from kcml_plugins.losses import Logistic
from kcml_plugins.methods._bases import Unregularized
from kcml_plugins.miners import RandomDoublets


@parameters
class LDML(Unregularized):
    """Logistic regression on ``n_pairs`` random pairs, with no regularizer.

    On separable pairs it has no minimum, and warns. A column that is nearly all one value can
    separate its own few pairs, and M then grows huge. :class:`KLR` always has a minimum.

    Random pairs say little of a row's neighbours. For k-NN, use
    ``LDML(prior="identity", miner="nearest_doublets")``.

    Parameters
    ----------
    n_pairs : int, optional
        How many random pairs to draw from labels: by default four a row, and at least 2,000.

    References
    ----------
    Guillaumin, Verbeek and Schmid, "Is That You? Metric Learning Approaches for Face
    Identification", 2009.
    """

    n_pairs: int | None = None

    local_miner = "nearest_doublets"

    def recipe(self) -> Recipe:
        miner = self.miner or RandomDoublets(self.n_pairs)
        return Recipe(self.regularizer(), Logistic(), miner, psd="project", margin=0.0)
