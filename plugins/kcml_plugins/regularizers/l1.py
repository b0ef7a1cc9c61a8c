"""The regularizer that favours a nearly diagonal M."""

from typing import Any

import numpy as np

from kcml_framework.extend import (
    Binding,
    DiagonalSpace,
    Matrix,
    Regularizer,
    Restricted,
    Space,
    Vector,
    namespace,
    portable,
)
from kcml_plugins.regularizers._bases import Weighted


class L1(Weighted):
    """Penalise the absolute values of M's off-diagonal entries."""

    remedy = "Add Frobenius() to the regularizer."

    @portable
    def value(self, M: Matrix) -> float:
        return float(self.weight * abs(_off_diagonal(M)).sum())

    @portable
    def prox(self, M: Matrix, step: float) -> Matrix:
        return M - _off_diagonal(M).clip(-step * self.weight, step * self.weight)

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        diagonal = np.diag(H)
        if diagonal.max() > 0 or (diagonal.any() and psd == "project"):
            return 0.0, 0.0
        largest = float(np.abs(_off_diagonal(H)).max())
        return 1.0 if largest <= self.weight else self.weight / largest, 0.0

    def ignores_diagonal(self) -> bool:
        return True

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.weight * cp.sum(cp.abs(cp.multiply(M, 1 - np.eye(M.shape[0]))))

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        return _OnDiagonal(self) if isinstance(space, DiagonalSpace) else None


class _OnDiagonal(Restricted):
    """A diagonal M has nothing to penalise."""

    @portable
    def value(self, M: Vector) -> float:
        return 0.0

    @portable
    def prox(self, M: Vector, step: float) -> Vector:
        return M

    def dual_bound(self, H: Vector, psd: str) -> tuple[float, float]:
        return float(not H.any()), 0.0

    def expression(self, M: Any) -> Any:
        return 0.0


def _off_diagonal(M: Matrix) -> Matrix:
    return M - namespace(M).diag(M.diagonal())
