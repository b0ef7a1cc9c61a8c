"""The interface of a reducer: the paper's ρ, which makes one number of all the losses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.model.constraints import Constraints, Unlisted
from kcml_framework.model.part import Part, checked, optional
from kcml_framework.model.summed import SummedLoss
from kcml_framework.support.types import Indices, Matrix, Vector

# To check a tangent, the prox is taken this many times the size of the losses away from it. A long
# step changes valid slopes least.
_CHECKING_STEP = 100.0
# A smaller share of the slopes has lost its precision to underflow, and counts as zero.
_LEAST_SLOPE = 1e-200


class Reducer(Part, ABC):
    """A convex function R of the constraints' losses, which never falls when one of them rises.

    The objective is ``r(M) + C R(losses)``. ``losses`` and ``weights`` have shape (N,). Every
    weight is positive, and a weight of 2 must count as the same loss twice. :meth:`value` and
    :meth:`gradient` are enough for a proven gap. A reducer with a kink also needs :meth:`prox`.
    """

    @abstractmethod
    def value(self, losses: Vector, weights: Vector) -> float:
        """Return R."""

    @abstractmethod
    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        """Return the derivative in each loss; at a kink, any subgradient."""

    def automatic(self) -> "Reducer":
        """Return the reducer to use under ``C="auto"``, which may settle a default of its own."""
        return self

    @optional
    def prox(self, losses: Vector, weights: Vector, step: float) -> Vector:
        """Return the z that minimises ``value(z) + Σ w (z - loss)² / (2 step)``."""
        raise NotImplementedError

    @optional
    def factor(self, constraints: Constraints | Unlisted, X: Matrix) -> float:
        """Return c, if R is ``c Σ w loss``. Such a reducer goes with every solver and loss."""
        raise NotImplementedError

    @optional
    def expression(self, losses: Any, weights: Vector) -> Any:
        """Return :meth:`value` as a cvxpy expression of the losses."""
        raise NotImplementedError


class Tangent(NamedTuple):
    """A plane that touches R at these ``losses``, with these ``slopes`` for each unit of weight.

    Both have an entry for each listed constraint and then, if there are unlisted ones, one for
    those.
    """

    losses: Vector
    slopes: Vector

    def taken(self, places: Indices, n_listed: int) -> "Tangent":
        """Return the tangent over the constraints at these places, where -1 is an unlisted one."""
        return Tangent(
            *(np.append(each, 0.0)[: n_listed + 1][np.append(places, -1)] for each in self)
        )


class Relaxation(NamedTuple):
    """A weighted sum of some losses, plus a constant, which is nowhere above the reduced loss."""

    summed: SummedLoss
    constant: float
    #: The constraints that the sum is over, and multipliers for all constraints.
    chosen: Indices | slice
    dual: Vector
    tangent: Tangent | None


@dataclass(frozen=True, eq=False)
class ReducedLoss(SummedLoss):
    """``C R(losses)``. Its ``costs`` only give the size of a typical constraint's share."""

    reducer: Reducer
    C: float
    #: The constraints' weights and then, if any are unlisted, the total of those. They have no
    #: loss.
    weights: Vector

    @classmethod
    def of(cls, each: SummedLoss, reducer: Reducer, C: float, weights: Vector) -> "ReducedLoss":
        """Return the reduction of the losses that ``each`` would add up."""
        level = np.ones(len(weights))
        slopes = checked(reducer, "gradient", reducer.gradient(level, weights), weights.shape)
        costs = C * weights[: len(each.costs)] * (slopes.sum() / weights.sum() or 1.0)
        return cls(each.loss, each.targets, costs, None, reducer, C, weights)

    @property
    def portable(self) -> bool:
        return False

    def value(self, scores: Vector) -> float:
        return self.reduced(self.padded(self.losses(scores)))

    def multipliers(self, scores: Vector) -> Vector:
        return self.costs_at(self.tangent(self.losses(scores))) * self.minus_derivatives(scores)

    def padded(self, losses: Vector) -> Vector:
        """Return the losses as the reducer takes them, with a zero for any unlisted constraints."""
        return losses if len(losses) == len(self.weights) else np.append(losses, 0.0)

    def reduced(self, losses: Vector) -> float:
        """Return ``C R`` of padded losses."""
        if not np.isfinite(losses).all():
            return np.inf
        value = self.reducer.value(losses, self.weights)
        return self.C * float(checked(self.reducer, "value", value, ()))

    def tangent(self, losses: Vector, centre: Vector | None = None, step: float = 0.0) -> Tangent:
        """Return the tangent at these losses of the listed constraints.

        Given the slopes of another as a ``centre``, return the one that a proximal step reaches.
        """
        return self._tangent(self.padded(losses), centre, step)

    def costs_at(self, tangent: Tangent) -> Vector:
        """Return the weight that the tangent gives each listed constraint's loss."""
        count = len(self.costs)
        return self.C * self.weights[:count] * tangent.slopes[:count]

    def relaxed(self, claimed: Tangent, dual: Vector) -> Relaxation:
        """Replace R by a true tangent near the claimed one, and scale the multipliers to it."""
        losses = claimed.losses[: len(self.weights)]
        step = _CHECKING_STEP * (np.abs(losses).max() or 1.0) / (claimed.slopes.max() or 1.0)
        tangent = self._tangent(losses, claimed.slopes, step)
        touching, slopes = tangent
        constant = self.reduced(touching) - self.C * float(self.weights * slopes @ touching)
        before = self.costs_at(claimed)
        costs = self.costs_at(tangent)
        chosen = np.flatnonzero(costs > _LEAST_SLOPE * costs.max())
        forces = self.minus_derivatives(self.targets)
        np.divide(dual, before, out=forces, where=before > _LEAST_SLOPE * before.max())
        scaled = np.zeros(len(dual))
        scaled[chosen] = costs[chosen] * forces[chosen]
        summed = SummedLoss(self.loss, self.targets[chosen], costs[chosen], None)
        return Relaxation(summed, constant, chosen, scaled, tangent)

    def _tangent(self, losses: Vector, centre: Vector | None, step: float) -> Tangent:
        reducer = self.reducer
        weights = self.weights
        if centre is not None and reducer.offers("prox"):
            shifted = losses + step * centre[: len(losses)]
            losses = checked(reducer, "prox", reducer.prox(shifted, weights, step), losses.shape)
            slopes = np.maximum(shifted - losses, 0.0) / step
        else:
            gradient = reducer.gradient(losses, weights)
            slopes = checked(reducer, "gradient", gradient, losses.shape) / weights
        return Tangent(losses, slopes)
