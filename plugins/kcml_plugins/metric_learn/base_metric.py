"""metric-learn's base classes, which a learner of your own can extend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from kcml_framework.extend import Indices, Matrix, Vector, check_choice, check_number, warn
from kcml_framework.learning.judging import PairJudge, QuadrupletJudge, TripletJudge
from kcml_framework.metric.decision import check_calibration
from kcml_framework.metric.metric import Metric
from kcml_framework.support.types import Preprocessor
from kcml_framework.support.validation import check_pair_labels, check_rows, check_tuples
from kcml_plugins.metric_learn.exceptions import PreprocessorError


class _Rows:
    """An array as a preprocessor."""

    def __init__(self, X: ArrayLike) -> None:
        self.X = np.asarray(X)

    def __call__(self, identifiers: Any) -> Any:
        return self.X[identifiers]


class BaseMetricLearner(BaseEstimator, ABC):
    """A learner of any distance. A subclass gives ``fit``, ``pair_distance`` and ``get_metric``.

    ``preprocessor`` is an array of rows, or a function from identifiers to rows. With one, each
    point of the input may be an identifier.
    """

    def __init__(self, preprocessor: Preprocessor = None) -> None:
        self.preprocessor = preprocessor

    @abstractmethod
    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance, not squared, of each pair."""

    @abstractmethod
    def get_metric(self) -> Callable[..., float]:
        """Return ``distance(u, v, squared=False)``, which a later fit does not change."""

    def pair_score(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance, so that higher means more similar.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs,)
            Minus the distances.
        """
        return -self.pair_distance(pairs)

    def score_pairs(self, pairs: ArrayLike) -> Vector:
        """The old name of :meth:`pair_distance`.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        warn("score_pairs is now called pair_distance.", FutureWarning)
        return self.pair_distance(pairs)

    def _prepare_inputs(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        type_of_inputs: str = "classic",
        **ignored: object,
    ) -> Any:
        """Begin a subclass's ``fit``: return the checked rows or tuples, and y if it is given."""
        check_choice("type_of_inputs", type_of_inputs, ("classic", "tuples"))
        self._check_preprocessor()
        if type_of_inputs == "classic":
            points = self._rows(X)
        else:
            points = self._tuples(X, getattr(self, "_tuple_size", None) or np.shape(X)[1])
        self.n_features_in_ = points.shape[-1]
        check_consistent_length(points, y)
        return points if y is None else (points, column_or_1d(y))

    def _check_preprocessor(self) -> None:
        """Set ``preprocessor_``, the function from identifiers to rows."""
        self.__dict__.pop("preprocessor_", None)
        self.preprocessor_ = self._preprocessor()

    def _begin(self) -> None:
        """Forget the last fit, and settle the preprocessor."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._check_preprocessor()

    def _preprocessor(self) -> Any:
        given = getattr(self, "preprocessor_", self.preprocessor)
        if given is None or callable(given):
            return given
        if not np.ndim(given):
            raise ValueError(f"preprocessor must be an array of rows or a function, got {given!r}.")
        return _Rows(given)

    def _looked_up(self, identifiers: ArrayLike) -> Any:
        preprocessor = self._preprocessor()
        try:
            return preprocessor(identifiers)
        except Exception as error:
            raise PreprocessorError(f"The preprocessor failed on its input: {error!r}") from error

    def _rows(self, X: ArrayLike) -> Matrix:
        if self._preprocessor() is not None and np.ndim(X) == 1:
            X = self._looked_up(np.asarray(X))
        return check_rows(X)

    def _tuples(self, tuples: ArrayLike, width: int) -> Matrix:
        if self._preprocessor() is not None and np.ndim(tuples) == 2:
            tuples = np.stack([self._looked_up(column) for column in np.asarray(tuples).T], axis=1)
        return check_tuples(tuples, width)

    def _fit_tuples(self, tuples: ArrayLike, width: int) -> Matrix:
        self._begin()
        return self._tuples(tuples, width)


class MetricTransformer(ABC):
    """A learner that maps rows to where Euclidean distance is the learned one."""

    @abstractmethod
    def transform(self, X: ArrayLike) -> Matrix:
        """Map the rows."""


class MahalanobisMixin(BaseMetricLearner, MetricTransformer):
    """A learner whose map is ``components_``. A subclass's ``fit`` assigns it."""

    components_: Matrix

    def transform(self, X: ArrayLike) -> Matrix:
        """Map rows to where Euclidean distance is the learned one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows or, with a ``preprocessor``, a list of identifiers.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The mapped rows.
        """
        return self._metric().transform(self._rows(X))

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance of each pair.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        return self._metric().pair_distance(self._tuples(pairs, 2))

    def get_metric(self) -> Callable[..., float]:
        """Return ``distance(u, v, squared=False)``, which a later fit does not change.

        Returns
        -------
        callable
            It takes two points of shape (n_features,), and can be the ``metric`` of a scikit-learn
            estimator.
        """
        return self._metric().distance

    def get_mahalanobis_matrix(self) -> Matrix:
        """Return M.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The Mahalanobis matrix.
        """
        return self._metric().get_mahalanobis_matrix()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def _metric(self) -> Metric:
        check_is_fitted(self)
        L = np.array(self.components_, np.float64, ndmin=2)
        return Metric(L, np.ones(L.shape[1]), np.zeros(L.shape[1]))


