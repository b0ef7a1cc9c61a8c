"""MLKR's loss."""

from kcml_framework.extend import Matrix, TargetLists, Vector, namespace, portable
from kcml_plugins.losses._choice import NEGLIGIBLE_EXPONENT, ChoiceLoss, choices


class RegressionError(ChoiceLoss):
    """Penalise the squared error of the random neighbour's mean target. Not convex."""

    convex = False
    lists = TargetLists

    @portable
    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        chances = choices(scores, NEGLIGIBLE_EXPONENT)[0]
        errors = namespace(scores).einsum("ij,ij->i", chances, targets)
        chances *= targets - errors[:, None]
        chances *= 2 * errors[:, None]
        return errors**2, chances
