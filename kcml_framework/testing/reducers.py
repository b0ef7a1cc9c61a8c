"""Checking a reducer."""

import itertools
from functools import partial
from typing import Any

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
    check_prox,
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

    def cost(losses: Vector, step: float, other: Vector) -> Any:
        return value(other) + weights @ (other - losses) ** 2 / (2 * step)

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
            for step in (0.1, 5.0, 100.0):
                found = call(reducer, "prox", losses.shape, losses, weights, step)
                check_prox(
                    reducer, partial(cost, losses, step), found, [*directions, losses - found]
                )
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
