"""The regularizer that selects features."""

from typing import Any

import numpy as np

from kcml_framework import Matrix, PSDMode
from kcml_plugins.regularizers._weighted import Weighted


class L21(Weighted):
    """Penalise the summed lengths of M's rows, which switches whole features off."""

    def value(self, M: Matrix) -> float:
        return float(self.weight * np.linalg.norm(M, axis=1).sum())

    def prox(self, M: Matrix, step: float) -> Matrix:
        lengths = np.linalg.norm(M, axis=1, keepdims=True)
        kept = np.maximum(lengths - step * self.weight, 0.0)
        return np.asarray(M * (kept / np.where(lengths > 0, lengths, 1.0)))

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        longest = float(np.linalg.norm(H, axis=1).max())
        return (self.weight / max(longest, self.weight), 0.0) if self.weight else None

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.weight * cp.sum(cp.norm(M, 2, axis=1))
