"""What can be found out about a function of one number from its value and its derivative.

Both work elementwise, on arrays of one shape. A loss is such a function of a score, and a spectral
penalty of an eigenvalue.
"""

from collections.abc import Callable

import numpy as np

from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Vector

Elementwise = Callable[[Vector], Vector]
# The search for a bracket widens by this factor, this many times.
_WIDENING = 8.0
_MOST_WIDENINGS = 14


def probes(centre: float) -> Vector:
    """Return rising points about a centre, close together near it and up to 27 sizes away."""
    return centre + (abs(centre) or 1.0) * np.sinh(np.linspace(-4.01, 4.0, 65))


def has_jump(derivative: Elementwise, low: Vector, high: Vector) -> bool:
    """Say whether the derivative jumps up in any of these intervals, as at a convex kink.

    Each interval is halved towards its larger rise. A jump stays, and a smooth rise shrinks.
    """
    left = derivative(low)
    right = derivative(high)
    before = right - left
    for _ in range(24):
        middle = (low + high) / 2
        between = derivative(middle)
        lower = between - left > right - between
        low = np.where(lower, low, middle)
        left = np.where(lower, left, between)
        high = np.where(lower, middle, high)
        right = np.where(lower, between, right)
    return bool((right - left > 1e-3 * np.abs(before) + NEGLIGIBLE * np.abs(left)).any())


def is_rising(slopes: Vector) -> bool:
    """Say whether these derivatives, at rising points, are those of a convex function."""
    return bool((np.diff(slopes) >= -NEGLIGIBLE * np.abs(slopes[1:])).all())


def bracket(
    rising: Elementwise, goals: Vector, start: Vector, n_halvings: int
) -> tuple[Vector, Vector]:
    """Return close points a <= b with ``rising(a) <= goal <= rising(b)``; NaN if there are none."""
    first = rising(start)
    sides = np.sign(goals - first)
    reach = np.where(start == 0, 1.0, np.abs(start))
    near = start
    far = start
    short = sides != 0
    for _ in range(_MOST_WIDENINGS):
        near = np.where(short, far, near)
        far = np.where(short, start + sides * reach, far)
        short = short & ~(sides * (rising(far) - goals) >= 0)
        reach = reach * _WIDENING
        if not short.any():
            break
    for _ in range(n_halvings):
        middle = (near + far) / 2
        past = sides * (rising(middle) - goals) >= 0
        near = np.where(past, near, middle)
        far = np.where(past, middle, far)
    return np.where(short, np.nan, np.minimum(near, far)), np.maximum(near, far)


def conjugate_bound(
    value: Elementwise, derivative: Elementwise, slopes: Vector, inside: Vector, n_halvings: int
) -> Vector:
    """Return a number just above the maximum of ``slope * x - value(x)``, for a convex function.

    The maximiser is bracketed, and the function lies above its tangents at the two ends. ``inside``
    holds points where it is finite.
    """

    def extended(points: Vector) -> Vector:
        return np.where(np.isfinite(value(points)), derivative(points), (points - inside) * np.inf)

    with np.errstate(all="ignore"):
        # Evaluating the value too is needed only if the domain ends somewhere.
        reach = (1 + np.abs(inside)) * 100
        whole = all(np.isfinite(value(inside + side)).all() for side in (-reach, reach))
        rising = derivative if whole else extended
        low, high = bracket(rising, slopes, inside, n_halvings)
        found = ~np.isnan(low)
        low = np.where(np.isnan(low), high, low)
        at_low = slopes * low - value(low)
        at_high = slopes * high - value(high)
        up = slopes - rising(low)
        down = rising(high) - slopes
        width = high - low
        crossing = at_low + up * np.clip((at_high - at_low + down * width) / (up + down), 0, width)
        from_low = at_low + up * width
        from_high = at_high + down * width
        bounds = np.fmin.reduce(
            [np.where(np.isfinite(each), each, np.inf) for each in (from_low, from_high, crossing)]
        )
    return np.where(found, bounds, np.inf)
