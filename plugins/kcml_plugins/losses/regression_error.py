"""MLKR's loss."""

import numpy as np

from kcml_framework.extend import Matrix, TargetLists, Vector
from kcml_plugins.losses._choice import NEGLIGIBLE_EXPONENT, ChoiceLoss, choices


class RegressionError(ChoiceLoss):
    """Penalise the squared error of the random neighbour's mean target. Not convex."""

    convex = False
    lists = TargetLists

    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        chances = choices(scores, NEGLIGIBLE_EXPONENT)[0]
        errors = np.einsum("ij,ij->i", chances, targets)[:, None]
        return errors[:, 0] ** 2, 2 * errors * chances * (targets - errors)
