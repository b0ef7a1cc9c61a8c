"""The learners of nearest neighbours."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Matrix, check_labels
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED, init_of, renamed
from kcml_plugins.metric_learn._base import OnRows, estimator
from kcml_plugins.miners._candidates import ALL_UP_TO

# metric-learn runs these until they all but stop, over all pairs. Where that is too many, lists
# this long miss little.
_LOCAL_TOL = 1e-7
_CANDIDATES = 120


@estimator
class LMNN(OnRows):
    """:class:`kcml_plugins.methods.LMNN`, with ``C = (1 - regularization) / regularization``.

    ``init``, ``min_iter``, ``max_iter``, ``learn_rate`` and ``convergence_tol`` have no effect.
    """

    init: Any = "auto"
    n_neighbors: int = 3
    min_iter: int = 50
    max_iter: int = 1000
    learn_rate: float = 1e-7
    regularization: float = 0.5
    convergence_tol: float = 0.001
    verbose: bool = False
    preprocessor: Any = None
    n_components: int | None = None
    random_state: Any = None
    k: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels."""
        rows, share = self._fit_rows(X), self.regularization
        if not (isinstance(share, Real) and 0 < share < 1):
            raise ValueError(f"regularization must be between 0 and 1, got {share!r}.")
        names = check_labels(y, len(rows))[0]
        init_of(self.init, rows, self.n_components, len(names), 0)
        learner = methods.LMNN(
            renamed("k", self.k, "n_neighbors", self.n_neighbors),
            C=(1 - share) / share,
            n_components=self.n_components,
            **self._common(),
        )
        self._keep(learner.fit(rows, y))
        self.labels_ = np.arange(len(names))
        return self


class _Local(OnRows):
    init: Any
    n_components: int | None
    max_iter: int
    tol: float | None
    random_state: Any

    def _settings(self, X: Matrix, n_classes: int | None) -> dict[str, Any]:
        init = init_of(self.init, X, self.n_components, n_classes, self.random_state)
        candidates = None if len(X) <= ALL_UP_TO else _CANDIDATES
        settings = self._common() | {"init": init, "prior": None, "max_iter": self.max_iter}
        if self.n_components not in (None, X.shape[1]):
            settings |= {"structure": "low_rank", "n_components": self.n_components}
        return settings | {"tol": self.tol or _LOCAL_TOL, "n_candidates": candidates}


@estimator
class NCA(_Local):
    """:class:`kcml_plugins.methods.NCA`."""

    init: Any = "auto"
    n_components: int | None = None
    max_iter: int = 100
    tol: float | None = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels."""
        rows = self._fit_rows(X)
        settings = self._settings(rows, len(check_labels(y, len(rows))[0]))
        return self._keep(methods.NCA(**settings).fit(rows, y))


@estimator
class MLKR(_Local):
    """:class:`kcml_plugins.methods.MLKR`, without its prior."""

    n_components: int | None = None
    init: Any = "auto"
    tol: float | None = None
    max_iter: int = 1000
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from a numeric target."""
        rows = self._fit_rows(X)
        return self._keep(methods.MLKR(**self._settings(rows, None)).fit(rows, y))
