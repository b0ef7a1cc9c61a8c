"""The paper's two decision functions, as classifiers of pairs, triplets and quadruplets."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from kcml_framework.learning.judging import PairJudge, QuadrupletJudge, TripletJudge, refuse_labels
from kcml_framework.learning.learner import Learner
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.probabilities import with_probabilities
from kcml_framework.learning.transformer import MetricTransformer, metric_of
from kcml_framework.metric.decision import Decision, check_calibration
from kcml_framework.model.constraints import Constraints, Doublets, Quadruplets, Triplets
from kcml_framework.registry import advised, preset, resolve
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.held_out import enough_folds, mapped_folds
from kcml_framework.supervision.twins import with_twins_known
from kcml_framework.support.checks import check_choice, check_number
from kcml_framework.support.types import Labels, Matrix, Preprocessor, Vector
from kcml_framework.support.validation import (
    check_row_numbers,
    check_rows,
    check_tuples,
    check_weights,
    distinct_rows,
    plain_labels,
)

# With this many points for each feature, a metric parts new pairs about as well as its own.
_ROWS_PER_FEATURE = 50


@parameters
class _TupleLearner(MetricTransformer):
    """A learner that takes tuples of points.

    Parameters
    ----------
    learner : str or Learner, optional
        The method that learns the metric. The default starts from the given distance, and moves
        only as far as the tuples carry it.
    preprocessor : array or callable, optional
        The rows, or a function from identifiers to rows. Each point of a tuple may then be an
        identifier, and ``transform`` takes a list of them.

    Attributes
    ----------
    learner_ : Learner
        The fitted method.
    """

    learner: str | Learner | None = None
    preprocessor: Preprocessor = None

    #: The preset that names the default learner.
    _purpose: ClassVar[str]

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance between the points of each pair, as ``transform`` maps them.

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
        return super().pair_distance(self._tuples(pairs, 2))

    def _check_rows(self, X: ArrayLike, reset: bool = True) -> Matrix:
        if self.preprocessor is not None and np.ndim(X) == 1:
            X = self._tuples(np.asarray(X)[:, None], 1)[:, 0]
        return super()._check_rows(X, reset)

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, **settings: Any) -> Matrix:
        """Not available, because ``fit`` takes tuples and ``transform`` takes rows."""
        raise ValueError("Call fit with the tuples, and then transform with the rows.")

    def _tuples(self, tuples: ArrayLike, width: int) -> Matrix:
        if self.preprocessor is None or np.ndim(tuples) != 2:
            return check_tuples(tuples, width)
        if callable(self.preprocessor):
            columns = [self.preprocessor(column) for column in np.asarray(tuples).T]
            return check_tuples(np.stack(columns, axis=1), width)
        rows = check_rows(self.preprocessor)
        return check_tuples(rows[check_row_numbers(tuples, width, len(rows))], width)

    def _made(self) -> Any:
        return resolve("method", preset(self._purpose)[0] if self.learner is None else self.learner)

    def _learn(self, X: Matrix, constraints: Constraints) -> None:
        learner = self._made()
        if not hasattr(learner, "fit_constraints"):
            raise ValueError(
                f"{learner!r} learns from labels only. Use one such as {advised('pairs')}."
            )
        self.learner_ = learner.fit_constraints(X, constraints)
        self.metric_ = metric_of(learner)
        self.n_features_in_ = X.shape[1]
        self.classes_ = np.array([-1, 1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


@parameters
class PairClassifier(PairJudge, ClassifierMixin, _TupleLearner):
    """Learn a metric from pairs of points, and decide whether new pairs are similar.

    Pairs are arrays of shape (N, 2, d). Their labels are +1 and -1, 1 and 0, or True and False,
    with the first for a similar pair. Similar pairs alone are enough: random pairs of their points
    then stand in for dissimilar ones, also in setting the threshold.

    Parameters
    ----------
    decision : {"projected", "raw"}
        ``"raw"`` decides as the paper's equations 4 and 23 do: by the squared distance under M
        before its projection, against the learned bias. ``transform`` is the same either way.

    Attributes
    ----------
    classes_ : array of shape (2,)
        The labels of dissimilar and of similar pairs, spelled as in ``fit``.
    metric_ : Metric
        The metric with its threshold, ready to save.
    threshold_ : float
        Pairs at most this far apart (not squared) are similar. If ``metric_.decision.rule`` is not
        ``"distance"``, it bounds that rule's statistic instead.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> pairs = np.random.RandomState(0).randint(len(X), size=(200, 2))
    >>> similar = y[pairs[:, 0]] == y[pairs[:, 1]]
    >>> PairClassifier().fit(X[pairs], similar).predict(X[[[0, 1], [0, 170]]])
    array([ True, False])
    """

    _: KW_ONLY
    decision: str = "projected"

    _purpose = "pairs"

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
        """Learn the metric, and set the threshold on the same pairs.

        With under 50 points for each feature, the metric is also learned in up to five folds, whose
        held-out pairs set the probabilities.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).
        y : array-like of shape (n_pairs,)
            +1, 1 or True for a similar pair, and -1, 0 or False for a dissimilar one.
        sample_weight : array-like of shape (n_pairs,), default=None
            A weight of 2 counts a pair twice. None weighs all alike.
        calibration_params : dict, default=None
            Arguments of :meth:`calibrate_threshold`. None sets the threshold for the best accuracy.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_calibration(**(calibration_params or {}))
        points, similar, weights = self._labelled(pairs, y, sample_weight)
        X, indices = distinct_rows(points)
        given = with_twins_known(Given(Doublets(indices, similar, weights=weights), len(X)), X)
        both = given.completed(X).constraints
        if both.similar.all() or not both.similar.any():
            raise ValueError(
                "The pairs are all of one class. Give similar and dissimilar ones, or similar ones "
                "among enough points that others can be drawn."
            )
        self._learn(*given.arguments(X, ()))
        if self.decision != "raw" and len(X) < _ROWS_PER_FEATURE * X.shape[1]:
            learner = getattr(self.learner_, "best_estimator_", self.learner_)
            with suppress(ValueError):  # The pairs are too few to hold any out.
                folds = mapped_folds(learner, X, given, enough_folds(given, X, None))
                self.metric_ = with_probabilities(self.metric_, X, given, folds)
        self.classes_ = np.unique(plain_labels(y))
        if len(self.classes_) == 1:
            kind = self.classes_.dtype
            self.classes_ = np.array([-1 if kind.kind in "if" else 0, 1], kind)
        if calibration_params:
            self.calibrate_threshold(
                X[both.indices], both.similar, sample_weight=both.weights, **calibration_params
            )
        return self

    def decision_function(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance, so that higher means more similar, as metric-learn does.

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
        return -self._fitted_metric().pair_statistic(self._tuples(pairs, 2))

    def predict(self, pairs: ArrayLike) -> Labels:
        """Decide whether each pair is similar.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs,)
            One of ``classes_`` for each pair.
        """
        similar = self._fitted_metric().predict_pairs(self._tuples(pairs, 2)) > 0
        return self.classes_[similar.astype(np.int64)]

    def predict_proba(self, pairs: ArrayLike) -> Matrix:
        """Return the probabilities of ``classes_``.

        They do not move with the threshold, so :meth:`predict` cuts them at
        ``metric_.decision.cut``, and not at one half.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).

        Returns
        -------
        ndarray of shape (n_pairs, 2)
            The probabilities that each pair is dissimilar, and that it is similar.
        """
        similar = self._decision().probability(-self.decision_function(pairs))
        return np.column_stack([1 - similar, similar])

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
        check_number("threshold", threshold, negative=True)
        decision = replace(self._decision(), threshold=float(threshold))
        self.metric_ = replace(self.metric_, decision=decision)
        return self

    def _made(self) -> Any:
        check_choice("decision", self.decision, ("projected", "raw"))
        learner = super()._made()
        if self.decision == "raw":
            solves_M = isinstance(learner, Learner) and learner._space_type().quadratic
            if not solves_M or learner.n_components or learner.normalize:
                raise ValueError(
                    'decision="raw" uses the whole M as it was solved, so it cannot go with '
                    "n_components, normalize, a cosine or MetricLearnerCV. Leave those out."
                )
            learner.decision_rule = "raw"
        return learner

    def _decision(self) -> Decision:
        decision = self._fitted_metric().decision
        assert decision is not None
        return decision


class _OrderClassifier(_TupleLearner):
    """Tuples that each say which of two pairs is the closer, and so need no labels."""

    _kind: ClassVar[Callable[..., Constraints]]
    _tuple_size: ClassVar[int]

    def _fit(self, tuples: ArrayLike, y: None, sample_weight: ArrayLike | None) -> Self:
        points = self._tuples(tuples, self._tuple_size)
        refuse_labels(y)
        weights = check_weights(sample_weight, len(points))
        X, indices = distinct_rows(points[weights > 0])
        self._learn(X, type(self)._kind(indices, weights[weights > 0]))
        return self

    _needs_y = False


@parameters
class TripletClassifier(TripletJudge, _OrderClassifier):
    """Learn a metric from (anchor, near, far) points, and judge the order of new triplets.

    Triplets are arrays of shape (N, 3, d).

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, _ = load_wine(return_X_y=True)
    >>> triplets = X[[[0, 1, 60], [60, 61, 140], [140, 141, 0]]]
    >>> TripletClassifier().fit(triplets).score(triplets)
    1.0
    """

    _kind = Triplets
    _purpose = "triplets"

    def fit(
        self, triplets: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the metric from triplets of points.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            Each holds an anchor, a point that should be near it, and one that should be farther.
        y : None, default=None
            Not used: the order within each triplet is its label.
        sample_weight : array-like of shape (n_triplets,), default=None
            A weight of 2 counts a triplet twice. None weighs all alike.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(triplets, y, sample_weight)


@parameters
class QuadrupletClassifier(QuadrupletJudge, _OrderClassifier):
    """Learn a metric under which the first two of four points are closer than the last two.

    Quadruplets are arrays of shape (N, 4, d).

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, _ = load_wine(return_X_y=True)
    >>> quadruplets = X[[[0, 1, 2, 60], [60, 61, 62, 140], [140, 141, 142, 0]]]
    >>> QuadrupletClassifier().fit(quadruplets).score(quadruplets)
    1.0
    """

    _kind = Quadruplets
    _purpose = "quadruplets"

    def fit(
        self, quadruplets: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the metric from quadruplets of points.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            Each holds the pair that should be closer, and then the other pair.
        y : None, default=None
            Not used: the order within each quadruplet is its label.
        sample_weight : array-like of shape (n_quadruplets,), default=None
            A weight of 2 counts a quadruplet twice. None weighs all alike.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(quadruplets, y, sample_weight)
