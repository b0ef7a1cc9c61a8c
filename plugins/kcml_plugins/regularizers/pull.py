"""LMNN's regularizer."""

import numpy as np

from kcml_framework.extend import (
    Binding,
    Indices,
    Vector,
    check_number,
    parameters,
)
from kcml_plugins.regularizers._bases import Scatter


@parameters
class Pull(Scatter):
    """Penalise the summed squared distance of the constraints' distinct ordered similar pairs.

    Parameters
    ----------
    weight : float
        What the penalty is multiplied by.
    dissimilar : float, optional
        If given, every pair counts with its constraint's weight, each time that it occurs, and
        the dissimilar ones count too, at this share.
    """

    dissimilar: float | None = None

    def validate(self) -> None:
        super().validate()
        if self.dissimilar is not None:
            check_number("dissimilar", self.dissimilar, zero=True)

    def pairs(self, data: Binding) -> tuple[Indices, Vector]:
        if self.dissimilar is not None:
            pairs, near, weights = data.constraints.fixed.labelled_pairs()
            return pairs, np.where(near, weights, self.dissimilar * weights)
        similar = data.constraints.similar_pairs()
        n_rows = len(data.X)
        pairs = np.column_stack(np.divmod(np.unique(similar @ [n_rows, 1]), n_rows))
        return pairs, np.ones(len(pairs))

    # A form is never inherited, since a subclass may change the penalty.
    restricted = Scatter.restricted
