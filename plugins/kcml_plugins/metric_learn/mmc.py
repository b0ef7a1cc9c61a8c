"""Mahalanobis metric learning for clustering, from pairs or labels."""

from typing import Any, Self

from numpy.typing import ArrayLike

from kcml_framework.extend import Doublets, Matrix, parameters
from kcml_framework.support.checks import Positive
from kcml_framework.support.types import Mask, Preprocessor, Seed
from kcml_framework.support.validation import distinct_rows
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED, TOL, prior_of
from kcml_plugins.metric_learn._base import Adapter, FromLabels
from kcml_plugins.metric_learn.base_metric import _PairsClassifierMixin


class _MMC(Adapter):
    """What the two kinds of MMC share.

    Parameters
    ----------
    diagonal : bool
        Whether to learn only a weight for each feature.
    diagonal_c : float
        The weight of the dissimilar pairs, if ``diagonal``. No effect otherwise.
    """

    init: str | ArrayLike
    diagonal: bool
    diagonal_c: Positive

    def _learn(self, points: Matrix, similar: Mask) -> Self:

        X, indices = distinct_rows(points)
        prior_of("init", self.init, X, 0, definite=False)
        learner = methods.MMC(tol=TOL, **self._common())
        if self.diagonal:
            learner.set_params(structure="diagonal", C=self.diagonal_c)
        self._keep(learner.fit_constraints(X, Doublets(indices, similar)))
        self.A_ = learner.get_mahalanobis_matrix()
        self.converged_ = learner.solution_.converged
        return self


@parameters
class MMC(_MMC, _PairsClassifierMixin):
    """:class:`kcml_plugins.methods.MMC`, with ``diagonal_c`` as C if ``diagonal``."""

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 0.001
    init: str | ArrayLike = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    convergence_threshold: float | str = DEPRECATED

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
class MMC_Supervised(_MMC, FromLabels):
    """:class:`MMC` on ``n_constraints`` random pairs of each kind."""

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 1e-6
    n_constraints: int | None = None
    init: str | ArrayLike = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED
    convergence_threshold: float | str = DEPRECATED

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
