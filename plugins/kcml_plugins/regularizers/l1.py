"""The regularizer that favours a nearly diagonal M."""

from typing import Any

import numpy as np

from kcml_framework.extend import Binding, DiagonalSpace, Matrix, Regularizer, Space
from kcml_plugins.regularizers._forms import isotropic
from kcml_plugins.regularizers._weighted import Weighted


class L1(Weighted):
    """Penalise the absolute values of M's off-diagonal entries.

    The diagonal is free, so no factor makes a dual point feasible, and there is no proven gap.
    """

    remedy = "Add Frobenius() to the regularizer."

    def value(self, M: Matrix) -> float:
        return float(self.weight * np.abs(M * _off_diagonal(len(M))).sum())

    def prox(self, M: Matrix, step: float) -> Matrix:
        limits = step * self.weight * _off_diagonal(len(M))
        return M - np.clip(M, -limits, limits)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.weight * cp.sum(cp.abs(cp.multiply(M, _off_diagonal(M.shape[0]))))

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        return isotropic(self, space) if isinstance(space, DiagonalSpace) else None


def _off_diagonal(size: int) -> Matrix:
    return 1.0 - np.eye(size)
