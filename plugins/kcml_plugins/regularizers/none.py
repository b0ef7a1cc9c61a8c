"""No regularizer."""

import numpy as np

from kcml_framework.extend import Binding, Matrix, Regularizer, Space
from kcml_plugins.regularizers._bases import Linear
from kcml_plugins.regularizers._forms import isotropic


class NoRegularizer(Linear):
    """Penalise nothing. The problem may then have no minimum, and it has no proven gap."""

    remedy = "Use a regularizer such as Frobenius(); with it, LDML becomes KLR."

    def matrix(self, n_features: int) -> Matrix:
        return np.zeros((n_features, n_features))

    def outside_span(self, multiple: float) -> float:
        return 0.0

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        return isotropic(self, space)
