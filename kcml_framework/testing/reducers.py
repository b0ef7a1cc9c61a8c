"""Checking a reducer."""

import itertools

import numpy as np

from kcml_framework.model.constraints import Triplets
from kcml_framework.model.reducer import Reducer
from kcml_framework.support.types import Vector
from kcml_framework.testing._shared import (
    LOOSE,
    NUDGES,
    STEP,
    TIGHT,
    at_most,
    call,
    check_convex,
    check_estimator,
    check_expression,
    equal,
    has_kink_along,
    require,
    sample_data,
)

_COUNT = 12


def check_reducer(reducer: Reducer) -> None:
    """Check that a reducer is convex and rising, and that its methods agree with its ``value``.

    A weight of 2 must also count as a repeat, and a reducer with a kink must give a prox.
    """
    check_estimator(reducer, Reducer)
    random = np.random.RandomState(0)
    weights = 1.0 + np.arange(_COUNT) % 3
    directions = random.randn(6, _COUNT)
    points = [3 * random.rand(_COUNT), random.randn(_COUNT), np.maximum(random.randn(_COUNT), 0)]

    def value(losses: Vector, weights: Vector = weights) -> float:
        return float(call(reducer, "value", (), losses, weights))

    def gradient(losses: Vector) -> Vector:
        return call(reducer, "gradient", losses.shape, losses, weights)

    for losses in points:
        level = value(losses)
        slopes = gradient(losses)
        repeated = losses.repeat(weights.astype(int))
        fault = "a weight of 2 does not count as the same loss twice"
        equal(reducer, fault, value(repeated, np.ones(len(repeated))), level, TIGHT)
        for D, nudge in itertools.product([*directions, *-directions], NUDGES):
            check_convex(reducer, value, losses, D)
            at_most(
                reducer, "value falls as a loss rises", level, value(losses + nudge * abs(D)), TIGHT
            )
            rise = (value(losses + STEP * D) - level) / STEP
            at_most(
                reducer,
                "gradient disagrees with finite differences of value",
                slopes @ D,
                rise,
                LOOSE,
            )
        if reducer.offers("prox"):
            _check_prox(reducer, losses, weights, directions)
        else:
            kinked = any(has_kink_along(gradient, losses, D) for D in directions)
            require(reducer, not kinked, "value has a kink, so the solvers need a prox")
        if reducer.offers("factor"):
            listed = Triplets(np.arange(3 * _COUNT).reshape(-1, 3), weights)
            summed = reducer.factor(listed, sample_data()[0]) * weights @ losses
            equal(reducer, "factor disagrees with value", summed, level, TIGHT)
    require(reducer, np.isfinite(value(1e4 * points[0])), "value overflows for large losses")
    if reducer.offers("expression"):
        check_expression(reducer, points[0], value(points[0]), weights)


def _check_prox(reducer: Reducer, losses: Vector, weights: Vector, directions: Vector) -> None:
    for step in (0.1, 5.0, 100.0):
        found = call(reducer, "prox", losses.shape, losses, weights, step)
        moves = itertools.product([*directions, losses - found], NUDGES, (-1, 1))
        tried = [found, *(found + sign * nudge * D for D, nudge, sign in moves)]
        costs = [
            reducer.value(z, weights) + weights @ (z - losses) ** 2 / (2 * step) for z in tried
        ]
        at_most(reducer, "prox is not the minimiser", costs[0], costs[1:], TIGHT)
