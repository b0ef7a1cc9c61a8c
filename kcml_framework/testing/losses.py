"""Checking a loss."""

import itertools
from typing import Any

import numpy as np

from kcml_framework.model.lists import Lists, PairLists
from kcml_framework.model.loss import ListLoss, Loss
from kcml_framework.support.types import Matrix, Vector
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
    constraint_sets,
    equal,
    has_kink_along,
    require,
    slope_along,
)


def check_loss(loss: Loss) -> None:
    """Check that a loss is elementwise, and that each of its methods agrees with its ``value``.

    It is tried on the targets of triplets, doublets and bounded doublets, unless it refuses them.
    A list loss is tried on lists of the kind that it takes, and must be smooth. Either must be
    convex unless it says that it is not. A claim that it ``can_be_sampled`` is tried too.
    """
    check_estimator(loss, Loss)
    if isinstance(loss, ListLoss):
        _check_list_loss(loss)
        return
    single = (each for each in constraint_sets().values() if not isinstance(each, Lists))
    accepted = [each for each in single if not loss.refusal(each)]
    require(loss, accepted, "it refuses triplets, doublets and bounded doublets alike")
    levels = np.unique(np.concatenate([listed.targets(1.0) for listed in accepted]))
    targets = np.repeat(levels, 41)
    scores = targets + np.tile(np.linspace(-4.0, 4.0, 41), len(levels))

    def value(points: Vector) -> Vector:
        return call(loss, "value", targets.shape, points, targets)

    with np.errstate(all="ignore"):
        inside = np.isfinite(value(scores - NUDGES[0]) + value(scores + NUDGES[0]))
        require(loss, inside.any(), "value is infinite at every score tried")
        scores = scores[inside]
        targets = targets[inside]
        values = value(scores)
        for method in ("value", "derivative"):
            # In another order, and beside fewer others.
            whole = call(loss, method, scores.shape, scores, targets)
            few = slice(None, None, -3)
            alone = call(loss, method, scores[few].shape, scores[few], targets[few])
            equal(
                loss,
                f"{method} is not elementwise; that is a reducer's job",
                alone,
                whole[few],
                TIGHT,
            )
        check_convex(loss, value, scores, 1.0)
        slopes = call(loss, "derivative", scores.shape, scores, targets)
        # One-sided differences, because at a kink anything between them is right.
        fault = "derivative disagrees with finite differences of value"
        sides = (values - value(scores - STEP)) / STEP, (value(scores + STEP) - values) / STEP
        at_most(loss, fault, np.minimum(*sides), slopes, LOOSE)
        at_most(loss, fault, slopes, np.maximum(*sides), LOOSE)
        if loss.offers("box"):
            upper, curvature = loss.box()
            shortfalls = targets - scores
            best = np.clip(shortfalls / max(curvature, np.finfo(float).tiny), 0.0, upper)
            boxed = best * shortfalls - curvature * best**2 / 2
            equal(loss, "box disagrees with value", boxed, values, TIGHT)
        if loss.offers("prox"):
            steps = np.resize([0.1, 1.0, 5.0], len(scores))
            moved = call(loss, "prox", scores.shape, scores, targets, steps)
            check_prox(loss, lambda z: value(z) + (z - scores) ** 2 / (2 * steps), moved, [1.0])
        if loss.offers("conjugate"):
            trials = [np.full(len(scores), slope) for slope in (-3.0, -0.5, 0.5)]
            _check_conjugate(loss, scores, targets, trials, [])
    if loss.offers("expression"):
        check_expression(loss, scores, values, targets)
    if loss.offers("convex_relative"):
        require(loss, loss.convex_relative().convex, "convex_relative is not convex")
        check_loss(loss.convex_relative())


