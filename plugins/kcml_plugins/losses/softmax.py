"""The cross-entropy of a list."""

from typing import Any

import numpy as np
from scipy.special import entr

from kcml_framework.extend import (
    Constraints,
    Matrix,
    Vector,
    check_choice,
    namespace,
    parameters,
    portable,
    tolerances,
)
from kcml_plugins.losses._choice import ChoiceLoss, choices


@parameters
class Softmax(ChoiceLoss):
    """Penalise ``log Σ exp(score) - Σ relevance * score`` in each list, as MCML and InfoNCE do.

    With ``divergence`` the relevances' own entropy is taken off the objective, which makes it the
    KL divergence and does not move the optimum.
    """

    divergence: bool = False

    def validate(self) -> None:
        check_choice("divergence", self.divergence, (False, True))

    @portable
    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        chances, logs = choices(scores)
        chances -= targets
        return logs - namespace(scores).einsum("ij,ij->i", targets, scores), chances

    def conjugate(self, slopes: Matrix, targets: Matrix) -> Vector:
        chances = slopes + targets
        inside = (chances.min(axis=1) >= -tolerances.DOMAIN_ROUNDING) & (
            np.abs(slopes.sum(axis=1)) <= tolerances.DOMAIN_ROUNDING
        )
        return np.where(inside, -entr(np.maximum(chances, 0.0)).sum(axis=1), np.inf)

    def expression(self, scores: Any, targets: Matrix) -> Any:
        import cvxpy as cp

        return cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(targets, scores), axis=1)

    def constant(self, constraints: Constraints) -> float:
        # A candidate's count is in its score for the sake of the sum of exponentials alone.
        relevance = constraints.targets(0.0)
        shifts = constraints.shifts()
        if self.divergence:
            return -float(constraints.weights @ entr(relevance).sum(axis=1))
        return (
            0.0 if shifts is None else float(constraints.weights @ (relevance * shifts).sum(axis=1))
        )
