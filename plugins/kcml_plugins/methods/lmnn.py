"""Large margin nearest neighbour (Weinberger and Saul)."""

from kcml_framework.extend import Method, Recipe, parameters
from kcml_plugins.losses import Hinge
from kcml_plugins.miners import Impostors
from kcml_plugins.regularizers import Pull


@parameters
class LMNN(Method):
    """Pull each row's ``n_neighbors`` targets in, and push every other class a margin beyond them.

    metric-learn's ``regularization`` μ is ``C = (1 - μ) / μ``.

    Parameters
    ----------
    n_neighbors : int
        How many of its nearest classmates are each row's targets.
    random_state : int, RandomState or None
        No effect: this method draws nothing at random.

    References
    ----------
    Weinberger and Saul, "Distance Metric Learning for Large Margin Nearest Neighbor
    Classification", 2009.
    """

    n_neighbors: int = 3

    def recipe(self) -> Recipe:
        return Recipe(Pull(), Hinge(), Impostors(self.n_neighbors), psd="constrain")
