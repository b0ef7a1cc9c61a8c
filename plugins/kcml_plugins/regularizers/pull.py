"""LMNN's regularizer."""

import numpy as np

from kcml_framework.extend import Binding, Indices, Regularizer, Space, Vector
from kcml_plugins.regularizers._weighted import Scatter


class Pull(Scatter):
    """Penalise the summed squared distance of the constraints' distinct ordered similar pairs."""

    def pairs(self, data: Binding) -> tuple[Indices, Vector]:
        similar, n_rows = data.constraints.similar_pairs(), len(data.X)
        pairs = np.column_stack(np.divmod(np.unique(similar @ [n_rows, 1]), n_rows))
        return pairs, np.ones(len(pairs))

    def restricted(self, space: Space, data: Binding) -> Regularizer:
        return self._in_space(space, data)
