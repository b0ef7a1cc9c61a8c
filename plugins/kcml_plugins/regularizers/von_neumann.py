"""The von Neumann divergence."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Binding,
    DiagonalSpace,
    Matrix,
    Regularizer,
    Restricted,
    Space,
    SpectralRegularizer,
    Vector,
    check_number,
    eigenvalues_of,
    map_eigenvalues,
    parameters,
    portable,
)
from kcml_plugins.regularizers._bases import check_prior, is_isotropic, prior_matrix

# Beyond this the exponential overflows, and the bound is of no use anyway.
_LARGEST_EXPONENT = 300.0


@parameters
class VonNeumann(SpectralRegularizer):
    """Penalise the von Neumann divergence from a prior: ``tr(M log M - M log M₀ - M + M₀)``.

    Unlike the LogDet divergence, it stays finite as a direction shrinks to nothing.

    Parameters
    ----------
    weight : float
        What the divergence is multiplied by.
    prior : {"identity", "covariance"} or array of shape (d, d)
        M₀: the identity, the inverse covariance, or a positive definite matrix in the data's units.
    """

    weight: float = 1.0
    prior: str | ArrayLike = "identity"

    def validate(self) -> None:
        check_number("weight", self.weight)
        check_prior(self.prior, definite=True)

    def function(self, eigenvalues: Vector) -> Vector:
        if not is_isotropic(self.prior):
            raise ValueError(f"{self!r} depends on the data. Use the one that bind returns.")
        return self.weight * (eigenvalues * (np.log(eigenvalues) - 1) + 1)

    def derivative(self, eigenvalues: Vector) -> Vector:
        return self.weight * np.log(eigenvalues)

    def offers(self, capability: str) -> bool:
        return capability in ("gradient", "dual_bound", "expression")

    def needs_positive_definite(self) -> bool:
        return True

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        exponents = eigenvalues_of(H) / self.weight
        if exponents.max() > _LARGEST_EXPONENT:
            return 1.0, np.inf
        return 1.0, self.weight * float(np.expm1(exponents).sum())

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        if M.ndim == 1:
            return self.weight * cp.sum(1 - cp.entr(M) - M)
        return self.weight * (M.shape[0] - cp.von_neumann_entr(M) - cp.trace(M))

    def outside_span(self, multiple: float) -> float | None:
        return self.value(np.array([multiple])) if is_isotropic(self.prior) else None

    def bind(self, data: Binding) -> Regularizer:
        return self if is_isotropic(self.prior) else self._tilted(data, diagonal=False)

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        if is_isotropic(self.prior) or not isinstance(space, DiagonalSpace):
            return None
        return self._tilted(data, diagonal=True)

    def _tilted(self, data: Binding, diagonal: bool) -> Regularizer:
        prior = prior_matrix(self.prior, data)
        slope = -self.weight * map_eigenvalues(np.log, prior)
        constant = self.weight * float(np.trace(prior) - len(prior))
        return _FromPrior(self, np.diag(slope) if diagonal else slope, constant)


@parameters
class _FromPrior(Restricted):
    """The divergence from another prior is that from the identity, plus a linear term."""

    source: VonNeumann
    slope: Matrix
    constant: float

    def __post_init__(self) -> None:
        self._plain = VonNeumann(self.source.weight)

    @portable
    def value(self, M: Matrix) -> float:
        return self._plain.value(M) + float((self.slope * M).sum()) + self.constant

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return self._plain.gradient(M) + self.slope

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        return 1.0, self._plain.dual_bound(H - self.slope, psd)[1] - self.constant

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self._plain.expression(M) + cp.sum(cp.multiply(self.slope, M)) + self.constant
