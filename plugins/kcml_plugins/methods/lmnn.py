"""Large margin nearest neighbour (Weinberger and Saul)."""

from kcml_framework import Method, Recipe, parameters
from kcml_plugins.losses import Hinge
from kcml_plugins.miners import Impostors
from kcml_plugins.regularizers import Pull


@parameters
class LMNN(Method):
    """Pull each row's ``n_neighbors`` targets in, and push every other class a margin beyond them.

    metric-learn's ``regularization`` μ is ``C = (1 - μ) / μ``. The other parameters are those of
    :class:`~kcml_framework.Method`.
    """

    n_neighbors: int = 3

    def recipe(self) -> Recipe:
        return Recipe(Pull(), Hinge(), Impostors(self.n_neighbors), psd="constrain")
