"""What the estimators share: the preprocessor, and the uses of ``components_``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from kcml_framework.extend import (
    Indices,
    Learner,
    Matrix,
    Metric,
    Vector,
    best_threshold,
    check_calibration,
    check_number,
    check_pair_labels,
    check_rows,
    check_tuples,
    warn,
)
from kcml_plugins.metric_learn.exceptions import PreprocessorError

Estimator = TypeVar("Estimator")


@dataclass_transform(eq_default=False)
def estimator(cls: type[Estimator]) -> type[Estimator]:
    """Write ``__init__`` from the annotated fields, in their order."""
    return dataclass(eq=False, repr=False)(cls)


class _Rows:
    """An array as a preprocessor."""

    def __init__(self, X: Any) -> None:
        self.X = np.asarray(X)

    def __call__(self, identifiers: Any) -> Any:
        return self.X[identifiers]


class Base(BaseEstimator):
    """A learner whose map is ``components_``, which may also be assigned."""

    preprocessor: Any
    components_: Matrix

    def transform(self, X: ArrayLike) -> Matrix:
        """Map rows, or a list of identifiers, to where Euclidean distance is the learned one."""
        return self._metric().transform(self._rows(X))

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance, not squared, of each pair."""
        return self._metric().pair_distance(self._tuples(pairs, 2))

    def pair_score(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance, so that higher means more similar."""
        return -self.pair_distance(pairs)

    def score_pairs(self, pairs: ArrayLike) -> Vector:
        """The old name of :meth:`pair_distance`."""
        warn("score_pairs is now called pair_distance.", FutureWarning)
        return self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """Return ``distance(u, v, squared=False)``, which a later fit does not change."""
        return self._metric().distance

    def get_mahalanobis_matrix(self) -> Matrix:
        """Return M."""
        return self._metric().get_mahalanobis_matrix()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def _metric(self) -> Metric:
        check_is_fitted(self)
        L = np.array(self.components_, np.float64, ndmin=2)
        return Metric(L, np.ones(L.shape[1]), np.zeros(L.shape[1]))

    def _begin(self) -> None:
        """Forget the last fit, and settle the preprocessor."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.preprocessor_ = self._preprocessor()

    def _preprocessor(self) -> Any:
        given = getattr(self, "preprocessor_", self.preprocessor)
        if given is None or callable(given):
            return given
        if not np.ndim(given):
            raise ValueError(f"preprocessor must be an array of rows or a function, got {given!r}.")
        return _Rows(given)

    def _looked_up(self, identifiers: Any) -> Any:
        preprocessor = self._preprocessor()
        try:
            return np.asarray(preprocessor(identifiers))
        except Exception as error:
            raise PreprocessorError(f"The preprocessor failed on its input: {error!r}") from error

    def _rows(self, X: Any) -> Matrix:
        if self._preprocessor() is not None and np.ndim(X) == 1:
            X = self._looked_up(np.asarray(X))
        return check_rows(X)

    def _tuples(self, tuples: Any, width: int) -> Matrix:
        if self._preprocessor() is not None and np.ndim(tuples) == 2:
            tuples = np.stack([self._looked_up(column) for column in np.asarray(tuples).T], axis=1)
        return check_tuples(tuples, width)

    def _common(self) -> dict[str, Any]:
        """Return the settings that every method is given."""
        return {"scale": None, "verbose": int(bool(getattr(self, "verbose", False)))}

    def _keep(self, learner: Learner) -> Self:
        L, size = learner.components_, learner.n_features_in_
        self.learner_, self.n_features_in_, self.n_iter_ = learner, size, learner.n_iter_
        self.components_ = np.pad(L, ((0, (learner.n_components or size) - len(L)), (0, 0)))
        return self


class OnRows(TransformerMixin, Base):
    """A learner that is fitted on rows."""

    def _fit_rows(self, X: ArrayLike) -> Matrix:
        self._begin()
        return self._rows(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.sparse = True, True
        return tags


class _OnTuples(ClassifierMixin, Base):
    _width: ClassVar[int]

    @property
    def classes_(self) -> Indices:
        """The two predictions."""
        return np.array([-1, 1])

    def _fit_tuples(self, tuples: ArrayLike) -> Matrix:
        self._begin()
        return self._tuples(tuples, self._width)


class OnPairs(_OnTuples):
    """A learner that is fitted on pairs, with +1 for a similar one and -1 for the others."""

    _width = 2

    def decision_function(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance."""
        return self.pair_score(pairs)

    def predict(self, pairs: ArrayLike) -> Indices:
        """Return +1 for each pair that is at most ``threshold_`` apart, and -1 for the others."""
        return np.where(self.pair_distance(pairs) <= self.threshold_, 1, -1)

    def score(self, pairs: ArrayLike, y: ArrayLike) -> float:
        """Return the area under the ROC curve."""
        return float(roc_auc_score(y, self.decision_function(pairs)))

    def set_threshold(self, threshold: float) -> Self:
        """Set the threshold by hand."""
        check_is_fitted(self)
        check_number("threshold", threshold, negative=True)
        self.threshold_ = float(threshold)
        return self

    def calibrate_threshold(
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Set the threshold that is best on these pairs, under ``strategy``."""
        distances = self.pair_distance(pairs_valid)
        similar, weights = check_pair_labels(y_valid, len(distances)), np.ones(len(distances))
        rule = _calibration(strategy, min_rate, beta)
        return self.set_threshold(best_threshold(distances, similar, weights, *rule))

    def _fit_pairs(
        self,
        learn: Callable[[Matrix, Any], Any],
        pairs: ArrayLike,
        y: ArrayLike,
        calibration: dict[str, Any] | None,
    ) -> Self:
        _calibration(**(calibration or {}))
        points = self._fit_tuples(pairs)
        similar = check_pair_labels(y, len(points))
        learn(points, similar)
        if similar.all() or not similar.any():
            distances = self.pair_distance(points)
            return self.set_threshold(distances.max() if similar.all() else distances.min() / 2)
        return self.calibrate_threshold(points, similar, **(calibration or {}))


class OnOrders(_OnTuples):
    """A learner that is fitted on triplets or quadruplets, whose first pair is the closer."""

    def decision_function(self, tuples: ArrayLike) -> Vector:
        """Return the second pair's distance less the first's."""
        check_is_fitted(self)
        points = self._tuples(tuples, self._width)
        far = points[:, 2:] if self._width == 4 else points[:, ::2]
        return self.pair_distance(far) - self.pair_distance(points[:, :2])

    def predict(self, tuples: ArrayLike) -> Indices:
        """Return +1 where the first pair is the closer, and -1 elsewhere."""
        return np.where(self.decision_function(tuples) > 0, 1, -1)

    def score(self, tuples: ArrayLike) -> float:
        """Return the share of tuples that are in the right order."""
        return float(np.mean(self.predict(tuples) == 1))


def _calibration(
    strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0
) -> tuple[str, float | None, float]:
    """Check a calibration. As in metric-learn, an argument that it does not use is ignored."""
    rule = strategy, min_rate if str(strategy).startswith("max_") else None
    beta = beta if strategy == "f_beta" else 1.0
    check_calibration(*rule, beta)
    return *rule, beta