class _TupleClassifier(ClassifierMixin, BaseMetricLearner):
    @property
    def classes_(self) -> Indices:
        """The two predictions."""
        return np.array([-1, 1])


class _PairsClassifierMixin(PairJudge, _TupleClassifier):
    """A learner that is fitted on pairs, with +1 for a similar one and -1 for the others."""

    def decision_function(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs,)
            Minus the distances.
        """
        return self.pair_score(pairs)

    def predict(self, pairs: ArrayLike) -> Indices:
        """Decide whether each pair is similar.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs,)
            +1 where the distance is at most ``threshold_``, and -1 elsewhere.
        """
        return np.where(self.pair_distance(pairs) <= self.threshold_, 1, -1)

    def set_threshold(self, threshold: float) -> Self:
        """Set the threshold by hand.

        Parameters
        ----------
        threshold : float
            Pairs at most this far apart are similar. The distance is not squared.

        Returns
        -------
        self
            The estimator, with a new ``threshold_``.
        """
        check_is_fitted(self)
        check_number("threshold", threshold, negative=True)
        self.threshold_ = float(threshold)
        return self

    def calibrate_threshold(  # type: ignore[override]
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Set the threshold on these pairs, which are best held out from training.

        Parameters
        ----------
        pairs_valid : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).
        y_valid : array-like of shape (n_pairs,)
            +1 for a similar pair, and -1 for a dissimilar one.
        strategy : {"accuracy", "f_beta", "max_tpr", "max_tnr"}, default="accuracy"
            What to maximise.
        min_rate : float, default=None
            For ``"max_tpr"``, the least true negative rate. For ``"max_tnr"``, the least true
            positive rate.
        beta : float, default=1.0
            For ``"f_beta"``, the weight of recall against precision.

        Returns
        -------
        self
            The estimator, with a new ``threshold_``.
        """
        rule = _calibration(strategy, min_rate, beta)
        return super().calibrate_threshold(pairs_valid, y_valid, *rule)

    def _fit_pairs(
        self,
        learn: Callable[[Matrix, Any], Any],
        pairs: ArrayLike,
        y: ArrayLike,
        calibration: dict[str, Any] | None,
    ) -> Self:
        _calibration(**(calibration or {}))
        points = self._fit_tuples(pairs, 2)
        similar = check_pair_labels(y, len(points))
        learn(points, similar)
        if similar.all() or not similar.any():
            distances = self.pair_distance(points)
            return self.set_threshold(distances.max() if similar.all() else distances.min() / 2)
        return self.calibrate_threshold(points, similar, **(calibration or {}))


class _TripletsClassifierMixin(TripletJudge, _TupleClassifier):
    """A learner that is fitted on triplets, whose anchor is nearer to the second point."""


class _QuadrupletsClassifierMixin(QuadrupletJudge, _TupleClassifier):
    """A learner that is fitted on quadruplets, whose first pair is the closer."""


def _calibration(
    strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0
) -> tuple[str, float | None, float]:
    """Check a calibration. As in metric-learn, an argument that it does not use is ignored."""
    rule = strategy, min_rate if str(strategy).startswith("max_") else None
    beta = beta if strategy == "f_beta" else 1.0
    check_calibration(*rule, beta)
    return *rule, beta
