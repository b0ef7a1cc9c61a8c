"""Least squares metric learning, from quadruplets or labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Matrix, Quadruplets, parameters
from kcml_framework.support.types import Preprocessor, Seed
from kcml_framework.support.validation import distinct_rows
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED, TOL, prior_of
from kcml_plugins.metric_learn._base import Adapter, FromLabels
from kcml_plugins.metric_learn.base_metric import _QuadrupletsClassifierMixin


class _LSML(Adapter):
    prior: str | ArrayLike | None
    random_state: Seed

    def _learn(self, points: Matrix, weights: Any) -> Self:
        X, indices = distinct_rows(points)
        prior = prior_of("prior", self.prior, X, self.random_state)
        quadruplets = Quadruplets(indices, weights)
        learner = methods.LSML(prior, C=1.0, tol=TOL, **self._common())
        self._keep(learner.fit_constraints(X, quadruplets))
        self.w_ = quadruplets.weights / quadruplets.weights.sum()
        return self


@parameters
class LSML(_LSML, _QuadrupletsClassifierMixin):
    """:class:`kcml_plugins.methods.LSML` at ``C=1``."""

    tol: float = 0.001
    max_iter: int = 1000
    prior: str | ArrayLike | None = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, quadruplets: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Learn from quadruplets, in each of which the first pair should be the closer.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            Each holds the pair that should be closer, and then the other pair.
        weights : array-like of shape (n_quadruplets,), default=None
            A weight of 2 counts a quadruplet twice. None weighs all alike.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(self._fit_tuples(quadruplets, 4), weights)


@parameters
class LSML_Supervised(_LSML, FromLabels):
    """:class:`LSML` on ``n_constraints`` random quadruplets.

    Parameters
    ----------
    weights : array-like of shape (n_constraints,)
        A weight for each quadruplet. None weighs all alike.
    """

    tol: float = 0.001
    max_iter: int = 1000
    prior: str | ArrayLike | None = "identity"
    n_constraints: int | None = None
    weights: ArrayLike | None = None
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class. A negative one means none.

        Returns
        -------
        self
            The fitted estimator.
        """
        pairs, similar = self._drawn(X, y, even=True)
        return self._learn(np.hstack([pairs[similar], pairs[~similar]]), self.weights)
