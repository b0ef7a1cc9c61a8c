"""L-BFGS with a Wolfe line search.

SciPy's will not do here: it cannot step back from an infinite value, as ``logdet`` needs, and it
stops where values no longer differ, while a proof of the gap needs a still smaller gradient.
The vectors may be NumPy's or a device's.
"""

import math
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from kcml_framework.extend import Matrix, Vector, tolerances
from kcml_framework.support.progress import out_of_time

Details = TypeVar("Details")

_MEMORY = 12
_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_MOST_TRIALS = 40
_EXPANSION = 4.0
# A step that promises less than this share of the least gain is not tried.
_HOPELESS_SHARE = 0.01
# In float32, a gain below this share of the value cannot be told from rounding.
_FLOAT32_NOISE = 1e-8
# A curvature below this would have no finite inverse.
_UNDERFLOW = 1e-290


class Sample(NamedTuple, Generic[Details]):
    """A function's value and gradient at a position, with whatever else was computed on the way."""

    position: Vector
    value: float
    gradient: Vector
    details: Details


#: Returns None outside its domain.
Function = Callable[[Vector], Sample[Details] | None]


class Descent(NamedTuple, Generic[Details]):
    """Where a descent ended."""

    end: Sample[Details]
    n_steps: int
    #: Whether it stopped because the gains had become too small, and for no other reason.
    exhausted: bool = False


class _Memory:
    """The latest moves, and the changes of gradient over them, as an inverse Hessian.

    This is the compact form of Byrd, Nocedal and Schnabel (1994). It takes a few products, where
    the two-loop recursion takes a hundred small steps, each of which a device must launch.
    """

    def __init__(self, position: Any, size: int) -> None:
        zeros: Any = np.zeros if isinstance(position, np.ndarray) else position.new_zeros
        self._moves, self._changes = zeros((2, size, len(position)))
        # The inverse of the triangle that has the product of each move with its own and each
        # later change. The oldest move leaves it by the loss of its row.
        self._inverse = zeros((size, size))
        self._scale = 1.0
        self.count = 0

    def add(self, move: Vector, change: Vector) -> None:
        """Keep these in place of the oldest, if the function curves upwards along the move."""
        curvature = float(move @ change)
        square = float(change @ change)
        if curvature > 1e-10 * math.sqrt(move @ move) * math.sqrt(square) > _UNDERFLOW:
            slot = self.count % len(self._moves)
            self.count += 1
            moves, changes, inverse = self._filled()
            moves[slot] = move
            changes[slot] = change
            inverse[slot] = 0
            inverse[:, slot] = inverse @ (moves @ change) / -curvature
            inverse[slot, slot] = 1 / curvature
            self._scale = curvature / square

    def downhill(self, gradient: Vector) -> Vector:
        """Return the inverse Hessian times minus the gradient."""
        moves, changes, inverse = self._filled()
        weights = inverse @ (moves @ gradient)
        rest = self._scale * (weights @ changes - gradient)
        return rest - (weights / inverse.diagonal() + changes @ rest) @ inverse @ moves

    def _filled(self) -> tuple[Matrix, Matrix, Matrix]:
        used = slice(self.count)
        return self._moves[used], self._changes[used], self._inverse[used, used]


def descend(
    function: Function[Details],
    start: Sample[Details],
    n_steps: int,
    floor: float = -np.inf,
    least_gain: float = -np.inf,
    float32: bool = False,
) -> Descent[Details]:
    """Take up to ``n_steps`` steps, or stop below ``floor``.

    It stops early if, once its memory is full, a step gains less than ``least_gain``; or if any
    step predicts far less. The function should be scaled so that its Hessian is near the identity.
    If it is ``float32``, or has all but ceased to fall, a line search that fails has reached the
    rounding error, and ends the descent.
    """
    memory = _Memory(start.position, min(_MEMORY, n_steps))
    current = start
    for step in range(n_steps):
        direction = memory.downhill(current.gradient)
        slope = float(current.gradient @ direction)
        if -slope <= _HOPELESS_SHARE * least_gain:
            return Descent(current, step, exhausted=True)
        following, settled = _line_search(function, current, direction, slope, floor, float32)
        if following is None:
            return Descent(current, step)
        move = following.position - current.position
        change = following.gradient - current.gradient
        gain = current.value - following.value
        exhausted = memory.count >= _MEMORY and gain < least_gain
        rounded = float32 or gain <= tolerances.SUM_ROUNDING * current.value
        current = following
        if current.value < floor or exhausted or (rounded and not settled) or out_of_time():
            return Descent(current, step + 1, exhausted)
        memory.add(move, change)
    return Descent(current, n_steps)


def _line_search(
    function: Function[Details],
    origin: Sample[Details],
    direction: Vector,
    slope: float,
    floor: float,
    float32: bool,
) -> tuple[Sample[Details] | None, bool]:
    """Return the best step that was found, and whether it meets Wolfe's conditions."""
    if not -np.inf < slope < 0:
        return None, False
    low = 0.0
    low_value = origin.value
    low_slope = slope
    high = np.inf
    length = 1.0
    best = None
    for _ in range(_MOST_TRIALS):
        trial = function(origin.position + length * direction)
        fraction = 0.1
        if trial is None:
            high = length
        else:
            rise = trial.value - origin.value
            new_slope = float(trial.gradient @ direction)
            # Where the values are equal but for rounding, the slope alone judges the step.
            level = (
                abs(rise) <= tolerances.SUM_ROUNDING * abs(origin.value)
                and new_slope <= -_CURVATURE * slope
            )
            if rise <= _SUFFICIENT_DECREASE * length * slope or level:
                if new_slope >= _CURVATURE * slope or trial.value < floor:
                    return trial, True
                low = length
                low_value = trial.value
                low_slope = new_slope
                best = trial
                fraction = 0.5
            else:
                # The minimum of the parabola through the lower end, with its slope, and this point.
                high = length
                fall = -low_slope * (length - low)
                fraction = fall / max(2 * (trial.value - low_value + fall), fall)
        span = high - low
        if float32 and -slope * span < _FLOAT32_NOISE * abs(origin.value):
            break
        length = (
            length * _EXPANSION if np.isinf(high) else low + span * min(max(fraction, 0.1), 0.5)
        )
    return best, False
