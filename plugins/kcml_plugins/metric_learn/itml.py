"""Information-theoretic metric learning, from pairs or labels."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Binding, Doublets, Matrix, check_number, parameters
from kcml_framework.support.types import Mask, Preprocessor, Seed
from kcml_framework.support.validation import distinct_rows
from kcml_plugins import methods
from kcml_plugins.bounds import PercentileBounds
from kcml_plugins.metric_learn._arguments import DEPRECATED, TOL, prior_of
from kcml_plugins.metric_learn._base import Adapter, FromLabels
from kcml_plugins.metric_learn.base_metric import _PairsClassifierMixin

# This γ stands for an infinite one: bounds that can be met are then met to several digits.
_HARD = 1e6
# A distance is divided by its bound, so this stands for a bound of zero.
_LEAST_BOUND = 1e-9


class _ITML(Adapter):
    """What the two kinds of ITML share.

    Parameters
    ----------
    gamma : float
        The weight of the broken bounds against the prior. Infinity all but enforces them.
    """

    gamma: float
    prior: str | ArrayLike | None
    random_state: Seed

    def _learn(self, points: Matrix, similar: Mask, bounds: Any = None) -> Self:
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


@parameters
class ITML(_ITML, _PairsClassifierMixin):
    """:class:`kcml_plugins.methods.ITML`, with ``gamma`` as C."""

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    prior: str | ArrayLike | None = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    convergence_threshold: float | str = DEPRECATED

    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        bounds: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn from pairs, and set the threshold on them.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).
        y : array-like of shape (n_pairs,)
            +1 for a similar pair, and -1 for a dissimilar one.
        bounds : two floats, default=None
            The squared distances that similar pairs should stay below, and dissimilar ones above.
            None takes the 5th and 95th percentiles of the points' squared distances.
        calibration_params : dict, default=None
            Arguments of :meth:`calibrate_threshold`. None sets the threshold for the best accuracy.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_pairs(partial(self._learn, bounds=bounds), pairs, y, calibration_params)


@parameters
class ITML_Supervised(_ITML, FromLabels):
    """:class:`ITML` on ``n_constraints`` random pairs of each kind."""

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    n_constraints: int | None = None
    prior: str | ArrayLike | None = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED
    convergence_threshold: float | str = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike, bounds: ArrayLike | None = None) -> Self:
        """Learn from class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class. A negative one means none.
        bounds : two floats, default=None
            The squared distances that similar pairs should stay below, and dissimilar ones above.
            None takes the 5th and 95th percentiles of the points' squared distances.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(*self._drawn(X, y), bounds)
