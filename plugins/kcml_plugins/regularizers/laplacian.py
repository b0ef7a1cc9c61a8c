"""The graph regularizer of semi-supervised learning."""

import numpy as np

from kcml_framework.extend import (
    Binding,
    Indices,
    Vector,
    check_choice,
    check_count,
    parameters,
)
from kcml_plugins.regularizers._bases import Scatter


@parameters
class Laplacian(Scatter):
    """Penalise the squared distance from every row, labelled or not, to its nearest rows.

    Parameters
    ----------
    weight : float
        What the penalty is multiplied by.
    n_neighbors : int
        Each row has an edge to this many rows, the nearest by Euclidean distance.
    relative : bool
        If False each edge has weight 1. If True the edges together weigh as much as the
        constraints, so that ``weight`` means the same for any number of unlabelled rows.
    """

    n_neighbors: int = 5
    relative: bool = False

    def validate(self) -> None:
        super().validate()
        check_count("n_neighbors", self.n_neighbors)
        check_choice("relative", self.relative, (False, True))

    def pairs(self, data: Binding) -> tuple[Indices, Vector]:
        rows = np.arange(len(data.X))
        total = data.constraints.fixed.weights.sum()
        neighbors = data.backend.nearest_neighbors(data.X, data.X, self.n_neighbors, excluded=rows)
        edges = np.column_stack([np.nonzero(neighbors >= 0)[0], neighbors[neighbors >= 0]])
        return edges, np.full(len(edges), total / len(edges) if self.relative else 1.0)

    # A form is never inherited, since a subclass may change the penalty.
    restricted = Scatter.restricted
