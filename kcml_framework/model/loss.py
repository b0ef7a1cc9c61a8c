"""The interface of a loss."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.model.constraints import Constraints, LazyConstraints
from kcml_framework.model.part import Part, optional
from kcml_framework.support.arrays import Vector


class Box(NamedTuple):
    """A loss written as the maximum over ``0 <= a <= upper`` of ``a u - curvature a² / 2``.

    Here u is the shortfall, ``target - score``.
    """

    upper: float
    curvature: float


class Loss(Part, ABC):
    """A convex penalty on a score that falls short of its target.

    Every method works elementwise on arrays of shape (N,). Only :meth:`value` and
    :meth:`derivative` are needed; each further one opens more solvers.
    """

    @abstractmethod
    def value(self, scores: Vector, targets: Vector) -> Vector:
        """Return each constraint's loss; infinity outside the domain."""

    @abstractmethod
    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        """Return the derivative in the score; at a kink, any subgradient."""

    @optional
    def prox(self, scores: Vector, targets: Vector, steps: Vector) -> Vector:
        """Return the s that minimises ``value(s) + (s - score)² / (2 step)``.

        A loss with a kink is solved much faster if it gives this.
        """
        raise NotImplementedError

    @optional
    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        """Return the maximum over s of ``slope * s - value(s)``. It makes a proven gap possible."""
        raise NotImplementedError

    @optional
    def box(self) -> Box:
        """Return the box-and-quadratic dual, which opens coordinate descent."""
        raise NotImplementedError

    @optional
    def expression(self, scores: Any, targets: Vector) -> Any:
        """Return :meth:`value` as a cvxpy expression of the scores.

        If it has variables of its own, return a pair: the expression and a list of constraints.
        """
        raise NotImplementedError

    def refusal(self, constraints: Constraints | LazyConstraints) -> str | None:
        """Say why this loss makes no sense on these constraints, or return None."""
        return None

    def vanishes(self) -> bool:
        """Say whether a constraint that reaches its target costs nothing."""
        return not np.any(self.value(1 + np.array([0.0, 1e-3, 1.0, 10.0]), np.ones(4)))


class BoxLoss(Loss):
    """A hinge-like loss. Its :meth:`box` gives it a prox and a conjugate."""

    @abstractmethod
    def box(self) -> Box:
        """Return the box-and-quadratic dual."""

    def prox(self, scores: Vector, targets: Vector, steps: Vector) -> Vector:
        upper, curvature = self.box()
        forces: Vector = np.clip((targets - scores) / (steps + curvature), 0.0, upper)
        return scores + steps * forces

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        upper, curvature = self.box()
        inside = (slopes <= 0) & (slopes >= -upper)
        return np.where(inside, slopes * (targets + curvature / 2 * slopes), np.inf)
