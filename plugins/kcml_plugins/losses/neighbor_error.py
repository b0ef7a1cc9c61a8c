"""NCA's loss."""

from kcml_framework.extend import (
    Matrix,
    Vector,
    check_number,
    namespace,
    parameters,
    portable,
)
from kcml_plugins.losses._choice import NEGLIGIBLE_EXPONENT, ChoiceLoss, choices


@parameters
class NeighborError(ChoiceLoss):
    """Penalise ``1 - q``, where q is the chance that a random neighbour is relevant. Not convex.

    With a ``floor`` ε the penalty is ``-log(ε + (1 - ε) q)``. That works harder on a row that is
    nearly lost, and still lets one with a wrong label go.
    """

    convex = False

    floor: float | None = None

    def validate(self) -> None:
        if self.floor is not None:
            check_number("floor", self.floor)
            if self.floor >= 1:
                raise ValueError(f"floor must be between 0 and 1, or None, got {self.floor!r}.")

    @portable
    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        xp = namespace(scores)
        slopes = choices(scores, NEGLIGIBLE_EXPONENT)[0]
        relevant = slopes * (targets > 0)
        hits = xp.einsum("ij->i", relevant)
        slopes *= hits[:, None]
        slopes -= relevant
        if self.floor is None:
            return 1 - hits, slopes
        raised = self.floor + (1 - self.floor) * hits
        return -xp.log(raised), slopes * ((1 - self.floor) / raised[:, None])
