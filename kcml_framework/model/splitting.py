"""The dual bound of a sum of regularizers.

If ``H = Σ S_i``, the conjugate of the sum at H is at most the sum of each term's conjugate at its
S_i. So each term but one is given its subgradient at the solver's point, and that one takes the
rest.
"""

import functools
from collections.abc import Iterator

import numpy as np

from kcml_framework.model.regularizer import PSDMode, Regularizer, Sum, dual_bound
from kcml_framework.support.linalg import symmetric_part
from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Matrix


def on_diagonal(M: Matrix) -> Matrix:
    """Return M with zeros off its diagonal."""
    return M if M.ndim == 1 else np.diag(np.diag(M))


class Splitting:
    """The terms of a regularizer: first those with a kink, and then the smooth ones."""

    def __init__(self, regularizer: Regularizer, n_features: int, psd: PSDMode) -> None:
        terms = regularizer.terms()
        self._psd = psd
        self._kinked = [term for term in terms if not term.offers("gradient")]
        smooth = [term for term in terms if term.offers("gradient")]
        merged = [term for term in smooth if term.offers("quadratic")]
        self._terms = self._kinked + [term for term in smooth if term not in merged]
        if merged:
            whole = functools.reduce(Sum, merged)
            form = whole.quadratic(n_features)
            # A term that is zero has no conjugate but at zero, and changes nothing.
            self._terms += [whole] if form.curvature or form.linear.any() or form.constant else []
        #: Whether every term gives a bound.
        self.usable = all(term.offers("dual_bound") for term in self._terms)

    def shares(self, M: Matrix, subgradient: Matrix | None) -> Matrix | None:
        """Stack a subgradient of each term, or return None if the kinked ones' are not given."""
        given = [] if subgradient is None else list(subgradient.reshape(-1, *M.shape))
        if len(given) < len(self._kinked):
            return None
        return np.array(given + [term.gradient(M) for term in self._terms[len(given) :]])

    def bounds(self, H: Matrix, shares: Matrix) -> Iterator[tuple[float, float, Matrix]]:
        """Let each term take the rest, and yield a factor for H, the conjugate and the shares.

        A kinked term cannot take it, unless it is a set: its dual domain is too narrow.
        """
        shares = np.array(list(map(self._feasible, self._terms, shares)))
        for place, taker in enumerate(self._terms):
            if place < len(self._kinked) and not taker.is_set():
                continue
            others = [each for each in range(len(shares)) if each != place]
            rest = dual_bound(taker, H - symmetric_part(shares[others].sum(axis=0)), self._psd)
            if rest is not None:
                own = [self._bound(self._terms[each], rest[0] * shares[each]) for each in others]
                # Rounding can leave a share outside its term's domain, which then proves nothing.
                if all(each and each[0] > 1 - NEGLIGIBLE for each in own):
                    yield rest[0], rest[1] + sum(each[1] for each in own if each), shares

    def _feasible(self, term: Regularizer, share: Matrix) -> Matrix:
        share = share - on_diagonal(share) if term.ignores_diagonal() else share
        share = symmetric_part(share) if term.is_set() else share
        return share * (self._bound(term, share) or (0.0,))[0]

    def _bound(self, term: Regularizer, share: Matrix) -> tuple[float, float] | None:
        """Bound a term at its own share, which for a kinked one is right only over all matrices."""
        free = any(term is each for each in self._kinked) and not term.is_set()
        return dual_bound(term, share, "project" if free else self._psd)
