"""No regularizer."""

import numpy as np

from kcml_framework import Matrix
from kcml_plugins.regularizers._weighted import Linear


class NoRegularizer(Linear):
    """Penalise nothing. The problem may then have no minimum, and it has no proven gap."""

    def matrix(self, n_features: int) -> Matrix:
        return np.zeros((n_features, n_features))

    def outside_span(self, multiple: float) -> float:
        return 0.0
