"""The graph regularizer of semi-supervised learning."""

import copy
from typing import Self

import numpy as np

from kcml_framework import (
    Binding,
    LazyConstraints,
    check_choice,
    check_count,
    nearest_neighbors,
    neighbor_pairs,
    pair_geometry,
)
from kcml_plugins.regularizers._weighted import Scatter


class Laplacian(Scatter):
    """Penalise the squared distance from every row, labelled or not, to its nearest rows.

    Parameters
    ----------
    weight : float
    n_neighbors : int
        Each row has an edge to this many rows, the nearest by Euclidean distance.
    relative : bool
        If False each edge has weight 1. If True the edges together weigh as much as the
        constraints, so that ``weight`` means the same for any number of unlabelled rows.
    """

    def __init__(self, weight: float = 1.0, n_neighbors: int = 5, relative: bool = False) -> None:
        self.weight = weight
        self.n_neighbors = n_neighbors
        self.relative = relative

    def validate(self) -> None:
        super().validate()
        check_count("n_neighbors", self.n_neighbors)
        check_choice("relative", self.relative, (False, True))

    def bind(self, data: Binding) -> Self:
        rows, listed = np.arange(len(data.X)), data.constraints
        neighbors = nearest_neighbors(data.X, data.X, self.n_neighbors, excluded=rows)
        edges = neighbor_pairs(neighbors)
        total = (listed.fixed if isinstance(listed, LazyConstraints) else listed).weights.sum()
        weights = np.full(len(edges), total / len(edges) if self.relative else 1.0)
        bound = copy.copy(self)
        bound.scatter_ = pair_geometry(data.X, edges).scatter(weights)
        return bound
