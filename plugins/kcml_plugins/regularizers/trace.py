"""The trace regularizer."""

import numpy as np

from kcml_framework.extend import Binding, Matrix, Regularizer, Space
from kcml_plugins.regularizers._bases import Linear
from kcml_plugins.regularizers._forms import isotropic


class Trace(Linear):
    """Penalise ``trace(M)``. With ``psd="constrain"`` it favours a low rank."""

    def matrix(self, n_features: int) -> Matrix:
        return np.eye(n_features)

    def outside_span(self, multiple: float) -> float:
        return self.weight * multiple

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        return isotropic(self, space, slope=self.weight)
