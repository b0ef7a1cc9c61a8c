"""Logistic discriminant metric learning (Guillaumin, Verbeek and Schmid)."""

from kcml_framework.extend import Method, Recipe, parameters
from kcml_plugins.losses import Logistic
from kcml_plugins.miners import RandomDoublets
from kcml_plugins.regularizers import NoRegularizer


@parameters
class LDML(Method):
    """Logistic regression on ``n_pairs`` random pairs, with no regularizer.

    On separable pairs it has no minimum, and warns. A column that is nearly all one value can
    separate its own few pairs, and M then grows huge. :class:`KLR` always has a minimum.

    Parameters
    ----------
    n_pairs : int, optional
        How many random pairs to draw from labels: by default four a row, and at least 2,000.
    C : float
        No effect on the minimum, since there is no regularizer to weigh the loss against.

    References
    ----------
    Guillaumin, Verbeek and Schmid, "Is That You? Metric Learning Approaches for Face
    Identification", 2009.
    """

    n_pairs: int | None = None

    def recipe(self) -> Recipe:
        miner = RandomDoublets(self.n_pairs)
        return Recipe(NoRegularizer(), Logistic(), miner, psd="project", margin=0.0)
