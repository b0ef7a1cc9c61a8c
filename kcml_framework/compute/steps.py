"""Where a solver's steps are computed.

In one step, M goes in, and the loss with its gradient comes out. The scores and multipliers, one
for each constraint, never leave the place that computes them: this machine or a device.
The targets and weights are sent there once, for many steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from kcml_framework.support.types import Matrix, Vector


class ScoreLoss(Protocol):
    """A sum over constraints, such as :class:`SummedLoss`."""

    @property
    def portable(self) -> bool:
        """Whether it works on a device's arrays."""

    def moved(self, move: Callable[[Any], Any]) -> "ScoreLoss":
        """Return it with ``move`` applied to each array that has a row for each constraint."""

    def __call__(self, scores: Vector) -> tuple[float, Vector]:
        """Return the value and the multipliers α."""


class LossGradient(NamedTuple):
    """The loss at a point, with ``Σ α A`` and, for each bias, ``Σ α h``."""

    loss: float
    H: Matrix
    on_biases: Vector
    #: The scores and α, if they were computed on this machine.
    scores: Vector | None = None
    dual: Vector | None = None


#: A loss of this size means that the point lies outside its domain.
HUGE = 1e100


class StepEvaluator:
    """Computes the loss and its gradient on this machine. A subclass may do so elsewhere."""

    def __init__(self, operator: Any, rough: bool = False) -> None:
        #: A :class:`ConstraintOperator`, for what a solver needs between its steps.
        self.operator = operator
        #: Whether the steps are in float32.
        self.rough = rough

    def load(self, loss: ScoreLoss) -> None:
        """Take the loss for the coming steps."""
        self._loss = loss

    def loss_and_gradient(self, M: Matrix, L: Matrix | None, bias: Vector) -> LossGradient | None:
        """Evaluate the loss at M, whose factor L may be known; None outside its domain."""
        operator = self.operator
        scores = operator.scores(M, bias) if L is None else operator.factor_scores(L, bias)
        return loss_gradient(operator, self._loss, M, scores)

    def send(self, array: Vector) -> Any:
        """Move an array to where the solver keeps its vectors."""
        return array

    def fetch(self, array: Matrix) -> Vector:
        """Undo :meth:`send`."""
        return array


def loss_gradient(operator: Any, loss: ScoreLoss, M: Matrix, scores: Vector) -> LossGradient | None:
    """Evaluate the loss on this machine, given the scores at M."""
    value, dual = loss(scores)
    if not value < HUGE:
        return None
    return LossGradient(value, operator.adjoint(dual, M), operator.bias_adjoint(dual), scores, dual)
