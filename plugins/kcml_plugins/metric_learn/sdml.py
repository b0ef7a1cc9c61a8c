"""Sparse determinant metric learning, from pairs or labels."""

from typing import Any, Self

from numpy.typing import ArrayLike

from kcml_framework.extend import Doublets, Matrix, parameters
from kcml_framework.model.solver import UnboundedError
from kcml_framework.support.checks import NonNegative, Positive
from kcml_framework.support.types import Mask, Preprocessor, Seed
from kcml_framework.support.validation import distinct_rows
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED, TOL, prior_of
from kcml_plugins.metric_learn._base import Adapter, FromLabels
from kcml_plugins.metric_learn.base_metric import _PairsClassifierMixin
from kcml_plugins.metric_learn.exceptions import NoMinimumError


class _SDML(Adapter):
    """What the two kinds of SDML share.

    Parameters
    ----------
    balance_param : float
        The weight of the pairs against the prior. If it is too large, there is no minimum.
    sparsity_param : float
        Larger leaves more of M's entries at zero.
    """

    balance_param: Positive
    sparsity_param: NonNegative
    prior: str | ArrayLike | None
    random_state: Seed

    def _learn(self, points: Matrix, similar: Mask) -> Self:

        X, indices = distinct_rows(points)
        prior = prior_of("prior", self.prior, X, self.random_state)
        pairs = Doublets(indices, similar)
        settings: dict[str, Any] = self._common() | {
            "C": self.balance_param,
            "relative": False,
            "tol": TOL,
        }
        learner = methods.SDML(prior, self.sparsity_param, **settings)
        try:
            return self._keep(learner.fit_constraints(X, pairs))
        except UnboundedError:
            limit = learner.limit(learner._prepare_constraints(X, pairs))
            raise NoMinimumError(learner.no_minimum("balance_param", learner.C, limit)) from None


@parameters
class SDML(_SDML, _PairsClassifierMixin):
    """:class:`kcml_plugins.methods.SDML`, with ``balance_param`` as its η."""

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: str | ArrayLike | None = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(
        self, pairs: ArrayLike, y: ArrayLike, calibration_params: dict[str, Any] | None = None
    ) -> Self:
        """Learn from pairs, and set the threshold on them.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).
        y : array-like of shape (n_pairs,)
            +1 for a similar pair, and -1 for a dissimilar one.
        calibration_params : dict, default=None
            Arguments of :meth:`calibrate_threshold`. None sets the threshold for the best accuracy.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_pairs(self._learn, pairs, y, calibration_params)


@parameters
class SDML_Supervised(_SDML, FromLabels):
    """:class:`SDML` on ``n_constraints`` random pairs of each kind."""

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: str | ArrayLike | None = "identity"
    n_constraints: int | None = None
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
        return self._learn(*self._drawn(X, y))
