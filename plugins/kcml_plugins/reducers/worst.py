"""The reducers that see only the worst losses.

Each is the maximum of ``Σ w q loss`` over slopes with ``0 <= q <= cap`` and ``Σ w q = 1``. So its
prox projects on that set, by finding the threshold above which a loss gets a slope.
"""

from typing import Any

import numpy as np

from kcml_framework.extend import Reducer, Vector, check_number, kernel, parameters

_MOST_STEPS = 200


class Max(Reducer):
    """Take the largest loss. Every weight above zero counts alike."""

    def value(self, losses: Vector, weights: Vector) -> float:
        return float(losses.max())

    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        tied = weights * (losses == losses.max())
        return tied / tied.sum()

    def prox(self, losses: Vector, weights: Vector, step: float) -> Vector:
        return _lowered(losses, weights, float(step), np.inf)

    def expression(self, losses: Any, weights: Vector) -> Any:
        import cvxpy as cp

        return cp.max(losses)


@parameters
class TopShare(Reducer):
    """Average the worst losses, which is their conditional value at risk.

    Parameters
    ----------
    share : float
        The share of the constraints, by weight, to average. 1 gives the mean. None is a tenth or,
        under ``C="auto"``, a half: where classes overlap, no M serves the worst tenth better than
        M = 0 does, whatever C is.
    """

    share: float | None = None

    def validate(self) -> None:
        if self.share is not None:
            check_number("share", self.share)
            if self.share > 1:
                raise ValueError(f"share must be above 0 and at most 1, got {self.share!r}.")

    def automatic(self) -> "TopShare":
        return TopShare(self.share or 0.5)

    def _mass(self, weights: Vector) -> float:
        return (self.share or 0.1) * float(weights.sum())

    def value(self, losses: Vector, weights: Vector) -> float:
        mass = self._mass(weights)
        edge = _quantile(losses.copy(), weights.copy(), mass)
        return float(edge + weights @ np.maximum(losses - edge, 0.0) / mass)

    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        mass = self._mass(weights)
        edge = _quantile(losses.copy(), weights.copy(), mass)
        above = weights * (losses > edge)
        tied = weights * (losses == edge)
        return (above + tied * (mass - above.sum()) / tied.sum()) / mass

    def prox(self, losses: Vector, weights: Vector, step: float) -> Vector:
        return _lowered(losses, weights, float(step), step / self._mass(weights))

    def expression(self, losses: Any, weights: Vector) -> Any:
        import cvxpy as cp

        edge = cp.Variable()
        return edge + weights @ cp.pos(losses - edge) / self._mass(weights)


@kernel
def _quantile(losses: Vector, weights: Vector, mass: float) -> float:
    """Return the loss at which the weight from the top reaches ``mass``. It overwrites both."""
    count = len(losses)
    while True:
        pivot = losses[count // 2]
        above = 0.0
        tied = 0.0
        for index in range(count):
            above += weights[index] * (losses[index] > pivot)
            tied += weights[index] * (losses[index] == pivot)
        higher = above > mass
        kept = 0
        if not higher and above + tied >= mass:
            return float(pivot)
        mass -= 0.0 if higher else above + tied
        for index in range(count):
            loss = losses[index]
            losses[kept] = loss
            weights[kept] = weights[index]
            kept += loss > pivot if higher else loss < pivot
        if kept == 0:
            return float(pivot)
        count = kept


@kernel
def _lowered(losses: Vector, weights: Vector, total: float, most: float) -> Vector:
    """Lower the losses towards a threshold, each by at most ``most``, and by ``total`` in all.

    The weighted amount is piecewise linear in the threshold, so Newton's method ends exactly.
    """
    low = losses.min() - total / weights.sum()
    high = losses.max()
    top = losses.argmax()
    if total <= most * weights[top]:
        low = max(low, high - total / weights[top])
    threshold = low
    above = np.flatnonzero(losses > low)
    for _ in range(_MOST_STEPS):
        amount = slope = 0.0
        for index in above:
            excess = losses[index] - threshold
            amount += weights[index] * min(max(excess, 0.0), most)
            slope += weights[index] * ((excess > 0) & (excess <= most))
        if abs(amount - total) <= 1e-13 * total:
            break
        low, high = (threshold, high) if amount > total else (low, threshold)
        if amount > 2 * total:
            above = above[losses[above] > low]
        newton = threshold + (amount - total) / slope if slope > 0 else np.inf
        if newton == threshold:
            break
        threshold = newton if low < newton < high else (low + high) / 2
    return losses - np.minimum(np.maximum(losses - threshold, 0.0), most)
