"""The two estimators that go from a raw table to a prediction and the cases behind it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import skew
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.metric.metric import Metric
from kcml_framework.migrations import UpgradedEstimator
from kcml_framework.prediction.building import learned_predictor, reused_predictor
from kcml_framework.prediction.cases import cases_frame
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.votes import VOTES
from kcml_framework.registry import resolve
from kcml_framework.supervision.labels import check_classes, check_groups, check_labels
from kcml_framework.supervision.reading import is_regression
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import positive_or
from kcml_framework.support.checks import AutoFlag, check_choice, check_parameters, one_of
from kcml_framework.support.messages import warn
from kcml_framework.support.progress import verbosity
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, Labels, Matrix, Vector
from kcml_framework.support.validation import check_weights
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.derived import with_derived
from kcml_framework.tables.encoder import (
    TableEncoder,
    options_of,
    read_rows,
    read_rows_as,
    takes_tables,
)
from kcml_framework.tables.errors import listed
from kcml_framework.tables.values import exact_key

# A positive target with more skewness than this may be modelled by its logarithm, if that has less.
_SKEWED = 1.0


@parameters
class MetricPredictor(UpgradedEstimator, BaseEstimator, ABC):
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
        Says which columns are free text, categories, the group, the time or unused. Gaps are marked
        in any case.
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
        no learned metric, and of this predictor; and, if the table has a time, of its latest rows.
        The index's name says which rows they are for. None if the metric was given.
    notes_ : list of str
        What was decided about each column.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : array of shape (n_features,)
        Their names, if X had any.
    """

    learner: Any = "auto"
    _: KW_ONLY
    vote: Annotated[str | None, one_of(None, *VOTES)] = None
    encoder: TableEncoder | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    verbose: int = 0

    @abstractmethod
    def _known(self, X: Matrix, y: ArrayLike, weights: Vector, groups: Indices | None) -> KnownRows:
        """Check the labels of these features."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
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
        groups : array-like of shape (n_samples,), default=None
            Rows of the same group, such as a patient's, are held out together. So the scores and
            the calibration are for new groups. None takes the table's own column of groups, if any.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.__dict__.pop("metric_", None)
        check_parameters(self)
        with threads(self.n_jobs), verbosity(self.verbose):
            table = self._training_table(X, getattr(y, "name", None), sample_weight, groups)
            weights = check_weights(table.weights, len(table))
            known = self._known(table.X[:, table.encoding.plain], y, weights, table.groups)
            kind = self.vote or self._saved_vote.get("kind", "kernel")
            settings = kind, getattr(self, "log_target", None) == "auto", self.random_state
            if isinstance(self.learner, Metric):
                self._predictor = reused_predictor(self.learner, table, known, *settings)
                self._held_out = None
            else:
                learner = _checked(self.learner)
                bend = learner == "auto" or getattr(self.encoder, "bend", False)
                self._predictor, self._held_out = learned_predictor(
                    learner, bend, table, known, *settings
                )
        self.held_out_ = self._held_out and self._held_out.table(
            table.held_out_rows, table.later_rows
        )
        if known.names is not None:
            self.classes_ = known.names
        record = self._predictor.calibration.to_dict() | self._weighing(known.names)
        record["weighted"] = bool(np.ptp(weights[weights > 0]))
        self.metric_ = replace(self._predictor.metric, vote=record)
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
        with self._asked(X) as asked:
            return self._predictor.outcome(asked).labels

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
        with self._asked(X) as asked:
            found = self._predictor.nearest(asked.X, n_neighbors)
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
        with self._asked(X) as asked:
            return self._predictor.novelty(asked)

    def explain(self, X: ArrayLike, n_neighbors: int = 3) -> Any:
        """Set each row beside the training rows that count most for its prediction.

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
            label. The others have their own labels, their position in the training table as
            ``case``, their ``weight`` in the prediction, their distance, and the column that makes
            up most of that distance. For a class they are the rows of that class of most weight.
            The weights of all training rows sum to 1, and the vote's score is their labels' mean.
        """
        with self._asked(X) as asked:
            return cases_frame(self._predictor, asked, n_neighbors)

    def _training_table(self, X: Any, label: object, weights: Any, groups: Any) -> Dataset:
        """Read the table, unless a command has done so, and give it these weights and groups."""
        saved = isinstance(self.learner, Metric)
        if isinstance(X, Dataset):
            table = X
            self.notes_ = list(X.notes)
        else:
            options = options_of(self.encoder or TableEncoder())
            if saved:
                table = read_rows_as(self, X, self.learner.table_encoding(), reset=True)
            else:
                table = read_rows(self, X, options)
            self.notes_ = table.notes if saved else table.tell()
            table = replace(table, headings=table.headings | {"label": str(label or "label")})
        weights = table.weights if weights is None else check_weights(weights, len(table))
        if weights is None and self._saved_vote.get("weighted"):
            warn(
                "The model was fitted on weighted rows, and these have no weights, so it will not "
                "predict as it did. Give them as in the fit: in their column, or as sample_weight."
            )
        groups = table.groups if groups is None else check_groups(groups, len(table))
        encoding = (
            table.encoding if saved else with_derived(table.encoding, table.cells, None, True)
        )
        # The cells may be views of the caller's table, which the caller may change.
        cells = {name: values.copy() for name, values in table.cells.items()}
        return replace(table, encoding=encoding, cells=cells, weights=weights, groups=groups)

    @property
    def _saved_vote(self) -> dict[str, Any]:
        return (self.learner.vote or {}) if isinstance(self.learner, Metric) else {}

    def _weighing(self, classes: Any) -> dict[str, Any]:
        """Return what a model file keeps of the classes' weights."""
        return {}

    @contextmanager
    def _asked(self, X: ArrayLike) -> Iterator[Dataset]:
        """Read new rows, and run the block with this estimator's threads."""
        check_is_fitted(self)
        with threads(self.n_jobs), verbosity(self.verbose):
            yield read_rows_as(self, X, self._predictor.table.encoding)

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        return takes_tables(super().__sklearn_tags__())


