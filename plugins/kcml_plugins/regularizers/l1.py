"""The regularizer that favours a nearly diagonal M."""

from typing import Any

import numpy as np

from kcml_framework import Matrix
from kcml_plugins.regularizers._weighted import Weighted


class L1(Weighted):
    """Penalise the absolute values of M's off-diagonal entries.

    The diagonal is free, so no factor makes a dual point feasible, and there is no proven gap.
    """

    def value(self, M: Matrix) -> float:
        return float(self.weight * np.abs(M * _off_diagonal(len(M))).sum())

    def prox(self, M: Matrix, step: float) -> Matrix:
        limits = step * self.weight * _off_diagonal(len(M))
        return M - np.clip(M, -limits, limits)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.weight * cp.sum(cp.abs(cp.multiply(M, _off_diagonal(M.shape[0]))))


def _off_diagonal(size: int) -> Matrix:
    return 1.0 - np.eye(size)