def _check_list_loss(loss: ListLoss) -> None:
    random = np.random.RandomState(0)
    shape = (24, 5)
    values: Matrix = random.rand(*shape) * (random.rand(*shape) < 0.5) + np.eye(1, shape[1])
    values *= 1 if loss.lists.holds == Lists.holds else random.choice([-1, 1], shape)
    if loss.lists is PairLists:
        lists: Any = loss.arranged(constraint_sets()["triplets"])
        shape = (shape[0], lists.values.shape[1])
        targets = np.resize(lists.values, shape)
    else:
        targets = loss.lists(np.zeros((shape[0], shape[1] + 1)), values).targets(1.0)
    scores = -3 * random.rand(*shape) - loss.takes_roots
    directions = random.randn(6, *shape)
    if loss.takes_cosines:
        scores = 1 + scores / 2
        targets = np.where(targets > 0, 1, -1) * (1 + random.rand(*shape))

    def value(points: Matrix) -> Vector:
        return call(loss, "value", shape[:1], points, targets)

    values = value(scores)
    slopes = call(loss, "derivative", shape, scores, targets)
    for found, expected in zip(loss.evaluate(scores, targets), (values, slopes), strict=True):
        equal(loss, "evaluate disagrees with value and derivative", found, expected, TIGHT)
    few = call(loss, "value", (3,), scores[:3], targets[:3])
    equal(loss, "value of one list depends on the other lists", few, values[:3], TIGHT)
    for D in directions:
        check_convex(loss, value, scores, D)
        fault = "derivative disagrees with finite differences of value"
        equal(loss, fault, (slopes * D).sum(axis=1), slope_along(value, scores, D), LOOSE)
    for row, sign in itertools.product(range(shape[0] // 2), (-1, 1)):

        def gradient(points: Matrix, row: int = row, sign: int = sign) -> Matrix:
            return sign * loss.derivative(points, targets[[row]])

        kinked = has_kink_along(gradient, scores[[row]], np.clip(directions[0][[row]], -0.9, 0.9))
        require(loss, not kinked, "value has a kink, and a list loss must be smooth; round it")
    with np.errstate(all="ignore"):
        ends = (-np.sign(targets),) if loss.takes_cosines else (scores - 1e4, 1e3 * scores)
        far = all(np.isfinite(value(each)).all() for each in ends)
        require(loss, far, "value overflows for far candidates; take off each list's top score")
        if loss.offers("conjugate"):
            trials = [slopes / 2, 3 * slopes, -slopes, slopes + 0.01]
            _check_conjugate(loss, scores, targets, trials, 100 * directions)
    if loss.offers("expression"):
        check_expression(loss, scores, values, targets)
    if loss.takes_cosines:
        copied = loss.value(np.tile(scores, 2), np.tile(targets / 2, 2))
        equal(loss, "a candidate does not count by the size of its target", copied, values, LOOSE)
    elif loss.can_be_sampled and loss.lists is not PairLists:
        _check_sampling(loss, scores, targets)


def _check_conjugate(loss: Loss, scores: Matrix, targets: Matrix, trials: Any, far: Any) -> None:
    """Compare the conjugate with its definition: at the derivative, and at these other slopes."""

    def sides(slopes: Matrix, point: Matrix) -> tuple[Vector, Vector]:
        products = (slopes * point).reshape(len(point), -1).sum(axis=1)
        conjugates = call(loss, "conjugate", products.shape, slopes, targets)
        return products - loss.value(point, targets), conjugates

    fault = "conjugate breaks the Fenchel–Young relation with value"
    equal(loss, fault, *sides(loss.derivative(scores, targets), scores), LOOSE)
    for trial, point in itertools.product(trials, (scores, scores + 100, scores - 100, *far)):
        at_most(loss, fault, *sides(trial, point), TIGHT)


def _check_sampling(loss: ListLoss, scores: Matrix, targets: Matrix) -> None:
    """Compare lists that repeat their candidates with lists that count them."""
    repeats = 1 + np.arange(scores.shape[1]) % 3
    counts = repeats * np.ones(scores.shape)
    # A relevance is that of all the rows that the candidate stands for.
    totals = targets * counts if loss.lists.holds == Lists.holds else targets

    def objective(scores: Matrix, values: Matrix, counts: Matrix) -> float:
        lists = loss.lists(np.zeros((len(scores), 1 + scores.shape[1])), values, counts)
        losses = loss.value(scores + np.log(counts), lists.targets(1.0))
        return float(losses.sum()) + loss.constant(lists)

    copies = scores.repeat(repeats, axis=1)
    repeated = objective(copies, targets.repeat(repeats, axis=1), np.ones(copies.shape))
    fault = "can_be_sampled is True, but a candidate with a count is not the same as its copies"
    equal(loss, fault, objective(scores, totals, counts), repeated, LOOSE)
