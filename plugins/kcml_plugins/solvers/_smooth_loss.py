"""Making the loss smooth: the augmented Lagrangian of a loss, or a reducer, that has a kink.

A kinked part is replaced by its Moreau envelope, centred on the current multipliers. Moving the
centre after each inner solve removes the envelope's error without making it ever narrower.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcml_framework.extend import Answer, Problem, Vector, kernel, squared_distances
from kcml_framework.model.loss import has_kink
from kcml_framework.model.moving import Send, moved, through_host
from kcml_framework.model.part import checked
from kcml_framework.model.reducer import ReducedLoss, Tangent
from kcml_framework.support.array_api import is_tensor
from kcml_framework.support.arrays import blocks, positive_or, typical_size
from kcml_framework.support.threads import parallel_map

# A kink's width grows with the root of its pairs' squared lengths, up to this multiple. With more,
# its multiplier moves too slowly.
_MOST_STRETCH = 10.0
_BISECTIONS = 44
_SCORES_PER_TASK = 2**17


class SmoothLoss:
    """The summed loss. If it has a kink, it is rounded over scores within ``width`` of it."""

    #: Under a reducer, the tangent that the last multipliers go with.
    tangent: Tangent | None = None

    def __init__(self, problem: Problem, start: Answer | None, width: float) -> None:
        self._summed = problem.summed
        self._box = problem.loss.box() if problem.loss.offers("box") else None
        self.kinked = not problem.over_lists and (
            self._box.curvature == 0 if self._box else has_kink(problem.loss, problem.targets)
        )
        self.width = width if self.kinked else 0.0
        self._stretch: Any = 1.0
        if self._box:
            # Long pairs move their score far at each step, so a narrow kink there would shorten
            # every step.
            operator = problem.operator
            sizes = squared_distances(operator.X, operator.pairs)[operator.terms].sum(axis=1)
            self._stretch = np.sqrt(sizes / typical_size(sizes)).clip(1.0, _MOST_STRETCH)
        self._centre: Vector = np.zeros(len(problem.costs))
        if start is not None and start.dual is not None:
            self._centre_on(start.dual, problem.costs)

    @property
    def portable(self) -> bool:
        """Whether it works on a device's arrays. Any loss that gives a box does."""
        return bool(self._box) or (self._summed.portable and not self.kinked)

    def placed(self, send: Send) -> Callable[[Vector], tuple[float, Vector]]:
        """Return the loss as it is now, for scores on this device."""
        return moved(self, send) if self.portable or not send else through_host(self, send)

    def __call__(self, scores: Vector) -> tuple[float, Vector]:
        """Return the value and the multipliers; the latter mean nothing if it is infinite."""
        summed = self._summed
        if self._box and not is_tensor(scores):
            return self._compiled(scores, tuple(map(float, (*self._box, self.width))))
        if not (self._box or self.kinked):
            return summed(scores)
        losses, forces = self._each(scores)
        return float(summed.costs @ losses), summed.costs * forces

    def recentre(self, scores: Vector, dual: Vector) -> None:
        """Centre the envelope on the multipliers that it has at these scores."""
        self._centre_on(dual, self._summed.costs)

    def _centre_on(self, dual: Vector, costs: Vector) -> None:
        if self.kinked:
            self._centre = dual / costs
            if self._box:
                np.clip(self._centre, 0.0, self._box.upper, out=self._centre)

    def _each(self, scores: Vector) -> tuple[Vector, Vector]:
        """Return each constraint's rounded loss, and minus its derivative."""
        centre = self._centre
        width = self.width * self._stretch
        if self._box:
            upper, curvature = self._box
            shortfalls = self._summed.targets - scores
            forces = ((shortfalls + width * centre) / (width + curvature)).clip(0.0, upper)
            return _gain(curvature, width, shortfalls, centre, forces), forces
        nearest, forces = self._prox(scores - width * centre)
        return self._summed.losses(nearest) + width / 2 * (forces**2 - centre**2), forces

    def _compiled(self, scores: Vector, shape: tuple[float, ...]) -> tuple[float, Vector]:
        summed = self._summed
        dual = np.empty(len(scores))
        arrays = (scores, summed.targets, summed.costs, self._stretch, self._centre, dual)
        parts = parallel_map(
            lambda block: _box_envelope(shape, *(array[block] for array in arrays)),
            blocks(len(scores), _SCORES_PER_TASK),
        )
        return sum(parts), dual

    def _prox(self, scores: Vector) -> tuple[Vector, Vector]:
        """Return the prox, and minus the loss's slope there."""
        summed = self._summed
        loss = summed.loss
        if loss.offers("prox"):
            steps = np.full(len(scores), self.width)
            nearest = checked(loss, "prox", loss.prox(scores, summed.targets, steps), scores.shape)
            # Rounding in the difference must not carry a multiplier out of its domain.
            return nearest, (nearest - scores) * ((1 - 1e-10) / self.width)
        # The force f solves f = -loss'(score + width f), and lies between 0 and -loss'(score).
        first = summed.minus_derivatives(scores)
        low = np.minimum(first, 0.0)
        high = np.maximum(first, 0.0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            short = summed.minus_derivatives(scores + self.width * middle) > middle
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        forces = np.where(first > 0, low, high)
        return scores + self.width * forces, forces


class SmoothReducedLoss(SmoothLoss):
    """The reduced loss. Each loss is rounded as in a sum, and then so is a kink of the reducer."""

    _summed: ReducedLoss
    tangent: Tangent

    def __init__(self, problem: Problem, start: Answer | None, width: float) -> None:
        super().__init__(problem, None, width)
        summed = self._summed
        self.width = width
        self._rounds_each = self.kinked
        self._rounds_all = summed.reducer.offers("prox")
        self.kinked |= self._rounds_all
        self.tangent = summed.tangent(np.zeros(len(summed.costs)))
        if start is not None and start.dual is not None and start.tangent is not None:
            self.tangent, costs = start.tangent, summed.costs_at(start.tangent)
            self._centre_on(start.dual, positive_or(costs, np.inf))
        self._measure(np.ones(len(summed.costs)))

    @property
    def portable(self) -> bool:
        return False

    def __call__(self, scores: Vector) -> tuple[float, Vector]:
        losses, forces = self._each(scores)
        if not np.isfinite(losses).all():
            return np.inf, scores
        summed = self._summed
        count = len(summed.weights)
        step = self.width * self._step_unit
        tangent = summed.tangent(losses, self.tangent.slopes, step)
        value = summed.reduced(tangent.losses)
        if self._rounds_all:
            squares = tangent.slopes**2 - self.tangent.slopes[:count] ** 2
            value += summed.C * step / 2 * float(summed.weights @ squares)
        return value, summed.costs_at(tangent) * forces

    def recentre(self, scores: Vector, dual: Vector) -> None:
        losses, forces = self._each(scores)
        step = self.width * self._step_unit
        self.tangent = self._summed.tangent(losses, self.tangent.slopes, step)
        self._centre = forces
        self._measure(forces)

    def _measure(self, forces: Vector) -> None:
        """Set the step so that moving a score by ``width`` about doubles a typical slope."""
        costs = self._summed.costs_at(self.tangent)
        force, slope = (
            float(costs @ each[: len(costs)]) for each in (abs(forces), self.tangent.slopes)
        )
        self._step_unit = force / slope if force > 0 else float(self._summed.weights.sum())

    def _each(self, scores: Vector) -> tuple[Vector, Vector]:
        if self._rounds_each:
            return super()._each(scores)
        summed = self._summed
        losses = summed.losses(scores)
        return losses, summed.minus_derivatives(scores) if np.isfinite(losses).all() else scores


def _gain(curvature: float, width: Any, shortfall: Any, centre: Any, force: Any) -> Any:
    return force * (shortfall - curvature / 2 * force) - width / 2 * (force - centre) ** 2


_compiled_gain = kernel(_gain)


@kernel
def _box_envelope(
    shape: tuple[float, ...],
    scores: Vector,
    targets: Vector,
    costs: Vector,
    stretches: Vector,
    centres: Vector,
    dual: Vector,
) -> float:
    upper, curvature, width = shape
    total = 0.0
    for index in range(len(scores)):
        shortfall = targets[index] - scores[index]
        centre = centres[index]
        own = width * stretches[index]
        force = min(max((shortfall + own * centre) / (own + curvature), 0.0), upper)
        total += costs[index] * _compiled_gain(curvature, own, shortfall, centre, force)
        dual[index] = costs[index] * force
    return total
