"""Making the regularizer smooth: each kinked term becomes its Moreau envelope, as the loss does."""

from collections.abc import Iterator

import numpy as np

from kcml_framework.extend import Matrix, Problem, namespace
from kcml_framework.model.feasible import drawn_inwards, inner_point
from kcml_framework.model.moving import Send, moved
from kcml_framework.model.part import checked
from kcml_framework.model.regularizer import value_of
from kcml_framework.support.array_api import from_tensor, inner

# A multiplier that is not unique tends to settle on the very edge of the region where the prox
# gives zero, so zeros are also looked for a little inside it.
_CENTRE_SHARES = (1.0, 0.99)


class SmoothPenalty:
    """The regularizer. Its terms that have only a prox are rounded with the given ``step``."""

    def __init__(self, problem: Problem, send: Send) -> None:
        self._quadratic = problem.quadratic and moved(problem.quadratic, send)
        self._space = problem.space
        terms = [] if problem.quadratic else problem.regularizer.terms()
        self._smooth = [moved(term, send) for term in terms if term.offers("gradient")]
        self._originals = [term for term in terms if not term.offers("gradient")]
        self.kinked = [moved(term, send) for term in self._originals]
        self.centres: list[Matrix] = [
            moved(np.zeros(problem.space.shape), send) for _ in self.kinked
        ]
        self.step = 1.0

    def __call__(self, M: Matrix) -> tuple[float, Matrix]:
        """Return the value and the gradient; the latter means nothing if the former is infinite."""
        if self._quadratic:
            return self._quadratic.value(M), self._quadratic.gradient(M)
        value = sum(value_of(term, M) for term in self._smooth)
        if not np.isfinite(value):
            return np.inf, M
        gradient = self._gradient(M)
        for place, (centre, nearest) in enumerate(zip(self.centres, self._nearest(M), strict=True)):
            slope = centre + (M - nearest) / self.step
            value += self._at_prox(place, nearest) + inner(centre + slope, M - nearest) / 2
            gradient += self._space.tidied(slope)
        return value, gradient

    def recentre(self, M: Matrix) -> None:
        """Move the envelopes' centres to the multipliers at M."""
        for centre, nearest in zip(self.centres, self._nearest(M), strict=True):
            centre += (M - nearest) / self.step

    def sparse_versions(self, M: Matrix) -> Iterator[Matrix]:
        """Yield M with the zeros that the proxes make, which M itself only approaches."""
        for share in _CENTRE_SHARES if self.kinked else ():
            zeros = np.any(
                [from_tensor(nearest == 0) for nearest in self._nearest(M, share)], axis=0
            )
            if zeros.any():
                yield from_tensor(M) * ~(zeros | zeros.T)

    def gradient_change(self, M: Matrix, move: Matrix) -> Matrix:
        """Return how the gradient changes over a short move, taking every kink to be near."""
        if self._quadratic:
            return self._quadratic.curvature * move
        return self.smooth_change(M, move) + move * len(self.kinked) / self.step

    def smooth_change(self, M: Matrix, move: Matrix) -> Matrix:
        """Return how the gradient of the terms without a kink changes over a short move."""
        return self._gradient(M + move) - self._gradient(M)

    def _at_prox(self, place: int, nearest: Matrix) -> float:
        """Return the value at a result of the prox, which can round to just outside the domain."""
        term = self._originals[place]
        value = 0.0 if term.is_set() else value_of(self.kinked[place], nearest)
        if np.isfinite(value):
            return value
        return value_of(term, drawn_inwards(from_tensor(nearest), inner_point([term], self._space)))

    def _gradient(self, M: Matrix) -> Matrix:
        gradients = (checked(term, "gradient", term.gradient(M), M.shape) for term in self._smooth)
        return self._space.tidied(sum(gradients, namespace(M).zeros_like(M)))

    def _nearest(self, M: Matrix, share: float = 1.0) -> list[Matrix]:
        return [
            checked(term, "prox", term.prox(M + share * self.step * centre, self.step), M.shape)
            for term, centre in zip(self.kinked, self.centres, strict=True)
        ]
