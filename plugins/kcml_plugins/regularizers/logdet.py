"""ITML's regularizer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, solve_triangular

from kcml_framework import Matrix, PSDMode, check_number, symmetric_part
from kcml_plugins.regularizers._prior import WithPrior, check_prior, is_isotropic

# The conjugate is infinite on the edge of its domain, so an infeasible H is shrunk well inside.
_WELL_INSIDE = 0.9


class LogDet(WithPrior):
    """Penalise the LogDet divergence from a prior: ``tr(M M₀⁻¹) - log det(M M₀⁻¹) - d``.

    ``prior`` is ``"identity"``, ``"covariance"`` (its inverse), or a positive definite matrix in
    the units of the data.
    """

    def __init__(self, weight: float = 1.0, prior: str | ArrayLike = "identity") -> None:
        self.weight = weight
        self.prior = prior

    def validate(self) -> None:
        check_number("weight", self.weight)
        check_prior(self.prior, definite=True)

    def value(self, M: Matrix) -> float:
        try:
            ratio = solve_triangular(self._root(len(M)), np.linalg.cholesky(M), lower=True)
        except np.linalg.LinAlgError:
            return np.inf
        return float(self.weight * (np.sum(ratio**2) - 2 * np.log(np.diag(ratio)).sum() - len(M)))

    def gradient(self, M: Matrix) -> Matrix:
        # Inverting through the factor succeeds on exactly the matrices whose value is finite.
        prior_inverse, inverse = (
            cho_solve((root, True), np.eye(len(M)))
            for root in (self._root(len(M)), np.linalg.cholesky(M))
        )
        return self.weight * symmetric_part(prior_inverse - inverse)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float]:
        root = self._root(len(H))
        values = np.linalg.eigvalsh(root.T @ H @ root) / self.weight
        factor = 1.0 if values[-1] < 1 else _WELL_INSIDE / values[-1]
        return factor, -self.weight * float(np.log1p(-factor * values).sum())

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        prior = self.centre(M.shape[0])
        constant = np.linalg.slogdet(prior)[1] - len(prior)
        return self.weight * (cp.trace(np.linalg.inv(prior) @ M) - cp.log_det(M) + constant)

    def outside_span(self, multiple: float) -> float | None:
        return self.value(np.array([[multiple]])) if is_isotropic(self.prior) else None

    def needs_positive_definite(self) -> bool:
        return True

    def _root(self, n_features: int) -> Matrix:
        return np.linalg.cholesky(self.centre(n_features))
