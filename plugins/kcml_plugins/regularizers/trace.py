"""The trace regularizer."""

import numpy as np

from kcml_framework import Matrix
from kcml_plugins.regularizers._weighted import Linear


class Trace(Linear):
    """Penalise ``trace(M)``. With ``psd="constrain"`` it favours a low rank."""

    def matrix(self, n_features: int) -> Matrix:
        return np.eye(n_features)

    def outside_span(self, multiple: float) -> float:
        return self.weight * multiple
