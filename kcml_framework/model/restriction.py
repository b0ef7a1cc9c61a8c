"""Bringing a regularizer, which is written for a dense M, into any space."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcml_framework.model.basis import BasisSpace
from kcml_framework.model.part import UnsupportedError, checked
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.regularizer import (
    Binding,
    Derived,
    PSDMode,
    QuadraticRegularizer,
    Regularizer,
    Scaled,
    Sum,
)
from kcml_framework.model.space import DiagonalSpace, FullSpace, Space
from kcml_framework.model.spectral import SpectralRegularizer
from kcml_framework.support.array_api import namespace, portable
from kcml_framework.support.linalg import symmetric_part
from kcml_framework.support.types import Matrix, Vector

# A prox over so short a step, relative to M, gives a subgradient.
_SHORT_STEP = 1e-7


def bound_in(space: Space, regularizer: Regularizer, data: Binding) -> Regularizer:
    """Return the regularizer on this data, as a function of a space's parameters, not of M."""
    if isinstance(regularizer, Sum):
        return Sum(*(bound_in(space, side, data) for side in (regularizer.left, regularizer.right)))
    if isinstance(regularizer, Scaled):
        return bound_in(space, regularizer.regularizer, data) * regularizer.factor
    overridden = "restricted" in vars(type(regularizer)) and not isinstance(space, BasisSpace)
    if overridden and (own := regularizer.restricted(space, data)):
        return own
    if isinstance(regularizer, SpectralRegularizer) and isinstance(space, DiagonalSpace):
        return regularizer.bind(data)
    FullSpace(space.n_features).require_memory(f"{regularizer!r}, which needs all of M,")
    whole = regularizer.bind(data)
    if space.linear and not isinstance(space, DiagonalSpace):
        return _on_weights(space, whole)
    if not isinstance(space, DiagonalSpace):
        if whole.is_set():
            raise _needs_all_of_M(
                "{!r} gives a projection of M, and none of a low-rank factor", whole
            )
        if whole.needs_positive_definite():
            raise _needs_all_of_M(
                "{!r} needs a positive definite M, and a low rank is singular", whole
            )
        return _OnFactor(whole)
    if whole.offers("quadratic"):
        return DiagonalQuadratic(regularizer, whole.quadratic(space.n_features).on_diagonal())
    return _OnDiagonal(whole, space.n_features)


def _needs_all_of_M(reason: str, regularizer: Regularizer) -> UnsupportedError:
    cause = reason.format(regularizer)
    return UnsupportedError(
        f'{cause}. Use `structure="full"` with no `space`, or another regularizer.'
    )


def _on_weights(space: Space, whole: Regularizer) -> Regularizer:
    form = whole.quadratic(space.n_features) if whole.offers("quadratic") else None
    if form is None or form.curvature or len(space.shape) > 1:
        raise UnsupportedError(f"Weights on a basis need a linear regularizer, and got {whole!r}.")
    slopes = space.slopes(form.linear)
    return DiagonalQuadratic(whole, Quadratic(0.0, 0 * slopes, slopes, form.constant))


class Restricted(Derived):
    """A regularizer's form in one space. Messages call it by its source's name."""

    def __init__(self, source: Regularizer) -> None:
        self.source = source

    def __repr__(self, **limits: object) -> str:
        return repr(self.source)


@dataclass(eq=False, repr=False)
class DiagonalQuadratic(Restricted, QuadraticRegularizer):
    """Frobenius and linear terms in the entries of a diagonal M."""

    source: Regularizer
    form: Quadratic

    def quadratic(self, n_features: int) -> Quadratic:
        return self.form


class _OnDiagonal(Restricted):
    def __init__(self, source: Regularizer, n_features: int) -> None:
        self.source = source
        self.n_features = n_features
        # The dense prox and bound are right here only if the penalty maps diagonal matrices to
        # diagonal ones.
        probe = np.diag(np.linspace(1.0, 2.0, n_features))
        moved = [source.gradient(probe)] if source.offers("gradient") else []
        moved += [source.prox(probe, 0.1)] if source.offers("prox") else []
        self._keeps_diagonals = not any(np.any(Z * (probe == 0)) for Z in moved)

    def offers(self, capability: str) -> bool:
        usable = self._keeps_diagonals or capability not in ("prox", "dual_bound")
        return usable and super().offers(capability) and self.source.offers(capability)

    @portable
    def value(self, M: Vector) -> float:
        return self.source.value(namespace(M).diag(M))

    @portable
    def gradient(self, M: Vector) -> Vector:
        return self._diagonal("gradient", self.source.gradient(namespace(M).diag(M)))

    @portable
    def prox(self, M: Vector, step: float) -> Vector:
        return self._diagonal("prox", self.source.prox(namespace(M).diag(M), step))

    def dual_bound(self, H: Vector, psd: PSDMode) -> tuple[float, float] | None:
        return self.source.dual_bound(np.diag(H), psd)

    def expression(self, M: Any) -> Any:
        import cvxpy as cp

        return self.source.expression(cp.diag(M))

    def _diagonal(self, method: str, result: Matrix) -> Vector:
        return 1.0 * checked(self.source, method, result, (self.n_features,) * 2).diagonal()


class _OnFactor(Restricted):
    def offers(self, capability: str) -> bool:
        return capability == "gradient" and any(map(self.source.offers, ("gradient", "prox")))

    @portable
    def value(self, M: Matrix) -> float:
        return self.source.value(M.T @ M)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        source = self.source
        whole = M.T @ M
        if source.offers("gradient"):
            slope = checked(source, "gradient", source.gradient(whole), whole.shape)
        else:
            step = _SHORT_STEP * float(abs(whole).max()) or _SHORT_STEP
            slope = (whole - checked(source, "prox", source.prox(whole, step), whole.shape)) / step
        return 2 * M @ symmetric_part(slope)
