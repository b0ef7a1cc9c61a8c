"""What the estimators share: their old argument names, and the method that does their work."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from kcml_framework.extend import Learner, Matrix
from kcml_framework.migrations import UpgradedEstimator
from kcml_framework.support.checks import check_parameters
from kcml_framework.support.types import Mask, Seed
from kcml_plugins.metric_learn._arguments import DEPRECATED, init_of, is_given, renamed
from kcml_plugins.metric_learn.base_metric import MahalanobisMixin
from kcml_plugins.metric_learn.base_metric import _Rows as _Rows  # Pickles of 0.2.0 name it here.
from kcml_plugins.metric_learn.constraints import Constraints, labelled, wrap_pairs
from kcml_plugins.miners._candidates import ALL_UP_TO

NEW_NAMES = {
    "k": "n_neighbors",
    "num_constraints": "n_constraints",
    "num_chunks": "n_chunks",
    "convergence_threshold": "tol",
}
# metric-learn runs NCA and MLKR until they all but stop, over all pairs. Where that is too many,
# lists this long miss little.
_LOCAL_TOL = 1e-7
_CANDIDATES = 120


class Adapter(UpgradedEstimator, MahalanobisMixin):
    """An estimator of metric-learn's, whose work is done by one of KCML's methods.

    Parameters
    ----------
    preprocessor : array-like or callable
        The rows, or a function from identifiers to rows. Each point of the input may then be an
        identifier.
    verbose : bool
        Whether to print each stage.
    random_state : int, RandomState or None
        Seeds whatever is drawn at random: constraints, a basis, or a random matrix.
    n_components : int
        The number of columns that ``transform`` gives. None keeps all.
    prior : {"identity", "covariance", "random"} or array of shape (n_features, n_features)
        The matrix to stay near.
    n_constraints : int
        How many to draw of each kind. None is 20 times the square of the number of classes.
    init : str or array
        No effect: the problem is convex, so its start does not matter.
    max_iter : int
        No effect: KCML's solver runs until it converges.
    min_iter : int
        No effect: KCML's solver runs until it converges.
    max_proj : int
        No effect: KCML's solver runs until it converges.
    tol : float
        No effect: KCML's solver runs until it converges.
    convergence_tol : float
        No effect: KCML's solver runs until it converges.
    learn_rate : float
        No effect: KCML's solver runs until it converges.
    k : int
        The old name of ``n_neighbors``.
    num_constraints : int
        The old name of ``n_constraints``.
    num_chunks : int
        The old name of ``n_chunks``.
    convergence_threshold : float
        The old name of ``tol``.
    """

    def __setattr__(self, name: str, value: object) -> None:
        """Set an argument. An old name sets the new one, so that the last to be set wins."""
        new = NEW_NAMES.get(name, "")
        if hasattr(type(self), new) and is_given(value):
            setattr(self, new, renamed(name, value, new, None))
            value = DEPRECATED
        super().__setattr__(name, value)

    def _begin(self) -> None:
        super()._begin()
        check_parameters(self)

    def _common(self) -> dict[str, Any]:
        """Return the settings that every method is given."""
        return {"scale": None, "verbose": int(bool(getattr(self, "verbose", False)))}

    def _keep(self, learner: Learner) -> Self:
        L = learner.components_
        size = learner.n_features_in_
        self.learner_ = learner
        self.n_features_in_ = size
        self.n_iter_ = learner.n_iter_
        self.components_ = np.pad(L, ((0, (learner.n_components or size) - len(L)), (0, 0)))
        return self


class OnRows(TransformerMixin, Adapter):
    """A learner that is fitted on rows."""

    _needs_y = True

    def _fit_rows(self, X: ArrayLike) -> Matrix:
        self._begin()
        return self._rows(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_y
        tags.input_tags.sparse = True
        return tags


class FromLabels(OnRows):
    """A learner of pairs that draws them from labels."""

    n_constraints: int | None
    random_state: Seed

    def _drawn(self, X: ArrayLike, y: ArrayLike, even: bool = False) -> tuple[Matrix, Mask]:
        """Return pairs, and which are similar. If ``even``, each kind has as many."""
        rows = self._fit_rows(X)
        labelled(y, len(rows))
        ends = Constraints(y).positive_negative_pairs(self.n_constraints, even, self.random_state)
        points, signs = wrap_pairs(rows, ends)
        return points.astype(np.float64), signs > 0


class Local(OnRows):
    """A learner that is not convex, and starts from ``init``.

    Parameters
    ----------
    init : {"auto", "identity", "pca", "lda", "random"} or array of shape (n_components, n_features)
        The map to start from.
    max_iter : int
        The most iterations.
    tol : float
        Stop when a step gains less than this share of the objective. None is 1e-7.
    """

    init: str | ArrayLike
    n_components: int | None
    max_iter: int
    tol: float | None
    random_state: Seed

    def _settings(self, X: Matrix, n_classes: int | None) -> dict[str, Any]:
        init = init_of(self.init, X, self.n_components, n_classes, self.random_state)
        candidates = None if len(X) <= ALL_UP_TO else _CANDIDATES
        settings = self._common() | {"init": init, "prior": None, "max_iter": self.max_iter}
        if self.n_components not in (None, X.shape[1]):
            settings |= {"structure": "low_rank", "n_components": self.n_components}
        return settings | {"tol": self.tol or _LOCAL_TOL, "n_candidates": candidates}
