"""Checking a regularizer."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from kcml_framework.model.feasible import drawn_inwards, feasible_point
from kcml_framework.model.regularizer import Binding, PSDMode, Regularizer
from kcml_framework.model.space import FullSpace
from kcml_framework.support.linalg import positive_part, symmetric_part
from kcml_framework.support.types import Matrix
from kcml_framework.testing._shared import (
    LOOSE,
    N_FEATURES,
    TIGHT,
    at_most,
    call,
    check_convex,
    check_estimator,
    check_expression,
    check_prox,
    constraint_sets,
    equal,
    require,
    sample_data,
    slope_along,
)

_PSD_MODES: tuple[PSDMode, ...] = ("constrain", "project")


def check_regularizer(regularizer: Regularizer) -> None:
    """Check that each method of a regularizer or a set agrees with its ``value``.

    It must be convex unless it says that it is not. It is first bound to a small data set of three
    features, so a matrix prior must be 3 × 3.
    """
    check_estimator(regularizer, Regularizer)
    usable = all(
        any(map(term.offers, ("gradient", "prox", "expression"))) for term in regularizer.terms()
    )
    require(regularizer, usable, "no solver can use it; give it a gradient or a prox")
    part = regularizer.bind(Binding(sample_data()[0], constraint_sets()["triplets"]))
    require(regularizer, isinstance(part, Regularizer), f"bind returned {part!r}")
    random = np.random.RandomState(0)
    identity = np.eye(N_FEATURES)
    directions = [symmetric_part(random.randn(*identity.shape)) for _ in range(6)]
    # No two eigenvalues are equal, since a penalty on some of them has its kink there.
    definite = [direction @ direction / 2 + identity / 2 for direction in directions]
    points = definite if part.needs_positive_definite() else definite + directions
    tried = points
    points = [M for M in points if np.isfinite(_penalty(part, M))]
    if len(points) < len(tried):
        points += _inside(part, definite)
    require(part, points, "value is infinite at every matrix tried")
    for A, B in itertools.combinations(points, 2):
        check_convex(part, partial(_penalty, part), (A + B) / 2, (A - B) / 2)
    for M in points:
        if part.offers("quadratic"):
            merged = part.quadratic(N_FEATURES).value(M)
            equal(part, "quadratic disagrees with value", merged, _penalty(part, M), TIGHT)
        if part.offers("gradient"):
            gradient = call(part, "gradient", M.shape, M)
            for D in directions:
                slope = slope_along(partial(_penalty, part), M, D)
                fault = "gradient disagrees with finite differences of value"
                equal(part, fault, np.vdot(gradient, D), slope, LOOSE)
    for M in tried if part.offers("prox") else ():
        _check_matrix_prox(part, M, directions, points)
    if not regularizer.convex and regularizer.offers("convex_relative"):
        require(part, regularizer.convex_relative().convex, "convex_relative is not convex")
        check_regularizer(regularizer.convex_relative())
    if part.offers("dual_bound"):
        _check_dual_bound(part, points, directions)
    if part.offers("expression"):
        for M in (points[0], points[-1]):
            check_expression(part, M, _penalty(part, M))


def _inside(part: Regularizer, near: Sequence[Matrix]) -> list[Matrix]:
    """Return matrices of finite value: projections of these, or else their multiples."""
    space = FullSpace(N_FEATURES)
    terms = [term for term in part.terms() if term.offers("prox")]
    found = [feasible_point(terms, space, M, psd=True) for M in near]
    centre = np.mean(found, axis=0)
    # Points on the edge would make finite differences, and a conic solver, fail.
    shrunk = (
        [centre + 0.9 * (M - centre) for M in found],
        *(np.multiply(near, 0.1**k) for k in range(1, 9)),
    )
    finite = ([M for M in each if np.isfinite(_penalty(part, M))] for each in shrunk)
    return next(filter(None, finite), [])


def _check_matrix_prox(
    part: Regularizer, M: Matrix, directions: list[Matrix], inside: list[Matrix]
) -> None:
    def cost(step: float, other: Matrix) -> float:
        return _penalty(part, other) + np.sum((other - M) ** 2) / (2 * step)

    for step in (0.1, 2.0):
        Z = call(part, "prox", M.shape, M, step)
        if not np.isfinite(_penalty(part, Z)):
            Z = drawn_inwards(Z, np.mean(inside, axis=0))
        fault = "prox returned a matrix whose value is infinite"
        require(part, np.isfinite(_penalty(part, Z)), fault)
        # On the edge of a set, only moves towards its other points are sure to stay inside.
        moves = [*directions, M - Z, *(other - Z for other in inside)]
        check_prox(part, partial(cost, step), Z, moves)


def _check_dual_bound(part: Regularizer, points: list[Matrix], directions: list[Matrix]) -> None:
    # At a gradient the maximum is attained at a known point, which makes the comparison sharp.
    gradients = [part.gradient(M) for M in points] if part.offers("gradient") else []
    trials = [*gradients, *directions, *(10 * D for D in directions)]
    for H, psd in itertools.product(trials, _PSD_MODES[: 1 if part.is_set() else 2]):
        bound = part.dual_bound(H, psd)
        if bound is None:
            continue
        factor, conjugate = bound
        require(part, 0 <= factor <= 1, f"dual_bound gave the factor {factor}, outside [0, 1]")
        leading = np.linalg.eigh(H)[1][:, -1]
        rays = [H, positive_part(H), np.outer(leading, leading) + LOOSE * np.eye(len(H))]
        if part.offers("prox"):
            # The maximum over a set is reached at the projection of a long multiple of H.
            rays += [part.prox(1e6 * H, 1e6)]
        for M in [*points, *(size * ray for size in (0.1, 1.0, 100.0) for ray in rays)]:
            if psd == "project" or np.linalg.eigvalsh(M)[0] >= -TIGHT:
                reached = factor * np.vdot(H, M) - _penalty(part, M)
                fault = f"dual_bound breaks the Fenchel–Young inequality with psd={psd!r}"
                at_most(part, fault, reached, conjugate, LOOSE)


def _penalty(part: Regularizer, M: Matrix) -> float:
    return float(call(part, "value", (), M))
