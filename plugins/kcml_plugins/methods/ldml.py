"""Logistic discriminant metric learning (Guillaumin, Verbeek and Schmid)."""

from kcml_framework import Method, Recipe, parameters
from kcml_plugins.losses import Logistic
from kcml_plugins.miners import RandomDoublets
from kcml_plugins.regularizers import NoRegularizer


@parameters
class LDML(Method):
    """Logistic regression on ``n_pairs`` random pairs, with no regularizer.

    On separable pairs it has no minimum, and warns; :class:`KLR` always has one. The other
    parameters are those of :class:`~kcml_framework.Method`.
    """

    n_pairs: int | None = None

    def recipe(self) -> Recipe:
        miner = RandomDoublets(self.n_pairs)
        return Recipe(NoRegularizer(), Logistic(), miner, psd="project", margin=0.0)
