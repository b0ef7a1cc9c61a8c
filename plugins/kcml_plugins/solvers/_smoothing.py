"""Making any problem smooth: the augmented Lagrangian of each part that has a kink.

A kinked part is replaced by its Moreau envelope, centred on the current multipliers. Moving the
centre after each inner solve removes the envelope's error without making it ever narrower.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kcml_framework.extend import (
    Loss,
    Matrix,
    Problem,
    Regularizer,
    Vector,
    blocks,
    checked,
    kernel,
    namespace,
    parallel_map,
    uncompiled,
    weighted_sum,
)

_BISECTIONS = 44
# A multiplier that is not unique tends to settle on the very edge of the region where the prox
# gives zero, so zeros are also looked for a little inside it.
_CENTRE_SHARES = (1.0, 0.99)
_SCORES_PER_TASK = 2**17


class SmoothLoss:
    """The summed loss. If it has a kink, it is rounded over scores within ``width`` of it."""

    def __init__(self, problem: Problem, dual: Vector | None, width: float) -> None:
        self._summed = problem.summed
        self._box = problem.loss.box() if problem.loss.offers("box") else None
        self.kinked = not problem.over_lists and (
            self._box.curvature == 0 if self._box else has_kink(problem.loss, problem.targets)
        )
        self.width = width if self.kinked else 0.0
        self._centre = np.zeros(len(problem.costs))
        if dual is not None:
            self.recentre(dual)

    @property
    def portable(self) -> bool:
        """Whether it works on a device's arrays. Any loss that gives a box does."""
        return bool(self._box) or (self._summed.portable and not self.kinked)

    def moved(self, move: Callable[[Any], Any]) -> "SmoothLoss":
        """Return the loss with each of its arrays cut, or sent, by ``move``."""
        other = copy.copy(self)
        other._summed, other._centre = self._summed.moved(move), move(self._centre)
        return other

    def __call__(self, scores: Vector) -> tuple[float, Vector]:
        """Return the value and the multipliers; the latter mean nothing if it is infinite."""
        summed = self._summed
        if self._box:
            return self._of_box(scores, (*map(float, self._box), float(self.width)))
        if not self.kinked:
            return summed(scores)
        shifted = scores - self.width * self._centre
        nearest, forces = self._prox(shifted)
        proximal = self.width / 2 * summed.costs @ (forces**2 - self._centre**2)
        return summed.value(nearest) + float(proximal), summed.costs * forces

    def recentre(self, dual: Vector) -> None:
        """Centre the envelope on these multipliers."""
        if self.kinked:
            self._centre = dual / self._summed.costs
            if self._box:
                np.clip(self._centre, 0.0, self._box.upper, out=self._centre)

    def _of_box(self, scores: Vector, shape: tuple[float, ...]) -> tuple[float, Vector]:
        summed, xp = self._summed, namespace(scores)
        if xp is not np:
            (upper, curvature, width), shortfalls = shape, summed.targets - scores
            forces = xp.clamp((shortfalls + width * self._centre) / (width + curvature), 0, upper)
            gains = uncompiled(_gain)(shape, shortfalls, self._centre, forces)
            return weighted_sum(summed.costs, gains), summed.costs * forces
        dual = np.empty(len(scores))
        arrays: Any = (scores, summed.targets, summed.costs, self._centre, dual)
        parts = parallel_map(
            lambda block: _box_envelope(shape, *(array[block] for array in arrays)),
            blocks(len(scores), _SCORES_PER_TASK),
        )
        return sum(parts), dual

    def _prox(self, scores: Vector) -> tuple[Vector, Vector]:
        """Return the prox, and minus the loss's slope there."""
        summed, loss = self._summed, self._summed.loss
        if loss.offers("prox"):
            steps = np.full(len(scores), self.width)
            nearest = checked(loss, "prox", loss.prox(scores, summed.targets, steps), scores.shape)
            # Rounding in the difference must not carry a multiplier out of its domain.
            return nearest, (nearest - scores) * ((1 - 1e-10) / self.width)
        # The force f solves f = -loss'(score + width f), and lies between 0 and -loss'(score).
        first = summed.multipliers(scores) / summed.costs
        low, high = np.minimum(first, 0.0), np.maximum(first, 0.0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            short = summed.multipliers(scores + self.width * middle) > summed.costs * middle
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        forces = np.where(first > 0, low, high)
        return scores + self.width * forces, forces


class SmoothPenalty:
    """The regularizer. Its terms that have only a prox are rounded with the given ``step``."""

    def __init__(self, problem: Problem) -> None:
        self._quadratic, self._space = problem.quadratic, problem.space
        terms = [] if problem.quadratic else problem.regularizer.terms()
        self._smooth = [term for term in terms if term.offers("gradient")]
        self.kinked = [term for term in terms if not term.offers("gradient")]
        self.centres: list[Matrix] = [np.zeros(problem.space.shape) for _ in self.kinked]
        self.step, self.has_kinks = 1.0, bool(self.kinked)

    def __call__(self, M: Matrix) -> tuple[float, Matrix]:
        """Return the value and the gradient; the latter means nothing if the former is infinite."""
        if self._quadratic:
            return self._quadratic.value(M), self._quadratic.gradient(M)
        value = sum(_value(term, M) for term in self._smooth)
        if not np.isfinite(value):
            return np.inf, M
        gradient = self._gradient(M)
        for term, centre, nearest in zip(self.kinked, self.centres, self._nearest(M), strict=True):
            slope = centre + (M - nearest) / self.step
            value += _value(term, nearest) + float(np.vdot(centre + slope, M - nearest)) / 2
            gradient += self._space.tidied(slope)
        return value, gradient

    def recentre(self, M: Matrix) -> None:
        """Move the envelopes' centres to the multipliers at M."""
        for centre, nearest in zip(self.centres, self._nearest(M), strict=True):
            centre += (M - nearest) / self.step

    def sparse_versions(self, M: Matrix) -> Iterator[Matrix]:
        """Yield M with the zeros that the proxes make, which M itself only approaches."""
        for share in _CENTRE_SHARES if self.kinked else ():
            zeros = np.any([nearest == 0 for nearest in self._nearest(M, share)], axis=0)
            if zeros.any():
                yield M * ~(zeros | zeros.T)

    def gradient_change(self, M: Matrix, move: Matrix) -> Matrix:
        """Return how the gradient changes over a short move, taking every kink to be near."""
        if self._quadratic:
            return self._quadratic.curvature * move
        return self.smooth_change(M, move) + move * len(self.kinked) / self.step

    def smooth_change(self, M: Matrix, move: Matrix) -> Matrix:
        """Return how the gradient of the terms without a kink changes over a short move."""
        return self._gradient(M + move) - self._gradient(M)

    def _gradient(self, M: Matrix) -> Matrix:
        gradients = (checked(term, "gradient", term.gradient(M), M.shape) for term in self._smooth)
        return self._space.tidied(sum(gradients, np.zeros_like(M)))

    def _nearest(self, M: Matrix, share: float = 1.0) -> list[Matrix]:
        return [
            checked(term, "prox", term.prox(M + share * self.step * centre, self.step), M.shape)
            for term, centre in zip(self.kinked, self.centres, strict=True)
        ]


def _value(term: Regularizer, M: Matrix) -> float:
    return float(checked(term, "value", term.value(M), ()))


def has_kink(loss: Loss, targets: Vector) -> bool:
    """Say whether the derivative jumps: narrow in on its changes, and see if one persists."""
    target = float(targets[np.argmax(np.abs(targets))])
    edges = target + (abs(target) or 1.0) * np.sinh(np.linspace(-4.01, 4.0, 65))
    low, high = edges[:-1], edges[1:]

    def call(method: str, scores: Vector) -> Vector:
        result = getattr(loss, method)(scores, np.full(len(scores), target))
        return checked(loss, method, result, scores.shape)

    with np.errstate(all="ignore"):
        inside = np.isfinite(call("value", low))
        low, high = low[inside], high[inside]
        left, right = call("derivative", low), call("derivative", high)
        before = right - left
        for _ in range(24):
            middle = (low + high) / 2
            between = call("derivative", middle)
            lower = between - left > right - between
            low, left = np.where(lower, low, middle), np.where(lower, left, between)
            high, right = np.where(lower, middle, high), np.where(lower, between, right)
        return bool((right - left > 1e-3 * before + 1e-9 * np.abs(left)).any())


@kernel
def _gain(shape: tuple[float, ...], shortfall: Any, centre: Any, force: Any) -> Any:
    _, curvature, width = shape
    return force * (shortfall - curvature / 2 * force) - width / 2 * (force - centre) ** 2


@kernel
def _box_envelope(
    shape: tuple[float, ...],
    scores: Vector,
    targets: Vector,
    costs: Vector,
    centres: Vector,
    dual: Vector,
) -> float:
    upper, curvature, width = shape
    total, softness = 0.0, 1 / (width + curvature)
    for index in range(len(scores)):
        shortfall, centre = targets[index] - scores[index], centres[index]
        force = min(max((shortfall + width * centre) * softness, 0.0), upper)
        total += costs[index] * _gain(shape, shortfall, centre, force)
        dual[index] = costs[index] * force
    return total
