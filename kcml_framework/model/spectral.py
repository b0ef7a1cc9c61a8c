"""Regularizers that depend only on the eigenvalues of M."""

from abc import abstractmethod

import numpy as np

from kcml_framework.model.part import checked
from kcml_framework.model.regularizer import PSDMode, Regularizer
from kcml_framework.model.scalar import bracket, conjugate_bound, has_jump, probes
from kcml_framework.support.array_api import portable
from kcml_framework.support.linalg import eigenvalues_of, map_eigenvalues
from kcml_framework.support.tolerances import FACTOR_ROUNDING
from kcml_framework.support.types import Matrix, Vector

# There are few eigenvalues, so a bisection can go on to the last bit.
_HALVINGS = 55


class SpectralRegularizer(Regularizer):
    """A penalty on the eigenvalues of M. A subclass gives :meth:`function` and :meth:`derivative`.

    The gradient follows from those. For a convex sum ``Σ f(λ)`` so do the proof of the gap and, if
    f has a kink, the prox. If f is defined only for λ >= 0, let ``needs_positive_definite`` say so.
    Each method also takes a vector for M, which stands for a diagonal matrix.
    """

    @abstractmethod
    def function(self, eigenvalues: Vector) -> Vector | float:
        """Return f of each eigenvalue or, if the penalty is no such sum, the penalty itself."""

    @abstractmethod
    def derivative(self, eigenvalues: Vector) -> Vector:
        """Return the derivative in each eigenvalue; at a kink, any subgradient."""

    def offers(self, capability: str) -> bool:
        derived = getattr(type(self), capability, 0) is vars(SpectralRegularizer).get(capability)
        if derived and capability in ("gradient", "prox"):
            return self._has_kink() == (capability == "prox")
        if derived and capability == "dual_bound":
            return self._is_convex_sum()
        return super().offers(capability)

    @portable
    def value(self, M: Matrix) -> float:
        values = eigenvalues_of(M)
        if self.needs_positive_definite() and values.min() < -FACTOR_ROUNDING * values.max():
            return np.inf
        return float(np.sum(self.function(self._in_domain(values))))

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return map_eigenvalues(lambda values: self._slopes(self._in_domain(values)), M)

    @portable
    def prox(self, M: Matrix, step: float) -> Matrix:
        def nearest(values: Vector) -> Vector:
            def rising(points: Vector) -> Vector:
                below = self.needs_positive_definite() & (points < 0)
                return np.where(
                    below, -np.inf, points + step * self._slopes(self._in_domain(points))
                )

            return bracket(rising, values, values, _HALVINGS)[1]

        return map_eigenvalues(nearest, M)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        slopes = eigenvalues_of(H)
        signed = psd == "project" and not self.needs_positive_definite()

        def each(points: Vector) -> Vector:
            return np.where(signed | (points >= 0), self.function(self._in_domain(points)), np.inf)

        # Shrink H until f is somewhere as steep as each of its eigenvalues.
        with np.errstate(all="ignore"):
            lowest, highest = self._slopes(self._in_domain(np.array([-1e9, 1e9])))
        limits = [highest / slopes.max()] if slopes.max() > max(highest, 0) else []
        limits += [lowest / slopes.min()] if signed and slopes.min() < min(lowest, 0) else []
        factor = max(min([1.0, *limits]), 0.0) * (1 - FACTOR_ROUNDING * len(limits))
        bounds = conjugate_bound(
            each,
            lambda points: self._slopes(self._in_domain(points)),
            factor * slopes,
            np.ones(len(slopes)),
            _HALVINGS,
        )
        return (factor, float(bounds.sum())) if np.isfinite(bounds).all() else None

    def outside_span(self, multiple: float) -> float | None:
        return self.value(np.array([multiple])) if self._is_convex_sum() else None

    def _is_convex_sum(self) -> bool:
        return self.convex and np.ndim(self.function(np.ones(2))) == 1

    def _has_kink(self) -> bool:
        edges = np.unique([probes(1.0), np.geomspace(1e-3, 1e6, 65)])
        edges = edges[edges > 0] if self.needs_positive_definite() else edges
        with np.errstate(all="ignore"):
            return self._is_convex_sum() and has_jump(self._slopes, edges[:-1], edges[1:])

    def _slopes(self, values: Vector) -> Vector:
        return checked(self, "derivative", self.derivative(values), values.shape)

    def _in_domain(self, values: Vector) -> Vector:
        """Raise an eigenvalue that has rounded to zero or less, if f needs positive ones."""
        least = np.finfo(np.float64).tiny if self.needs_positive_definite() else -np.inf
        return np.maximum(values, least)
