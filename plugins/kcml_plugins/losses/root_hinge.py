"""LSML's loss."""

from typing import Any

import numpy as np

from kcml_framework.extend import (
    Constraints,
    Matrix,
    PairLists,
    Vector,
    namespace,
    portable,
    tolerances,
)
from kcml_plugins.losses._roots import SHORTEST, RootLoss, roots


class RootHinge(RootLoss):
    """Penalise ``max(0, near - far) ** 2``, for a quadruplet's or a triplet's two distances.

    The distances are not squared, and there is no margin, so it needs a regularizer such as
    ``logdet`` that keeps M from zero.
    """

    def listed(self, constraints: Constraints) -> PairLists:
        pairs, signs = constraints.terms()
        if signs.shape[1] != 2 or not (signs == [1, -1]).all():
            raise self._mismatch("it compares two distances, so it needs triplets or quadruplets")
        return PairLists(pairs, -signs, constraints.weights)

    @portable
    def value(self, scores: Matrix, targets: Matrix) -> Any:
        distances, valid = roots(scores)
        far, near = distances.T
        return namespace(scores).where(valid, (near - far).clip(0.0) ** 2, np.inf)

    @portable
    def derivative(self, scores: Matrix, targets: Matrix) -> Any:
        xp = namespace(scores)
        far, near = roots(scores)[0].T
        far = xp.maximum(far, SHORTEST * near)
        # Taking the difference first keeps the slopes of a near tie in the conjugate's domain.
        excess = (near - far).clip(0.0)
        idle = near <= far
        return xp.stack([excess / (far + idle), -excess / (near + idle)], axis=1)

    def conjugate(self, slopes: Matrix, targets: Matrix) -> Vector:
        # The loss is of degree one, so this is 0 where (1 + far) (1 + near) >= 1.
        far, near = slopes.T
        inside = (far >= 0) & (far + near + far * near >= -tolerances.DOMAIN_ROUNDING * far)
        return np.where(inside, 0.0, np.inf)

    def expression(self, scores: Any, targets: Matrix) -> Any:
        import cvxpy as cp

        # The least of (√near - √reach)² over reach <= far, with mean <= √(near reach).
        far = -scores[:, 0]
        near = -scores[:, 1]
        reach = cp.Variable(len(targets))
        mean = cp.Variable(len(targets))
        cone = cp.SOC(near + reach, cp.vstack([2 * mean, near - reach]))
        return near + reach - 2 * mean, [reach <= far, cone]
