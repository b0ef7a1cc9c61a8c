"""Sets that M must lie in, and finding a point of one near a point that is not."""

from abc import abstractmethod

import numpy as np

from kcml_framework.model.part import checked
from kcml_framework.model.regularizer import Regularizer
from kcml_framework.model.space import Space
from kcml_framework.support.tolerances import FACTOR_ROUNDING, NEGLIGIBLE
from kcml_framework.support.types import Matrix

# Alternating projections converge linearly, and slowly where two sets meet at a narrow angle.
_MOST_PROJECTIONS = 2000
# A prox over so short a step, relative to M, only projects on the regularizer's domain.
_SHORT_STEP = 1e-14
# Projecting this multiple of the identity reaches the far side of a bounded set.
_FAR = 1e3


class FeasibleSet(Regularizer):
    """A convex set that M must lie in: a penalty that is zero inside it and infinite outside.

    A subclass gives :meth:`project`. For a proven gap it also gives ``dual_bound``, which returns 1
    and the maximum of ``<H, M>`` over the set's PSD matrices. For cvxpy, ``expression`` returns 0
    and a list of constraints. A set adds to other regularizers, and needs ``psd="constrain"``.
    """

    @abstractmethod
    def project(self, M: Matrix) -> Matrix:
        """Return the matrix of the set that is nearest to the symmetric M, in Frobenius norm."""

    def value(self, M: Matrix) -> float:
        moved = checked(self, "project", self.project(M), M.shape) - M
        return 0.0 if abs(moved).max() <= FACTOR_ROUNDING * abs(M).max() else np.inf

    def prox(self, M: Matrix, step: float) -> Matrix:
        return self.project(M)

    def is_set(self) -> bool:
        return True


def feasible_point(terms: list[Regularizer], space: Space, M: Matrix, psd: bool) -> Matrix:
    """Return a point near M at which each of these terms, which have a prox, is finite.

    It alternates their projections. If they have no point in common, it returns the last one.
    """
    inner = None
    for _ in range(_MOST_PROJECTIONS):
        outside = [term for term in terms if not np.isfinite(term.value(M))]
        if not outside:
            break
        if inner is not None:
            drawn = drawn_inwards(M, inner)
            if all(np.isfinite(term.value(drawn)) for term in terms):
                return drawn
        inner = inner_point(terms, space) if inner is None else inner
        M = _projected(outside, space, M)
        M = space.projected(M) if psd else M
    return M


def inner_point(terms: list[Regularizer], space: Space) -> Matrix:
    """Return a point that is likely to lie well inside the terms' domain."""
    ends = (space.projected(_projected(terms, space, k * space.identity())) for k in (0.0, _FAR))
    return np.mean(list(ends), axis=0)


def drawn_inwards(M: Matrix, inner: Matrix) -> Matrix:
    """Move M a little towards an inner point, since a projection can round to just outside."""
    return M + NEGLIGIBLE * (inner - M)


def _projected(terms: list[Regularizer], space: Space, M: Matrix) -> Matrix:
    for term in terms:
        step = _SHORT_STEP * (float(np.abs(M).max()) or 1.0)
        M = space.tidied(checked(term, "prox", term.prox(M, step), M.shape))
    return M
