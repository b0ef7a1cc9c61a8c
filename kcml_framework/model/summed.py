"""The loss summed over some constraints. It can be moved to a device."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kcml_framework.model.loss import ListLoss, Loss, derivative_probe
from kcml_framework.model.part import checked
from kcml_framework.model.scalar import conjugate_bound, is_rising
from kcml_framework.support.array_api import is_portable, is_tensor, namespace
from kcml_framework.support.arrays import blocks
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Matrix, Vector

# A list loss works through this many scores at a time, so that they stay in the cache.
_SCORES_PER_TASK = 2**15
# The error of a conjugate that is found by bisection falls fourfold with each halving.
_HALVINGS = 18


@dataclass(frozen=True, eq=False)
class SummedLoss:
    """``Σ cost * loss(score + shift, target)``. Each array has a row for each constraint."""

    loss: Loss
    targets: Matrix
    costs: Vector
    shifts: Matrix | None

    @property
    def portable(self) -> bool:
        """Whether the loss can be given a device's arrays."""
        own = getattr(type(self.loss), "evaluate", ListLoss.evaluate) is not ListLoss.evaluate
        names = ["evaluate"] if own else ["value", "derivative"]
        return is_portable(self.loss, *names)

    def __call__(self, scores: Vector) -> tuple[float, Vector]:
        """Return the value and the multipliers; the latter mean nothing if it is infinite."""
        loss = self.loss
        if not isinstance(loss, ListLoss):
            value = self.value(scores)
            return value, self.multipliers(scores) if np.isfinite(value) else scores
        forces = namespace(scores).empty_like(scores).reshape(self.targets.shape)

        def share(block: slice) -> float:
            with np.errstate(over="ignore"):
                losses, slopes = loss.evaluate(self._seen(scores, block), self.targets[block])
            slopes = checked(self.loss, "derivative", slopes, forces[block].shape)
            forces[block] = slopes * -self.costs[block, None]
            return self._total("value", losses, block)

        return sum(parallel_map(share, self._blocks)), forces.reshape(-1)

    def value(self, scores: Vector) -> float:
        """Return the sum."""

        def share(block: slice) -> float:
            with np.errstate(over="ignore"):
                losses = self.loss.value(self._seen(scores, block), self.targets[block])
                return self._total("value", losses, block)

        return sum(parallel_map(share, self._blocks))

    def multipliers(self, scores: Vector) -> Vector:
        """Return minus the sum's derivative in each score."""
        if isinstance(self.loss, ListLoss):
            return self(scores)[1]
        return self.costs * self.minus_derivatives(scores)

    def error(self, scores: Vector) -> float:
        """Return the sum's standard error, were the constraints a random draw."""
        losses = self.losses(scores)
        return float(np.std(self.costs * losses) * np.sqrt(len(losses)))

    def conjugate(self, multipliers: Vector) -> float:
        """Return the sum's conjugate at minus these multipliers."""
        slopes = -(multipliers.reshape(self.targets.shape).T / self.costs).T
        conjugate = self.loss.conjugate if self.loss.offers("conjugate") else self._by_bisection
        total = self._total("conjugate", conjugate(slopes, self.targets), slice(None))
        return total + (0.0 if self.shifts is None else float(multipliers @ self.shifts.ravel()))

    @cached_property
    def has_conjugate(self) -> bool:
        """Whether the loss gives its conjugate, or is seen to be convex so that it can be found."""
        if self.loss.offers("conjugate") or isinstance(self.loss, ListLoss):
            return self.loss.offers("conjugate")
        derivative, scores = derivative_probe(self.loss, self.targets)
        return is_rising(derivative(scores))

    def losses(self, scores: Vector) -> Vector:
        """Return each constraint's loss."""
        with np.errstate(over="ignore"):
            losses = self.loss.value(self._seen(scores, slice(None)), self.targets)
        return checked(self.loss, "value", losses, self.costs.shape)

    def minus_derivatives(self, scores: Vector) -> Vector:
        """Return minus the derivative of each loss on a single score."""
        with np.errstate(over="ignore"):
            return -checked(
                self.loss, "derivative", self.loss.derivative(scores, self.targets), scores.shape
            )

    def _by_bisection(self, slopes: Vector, targets: Vector) -> Vector:
        # Most constraints share their slope with many others, such as the slope 0.
        cases, places = np.unique(slopes + 1j * targets, return_inverse=True)
        slopes = cases.real.copy()
        targets = cases.imag.copy()

        def value(scores: Vector) -> Vector:
            return self.loss.value(scores, targets)

        def derivative(scores: Vector) -> Vector:
            return self.loss.derivative(scores, targets)

        with np.errstate(all="ignore"):
            inside = np.where(np.isfinite(value(targets)), targets, targets + 1 + np.abs(targets))
        return conjugate_bound(value, derivative, slopes, inside, _HALVINGS)[places]

    @property
    def _blocks(self) -> list[slice]:
        count = len(self.costs)
        cut = isinstance(self.loss, ListLoss) and not is_tensor(self.costs)
        return blocks(count, _SCORES_PER_TASK // self.targets.shape[1] if cut else count)

    def _seen(self, scores: Vector, block: slice) -> Matrix:
        """Return these constraints' scores as the loss sees them."""
        seen = scores.reshape(self.targets.shape)[block]
        return seen if self.shifts is None else seen + self.shifts[block]

    def _total(self, method: str, values: Vector, block: slice) -> float:
        costs = self.costs[block]
        return float(costs @ checked(self.loss, method, values, costs.shape))
