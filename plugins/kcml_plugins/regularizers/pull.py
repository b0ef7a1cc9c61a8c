"""LMNN's regularizer."""

import copy
from typing import Self

import numpy as np

from kcml_framework import Binding, pair_geometry
from kcml_plugins.regularizers._weighted import Scatter


class Pull(Scatter):
    """Penalise the summed squared distance of the constraints' distinct ordered similar pairs."""

    def bind(self, data: Binding) -> Self:
        similar, n_rows = data.constraints.similar_pairs(), len(data.X)
        pairs = np.column_stack(np.divmod(np.unique(similar @ [n_rows, 1]), n_rows))
        bound = copy.copy(self)
        bound.scatter_ = pair_geometry(data.X, pairs).scatter(np.ones(len(pairs)))
        return bound
