"""What the built-in regularizers share: a weight, a scatter of pairs, or a prior."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Binding,
    DiagonalQuadratic,
    DiagonalSpace,
    Indices,
    Matrix,
    Quadratic,
    QuadraticRegularizer,
    Regularizer,
    Space,
    Vector,
    check_choice,
    check_number,
    eigenvalues_of,
    is_symmetric,
    map_eigenvalues,
    parameters,
    scatter_of,
    symmetric_part,
    tolerances,
)
from kcml_plugins.regularizers._forms import PairsOnFactor

# Keeps the inverse covariance finite when columns nearly depend on each other.
_RIDGE = 1e-6
# Rounding in a narrower type moves an eigenvalue of 0 by up to this many of that type's epsilons.
_ROUNDINGS = 2


@parameters
class Weighted(Regularizer):
    """A regularizer that is multiplied by ``weight``."""

    weight: float = 1.0

    def validate(self) -> None:
        check_number("weight", self.weight, zero=True)


class Linear(Weighted, QuadraticRegularizer):
    """``weight * <P, M>`` for a fixed PSD matrix P."""

    remedy = "Add Frobenius() to the regularizer."

    @abstractmethod
    def matrix(self, n_features: int) -> Matrix:
        """Return P."""

    def quadratic(self, n_features: int) -> Quadratic:
        return Quadratic(0.0, np.zeros((n_features,) * 2), self.weight * self.matrix(n_features))


class Scatter(Linear):
    """A weighted sum of the squared distances of pairs that depend on the data."""

    scatter_: Matrix

    @abstractmethod
    def pairs(self, data: Binding) -> tuple[Indices, Vector]:
        """Return the pairs of rows, and their weights."""

    def bind(self, data: Binding) -> Self:
        pairs, weights = self.pairs(data)
        bound = copy.copy(self)
        bound.scatter_ = data.geometry(pairs).scatter(weights)
        return bound

    def matrix(self, n_features: int) -> Matrix:
        if not hasattr(self, "scatter_"):
            raise ValueError(f"{self!r} depends on the data. Use the one that bind returns.")
        return self.scatter_

    def outside_span(self, multiple: float) -> float:
        return 0.0

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        pairs, weights = self.pairs(data)
        geometry = data.geometry(pairs)
        if isinstance(space, DiagonalSpace):
            slopes = geometry.diagonal_scatter(self.weight * weights)
            return DiagonalQuadratic(self, Quadratic(0.0, np.zeros(len(slopes)), slopes))
        return None if space.linear else PairsOnFactor(self, geometry, self.weight * weights)


def check_prior(prior: str | ArrayLike | None, definite: bool) -> None:
    """Refuse anything but a known name or a symmetric matrix, positive definite if asked."""
    if isinstance(prior, str) or prior is None:
        check_choice("prior", prior, ("identity", "covariance", *([] if definite else [None])))
        return
    M = np.asarray(prior, np.float64)
    if not (M.size and np.isfinite(M).all() and is_symmetric(M)):
        raise ValueError(f"prior must be a finite, square, symmetric matrix; got shape {M.shape}.")
    if definite and not _is_definite(symmetric_part(M), np.asarray(prior).dtype):
        raise ValueError(
            "prior must be positive definite, but it is singular or indefinite: to within "
            "rounding, it gives some direction no positive length. Add a little to its diagonal, "
            "such as a millionth of each entry, and make every entry there positive."
        )


def _is_definite(M: Matrix, given_as: np.dtype[Any]) -> bool:
    """Judge M with its diagonal scaled to 1, so that the features' units do not count."""
    if (np.diag(M) <= 0).any():
        return False
    lengths = np.sqrt(np.diag(M))
    values = eigenvalues_of(M / lengths / lengths[:, None])
    rounding = _ROUNDINGS * float(np.finfo(given_as).eps) if given_as.kind == "f" else 0.0
    return bool(values[0] > max(tolerances.ZERO_EIGENVALUE, rounding) * values[-1])


def _inverted(eigenvalues: Vector) -> Vector:
    # A direction in which the rows never vary weighs as much as one standardised feature.
    varying = eigenvalues > tolerances.ZERO_EIGENVALUE * len(eigenvalues)
    return 1 / np.where(varying, eigenvalues + _RIDGE, 1.0)


def prior_matrix(prior: str | ArrayLike | None, data: Binding) -> Matrix:
    """Return a checked prior in the solver's coordinates."""
    size = data.X.shape[1]
    if prior is None or is_isotropic(prior):
        return np.eye(size) * (prior is not None)
    if isinstance(prior, str):
        covariance = scatter_of(data.X, data.X.mean(axis=0, dtype=np.float64)) / len(data.X)
        deviations = np.sqrt(np.diag(covariance))
        deviations[deviations == 0] = 1.0
        inverse = map_eigenvalues(_inverted, covariance / deviations / deviations[:, None])
        return symmetric_part(inverse / deviations / deviations[:, None])
    M = np.asarray(prior, np.float64)
    if len(M) != size:
        raise ValueError(f"prior has shape {M.shape}, but X has {size} features.")
    return data.convert(symmetric_part(M))


def is_isotropic(prior: str | ArrayLike | None) -> bool:
    """Say whether the prior is a multiple of the identity, whatever the data."""
    return prior is None or (isinstance(prior, str) and prior == "identity")


class WithPrior(Weighted):
    """A regularizer with a ``prior``, which is brought into the solver's coordinates when bound."""

    prior: str | ArrayLike | None
    prior_: Matrix

    def bind(self, data: Binding) -> Self:
        bound = copy.copy(self)
        bound.prior_ = prior_matrix(self.prior, data)
        return bound

    def outside_span(self, multiple: float) -> float | None:
        return self.value(np.array([[multiple]])) if is_isotropic(self.prior) else None

    def centre(self, n_features: int) -> Matrix:
        """Return M₀."""
        if hasattr(self, "prior_"):
            return self.prior_
        if is_isotropic(self.prior):
            return np.eye(n_features) * (self.prior is not None)
        if isinstance(self.prior, str):
            raise ValueError(f"{self!r} depends on the data. Use the one that bind returns.")
        return np.asarray(self.prior, np.float64)
