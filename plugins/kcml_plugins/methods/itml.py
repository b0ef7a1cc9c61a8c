"""Information-theoretic metric learning (Davis et al.)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Method, Recipe, Task, parameters
from kcml_framework.learning.method import BoundRule
from kcml_plugins.bounds import PercentileBounds
from kcml_plugins.losses import LogDetSlack
from kcml_plugins.miners import RandomDoublets
from kcml_plugins.regularizers import LogDet

# All the pairs together weigh this much for each feature, against the prior. Fewer pairs than the
# second number are weaker evidence, and weigh less.
_WEIGHT_PER_FEATURE = 2.0
_ENOUGH_PAIRS = 1000


@parameters
class ITML(Method):
    """Stay near a prior while similar pairs come within one bound and the others pass another.

    Parameters
    ----------
    prior : {"identity", "covariance"} or array of shape (d, d)
        The matrix to stay near. An array is in the units of X.
    bounds : (float, float), optional
        The two bounds, as squared distances. By default, the 5th and 95th percentiles of random
        pairs' squared distances under the prior.
    n_pairs : int, optional
        How many random pairs to draw from labels.
    C : float or "auto"
        ITML's γ. It weighs a sum over the pairs, so any fixed value lets many pairs outweigh the
        prior. ``"auto"`` is 2 d / N, for d features and N pairs, or 1,000 if they are fewer.

    References
    ----------
    Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric Learning", 2007.
    """

    prior: str | ArrayLike = "identity"
    bounds: tuple[float, float] | BoundRule | None = None
    n_pairs: int | None = None
    _: KW_ONLY
    C: float | str = "auto"

    def recipe(self) -> Recipe:
        bounds = PercentileBounds(prior=self.prior) if self.bounds is None else self.bounds
        miner = RandomDoublets(self.n_pairs)
        return Recipe(LogDet(prior=self.prior), LogDetSlack(), miner, bounds=bounds)

    def _loss_weight(self, task: Task) -> float:
        if self.C != "auto":
            return super()._loss_weight(task)
        n_directions = min(int(np.count_nonzero(task.scaling.factors)) or 1, len(task.X))
        n_pairs = max(task.constraints.total_weight(task.X), _ENOUGH_PAIRS)
        return _WEIGHT_PER_FEATURE * n_directions / n_pairs

    def C_values(self) -> Sequence[float | str]:
        return "auto", 0.001, 0.01, 0.1, 1.0
