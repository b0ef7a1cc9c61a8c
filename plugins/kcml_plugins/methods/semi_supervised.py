"""Semi-supervised metric learning, by Laplacian regularization."""

from kcml_framework.extend import Aim, Candidate, Recipe, check_number, parameters
from kcml_framework.support.checks import Count, NonNegative
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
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

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    smoothness: NonNegative = 0.1
    n_graph_neighbors: Count = 5

    def recipe(self) -> Recipe:
        graph = Laplacian(float(self.C) * self.smoothness, self.n_graph_neighbors, relative=True)
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius() + graph, Hinge(), miner, psd="constrain")

    def validate(self) -> None:
        check_number("C", self.C)
        super().validate()

    def takes(self) -> tuple[str, ...]:
        return "partial", *super().takes()

    def candidates(self, aim: Aim) -> list[Candidate]:
        return [Candidate({}, (self.C,))] if aim.kind == "partial" else []
