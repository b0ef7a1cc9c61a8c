"""SDML's loss."""

from typing import Any

import numpy as np

from kcml_framework.extend import (
    Constraints,
    Loss,
    Unlisted,
    Vector,
    namespace,
    portable,
    tolerances,
)


class Linear(Loss):
    """Penalise ``target - score``, and so reward a score without limit.

    Only a regularizer that grows fast enough gives the problem a minimum.
    """

    @portable
    def value(self, scores: Vector, targets: Vector) -> Vector:
        return targets - scores

    @portable
    def derivative(self, scores: Vector, targets: Vector) -> Any:
        return namespace(scores).full_like(scores, -1.0)

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        return np.where(np.abs(slopes + 1) <= tolerances.DOMAIN_ROUNDING, -targets, np.inf)

    def expression(self, scores: Any, targets: Vector) -> Any:
        return targets - scores

    def refusal(self, constraints: Constraints | Unlisted) -> str | None:
        if isinstance(constraints, Unlisted):
            return "every constraint counts, so it needs them all listed"
        if constraints.bias_terms() is not None:
            return (
                "its slope is fixed, so the pulls on a bias cannot be balanced, and doublets need "
                "bounds, such as (0, 0)"
            )
        return None
