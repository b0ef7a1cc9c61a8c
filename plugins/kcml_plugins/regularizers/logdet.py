"""ITML's regularizer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Binding,
    DiagonalSpace,
    Matrix,
    Regularizer,
    Restricted,
    Space,
    Vector,
    check_number,
    eigenvalues_of,
    namespace,
    parameters,
    portable,
)
from kcml_plugins.regularizers._bases import WithPrior, check_prior, is_isotropic, prior_matrix

# The conjugate is infinite on the edge of its domain, so an infeasible H is shrunk well inside.
_WELL_INSIDE = 0.9


@parameters
class LogDet(WithPrior):
    """Penalise the LogDet divergence from a prior: ``tr(M M₀⁻¹) - log det(M M₀⁻¹) - d``.

    ``prior`` is ``"identity"``, ``"covariance"`` (its inverse), or a positive definite matrix in
    the units of the data. At a low rank r, where that is infinite, the determinant is that of the r
    eigenvalues that are not zero, and r takes the place of d.
    """

    prior: str | ArrayLike = "identity"

    def validate(self) -> None:
        check_number("weight", self.weight)
        check_prior(self.prior, definite=True)

    def bind(self, data: Binding) -> Self:
        bound = super().bind(data)
        bound.inverse_root_ = _inverse_root(bound.prior_)
        return bound

    @portable
    def value(self, M: Matrix) -> float:
        xp = namespace(M)
        try:
            root = xp.linalg.cholesky(M)
        except xp.linalg.LinAlgError:
            return np.inf
        ratio = root if is_isotropic(self.prior) else self._divisor(M) @ root
        # Term by term, nothing cancels where M is near the prior.
        squares = ratio.diagonal() ** 2
        total = (xp.tril(ratio, k=-1) ** 2).sum() + (squares - 1 - xp.log(squares)).sum()
        return float(self.weight * total)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        # Inverting through the factor succeeds on exactly the matrices whose value is finite.
        own = _inverse_root(M)
        if is_isotropic(self.prior):
            return self.weight * (namespace(M).diag(0 * M[0] + 1) - own.T @ own)
        prior = self._divisor(M)
        return self.weight * (prior.T @ prior - own.T @ own)

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        root = np.linalg.cholesky(self.centre(len(H)))
        factor, conjugate = _bound(eigenvalues_of(root.T @ H @ root) / self.weight)
        return factor, self.weight * conjugate

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        prior = self.centre(M.shape[0])
        constant = np.linalg.slogdet(prior)[1] - len(prior)
        return self.weight * (cp.trace(np.linalg.inv(prior) @ M) - cp.log_det(M) + constant)

    def needs_positive_definite(self) -> bool:
        return True

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        inverse = None
        log_det = 0.0
        if not is_isotropic(self.prior):
            prior = prior_matrix(self.prior, data)
            inverse = np.linalg.inv(prior)
            log_det = float(np.linalg.slogdet(prior)[1])
        if isinstance(space, DiagonalSpace):
            return _OnDiagonal(
                self, space.identity() if inverse is None else np.diag(inverse), log_det
            )
        return None if space.linear else _OnFactor(self, inverse)

    def _divisor(self, M: Matrix) -> Matrix:
        """Return the inverse of the prior's Cholesky factor."""
        if hasattr(self, "inverse_root_"):
            return self.inverse_root_
        return _inverse_root(self.centre(len(M)))


@parameters
class _OnDiagonal(Restricted):
    source: LogDet
    slopes: Vector
    log_det: float

    @portable
    def value(self, M: Vector) -> float:
        if M.min() <= 0:
            return np.inf
        return float(
            self.source.weight
            * (self.slopes @ M - namespace(M).log(M).sum() + self.log_det - len(M))
        )

    @portable
    def gradient(self, M: Vector) -> Vector:
        return self.source.weight * (self.slopes - 1 / M)

    def dual_bound(self, H: Vector, psd: str) -> tuple[float, float]:
        weight = self.source.weight
        factor, conjugate = _bound(H / self.slopes / weight)
        return factor, weight * (conjugate - float(np.log(self.slopes).sum()) - self.log_det)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.source.weight * (self.slopes @ M - cp.sum(cp.log(M)) + self.log_det - M.size)


@parameters
class _OnFactor(Restricted):
    source: LogDet
    inverse: Matrix | None

    @portable
    def value(self, M: Matrix) -> float:
        return LogDet(self.source.weight).value(self._divided(M) @ M.T)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        divided = self._divided(M)
        return 2 * LogDet(self.source.weight).gradient(divided @ M.T) @ divided

    def _divided(self, L: Matrix) -> Matrix:
        return L if self.inverse is None else L @ self.inverse


def _bound(values: Vector) -> tuple[float, float]:
    """Return the factor and the conjugate at unit weight, from the eigenvalues of H M₀."""
    factor = 1.0 if values.max() < 1 else _WELL_INSIDE / float(values.max())
    return factor, -float(np.log1p(-factor * values).sum())


def _inverse_root(M: Matrix) -> Matrix:
    """Invert M's Cholesky factor. An upper triangle needs no pivoting, so any scaling is safe."""
    linalg = namespace(M).linalg
    return linalg.inv(linalg.cholesky(M).T).T
