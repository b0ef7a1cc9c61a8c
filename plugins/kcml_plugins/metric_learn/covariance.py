"""The inverse covariance as a metric."""

from typing import Self

from numpy.typing import ArrayLike

from kcml_framework.extend import parameters
from kcml_framework.support.types import Preprocessor
from kcml_plugins import methods
from kcml_plugins.metric_learn._base import OnRows


@parameters
class Covariance(OnRows):
    """:class:`kcml_plugins.methods.Covariance`."""

    preprocessor: Preprocessor = None

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from the rows alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : None, default=None
            Not used.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._keep(methods.Covariance(**self._common()).fit(self._fit_rows(X)))

    _needs_y = False
