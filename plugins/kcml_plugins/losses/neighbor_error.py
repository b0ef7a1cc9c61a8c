"""NCA's loss."""

import numpy as np

from kcml_framework.extend import Matrix, Vector, check_number
from kcml_plugins.losses._choice import NEGLIGIBLE_EXPONENT, ChoiceLoss, choices


class NeighborError(ChoiceLoss):
    """Penalise ``1 - q``, where q is the chance that a random neighbour is relevant. Not convex.

    With a ``floor`` ε the penalty is ``-log(ε + (1 - ε) q)``. That works harder on a row that is
    nearly lost, and still lets one with a wrong label go.
    """

    convex = False

    def __init__(self, floor: float | None = None) -> None:
        self.floor = floor

    def validate(self) -> None:
        if self.floor is not None:
            check_number("floor", self.floor)
            if self.floor >= 1:
                raise ValueError(f"floor must be between 0 and 1, or None, got {self.floor!r}.")

    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        chances, relevant = choices(scores, NEGLIGIBLE_EXPONENT)[0], targets > 0
        hits = (chances * relevant).sum(axis=1, keepdims=True)
        chances *= hits - relevant
        if self.floor is None:
            return 1 - hits[:, 0], chances
        raised = self.floor + (1 - self.floor) * hits
        return -np.log(raised[:, 0]), chances * ((1 - self.floor) / raised)
