"""The learners of pairs, and their forms that draw the pairs from labels."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Binding,
    Doublets,
    Mask,
    Matrix,
    UnboundedError,
    check_number,
    distinct_rows,
)
from kcml_plugins import methods
from kcml_plugins.bounds import PercentileBounds
from kcml_plugins.metric_learn._arguments import DEPRECATED, TOL, prior_of, renamed
from kcml_plugins.metric_learn._base import Base, OnPairs, OnRows, estimator
from kcml_plugins.metric_learn.constraints import Constraints, labelled, wrap_pairs
from kcml_plugins.metric_learn.exceptions import NoMinimumError

# This γ stands for an infinite one: bounds that can be met are then met to several digits.
_HARD = 1e6
# A distance is divided by its bound, so this stands for a bound of zero.
_LEAST_BOUND = 1e-9


class _FromLabels(OnRows):
    n_constraints: int | None
    num_constraints: Any
    random_state: Any

    def _drawn(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Mask]:
        rows = self._fit_rows(X)
        labelled(y, len(rows))
        ends = Constraints(y).positive_negative_pairs(
            self.n_constraints, False, self.random_state, self.num_constraints
        )
        points, signs = wrap_pairs(rows, ends)
        return points.astype(np.float64), signs > 0


class _ITML(Base):
    gamma: float
    prior: Any
    random_state: Any
    convergence_threshold: Any

    def _learn(self, points: Matrix, similar: Mask, bounds: Any = None) -> Self:
        renamed("convergence_threshold", self.convergence_threshold, "tol", None)
        check_number("gamma", gamma := _HARD if self.gamma == np.inf else self.gamma)
        X, indices = distinct_rows(points)
        prior = prior_of("prior", self.prior, X, self.random_state)
        if bounds is None:
            one_of_each = Binding(X, Doublets([[0, 0], [0, 0]], [1, -1]))
            bounds = PercentileBounds(prior=prior)(one_of_each, np.random.RandomState(0))
        bounds = np.ravel(np.array(bounds, np.float64))
        bounds[bounds == 0] = _LEAST_BOUND
        learner = methods.ITML(prior, tuple(bounds), C=gamma, tol=TOL, **self._common())
        self._keep(learner.fit_constraints(X, Doublets(indices, similar)))
        self.bounds_ = bounds
        return self


class _MMC(Base):
    init: Any
    diagonal: bool
    diagonal_c: float
    convergence_threshold: Any

    def _learn(self, points: Matrix, similar: Mask) -> Self:
        renamed("convergence_threshold", self.convergence_threshold, "tol", None)
        check_number("diagonal_c", self.diagonal_c)
        X, indices = distinct_rows(points)
        prior_of("init", self.init, X, 0, definite=False)
        learner = methods.MMC(tol=TOL, **self._common())
        if self.diagonal:
            learner.set_params(structure="diagonal", C=self.diagonal_c)
        self._keep(learner.fit_constraints(X, Doublets(indices, similar)))
        self.A_, self.converged_ = learner.get_mahalanobis_matrix(), learner.solution_.converged
        return self


class _SDML(Base):
    balance_param: float
    sparsity_param: float
    prior: Any
    random_state: Any

    def _learn(self, points: Matrix, similar: Mask) -> Self:
        check_number("balance_param", self.balance_param)
        check_number("sparsity_param", self.sparsity_param, zero=True)
        X, indices = distinct_rows(points)
        prior, pairs = (
            prior_of("prior", self.prior, X, self.random_state),
            Doublets(indices, similar),
        )
        learner = methods.SDML(
            prior,
            self.sparsity_param,
            C=self.balance_param,
            relative=False,
            tol=TOL,
            **self._common(),
        )
        try:
            return self._keep(learner.fit_constraints(X, pairs))
        except UnboundedError:
            limit = learner.limit(learner.prepare_constraints(X, pairs))
            raise NoMinimumError(learner.no_minimum("balance_param", learner.C, limit)) from None


@estimator
class ITML(_ITML, OnPairs):
    """:class:`kcml_plugins.methods.ITML`, with ``gamma`` as C.

    ``max_iter`` and ``tol`` have no effect.
    """

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    convergence_threshold: Any = DEPRECATED

    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        bounds: Any = None,
        calibration_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn from pairs, and set the threshold on them."""
        return self._fit_pairs(partial(self._learn, bounds=bounds), pairs, y, calibration_params)


@estimator
class ITML_Supervised(_ITML, _FromLabels):
    """:class:`ITML` on ``n_constraints`` random pairs of each kind."""

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    n_constraints: int | None = None
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED
    convergence_threshold: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike, bounds: Any = None) -> Self:
        """Learn from class labels."""
        return self._learn(*self._drawn(X, y), bounds)


@estimator
class MMC(_MMC, OnPairs):
    """:class:`kcml_plugins.methods.MMC`, with ``diagonal_c`` as C if ``diagonal``.

    ``max_iter``, ``max_proj``, ``tol`` and ``init`` have no effect.
    """

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 0.001
    init: Any = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    convergence_threshold: Any = DEPRECATED

    def fit(
        self, pairs: ArrayLike, y: ArrayLike, calibration_params: dict[str, Any] | None = None
    ) -> Self:
        """Learn from pairs, and set the threshold on them."""
        return self._fit_pairs(self._learn, pairs, y, calibration_params)


@estimator
class MMC_Supervised(_MMC, _FromLabels):
    """:class:`MMC` on ``n_constraints`` random pairs of each kind."""

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 1e-6
    n_constraints: int | None = None
    init: Any = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED
    convergence_threshold: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels."""
        return self._learn(*self._drawn(X, y))


@estimator
class SDML(_SDML, OnPairs):
    """:class:`kcml_plugins.methods.SDML`, with ``balance_param`` as its η."""

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(
        self, pairs: ArrayLike, y: ArrayLike, calibration_params: dict[str, Any] | None = None
    ) -> Self:
        """Learn from pairs, and set the threshold on them."""
        return self._fit_pairs(self._learn, pairs, y, calibration_params)


@estimator
class SDML_Supervised(_SDML, _FromLabels):
    """:class:`SDML` on ``n_constraints`` random pairs of each kind."""

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: Any = "identity"
    n_constraints: int | None = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels."""
        return self._learn(*self._drawn(X, y))
