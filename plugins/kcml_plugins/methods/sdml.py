"""Sparse determinant metric learning."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from decimal import ROUND_DOWN, Context

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Binding,
    Method,
    Recipe,
    Solution,
    Task,
    eigenvalues_of,
    parameters,
    tolerances,
)
from kcml_framework.model.solver import UnboundedError
from kcml_framework.model.space import FullSpace
from kcml_framework.support.checks import Flag, NonNegative
from kcml_framework.support.linalg import psd_factor
from kcml_plugins.losses import Linear
from kcml_plugins.miners import RandomDoublets
from kcml_plugins.regularizers import L1, LogDet
from kcml_plugins.regularizers._bases import prior_matrix

_SHARES = (0.5, 0.9, 0.99)


@parameters
class SDML(Method):
    """Shrink similar pairs and stretch the others, with a sparse M that stays near a prior.

    It minimises the LogDet divergence, plus ``sparsity`` times M's absolute entries off the
    diagonal, plus η times the squared distances of the similar pairs less those of the others.
    There is no minimum unless η is small enough.

    Parameters
    ----------
    prior : {"identity", "covariance"} or array of shape (d, d)
        The matrix to stay near. An array is in the units of X.
    sparsity : float
        Larger leaves more of M's entries at zero.
    n_pairs : int, optional
        How many random pairs to draw from labels: by default four a row, and at least 2,000.
    C : float
        η or, if ``relative``, its share of the limit below which there is sure to be a minimum.
    relative : bool
        False gives the published weight, whose limit depends on the data and the number of pairs.

    References
    ----------
    Qi, Tang, Zha, Chua and Zhang, "An Efficient Sparse Metric Learning in High-Dimensional Space
    via l1-Penalized Log-Determinant Regularization", 2009.
    """

    prior: str | ArrayLike = "identity"
    sparsity: NonNegative = 0.01
    n_pairs: int | None = None
    _: KW_ONLY
    C: float = 0.9
    relative: Flag = True

    def recipe(self) -> Recipe:
        regularizer = LogDet(prior=self.prior) + L1(self.sparsity)
        return Recipe(regularizer, Linear(), RandomDoublets(self.n_pairs), bounds=(0.0, 0.0))

    def C_values(self) -> Sequence[float]:
        return _SHARES if self.relative else (self.C,)

    def _loss_weight(self, task: Task) -> float:
        return self.C * self.limit(task) if self.relative else self.C

    def limit(self, task: Task) -> float:
        """Return the η below which there is sure to be a minimum.

        If any η will do, it is the one at which the pairs weigh as much as the prior.
        """
        FullSpace(task.X.shape[1]).require_memory("SDML")
        pairs, near, weights = task.constraints.fixed.labelled_pairs()
        gains = task.backend.pair_geometry(task.X, pairs).scatter(np.where(near, -weights, weights))
        data = Binding(task.X, task.constraints, task.scaling.convert, task.backend)
        root = psd_factor(prior_matrix(self.prior, data))
        least, most = eigenvalues_of(root @ gains @ root.T)[[0, -1]]
        return 1 / float(most if most > -tolerances.ZERO_EIGENVALUE * least else -least or 1.0)

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        try:
            return super().optimise(task, start)
        except UnboundedError:
            limit = 1.0 if self.relative else self.limit(task)
            raise UnboundedError(self.no_minimum("C", self.C, limit)) from None

    @staticmethod
    def no_minimum(name: str, value: float, limit: float) -> str:
        """Explain that the weight of this name is too large, and give one that is not."""
        # Rounded to the nearest, the limit could be a little above the true one.
        limit = float(Context(prec=3, rounding=ROUND_DOWN).create_decimal(limit))
        return (
            f"SDML has no minimum at `{name}={value:g}`: in some direction the dissimilar pairs "
            "outweigh the similar ones and the prior together, so stretching it gains without "
            f"limit. Any `{name}` below {limit:.3g} has one; try `{name}={limit / 2:.2g}`."
        )
