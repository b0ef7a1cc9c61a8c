"""Maximally collapsing metric learning."""

from collections.abc import Sequence

from kcml_framework.extend import Recipe, parameters
from kcml_plugins.losses import Softmax
from kcml_plugins.methods._bases import ListMethod
from kcml_plugins.miners import ClassLists
from kcml_plugins.regularizers import NoRegularizer


@parameters
class MCML(ListMethod):
    """Make each row's random neighbour as near as possible to uniform over its own class.

    The objective is the summed KL divergence. It is convex, but with no regularizer it has no
    proven gap; ``MetricLearner("frobenius", "softmax", "class_lists")`` has one.

    Parameters
    ----------
    C : float
        No effect on the minimum, since there is no regularizer to weigh the loss against.

    References
    ----------
    Globerson and Roweis, "Metric Learning by Collapsing Classes", 2005.
    """

    def recipe(self) -> Recipe:
        return Recipe(NoRegularizer(), Softmax(divergence=True), ClassLists(self.n_candidates))

    def C_values(self) -> Sequence[float]:
        return ()
