"""The form into which Frobenius and linear regularizers merge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcml_framework.support.array_api import inner
from kcml_framework.support.arrays import positive_or
from kcml_framework.support.linalg import eigenvalues_of, eigh
from kcml_framework.support.types import Matrix

# A direction in which P, scaled to a unit diagonal, is no larger than this is one in which it is
# zero but for the rounding of its own sums.
_DEPENDENT = 1e-14
# Such a direction is ignored only if H is zero there too, to within this factor of that rounding.
_EXCESS = 1e3


@dataclass(frozen=True)
class Quadratic:
    """``curvature / 2 * ‖M - centre‖² + <linear, M> + constant``.

    ``centre`` and ``linear`` are matrices or, in the diagonal space, vectors.
    """

    curvature: float
    centre: Matrix
    linear: Matrix
    constant: float = 0.0

    def value(self, M: Matrix) -> float:
        """Return the penalty at M."""
        offset = M - self.centre
        square = self.curvature / 2 * inner(offset, offset) if self.curvature else 0.0
        return square + inner(self.linear, M) + self.constant

    def gradient(self, M: Matrix) -> Matrix:
        """Return the gradient at M."""
        return self.curvature * (M - self.centre) + self.linear

    def maximiser(self, H: Matrix) -> Matrix:
        """Return the symmetric M that maximises ``<H, M> - value(M)``; needs a curvature."""
        return self.centre + (H - self.linear) / self.curvature

    def dual_bound(self, H: Matrix, psd: bool) -> tuple[float, float] | None:
        """See :meth:`Regularizer.dual_bound`."""
        if self.curvature > 0:
            return 1.0, self._conjugate(H, psd)
        if not psd or not self.linear.any():
            # H would have to equal the linear term, or have no positive part. No factor does that.
            return None
        return 1 / max(1.0, _largest_ratio(H, self.linear)), -self.constant

    def _conjugate(self, H: Matrix, psd: bool) -> float:
        """Return the most that ``⟨H, M⟩ - value(M)`` can be, which needs no eigenvectors."""
        M = self.maximiser(H)
        values = eigenvalues_of(M) if psd else np.zeros(0)
        halves = self.curvature / 2 * values**2
        negative = float(halves[values < 0].sum())
        positive = float(halves[values > 0].sum())
        # Both forms are exact, and the one with the smaller part loses less to cancellation.
        if negative > positive:
            return positive - self.value(0 * M)
        return inner(H, M) - self.value(M) - negative

    def expression(self, M: Any) -> Any:
        """Return the penalty as a cvxpy expression."""
        import cvxpy as cp

        linear = cp.sum(cp.multiply(self.linear, M)) + self.constant
        if self.curvature == 0:
            return linear
        return self.curvature / 2 * cp.sum_squares(M - self.centre) + linear

    def on_diagonal(self) -> "Quadratic":
        """Return the same penalty as a function of the entries of a diagonal M."""
        centre = np.diag(self.centre).copy()
        linear = np.diag(self.linear).copy()
        rest = self.curvature / 2 * float(np.sum((self.centre - np.diag(centre)) ** 2))
        return Quadratic(self.curvature, centre, linear, self.constant + rest)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        curvature = self.curvature + other.curvature
        share = other.curvature / curvature if curvature else 0.0
        apart = other.centre - self.centre
        spread = self.curvature * share / 2 * inner(apart, apart)
        linear = self.linear + other.linear
        constant = self.constant + other.constant + spread
        return Quadratic(curvature, self.centre + share * apart, linear, constant)


def _largest_ratio(H: Matrix, P: Matrix) -> float:
    """Return the least r for which ``r P - H`` is PSD, also where P is singular."""
    if P.ndim == 1:
        return np.inf if (H[P <= 0] > 0).any() else float((H / positive_or(P, 1.0)).max())
    sizes = np.sqrt(np.maximum(np.diag(P), 0.0))
    sizes = positive_or(sizes, np.sqrt(np.abs(H).max(axis=0)))
    sizes = positive_or(sizes, 1.0)
    values, vectors = eigh(P / sizes / sizes[:, None])
    rotated = vectors.T @ (H / sizes / sizes[:, None]) @ vectors
    roots = np.sqrt(np.maximum(values, _DEPENDENT))
    allowance = _EXCESS * min(np.abs(rotated).max(), 1.0) * roots
    unseen = (np.abs(rotated).max(axis=0) <= allowance) & (np.diag(rotated) <= allowance * roots)
    roots[(values < _DEPENDENT) & unseen] = np.inf
    return float(eigenvalues_of(rotated / roots / roots[:, None])[-1])
