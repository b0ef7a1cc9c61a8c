"""The logarithmic barriers that round a loss's kink and keep M inside the PSD cone.

A barrier has no scale of its own, so a constraint a million times as steep as the rest slows
Newton's method no more than any other. Each also keeps an estimate of its multipliers, and takes
its curvature from both sides, which lets a step cross many kinks at once.
"""

import numpy as np

from kcml_framework.extend import (
    Loss,
    Matrix,
    Problem,
    Vector,
    eigenvalues_of,
    kernel,
    symmetric_part,
)
from kcml_framework.model.part import checked

# An estimate may come this much nearer to the edge of its domain in one step.
_APPROACH = 0.1
# M is drawn back once it is this many times its start, in case nothing else bounds it.
_FARTHEST = 1e8
# A loss's curvature is measured over this share of a typical target.
_NUDGE = 1e-4


def steepest_slope(loss: Loss, targets: Vector) -> float:
    """Return the slope that a loss tends to as its score falls; infinity if it has none."""
    target = targets[:1].repeat(3)
    scores = target - (np.abs(target) + 1) * [1e3, 1e6, -1e6]
    with np.errstate(all="ignore"):
        near, far, rising = -checked(loss, "derivative", loss.derivative(scores, target), (3,))
        levels = abs(far - near) <= 1e-9 * far
    return float(far) if levels and far > 0 and abs(rising) <= 1e-9 * far else np.inf


class RoundedLoss:
    """The loss, rounded by the share ``softness`` of a typical target.

    A hinge-like loss gets a barrier on its multipliers. A smooth one is mixed with that share of a
    fully rounded hinge, because beside a steep constraint its own curve is as sharp as a kink.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._boxed = problem.loss.offers("box")
        loss = problem.loss
        self.unit = float(np.abs(problem.targets).mean()) or 1.0
        box = loss.box() if self._boxed else (steepest_slope(loss, problem.targets), 0.0)
        self._upper, self._curvature = map(float, box)
        self._size = self.unit * min(self._upper, self.unit / (self._curvature or 1e-300))
        #: What the rounding can cost at a softness of 1.
        self.size = self._size * float(problem.costs.sum())
        self._estimates: Vector | None = None

    def multipliers(self, scores: Vector, softness: float) -> Vector:
        """Return minus the slope of each constraint's share of the objective."""
        problem = self._problem
        forces = problem.costs * _forces(self._shape(softness), scores, problem.targets)
        return forces if self._boxed else self._mixed(forces, problem.multipliers(scores), softness)

    def curvatures(self, scores: Vector, softness: float) -> Vector:
        """Return each constraint's curvature, and remember what :meth:`moved` needs."""
        problem = self._problem
        shape = self._shape(softness)
        self._now = now = _forces(shape, scores, problem.targets)
        self._estimates = now if self._estimates is None else self._estimates
        upper, curvature, weight = shape
        nearer = np.minimum(now * self._estimates, (upper - now) * (upper - self._estimates))
        self._own = nearer / (curvature * nearer + weight)
        if self._boxed:
            return problem.costs * self._own
        step = _NUDGE * self.unit
        smooth = (
            (problem.multipliers(scores - step) - problem.multipliers(scores + step)) / step / 2
        )
        return self._mixed(problem.costs * self._own, np.maximum(smooth, 0.0), softness)

    def moved(self, changes: Vector) -> None:
        """Follow a full Newton step that changes the scores by this much."""
        assert self._estimates is not None
        lowest = _APPROACH * np.minimum(self._estimates, self._now)
        highest: Vector | float = self._upper
        if np.isfinite(highest):
            highest -= _APPROACH * (highest - np.maximum(self._estimates, self._now))
        self._estimates = np.clip(self._now - self._own * changes, lowest, highest)

    def feasible(self, dual: Vector) -> Vector:
        """Return the nearest multipliers in the domain of the loss's conjugate."""
        return np.clip(dual, 0.0, self._upper * self._problem.costs)

    def _shape(self, softness: float) -> tuple[float, float, float]:
        return self._upper, self._curvature, self._size * (softness if self._boxed else 1.0)

    def _mixed(self, rounded: Vector, own: Vector, softness: float) -> Vector:
        return softness * rounded + (1 - softness) * own


class Cone:
    """``-weight log det M``, and S, the estimate of the multiplier of ``M ⪰ 0``."""

    def __init__(self, M: Matrix, weight: float) -> None:
        self._restraint = np.linalg.inv(M) / _FARTHEST
        self._S = weight * np.linalg.inv(M)

    def scaled_at(self, M: Matrix) -> Matrix:
        """Return W, such that the curvature is ``D ↦ W D W``: Nesterov and Todd's scaling."""
        dual_root = np.linalg.cholesky(self._S)
        rotation, self._levels, _ = np.linalg.svd(dual_root.T @ np.linalg.cholesky(M))
        # In these coordinates M and S are the same diagonal matrix.
        self._root = (dual_root @ rotation / np.sqrt(self._levels)).T
        return self._root.T @ self._root

    def force(self, weight: float) -> Matrix:
        """Return minus the gradient."""
        return weight * (self._root.T / self._levels @ self._root - self._restraint)

    def follow(self, change: Matrix, weight: float) -> tuple[Vector, float]:
        """Move S along a Newton step. Return the eigenvalues of ``M⁻¹ change``, and a constant.

        The slope at the length t is that constant less ``weight Σ e / (1 + t e)``.
        """
        scaled = symmetric_part(self._root @ change @ self._root.T)
        roots = np.sqrt(self._levels)
        wanted = np.diag(weight / self._levels - self._levels) - scaled
        fall = -eigenvalues_of(wanted / roots / roots[:, None])[0]
        step = (1 - _APPROACH) / max(fall, 1 - _APPROACH) * wanted
        self._S = symmetric_part(self._root.T @ (np.diag(self._levels) + step) @ self._root)
        rates = eigenvalues_of(scaled / roots / roots[:, None])
        return rates, weight * float(np.vdot(self._restraint, change))


@kernel
def _forces(shape: tuple[float, float, float], scores: Vector, targets: Vector) -> Vector:
    """Maximise ``a u - curvature a² / 2``, plus a barrier at the nearer end of ``(0, upper)``."""
    upper, curvature, weight = shape
    middle = curvature * upper if curvature > 0 else 0.0
    forces = np.empty(len(scores))
    for index in range(len(scores)):
        shortfall = targets[index] - scores[index]
        high = shortfall > middle / 2
        slack = 2 * weight / upper - (middle - shortfall if high else shortfall)
        root = np.sqrt(slack * slack + 4 * curvature * weight)
        room = 2 * weight / (slack + root) if slack > 0 else (root - slack) / (2 * curvature)
        forces[index] = upper - max(room, 1e-15 * upper) if high else room
    return forces
