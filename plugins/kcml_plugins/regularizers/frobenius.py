"""The Frobenius regularizer."""

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Binding,
    Matrix,
    Quadratic,
    QuadraticRegularizer,
    Regularizer,
    Restricted,
    Space,
    parameters,
    portable,
)
from kcml_plugins.regularizers._bases import WithPrior, check_prior, is_isotropic
from kcml_plugins.regularizers._forms import isotropic


@parameters
class Frobenius(WithPrior, QuadraticRegularizer):
    """Penalise ``‖M - prior‖² / 2``.

    ``prior`` is None (zero), ``"identity"``, ``"covariance"`` (its inverse), or a matrix in the
    units of the data. A cosine is the same at any size of M, so there None stands for the map L₀
    that the space starts from, and the penalty is ``‖L - L₀‖² / 2``.
    """

    prior: str | ArrayLike | None = None

    def validate(self) -> None:
        super().validate()
        check_prior(self.prior, definite=False)

    def quadratic(self, n_features: int) -> Quadratic:
        return Quadratic(self.weight, self.centre(n_features), np.zeros((n_features,) * 2))

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        if self.prior is None and (start := space.start()) is not None:
            return _NearStart(self, start)
        if not is_isotropic(self.prior):
            return None
        return isotropic(self, space, self.weight, float(self.prior is not None))


@parameters
class _NearStart(Restricted):
    source: Frobenius
    start: Matrix

    @portable
    def value(self, M: Matrix) -> float:
        return self.source.weight * float(((M - self.start) ** 2).sum() / 2)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return self.source.weight * (M - self.start)
