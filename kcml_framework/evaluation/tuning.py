"""Choosing a metric learner and its settings by cross-validation."""

import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import RegressorTags, check_random_state, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from kcml_framework.evaluation.baselines import Euclidean, LinearDiscriminant
from kcml_framework.evaluation.candidates import (
    Configuration,
    Family,
    configurations_of,
    families,
    given_methods,
)
from kcml_framework.evaluation.grids import Grid
from kcml_framework.evaluation.halving import MANY_CASES, SuccessiveHalving, tuning_folds
from kcml_framework.evaluation.trials import TuningData
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.scaling import (
    are_embeddings,
    has_mixed_columns,
    without_useless_columns,
)
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.metric.metric import Metric
from kcml_framework.model.constraints import Constraints
from kcml_framework.supervision.base import Aim, Supervision
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.held_out import USUAL_KS, preprocessed, split_pipeline
from kcml_framework.supervision.matches import Matches
from kcml_framework.supervision.reading import (
    is_regression,
    is_search,
    scoring_for,
    supervision_for,
)
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.supervision.search import stack_search
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.arrays import contiguous_rows, count_rows
from kcml_framework.support.checks import (
    Flag,
    OptionalCount,
    OptionalPositive,
    check_count,
    check_parameters,
    one_of,
)
from kcml_framework.support.messages import (
    NoGainWarning,
    collected_warnings,
    warn,
)
from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.types import CV, Labels, Matrix
from kcml_framework.support.validation import check_rows

_INPUT = ("n_features_in_", "feature_names_in_")
_SCALES = ("standard", "global")