def _checked(learner: Any) -> Any:
    if isinstance(learner, str) and learner == "auto":
        return learner
    learner = resolve("method", learner)
    if not isinstance(learner, MetricTransformer):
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
        with self._asked(X) as asked:
            return self._predictor.outcome(asked).results

    def _weighing(self, classes: Any) -> dict[str, Any]:
        given = self.class_weight
        if given is None:
            return {name: self._saved_vote.get(name) for name in ("balanced", "class_weight")}
        if not isinstance(given, Mapping):
            check_choice("class_weight", given, ("balanced",))
            return {"balanced": True, "class_weight": None}
        factors = {_key(name): float(factor) for name, factor in given.items()}
        known = set(map(_key, classes))
        # As in scikit-learn, a fold may lack a class, but then all others must be named.
        if factors.keys() - known and known - factors.keys():
            raise ValueError(
                f"`class_weight` names {listed(sorted(factors.keys() - known))}, which is not "
                f"among the classes {listed(sorted(known))}."
            )
        return {"balanced": False, "class_weight": factors or None}

    def _known(self, X: Matrix, y: ArrayLike, weights: Vector, groups: Indices | None) -> KnownRows:
        names, numbers = check_labels(y, len(X))
        weighing = self._weighing(names)
        totals = np.bincount(numbers, weights)
        factors = np.array(
            [(weighing["class_weight"] or {}).get(_key(name), 1.0) for name in names]
        )
        if weighing["balanced"]:
            factors = 1 / positive_or(totals, np.inf)
        weights = weights * (check_weights(factors[numbers], len(X)) > 0)
        present = np.unique(numbers[weights > 0])
        if len(present) < 2:
            check_classes(names[present], numbers)
        known = KnownRows.of(X, numbers, weights, names, groups)
        if not isinstance(self.learner, Metric):
            if is_regression(None, learner := _checked(self.learner)):
                raise ValueError(f"{learner!r} learns from a numeric target. Use MetricRegressor.")
            known.supervision.refuse_measurements(X[known.rows])
        weights = known.weights * factors[known.y]
        return replace(known, weights=weights / weights.mean())


def _key(label: object) -> str:
    return exact_key(str(label))


@parameters
class MetricRegressor(RegressorMixin, MetricPredictor):
    """Predict a number from a raw table, with a calibrated interval and the cases behind it.

    Parameters
    ----------
    log_target : {"auto", True, False}
        Whether to model the target by its logarithm, so that errors and intervals are in proportion
        to it. Predictions are in its own units either way. ``"auto"`` does so for a positive target
        whose skewness is above 1, and above that of its logarithm, unless held-out rows are
        predicted better without.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> MetricRegressor().fit(X[:300], y[:300]).predict_interval(X[300:]).shape
    (142, 2)
    """

    _: KW_ONLY
    log_target: AutoFlag = "auto"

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
        with self._asked(X) as asked:
            self._predictor.calibration.check_coverage(coverage)
            return self._predictor.outcome(asked, coverage).results[:, 1:]

    def _known(self, X: Matrix, y: ArrayLike, weights: Vector, groups: Indices | None) -> KnownRows:
        log = self.log_target
        known = KnownRows.of(X, Target.of(y, len(X)).clipped().as_given(), weights, None, groups)
        least = Target.of(known.y, len(known)).values.min()
        if log == "auto":
            log = least > 0 and self._saved_vote.get("logged", _is_skewed(known.y))
        elif log and least <= 0:
            raise ValueError(
                f"`log_target=True` needs a target above zero, and the least is {least:g}."
            )
        return replace(known, logged=bool(log))


def _is_skewed(values: Vector) -> bool:
    given, logged = (skew(each - each.mean()) for each in (values, np.log(values)))
    return bool(given > max(_SKEWED, abs(logged)))
