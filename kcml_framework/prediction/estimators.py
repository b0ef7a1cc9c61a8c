"""The two estimators that go from a raw table to a prediction and the cases behind it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, replace
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.metric.metric import Metric
from kcml_framework.prediction.cases import cases_frame
from kcml_framework.prediction.choosing import Choice, Features, choose_metric
from kcml_framework.prediction.known import KnownRows, recorded_class_weight, warn_if_unweighted
from kcml_framework.prediction.predictor import Predictor
from kcml_framework.prediction.votes import VOTES
from kcml_framework.registry import resolve
from kcml_framework.supervision.reading import is_regression
from kcml_framework.support.checks import check_choice
from kcml_framework.support.progress import verbosity
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Labels, Matrix, Vector
from kcml_framework.tables.cells import category_key
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.derived import with_derived
from kcml_framework.tables.encoder import (
    TableEncoder,
    options_of,
    read_rows,
    read_rows_as,
    takes_tables,
)
from kcml_framework.tables.encoding import Encoding


@parameters
class MetricPredictor(BaseEstimator, ABC):
    """The base of the estimators that are a metric, the training rows and a vote.

    Parameters
    ----------
    learner : "auto", str, learner or Metric
        ``"auto"`` learns several metrics on the table's features and their ramps, and chooses or
        combines them on held-out rows. A learner, or its name, is fitted on the plain features.
        Given a saved :class:`Metric`, ``fit`` learns no metric and only takes in the rows, which
        may have new classes. They vote as in the fit that saved it, with its class weights and its
        column of weights.
    vote : {"kernel", "neighbors"}, optional
        Kernel ridge regression under the metric, in cells if there are over 3,000 rows; or the mean
        of the nearest rows. Held-out rows choose the ridge, or the number of neighbours. None takes
        that of a saved metric, or else the kernel.
    encoder : TableEncoder, optional
        Says which columns are free text, categories or unused. Gaps are marked in any case.
    random_state : int, RandomState or None
        Seeds the folds.
    n_jobs : int, optional
        Threads to use; all cores by default. It does not change the result.
    verbose : int
        1 prints how the table was read, and shows bars on a terminal.

    Attributes
    ----------
    metric_ : Metric
        The metric, with the table's encoding and the vote's calibration. It can be saved, and holds
        no row.
    held_out_ : DataFrame or None
        Scores on rows that the metric had not seen: of ignoring the features, of the same vote with
        no learned metric, and of this predictor. None if the metric was given.
    notes_ : list of str
        What was decided about each column.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : array of shape (n_features,)
        Their names, if X had any.
    """

    learner: Any = "auto"
    _: KW_ONLY
    vote: str | None = None
    encoder: TableEncoder | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    verbose: int = 0

    @abstractmethod
    def _known(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None) -> KnownRows:
        """Check the labels and the weights of these features."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the metric, unless one was given, and calibrate the vote.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The table, without its label. It may have text, dates and gaps.
        y : array-like of shape (n_samples,)
            Each row's class, or its number.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 is the same as a row given twice. Weights count in the vote, its
            calibration and every choice. The metrics to choose among see each distinct row once.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.__dict__.pop("metric_", None)
        with self._working():
            if isinstance(self.learner, Metric):
                dataset = read_rows_as(self, X, self.learner.table_encoding(), reset=True)
            else:
                dataset = read_rows(self, X, options_of(self.encoder or TableEncoder()))
            self._fit_dataset(dataset, y, sample_weight, getattr(y, "name", None))
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Predict each row's most probable class, or its expected number.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table like the training one.

        Returns
        -------
        ndarray of shape (n_samples,)
            A class, or a number, for each row.
        """
        scores = self._scores(X)
        return self._predictor.calibration.predictions(self._predictor.known, scores)

    def kneighbors(self, X: ArrayLike, n_neighbors: int = 5, return_distance: bool = True) -> Any:
        """Find each row's nearest training rows under the metric.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table like the training one.
        n_neighbors : int, default=5
            How many for each row.
        return_distance : bool, default=True
            Whether to give the distances too.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Nearest first. Only if ``return_distance``.
        indices : ndarray of shape (n_samples, n_neighbors)
            The positions of those rows in the training table.
        """
        with self._working():
            features = self._read(X).X
            found = self._predictor.nearest(features, n_neighbors)
        return found if return_distance else found[1]

    def novelty(self, X: ArrayLike) -> Vector:
        """Measure how unlike all known rows each row is. Above 1, trust its prediction less.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table like the training one.

        Returns
        -------
        ndarray of shape (n_samples,)
            The distance to the nearest training row, up to doubled where no class has a clear vote.
            Its unit is such that 99 % of the training rows, each left out, have at most 1.
        """
        with self._working():
            features = self._read(X).X
            return self._predictor.novelty(features, self._predictor.scores(features))

    def explain(self, X: ArrayLike, n_neighbors: int = 3) -> Any:
        """Set each row beside its nearest training rows, in the table's own columns and units.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table like the training one.
        n_neighbors : int, default=3
            How many for each row.

        Returns
        -------
        pandas.DataFrame
            Indexed by the ``row`` of X and a ``rank``. Rank 0 is the row itself, with its predicted
            label. The others are its neighbours, with their own labels, their position in the
            training table, their distance, and the column that makes up most of that distance.
        """
        with self._working():
            asked = self._read(X)
            return cases_frame(self._predictor, asked, self._table, n_neighbors)

    def _fit_dataset(
        self, dataset: Dataset, y: ArrayLike, weights: ArrayLike | None, label: object
    ) -> Choice | None:
        """Fit on a table that has been read. Return what was chosen, if a metric was learned."""
        check_choice("vote", self.vote, (None, *VOTES))
        choice, kind = None, self.vote or self._saved_vote.get("kind", "kernel")
        if isinstance(metric := self.learner, Metric):
            weights = dataset.weights if weights is None else weights
            warn_if_unweighted(self._saved_vote, weights)
            known = self._known(dataset.X, y, weights)
        else:
            learner, encoder = _checked(self.learner), self.encoder or TableEncoder()
            dataset = dataset.encoded_as(
                with_derived(dataset.encoding, dataset.X_with_gaps, False, True)
            )
            known = self._known(dataset.X, y, weights)
            if encoder.bend or learner == "auto":
                rows = dataset.X_with_gaps[known.rows]
                dataset = dataset.encoded_as(with_derived(dataset.encoding, rows, True, True))
            features = Features(dataset.X[known.rows], dataset.encoding, known)
            choice = choose_metric(features, learner, kind, check_random_state(self.random_state))
            metric = self._described(choice.metric, dataset.encoding, known)
        self._predictor = Predictor(metric, dataset.X[known.rows], known, kind)
        if self._saved_vote or choice or self.vote or self._class_weight(y):
            record = self._vote_record(dataset.X, y, weights)
            metric = metric if record == metric.vote else replace(metric, vote=record)
        self._table = replace(dataset, headings={"label": str(label or "label")})
        self.notes_ = dataset.notes
        self.held_out_ = choice and choice.held_out.table()
        if known.names is not None:
            self.classes_ = known.names
        self.metric_ = metric
        return choice

    def _described(self, metric: Metric, encoding: Encoding, known: KnownRows) -> Metric:
        """Return the metric with all that a model file needs, to predict as this estimator does."""
        made = {"kcml": version("kcml")} | metric.provenance
        made |= {"n_rows": int(np.sum(known.places >= 0)), "supervision": known.supervision.kind}
        names = tuple(encoding.feature_names)
        return replace(metric, feature_names=names, encoding=encoding.to_dict(), provenance=made)

    def _vote_record(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None) -> dict[str, Any]:
        """Return all that a model file needs, to vote with these rows as this estimator does."""
        known, class_weight = self._predictor.known, self._class_weight(y)
        record = self._predictor.calibration.to_dict() | {"digest": known.digest(X[known.rows])}
        factors = class_weight if isinstance(class_weight, dict) else {}
        named = {category_key(str(name), exact=True): float(factors[name]) for name in factors}
        given = np.ones(1) if weights is None else np.asarray(weights, np.float64)
        return record | {
            "balanced": class_weight == "balanced",
            "class_weight": named or None,
            "weighted": bool(np.ptp(given[given > 0])),
        }

    @property
    def _saved_vote(self) -> dict[str, Any]:
        return (self.learner.vote or {}) if isinstance(self.learner, Metric) else {}

    def _class_weight(self, y: ArrayLike) -> dict[Any, float] | str | None:
        return None

    def _read(self, X: ArrayLike) -> Dataset:
        check_is_fitted(self)
        return read_rows_as(self, X, self._table.encoding)

    def _scores(self, X: ArrayLike) -> Matrix:
        with self._working():
            features = self._read(X).X
            return self._predictor.scores(features)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with threads(self.n_jobs), verbosity(self.verbose):
            yield

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        return takes_tables(super().__sklearn_tags__())


def _checked(learner: Any) -> Any:
    if isinstance(learner, str) and learner == "auto":
        return learner
    if not isinstance(learner := resolve("method", learner), MetricTransformer):
        raise ValueError(
            f'learner must be "auto", a metric learner, its name or a Metric; got {learner!r}.'
        )
    return learner


@parameters
class MetricClassifier(ClassifierMixin, MetricPredictor):
    """Predict a class from a raw table, with calibrated probabilities and the cases behind it.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A factor for the weight of each class's rows. ``"balanced"`` gives every class the same
        total. The probabilities are then those of the weighted classes. None takes those of a
        saved metric, and ``{}`` none at all.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The classes, in the order of ``predict_proba``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> MetricClassifier().fit(X[::2], y[::2]).predict(X[1::88])
    array([0, 1, 2])
    """

    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None

    def predict_proba(self, X: ArrayLike) -> Matrix:
        """Return each class's probability, as calibrated on rows that the metric had not seen.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table like the training one.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        scores = self._scores(X)
        return self._predictor.calibration.chances(self._predictor.known, scores)

    def _class_weight(self, y: ArrayLike) -> dict[Any, float] | str | None:
        if self.class_weight is None:
            return recorded_class_weight(self._saved_vote, y)
        return self.class_weight

    def _known(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None) -> KnownRows:
        known = KnownRows.of_classes(X, y, weights, self._class_weight(y))
        if not isinstance(self.learner, Metric):
            if is_regression(None, learner := _checked(self.learner)):
                raise ValueError(f"{learner!r} learns from a numeric target. Use MetricRegressor.")
            known.supervision.refuse_measurements(X[known.rows])
        return known


@parameters
class MetricRegressor(RegressorMixin, MetricPredictor):
    """Predict a number from a raw table, with a calibrated interval and the cases behind it.

    Parameters
    ----------
    log_target : {"auto", True, False}
        Whether to model the target by its logarithm, so that errors and intervals are in proportion
        to it. Predictions are in its own units either way. ``"auto"`` does so for a positive target
        whose skewness is above 1, and above that of its logarithm.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> MetricRegressor().fit(X[:300], y[:300]).predict_interval(X[300:]).shape
    (142, 2)
    """

    _: KW_ONLY
    log_target: bool | str = "auto"

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Matrix:
        """Return intervals that hold this share of the true values, on average over the rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table like the training one.
        coverage : float, default=0.9
            The share, as calibrated on rows that the metric had not seen.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends.
        """
        scores = self._scores(X)
        return self._predictor.calibration.intervals(self._predictor.known, scores, coverage)

    def _known(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None) -> KnownRows:
        return KnownRows.of_target(X, y, weights, self.log_target, self._saved_vote)
