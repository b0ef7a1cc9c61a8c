"""MMC's loss."""

from typing import Any

import numpy as np

from kcml_framework.extend import Constraints, Matrix, PairLists, Vector, sides
from kcml_plugins.losses._roots import SHORTEST, RootLoss, roots


class LogSpread(RootLoss):
    """Penalise ``-log Σ w distance`` over one list of all the dissimilar pairs.

    The distances are not squared. The similar pairs are left to a regularizer such as ``pull``.
    """

    def listed(self, constraints: Constraints) -> PairLists:
        pairs, near, weights = sides(constraints)
        if near.all():
            raise self._mismatch("it spreads the dissimilar pairs, and there are none")
        return PairLists(pairs[None, ~near], -weights[None, ~near])

    def value(self, scores: Matrix, targets: Matrix) -> Vector:
        distances, valid = roots(scores)
        with np.errstate(divide="ignore"):
            return np.where(valid, -np.log(np.abs(targets * distances).sum(axis=1)), np.inf)

    def derivative(self, scores: Matrix, targets: Matrix) -> Matrix:
        distances, weights = roots(scores)[0], np.abs(targets)
        totals = (weights * distances).sum(axis=1, keepdims=True)
        divisors = 2 * totals * np.maximum(distances, SHORTEST * distances.mean(1, keepdims=True))
        return np.asarray(np.divide(weights, divisors, out=0 * weights, where=divisors > 0))

    def conjugate(self, slopes: Matrix, targets: Matrix) -> Vector:
        shares = np.divide(targets**2, slopes, out=np.full(slopes.shape, np.inf), where=slopes > 0)
        return np.asarray(np.log(shares.sum(axis=1) / 2) / 2 - 0.5)

    def expression(self, scores: Any, targets: Matrix) -> Any:
        import cvxpy as cp

        return -cp.log(cp.sum(cp.multiply(np.abs(targets), cp.sqrt(-scores)), axis=1))
