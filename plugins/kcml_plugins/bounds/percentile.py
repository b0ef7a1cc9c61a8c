"""ITML's default bounds."""

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Binding, Doublets, Part, Vector, parameters, squared_distances
from kcml_plugins.regularizers._bases import check_prior, is_isotropic, prior_matrix

# Enough for the 5th and 95th percentiles to be right to half a percentile.
_N_PAIRS = 4000


@parameters
class PercentileBounds(Part):
    """Bound all similar pairs by one percentile of squared distances, and the others by another.

    The distances are the non-zero ones of random pairs of rows, under ``prior``.
    """

    similar: float = 5.0
    dissimilar: float = 95.0
    prior: str | ArrayLike = "identity"

    @property
    def isotropic(self) -> bool:
        """Whether the bounds stay the same when the data is rotated."""
        return is_isotropic(self.prior)

    def validate(self) -> None:
        check_prior(self.prior, definite=True)
        if not (0 <= self.similar <= 100 and 0 <= self.dissimilar <= 100):
            raise ValueError(f"The percentiles of {self!r} must be from 0 to 100.")

    def __call__(self, data: Binding, random: np.random.RandomState) -> Vector:
        assert isinstance(data.constraints, Doublets)
        pairs = random.randint(len(data.X), size=(_N_PAIRS, 2))
        if self.isotropic:
            distances = squared_distances(data.X, pairs)
        else:
            prior = prior_matrix(self.prior, data)
            distances = data.geometry(pairs).distances(prior)
        positive = distances[distances > 0] if distances.any() else np.ones(1)
        upper, lower = np.percentile(positive, [self.similar, self.dissimilar])
        return np.where(data.constraints.similar, float(upper), float(lower))
