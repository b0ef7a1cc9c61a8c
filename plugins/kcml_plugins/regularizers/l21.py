"""The regularizer that selects features."""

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
    positive_part,
)
from kcml_plugins.regularizers._bases import Weighted


class L21(Weighted):
    """Penalise the summed lengths of M's rows, which switches whole features off."""

    remedy = "Add Frobenius() to the regularizer."

    @portable
    def value(self, M: Matrix) -> float:
        return float(self.weight * namespace(M).linalg.norm(M, axis=1).sum())

    @portable
    def prox(self, M: Matrix, step: float) -> Matrix:
        xp = namespace(M)
        lengths = xp.linalg.norm(M, axis=1)[:, None]
        kept = (lengths - step * self.weight).clip(min=0.0)
        return M * (kept / xp.where(lengths > 0, lengths, 1.0))

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float] | None:
        longest = float(np.linalg.norm(H, axis=1).max())
        return (self.weight / max(longest, self.weight), 0.0) if self.weight else None

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.weight * cp.sum(cp.norm(M, 2, axis=1))

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        if isinstance(space, DiagonalSpace):
            return _OnDiagonal(self)
        return None if space.linear else _OnFactor(self)


class _OnDiagonal(Restricted):
    """Each row of a diagonal M has one entry."""

    source: L21

    @portable
    def value(self, M: Vector) -> float:
        return self.source.value(M[:, None])

    @portable
    def prox(self, M: Vector, step: float) -> Vector:
        return self.source.prox(M[:, None], step)[:, 0]

    def dual_bound(self, H: Vector, psd: str) -> tuple[float, float] | None:
        return self.source.dual_bound((positive_part(H) if psd == "constrain" else H)[:, None], psd)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.source.weight * cp.norm1(M)


class _OnFactor(Restricted):
    """Row a of M has the squared length ``l @ (L @ L.T) @ l``, where l is column a of L."""

    source: L21

    @portable
    def value(self, M: Matrix) -> float:
        return float(self.source.weight * _row_lengths(M).sum())

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        lengths = _row_lengths(M)
        shrunk = M / namespace(M).where(lengths > 0, lengths, np.inf)
        return self.source.weight * (M @ M.T @ shrunk + shrunk @ M.T @ M)


def _row_lengths(L: Matrix) -> Vector:
    return (L @ L.T @ L * L).sum(axis=0).clip(min=0.0) ** 0.5
