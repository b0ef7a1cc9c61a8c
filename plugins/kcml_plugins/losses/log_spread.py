"""MMC's loss."""

from typing import Any

import numpy as np

from kcml_framework.extend import Constraints, Matrix, PairLists, Vector, namespace, portable
from kcml_plugins.losses._roots import SHORTEST, RootLoss, roots


class LogSpread(RootLoss):
    """Penalise ``-log Σ w distance`` over one list of all the dissimilar pairs.

    The distances are not squared. The similar pairs are left to a regularizer such as ``pull``.
    """

    def listed(self, constraints: Constraints) -> PairLists:
        pairs, near, weights = constraints.labelled_pairs()
        if near.all():
            raise self._mismatch("it spreads the dissimilar pairs, and there are none")
        return PairLists(pairs[None, ~near], -weights[None, ~near])

    @portable
    def value(self, scores: Matrix, targets: Matrix) -> Any:
        xp = namespace(scores)
        distances, valid = roots(scores)
        with np.errstate(divide="ignore"):
            return xp.where(valid, -xp.log(xp.sum(abs(targets * distances), axis=1)), np.inf)

    @portable
    def derivative(self, scores: Matrix, targets: Matrix) -> Any:
        xp = namespace(scores)
        distances = roots(scores)[0]
        weights = abs(targets)
        totals = xp.sum(weights * distances, axis=1, keepdims=True)
        least = SHORTEST * xp.mean(distances, axis=1, keepdims=True)
        divisors = 2 * totals * xp.maximum(distances, least)
        return weights / xp.where(divisors > 0, divisors, np.inf)

    def conjugate(self, slopes: Matrix, targets: Matrix) -> Vector:
        shares = np.divide(targets**2, slopes, out=np.full(slopes.shape, np.inf), where=slopes > 0)
        return np.log(shares.sum(axis=1) / 2) / 2 - 0.5

    def expression(self, scores: Any, targets: Matrix) -> Any:
        import cvxpy as cp

        return -cp.log(cp.sum(cp.multiply(np.abs(targets), cp.sqrt(-scores)), axis=1))
