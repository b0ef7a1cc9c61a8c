"""The paper's two decision functions, as classifiers of pairs and of triplets of points."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score

from kcml_framework.learning.decision import Decision, best_threshold, check_calibration
from kcml_framework.learning.learner import Learner
from kcml_framework.learning.transformer import MetricTransformer, parameters
from kcml_framework.learning.validation import check_rows, check_tuples
from kcml_framework.model.constraints import (
    Constraints,
    Doublets,
    Triplets,
    check_amounts,
    check_pair_labels,
    check_row_numbers,
)
from kcml_framework.registry import resolve
from kcml_framework.support.arrays import Indices, Mask, Matrix, Vector
from kcml_framework.support.checks import check_number


class _TupleLearner(MetricTransformer):
    learner: str | Learner
    preprocessor: Any

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        return super().pair_distance(self._points(pairs, 2))

    def check_rows(self, X: ArrayLike, reset: bool = True) -> Matrix:
        if self.preprocessor is not None and np.ndim(X) == 1:
            X = self._points(np.asarray(X)[:, None], 1)[:, 0]
        return super().check_rows(X, reset)

    def fit_transform(self, X: ArrayLike, y: Any = None, **settings: Any) -> Matrix:
        """Not available, because ``fit`` takes tuples and ``transform`` takes rows."""
        raise ValueError("Call fit with the tuples, and then transform with the rows.")

    def _points(self, tuples: ArrayLike, width: int) -> Matrix:
        if self.preprocessor is None or np.ndim(tuples) != 2:
            return check_tuples(tuples, width)
        if callable(self.preprocessor):
            columns = [self.preprocessor(column) for column in np.asarray(tuples).T]
            return check_tuples(np.stack(columns, axis=1), width)
        rows = check_rows(self.preprocessor)
        return check_tuples(rows[check_row_numbers(tuples, width, len(rows))], width)

    def _learn(self, X: Matrix, constraints: Constraints) -> None:
        learner = resolve("method", self.learner)
        if not hasattr(learner, "fit_constraints"):
            raise ValueError(f"{learner!r} learns from labels only. Use one such as DoubletSVM.")
        self.learner_ = learner.fit_constraints(X, constraints)
        self.metric_, self.n_features_in_ = learner.metric_, X.shape[1]
        self.classes_ = np.array([-1, 1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


@parameters
class PairClassifier(ClassifierMixin, _TupleLearner):
    """Learn a metric from pairs of points, and decide whether new pairs are similar.

    Pairs are arrays of shape (N, 2, d); labels are +1 for similar and -1 for not, or booleans.

    Parameters
    ----------
    learner : str or Learner
        The method that learns the metric.
    preprocessor : array or callable, optional
        The rows, or a function from identifiers to rows. Pairs may then be of shape (N, 2), and
        ``transform`` takes a list of identifiers.

    Attributes
    ----------
    learner_ : Learner
    metric_ : Metric
        The metric with its threshold, ready to save.
    threshold_ : float
        Pairs at most this far apart (not squared) are similar. For SEAML it bounds the ratio of
        the learned distance to the original one.
    """

    learner: str | Learner = "doublet_svm"
    preprocessor: Any = None

    @property
    def threshold_(self) -> float:
        return self._decision().threshold

    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn the metric and set the threshold, as :meth:`calibrate_threshold` would."""
        check_calibration(**(calibration_params or {}))
        points, similar, weights = self._labelled(pairs, y, sample_weight)
        if similar.all() or not similar.any():
            raise ValueError("The pairs are all of one class. Give similar and dissimilar ones.")
        X, indices = _distinct_rows(points)
        self._learn(X, Doublets(indices, similar, weights=weights))
        if calibration_params:
            self.calibrate_threshold(points, similar, sample_weight=weights, **calibration_params)
        return self

    def decision_function(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance, so that higher means more similar, as metric-learn does."""
        return -self.fitted_metric().pair_statistic(self._points(pairs, 2))

    def predict(self, pairs: ArrayLike) -> Indices:
        """Return +1 for a similar pair and -1 for a dissimilar one."""
        return self.fitted_metric().predict_pairs(self._points(pairs, 2))

    def predict_proba(self, pairs: ArrayLike) -> Matrix:
        """Return the probabilities of -1 and +1. They do not move with the threshold."""
        similar = self._decision().probability(-self.decision_function(pairs))
        return np.column_stack([1 - similar, similar])

    def score(
        self, pairs: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the area under the ROC curve, which does not depend on the threshold."""
        points, similar, weights = self._labelled(pairs, y, sample_weight)
        return float(roc_auc_score(similar, self.decision_function(points), sample_weight=weights))

    def calibrate_threshold(
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
        max_rate: float | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Set the threshold on these pairs, which are best held out from training.

        ``strategy`` is ``"accuracy"``; ``"f_beta"``, with ``beta``; ``"false_accept_rate"``, which
        accepts the most similar pairs while accepting at most ``max_rate`` of the dissimilar ones;
        or metric-learn's ``"max_tpr"`` and ``"max_tnr"``, with ``min_rate`` for the other rate.
        """
        points, similar, weights = self._labelled(pairs_valid, y_valid, sample_weight)
        statistics = -self.decision_function(points)
        return self.set_threshold(
            best_threshold(statistics, similar, weights, strategy, min_rate, beta, max_rate)
        )

    def set_threshold(self, threshold: float) -> Self:
        """Set the threshold by hand."""
        check_number("threshold", threshold, negative=True)
        decision = replace(self._decision(), threshold=float(threshold))
        self.metric_ = replace(self.metric_, decision=decision)
        return self

    def _decision(self) -> Decision:
        decision = self.fitted_metric().decision
        assert decision is not None
        return decision

    def _labelled(
        self, pairs: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, Mask, Vector]:
        points = self._points(pairs, 2)
        similar, weights = check_pair_labels(y, len(points)), _weights(sample_weight, len(points))
        return points[weights > 0], similar[weights > 0], weights[weights > 0]


@parameters
class TripletClassifier(_TupleLearner):
    """Learn a metric from (anchor, near, far) points, and judge the order of new triplets.

    Triplets are arrays of shape (N, 3, d). ``learner`` and ``preprocessor`` are as in
    :class:`PairClassifier`.
    """

    learner: str | Learner = "triplet_svm"
    preprocessor: Any = None

    def fit(
        self, triplets: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the metric. The order within each triplet is its label, so ``y`` is not used."""
        points = self._points(triplets, 3)
        _refuse_labels(y)
        weights = _weights(sample_weight, len(points))
        X, indices = _distinct_rows(points[weights > 0])
        self._learn(X, Triplets(indices, weights[weights > 0]))
        return self

    def decision_function(self, triplets: ArrayLike) -> Vector:
        """Return the anchor's distance to the third point less its distance to the second."""
        points = self._points(triplets, 3)
        return self.pair_distance(points[:, [0, 2]]) - self.pair_distance(points[:, [0, 1]])

    def predict(self, triplets: ArrayLike) -> Indices:
        """Return +1 where the anchor is closer to the second point than the third, else -1."""
        return np.where(self.decision_function(triplets) > 0, 1, -1)

    def score(self, triplets: ArrayLike, y: None = None) -> float:
        """Return the share of triplets that are in the right order."""
        _refuse_labels(y)
        return float(np.mean(self.predict(triplets) == 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _refuse_labels(y: Any) -> None:
    if y is not None and not np.all(np.asarray(y) == 1):
        raise ValueError(
            "Triplets take no labels: each must be in the order (anchor, near, far). Swap the last "
            "two points of those that are not, and leave y out."
        )


def _weights(sample_weight: ArrayLike | None, length: int) -> Vector:
    if sample_weight is None:
        return np.ones(length)
    weights = check_amounts("weights", sample_weight, length)
    if not weights.any():
        raise ValueError("Every weight is zero. Give at least one above zero.")
    return weights


def _distinct_rows(points: Matrix) -> tuple[Matrix, Indices]:
    """List each point once, so that the scaling does not depend on how many tuples it is in."""
    rows, places = np.unique(points.reshape(-1, points.shape[2]), axis=0, return_inverse=True)
    return rows, places.reshape(points.shape[:2])