@parameters
class MetricLearnerCV(ClassifierMixin, MetricTransformer):
    """Choose the method, its settings and the k of k-NN on held-out parts of the training data.

    It takes class labels, for all rows or for some; a numeric target, with ``scoring="r2"``; in
    :meth:`fit_constraints`, pairs, triplets or quadruplets; or, in :meth:`fit_search`, queries and
    documents. The starting metric, which is Euclidean distance at the better scale or the plain
    cosine of a search, is kept unless a candidate gains more than a standard error over it.

    Parameters
    ----------
    methods : list of names, learners or pipelines, optional
        Each is tried on every fold, and the starting metric is their only rival. By default the
        plugins offer candidates that suit the data and the scoring, :class:`LinearDiscriminant`
        joins them for classes or a target, and those that fall behind are dropped after a fold or
        two. If a method reads the label -1 as none, those rows are unlabelled for all. For a
        numeric target, a method of classes is given ten slices of it. A pipeline must end in a
        learner. Its other steps are fitted on each training part, and get X as it was given. The
        starting metric follows the steps of the first pipeline.
    param_grid : dict or list of dicts, optional
        Values to try of any parameter, such as ``loss__delta`` or a pipeline's
        ``pca__n_components``, as in ``GridSearchCV``. Each applies to the methods that have it.
        Given a grid, a named method keeps its own C and scale, unless the grid, ``Cs`` or
        ``scales`` lists others.
    keep_start : bool
        Whether the starting metric, and the discriminant, may win. If False they are only scored.
    warm_max_iter : int, optional
        Candidates are ranked at a gap of 1 %, from the least C upwards. Each later C starts from
        the last, and gets at most this many iterations. None lets each reach that gap.
    Cs : list of float, optional
        By default 0.1, 1 and 10, or what a candidate asks for.
    scales : list, optional
        By default whichever of ``"standard"``, ``"global"`` and, where there are 0/1 columns,
        ``"mixed"`` gives Euclidean distance the best score; the best two, on a near-tie with up to
        5,000 rows.
    n_neighbors : list of numbers or of (similar, dissimilar) pairs, optional
        How many neighbours to mine.
    ks : list of int
        The numbers of neighbours to try in k-NN.
    scoring : {"accuracy", "map_at_r", "r2", "roc_auc", "eer", "ndcg", "mrr", "recall"}
        k-NN accuracy; MAP@R among the held-out rows; the R² of distance-weighted k-NN; or, on
        held-out pairs, the area under the ROC curve or the equal error rate, which is better
        when lower, and is reported so. The accuracy of triplets and quadruplets is the share in the
        right order, and that of pairs is their ROC AUC. The last three score the first ten
        documents of a search, whose default is ``"ndcg"``.
    cv : int or splitter, optional
        By default 5 folds (drawn twice below 300 rows), 3 above 5,000 rows, and one held-out part
        above 30,000; a held-out row is then predicted by all other rows. With ``groups`` in
        :meth:`fit`, folds hold whole groups. With groups, or a ``cv`` of your own, only the
        training rows predict. Classes too small to split are held out whole. Equal rows are held
        out together and do not predict each other, unless a splitter of your own parts them.
    normalize : bool
        Score, and transform to, centred rows of unit length, whose distances are cosine scores.
    try_cosine : bool, optional
        Try every candidate with and without ``normalize``. By default that is done for
        ``"roc_auc"``, ``"eer"`` and constraints; otherwise ``transform`` stays linear, unless a
        method that learns a cosine wins. Those are tried on embeddings with classes, but not if
        this is False.
    unlabelled : label, optional
        The label, such as -1, of the rows that have no class. They are not scored.
    time_limit : float, optional
        Start no candidate's fit after this many seconds, and choose by the folds done so far.
        Scoring the starting metric, a fit under way and the winner's refit come on top of it.
    n_jobs : int, optional
        Folds to run at once, through joblib.
    random_state : int, RandomState or None
        Seeds the folds.
    verbose : int
        1 prints each stage, and shows bars on a terminal.

    Attributes
    ----------
    best_params_ : dict
        The winner's method, its settings and k.
    best_score_ : float
        Its mean score over the folds. Being the best of many, it is flattered: on a hundred rows
        of noise it can be ten points above ``baseline_score_``. For a fair figure, cross-validate
        the whole tuner, as :func:`compare` does.
    baseline_score_ : float
        The starting metric's, on the same folds and at its own best k.
    best_estimator_ : Learner or Pipeline
        The winner, refitted on all rows. Of a pipeline, ``metric_`` and ``components_`` are the
        last step's, while ``transform`` and ``predict`` go through every step.
    doubtful_ : array of int
        The rows that the winner left out, as their labels look wrong.
    cv_results_ : dict of arrays
        Laid out like ``GridSearchCV``'s. ``n_folds`` is the number of folds that each candidate
        ran. For one that was dropped early, the mean is an estimate: the starting metric's mean,
        plus the candidate's gain over it on those folds, and at most the winner's mean.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> MetricLearnerCV(Cs=[1.0], cv=3).fit(X, y).predict(X[:3])
    array([0, 0, 0])
    """

    methods: Sequence[Any] | None = None
    _: KW_ONLY
    Cs: Sequence[float] | None = None
    scales: Sequence[str | None] | None = None
    n_neighbors: Sequence[Any] | None = None
    ks: Sequence[int] = USUAL_KS
    scoring: Annotated[str, one_of(*SCORINGS, *Matches.scorings)] = "accuracy"
    cv: CV = None
    normalize: Flag = False
    try_cosine: Annotated[bool | None, one_of(None, False, True)] = None
    unlabelled: object = None
    time_limit: OptionalPositive = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    verbose: int = 0
    param_grid: Grid | None = None
    keep_start: Flag = True
    warm_max_iter: OptionalCount = 30

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Try the candidates on labels or a target, and refit the best on all rows.

        With a search's scoring or methods, X and y are queries and documents, row for row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class or, with ``scoring="r2"``, its number.
        groups : array-like of shape (n_samples,), default=None
            Rows of the same group are held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.validate()
        if is_search(
            [split_pipeline(each)[1] for each in given_methods(self.methods)], y, self.scoring
        ):
            return self.fit_search(X, y, groups=groups)
        with verbosity(self.verbose):
            self._refit(*self._winner(X, y, groups))
        return self

    def _best_point(self, X: ArrayLike, y: Any, groups: ArrayLike | None = None) -> dict[str, Any]:
        """Return the winner's point of ``param_grid``, without refitting it."""
        names = self._winner(X, y, groups)[0].family.point or ()
        return {name: self.best_params_[name] for name in names}

    def _winner(
        self, X: ArrayLike, y: Any, groups: ArrayLike | None
    ) -> tuple[Configuration, TuningData]:
        deadline = time.time() + (self.time_limit or np.inf)
        methods = given_methods(self.methods)
        rows = self._given_rows(X)
        scoring = scoring_for(y, self.scoring)
        supervision = supervision_for(methods, y, rows, scoring, self.unlabelled)
        if (
            not (self.scales is not None or self._keeps_scales() or self._has_steps())
            and supervision.scalable
        ):
            rows = without_useless_columns(rows, supervision)
        data = TuningData(rows, supervision, list(self.ks), scoring, deadline)
        data = data._replace(warm_max_iter=self.warm_max_iter or np.inf)
        return self._choose(*self._search(methods, data, groups)), data

    def fit_constraints(
        self, X: ArrayLike, constraints: Constraints, groups: ArrayLike | None = None
    ) -> Self:
        """Like :meth:`fit`, on doublets, triplets or quadruplets of rows of X.

        A fold's training constraints name none of the rows that it holds out.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        constraints : Doublets, Triplets or Quadruplets
            The constraints, as row numbers of X.
        groups : array-like of shape (n_samples,), default=None
            Rows of the same group are held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.validate()
        given: Any = Given.of(constraints, count_rows(self._given_rows(X))).constraints
        return self.fit(X, given, groups)

    def fit_search(
        self,
        queries: ArrayLike,
        documents: ArrayLike,
        matches: ArrayLike | None = None,
        relevance: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Like :meth:`fit`, on held-out queries.

        A held-out query searches all documents, and its own are left out of the training.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            The queries' embeddings. They may be float16 or memory-mapped.
        documents : array-like of shape (n_documents, n_features)
            The documents' embeddings. They may be float16 or memory-mapped.
        matches : array-like of shape (n_matches, 2), default=None
            Each row holds a query's number and a document's, from 0. None matches query i with
            document i.
        relevance : array-like of shape (n_matches,), default=None
            A grade for each match. 0 marks a judged negative. None grades all as 1.
        groups : array-like of shape (n_queries,), default=None
            Queries of the same group are held out together. None keeps together those that share a
            document.
        sample_weight : array-like of shape (n_matches,), default=None
            A weight for each match or judged negative, such as its clicks. Only their ratios count,
            and the weights of repeated lines add up.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, supervision = stack_search(queries, documents, matches, relevance, sample_weight)
        return self.fit(X, cast(Any, supervision), groups)

    def predict(self, X: ArrayLike) -> Labels:
        """Predict each row's class or target from its k nearest training rows.

        A tied vote goes to the nearest, and a target's neighbours weigh 1 / distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            A class, or a number, for each row.
        """
        return self._voters().predict(*self._asked(X))

    @available_if(lambda self: not is_regression(self.scoring))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Matrix:
        """Return each class's share of the votes of each row's k nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The shares, in the order of ``classes_``.
        """
        return self._voters().chances(*self._asked(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of :meth:`predict` or, for a numeric target, its R².

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The true classes or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row.

        Returns
        -------
        float
            1 is perfect.
        """
        kind = RegressorMixin if is_regression(self.scoring) else ClassifierMixin
        return float(kind.score(self, X, y, sample_weight))

    def validate(self) -> None:
        """Raise ValueError for a bad parameter value."""
        check_parameters(self)
        for name in ("methods", "Cs", "scales", "n_neighbors", "ks"):
            values = getattr(self, name)
            listed = isinstance(values, list | tuple | range | np.ndarray)
            if not ((listed and len(values)) or (values is None and name != "ks")):
                raise ValueError(f"{name} must be a list with at least one entry, got {values!r}.")
        for k in self.ks:
            check_count("Each of ks", k)

    def _normalizes(self, metric: Metric) -> bool:
        return bool(self.normalize) or self._chose_cosine

    def _has_steps(self) -> bool:
        return any(split_pipeline(method)[0] is not None for method in self.methods or ())

    def _keeps_scales(self) -> bool:
        return bool(self.methods) and self.param_grid is not None and self.scales is None

    def _given_rows(self, X: ArrayLike) -> Any:
        """Return checked rows or, where a pipeline's steps come first, X as it is."""
        self.__dict__.pop("_steps", None)
        if not self._has_steps():
            return self._check_rows(X)
        self.__dict__.pop("metric_", None)
        return indexable(
            validate_data(self, from_tensor(X), skip_check_array=True, y="no_validation")
        )[0]

    def _search(
        self, methods: list[Any], data: TuningData, groups: ArrayLike | None
    ) -> tuple[SuccessiveHalving, list[Configuration]]:
        """Run the search. Return it, and the configurations that may win."""
        X, supervision, *_ = data
        random = check_random_state(self.random_state)
        width = np.shape(X)[-1] if not self._has_steps() else 0
        embeddings = not methods and self.try_cosine is not False and are_embeddings(X)
        aim = Aim(supervision.kind, data.scoring, supervision.size, width, embeddings)
        kinds = {supervision.kind, *supervision.converts_to}
        learned = families(methods, self.Cs, self.n_neighbors, self.param_grid, aim, kinds)
        mixed = supervision.scalable and not self._has_steps() and has_mixed_columns(X)
        scales = ("mixed",) * mixed + _SCALES if self.scales is None else self.scales
        usual = aim.verifies or supervision.tries_cosine
        cosine = usual if self.try_cosine is None else self.try_cosine
        normalizing = (False, True) if cosine and not self.normalize else (bool(self.normalize),)
        if own := not supervision.scalable:
            scales = [None]
            normalizing = (bool(self.normalize),)
        kept = own or self._keeps_scales()
        for config in configurations_of(learned, () if kept else scales):
            config.learner().validate()
        search = SuccessiveHalving(data, tuning_folds(data, self.cv, groups, random), self.n_jobs)
        first = next((family.steps for family in learned if family.steps is not None), None)
        baseline = first and Pipeline([*first.steps, ("euclidean", Euclidean())])
        plain = configurations_of([Family(Euclidean(), pipeline=baseline)], scales, normalizing)
        search.run_all(plain, timed=False)
        starts = [
            search.best_line(e) for e in plain if not e.failure and e.normalize == normalizing[0]
        ]
        if not starts:
            raise ValueError(f"No candidate could be scored on every fold: {plain[0].failure}")
        every = list(range(len(search.folds)))
        starts.sort(key=lambda line: -round(line.mean(every), 12))
        search.start = starts[0]
        if self.scales is None:
            top = search.start.rating(every)
            close = [line for line in starts if not top.displaces(line.rating(every))]
            del close[2 if supervision.size <= MANY_CASES else 1 :]
            scales = [line.config.family.learner.scale for line in close]
        if supervision.predicts and not methods:
            search.run_all(
                configurations_of([Family(LinearDiscriminant())], scales[:1], normalizing)
            )
        # A named method with a grid also keeps its own `normalize`, unless the tuner is to change
        # it.
        flags = () if own or (kept and not (cosine or self.normalize)) else normalizing
        configs = configurations_of(learned, () if kept else scales, flags)
        if methods:
            search.run_all(configs)
        else:
            search.run_dropping(configs, random)
        if not (self.keep_start or any(config.trials for config in configs)):
            search.run_all(configs := [replace(config) for config in configs[:1]], timed=False)
        return search, search.configs if self.keep_start else configs

    def _choose(self, search: SuccessiveHalving, rivals: list[Configuration]) -> Configuration:
        """Fill in the results, and return the winner."""
        trials = (trial for config in search.configs for trial in config.trials.values())
        failures = [trial.failure for trial in trials if trial.failure]
        if not any(config.trials and not config.failure for config in rivals):
            raise ValueError(f"No candidate could be fitted. {next(iter(failures), 'None suits.')}")
        if failures:
            warn(
                f"{len(failures)} fits failed and were passed over. The first: {failures[0]}",
                FitFailedWarning,
            )
        lines, columns, self.best_index_ = search.results(rivals)
        own = {config: config.settings() for config in search.configs}
        voting = search.data.supervision.predicts
        settings = [own[config] | ({"k": int(self.ks[k])} if voting else {}) for config, k in lines]
        self.cv_results_: dict[str, Any] = {"params": settings}
        for name in dict.fromkeys(name for each in settings for name in each):
            self.cv_results_[f"param_{name}"] = np.fromiter((s.get(name) for s in settings), object)
        self.cv_results_ |= columns
        self.best_params_ = settings[self.best_index_]
        means = columns["mean_test_score"]
        self.best_score_ = float(means[self.best_index_])
        self.baseline_score_ = float(means[lines.index(search.start)])
        log(
            f"Chose {self.best_params_}, which scored {self.best_score_:.4f}; the starting metric "
            f"scored {self.baseline_score_:.4f}"
        )
        return lines[self.best_index_].config

    def _refit(self, winner: Configuration, data: TuningData) -> None:
        X, supervision, _, scoring, *_ = data
        family = winner.family
        best = winner.learner().set_params(verbose=self.verbose)
        steps, X = preprocessed(family.steps, X, supervision, np.arange(supervision.n_rows))
        with collected_warnings() as said:
            self.best_estimator_ = supervision.final_fit(best, X)
        if family.pipeline:
            last = family.pipeline.steps[-1][0], best
            self.best_estimator_ = Pipeline([*getattr(steps, "steps", ()), last])
        for warning in said:
            # Held-out rows, under the user's own scoring, are the better judge of a gain.
            if not isinstance(warning, NoGainWarning):
                warn(str(warning), type(warning))
        self.solution_ = best.solution_
        metric = best.metric_
        self.doubtful_ = supervision.rows_given(best.takes())[best.doubtful_]
        self._chose_cosine = metric.normalize and not self.normalize
        self.__dict__.pop("classes_", None)
        if supervision.names is not None:
            self.classes_ = supervision.names
        # Released pickles hold the supervision under this name.
        self._known = supervision if supervision.predicts else None
        self._rows = (
            X[:0] if self._known is None else metric.transform(contiguous_rows(check_rows(X)))
        )
        tuning = {
            "chosen": self.best_params_,
            "scoring": scoring,
            "score": self.best_score_,
            "start": self.baseline_score_,
            "n_tried": len(self.cv_results_["params"]),
        }
        if self.cv_results_["n_folds"][self.best_index_] > 1:
            tuning["spread"] = self.cv_results_["std_test_score"][self.best_index_]
        given = {name: vars(self)[name] for name in _INPUT if name in vars(self)}
        self._set_metric(
            metric, **metric.provenance | {"supervision": supervision.kind}, tuning=tuning
        )
        if steps is not None:
            # The metric takes what the steps give, and the tuner what they take.
            self._steps = steps
            self.metric_ = replace(self.metric_, feature_names=None)
            self.__dict__.update(given)

    def _voters(self) -> Supervision:
        """Return the labels or the target of the training rows."""
        check_is_fitted(self)
        if self._known is None:
            raise ValueError(
                "This was fitted on constraints or matches, so it has no labels to predict from. "
                "To judge tuples, use PairClassifier(MetricLearnerCV()) or its like."
            )
        return self._known

    def _asked(self, X: ArrayLike) -> tuple[Matrix, Matrix, int]:
        """Return the mapped queries, the rows that they search, and k."""
        queries = self.metric_.transform(contiguous_rows(self._check_rows(X, reset=False)))
        return queries, self._rows, self.best_params_["k"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if is_regression(self.scoring):
            tags.estimator_type = "regressor"
            tags.classifier_tags = None
            tags.regressor_tags = RegressorTags()
        return tags
