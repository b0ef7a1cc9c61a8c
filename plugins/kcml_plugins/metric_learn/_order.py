"""The learners of triplets and quadruplets, and their forms that draw those from labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Matrix,
    Quadruplets,
    Triplets,
    check_choice,
    check_count,
    check_number,
    distinct_rows,
)
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED, TOL, prior_of
from kcml_plugins.metric_learn._base import Base, OnOrders, OnRows, estimator
from kcml_plugins.metric_learn.constraints import Constraints, labelled


class _LSML(Base):
    prior: Any
    random_state: Any

    def _learn(self, points: Matrix, weights: Any) -> Self:
        X, indices = distinct_rows(points)
        prior = prior_of("prior", self.prior, X, self.random_state)
        quadruplets = Quadruplets(indices, weights)
        learner = methods.LSML(prior, C=1.0, tol=TOL, **self._common())
        self._keep(learner.fit_constraints(X, quadruplets))
        self.w_ = quadruplets.weights / quadruplets.weights.sum()
        return self


@estimator
class LSML(_LSML, OnOrders):
    """:class:`kcml_plugins.methods.LSML` at ``C=1``. ``tol`` and ``max_iter`` have no effect."""

    tol: float = 0.001
    max_iter: int = 1000
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    _width = 4

    def fit(self, quadruplets: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Learn from quadruplets, in each of which the first pair should be the closer."""
        return self._learn(self._fit_tuples(quadruplets), weights)


@estimator
class LSML_Supervised(_LSML, OnRows):
    """:class:`LSML` on ``n_constraints`` random quadruplets."""

    tol: float = 0.001
    max_iter: int = 1000
    prior: Any = "identity"
    n_constraints: int | None = None
    weights: Any = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels."""
        rows = self._fit_rows(X)
        labelled(y, len(rows))
        ends = Constraints(y).positive_negative_pairs(
            self.n_constraints, True, self.random_state, self.num_constraints
        )
        return self._learn(rows[np.column_stack(ends)].astype(np.float64), self.weights)


class _SCML(Base):
    beta: float
    basis: Any
    n_basis: int | None
    random_state: Any

    def _learner(self, names: dict[str, str], *neighbors: int) -> methods.SCML:
        check_number("beta", self.beta)
        if isinstance(basis := self.basis, str):
            check_choice("basis", basis, names)
            basis = names[basis]
        return methods.SCML(
            *neighbors,
            basis=basis,
            n_basis=self.n_basis,
            sparsity=self.beta,
            random_state=self.random_state,
            **self._common(),
        )


@estimator
class SCML(_SCML, OnOrders):
    """:class:`kcml_plugins.methods.SCML`, with ``beta`` as its ``sparsity``.

    ``gamma``, ``max_iter``, ``output_iter`` and ``batch_size`` have no effect.
    """

    beta: float = 1e-5
    basis: Any = "triplet_diffs"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    _width = 3

    def fit(self, triplets: ArrayLike) -> Self:
        """Learn from (anchor, near, far) points."""
        X, indices = distinct_rows(self._fit_tuples(triplets))
        learner = self._learner({"triplet_diffs": "triplets"})
        return self._keep(learner.fit_constraints(X, Triplets(indices)))


@estimator
class SCML_Supervised(_SCML, OnRows):
    """:class:`SCML` on each row's ``k_genuine`` nearest classmates and ``k_impostor`` others."""

    k_genuine: int = 3
    k_impostor: int = 10
    beta: float = 1e-5
    basis: Any = "lda"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels."""
        check_count("k_genuine", self.k_genuine)
        check_count("k_impostor", self.k_impostor)
        points = self._fit_rows(X)
        rows, classes = labelled(y, len(points))
        names = {"lda": "lda", "triplet_diffs": "triplets"}
        learner = self._learner(names, self.k_genuine, self.k_impostor)
        return self._keep(learner.fit(points[rows], classes))
