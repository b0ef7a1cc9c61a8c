"""Large margin nearest neighbour."""

from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import parameters
from kcml_framework.supervision.labels import check_labels
from kcml_framework.support.types import Preprocessor, Seed
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED, init_of
from kcml_plugins.metric_learn._base import OnRows

# This stands for a regularization of zero, and leaves the pull a millionth of the push.
_LEAST_PULL = 1e-6


@parameters
class LMNN(OnRows):
    """:class:`kcml_plugins.methods.LMNN`, with ``C = (1 - regularization) / regularization``.

    Parameters
    ----------
    n_neighbors : int
        How many of its nearest classmates are each row's targets.
    regularization : float
        The weight of the pull on the targets. The push on other classes has 1 less this.
    """

    init: str | ArrayLike = "auto"
    n_neighbors: int = 3
    min_iter: int = 50
    max_iter: int = 1000
    learn_rate: float = 1e-7
    regularization: float = 0.5
    convergence_tol: float = 0.001
    verbose: bool = False
    preprocessor: Preprocessor = None
    n_components: int | None = None
    random_state: Seed = None
    k: int | str = DEPRECATED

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
        share = self.regularization
        if not (isinstance(share, Real) and 0 <= share < 1):
            raise ValueError(
                f"regularization must be between 0 and 1, got {share!r}. It must stay below 1, "
                "where nothing holds the classes apart and the optimum is M = 0."
            )
        names = check_labels(y, len(rows))[0]
        init_of(self.init, rows, self.n_components, len(names), 0)
        C = (1 - share) / (share or _LEAST_PULL)
        settings = self._common() | {"C": C, "n_components": self.n_components}
        learner = methods.LMNN(self.n_neighbors, **settings)
        self._keep(learner.fit(rows, y))
        self.labels_ = np.arange(len(names))
        return self
