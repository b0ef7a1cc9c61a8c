"""Neighbourhood components analysis."""

from typing import Self

from numpy.typing import ArrayLike

from kcml_framework.extend import parameters
from kcml_framework.supervision.labels import check_labels
from kcml_framework.support.types import Preprocessor, Seed
from kcml_plugins import methods
from kcml_plugins.metric_learn._base import Local


@parameters
class NCA(Local):
    """:class:`kcml_plugins.methods.NCA`."""

    init: str | ArrayLike = "auto"
    n_components: int | None = None
    max_iter: int = 100
    tol: float | None = None
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = self._fit_rows(X)
        settings = self._settings(rows, len(check_labels(y, len(rows))[0]))
        return self._keep(methods.NCA(**settings).fit(rows, y))
