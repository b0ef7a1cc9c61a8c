"""Geometric mean metric learning (Zadeh, Hosseini and Sra)."""

from dataclasses import KW_ONLY

import numpy as np

from kcml_framework.extend import (
    Matrix,
    Miner,
    Task,
    map_eigenvalues,
    parameters,
)
from kcml_framework.support.checks import NonNegative, OptionalCount
from kcml_plugins.methods._scatter import InverseMethod, Scatter
from kcml_plugins.miners import NearestDoublets, RandomDoublets


@parameters
class GMML(InverseMethod):
    """The geometric mean of ``inverse(S)`` and D, the scatters of similar and of dissimilar pairs.

    At ``t=0.5`` it minimises ``tr(M S) + tr(inverse(M) D)``. Both scatters are means over their
    pairs, and are shrunk first.

    Parameters
    ----------
    n_neighbors : int, optional
        From labels, pair each row with this many nearest rows of its class, and of the others. None
        draws random pairs, as published, which serves nearest neighbours less well.
    random_state : int, RandomState or None
        Seeds the pairs of ``n_neighbors=None``. No effect otherwise.
    t : float
        The place on the geodesic: 0 gives ``inverse(S)``, and 1 gives D.

    References
    ----------
    Zadeh, Hosseini and Sra, "Geometric Mean Metric Learning", 2016.
    """

    n_neighbors: OptionalCount = 3
    _: KW_ONLY
    t: NonNegative = 0.5

    def validate(self) -> None:
        super().validate()
        if self.t > 1:
            raise ValueError(f"t must be from 0 to 1, got {self.t!r}.")

    def make_miner(self) -> Miner:
        count = self.n_neighbors
        return RandomDoublets() if count is None else NearestDoublets(count, count)

    def terms(self, task: Task) -> list[tuple[float, Scatter]]:
        return [(1.0, self.pair_scatter(task, similar)) for similar in (True, False)]

    def combined(self, terms: list[tuple[float, Scatter]], share: float) -> tuple[Matrix, float]:
        (_, near), (_, far) = terms
        root, root_outside = near.power(share, 0.5)
        D, outside = far.power(share, 1.0)
        inverse_root, inverse_outside = near.power(share, -0.5)
        middle = map_eigenvalues(lambda values: np.maximum(values, 0.0) ** self.t, root @ D @ root)
        multiple = inverse_outside**2 * (root_outside**2 * outside) ** self.t
        return inverse_root @ middle @ inverse_root, multiple
