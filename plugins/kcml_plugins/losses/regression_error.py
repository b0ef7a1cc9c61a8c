"""MLKR's loss."""

import numpy as np

from kcml_framework.extend import Matrix, TargetLists, Vector, kernel
from kcml_plugins.losses._choice import NEGLIGIBLE_EXPONENT, ChoiceLoss, choices


class RegressionError(ChoiceLoss):
    """Penalise the squared error of the random neighbour's mean target. Not convex."""

    convex = False
    lists = TargetLists

    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        slopes = choices(scores, NEGLIGIBLE_EXPONENT)[0]
        return _errors(slopes, np.ascontiguousarray(targets, np.float64)) ** 2, slopes


@kernel
def _errors(chances: Matrix, differences: Matrix) -> Vector:
    """Return each list's error, and turn its chances into the slopes of the error's square."""
    errors = np.empty(len(chances))
    for row in range(len(chances)):
        own, values, error = chances[row], differences[row], 0.0
        for slot in range(len(own)):
            error += own[slot] * values[slot]
        for slot in range(len(own)):
            own[slot] *= 2 * error * (values[slot] - error)
        errors[row] = error
    return errors
