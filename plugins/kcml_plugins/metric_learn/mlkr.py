"""Metric learning for kernel regression."""

from typing import Self

from numpy.typing import ArrayLike

from kcml_framework.extend import parameters
from kcml_framework.support.types import Preprocessor, Seed
from kcml_plugins import methods
from kcml_plugins.metric_learn._base import Local


@parameters
class MLKR(Local):
    """:class:`kcml_plugins.methods.MLKR`, without its prior."""

    n_components: int | None = None
    init: str | ArrayLike = "auto"
    tol: float | None = None
    max_iter: int = 1000
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from a numeric target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's number.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = self._fit_rows(X)
        return self._keep(methods.MLKR(**self._settings(rows, None)).fit(rows, y))
