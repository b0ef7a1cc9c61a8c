"""Semi-supervised metric learning, by Laplacian regularization."""

from typing import Any

import numpy as np

from kcml_framework import (
    Matrix,
    Miner,
    Recipe,
    Task,
    check_count,
    check_labels,
    check_number,
    parameters,
)
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._nearest import NearestMethod
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.regularizers import Frobenius, Laplacian


@parameters
class SemiSupervisedMetric(NearestMethod):
    """Learn from the labelled rows' triplets, while keeping neighbours among all rows close.

    In ``fit(X, y)`` the label -1 marks a row as unlabelled. Scaling uses all rows.

    Parameters
    ----------
    smoothness : float
        The total weight of the neighbour graph, relative to that of the triplets. 0 gives
        :class:`FrobMetric` on the labelled rows.
    n_graph_neighbors : int
        Each row's edges in the graph.

    The other parameters are those of :class:`TripletSVM`.
    """

    smoothness: float = 0.1
    n_graph_neighbors: int = 5

    def recipe(self) -> Recipe:
        graph = Laplacian(self.C * self.smoothness, self.n_graph_neighbors, relative=True)
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius() + graph, Hinge(), miner, psd="constrain")

    def validate(self) -> None:
        check_number("C", self.C)
        check_number("smoothness", self.smoothness, zero=True)
        check_count("n_graph_neighbors", self.n_graph_neighbors)
        super().validate()

    def prepare(
        self, X: Matrix, y: Any, *, miner: Miner | None = None, unlabelled: Matrix | None = None
    ) -> Task:
        """Set the rows labelled -1 aside as unlabelled, then scale and mine as usual."""
        labels = np.asarray(y, object).ravel()
        if len(labels) != len(X) or not (hidden := np.array([_is_mark(v) for v in labels])).any():
            return super().prepare(X, y, miner=miner, unlabelled=unlabelled)
        if hidden.all():
            raise ValueError("Every label is -1, which means unlabelled. Label some rows.")
        # Check the whole of y, so that an error gives the row's own number.
        check_labels(np.where(hidden, labels[~hidden][:1], labels), len(X))
        extra = X[hidden] if unlabelled is None else np.concatenate([X[hidden], unlabelled])
        return super().prepare(X[~hidden], labels[~hidden], miner=miner, unlabelled=extra)


def _is_mark(label: object) -> bool:
    # NumPy turns the number into text in an array whose other labels are text.
    return str(label) in ("-1", "-1.0")
