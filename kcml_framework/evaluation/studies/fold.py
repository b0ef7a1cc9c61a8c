"""One method on one fold: preprocessing and tuning inside the training part, and then the score."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import _safe_indexing

from kcml_framework.evaluation.grids import grid_points, with_settings
from kcml_framework.evaluation.studies.data import LoadedData
from kcml_framework.evaluation.studies.methods import StudyMethod
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.learning.learner import Learner
from kcml_framework.model.solution import Solution
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.held_out import (
    SplitFit,
    fit_split,
    preprocessed,
    split_pipeline,
    transformed,
)
from kcml_framework.support.arrays import evenly_spaced
from kcml_framework.support.messages import collected_warnings, warn
from kcml_framework.support.objects import as_json, estimators_in
from kcml_framework.support.progress import without_bars
from kcml_framework.support.types import CV, Labels, Matrix
from kcml_framework.support.validation import check_rows

Scorer = Callable[..., float]

# Enough to need the compiled code.
_WARM_UP_ROWS = 1000
_WARM_UP_COLUMNS = 30


class Protocol(NamedTuple):
    """How every fold of a study is tuned and scored."""

    scorer: Scorer | None
    k: int
    inner_cv: CV
    random_state: int
    #: Whether a small fit comes first, so that loading compiled code is not timed.
    warm_up: bool = False


def run_fold(
    place: int, job: tuple[LoadedData, Fold, StudyMethod, Protocol]
) -> tuple[int, dict[str, Any]]:
    """Return the place, and the fold's result as plain JSON values.

    It is ``whole`` if no fit in it failed. What failed, as for a missing module, may work later.
    """
    with collected_warnings() as caught, without_bars():
        try:
            result = _result(*job)
        except Exception as error:  # One method's failure must not lose the others' results.
            result = {"failure": f"{type(error).__name__}: {error}"}
    failed = "failure" in result or any(isinstance(each, FitFailedWarning) for each in caught)
    return place, as_json(
        result | {"warning": str(caught[0]) if caught else "", "whole": not failed}
    )


def _result(
    data: LoadedData, fold: Fold, method: StudyMethod, protocol: Protocol
) -> dict[str, Any]:
    supervision = data.supervision
    train = fold.train
    steps, X = preprocessed(data.preprocessor, data.X, supervision, train)
    if protocol.warm_up:
        few = evenly_spaced(train, _WARM_UP_ROWS)
        with suppress(Exception), collected_warnings():
            supervision.among(few).fit(clone(method.estimator), X[few, :_WARM_UP_COLUMNS])
    started = time.perf_counter()
    chosen = {}
    if method.grid is not None:
        groups = None if data.groups is None else data.groups[train[train < len(data.groups)]]
        known = supervision.among(train)
        part = data._replace(X=_safe_indexing(X, train), supervision=known, groups=groups)
        chosen = _tuned(part, method, protocol)
    tuning_seconds = time.perf_counter() - started
    fitted = fit_split(with_settings(method.estimator, chosen), X, supervision, train)
    rating = _score(fitted._replace(steps=[steps, *fitted.steps]), data, fold, protocol)
    if not np.isfinite(rating.value):
        raise ValueError(f"The score is {rating.value}.")
    cases = rating.cases
    error = 1 - rating.value
    spread = cases.std() / np.sqrt(len(cases)) if isinstance(cases, np.ndarray) else np.nan
    if protocol.scorer is None and data.scoring == "accuracy":
        count = len(fold.test) if supervision.predicts else supervision.n_tested(fold)
        spread = np.fmax(spread, np.sqrt(max(error * (1 - error), 0.0) / count))
    converged, gap = _proof_of(fitted.steps)
    searches = (each for each in estimators_in(fitted.steps) if hasattr(each, "best_params_"))
    chosen = chosen or next((each.best_params_ for each in searches), {})
    return {
        "error": error,
        "standard_error": spread,
        "gap": gap,
        "fit_seconds": fitted.seconds,
        "weight": supervision.tested_weight(fold),
        "tuning_seconds": tuning_seconds,
        "chosen": chosen,
        "converged": converged,
    }


def _proof_of(fitted: object) -> tuple[bool | None, float]:
    """Return whether all learners inside an estimator converged, or None, and their largest gap."""
    found = (getattr(each, "solution_", None) for each in estimators_in(fitted))
    solutions = [each for each in found if isinstance(each, Solution)]
    if not solutions:
        return None, np.nan
    gaps = [np.nan if each.gap is None else each.gap for each in solutions]
    return all(each.converged for each in solutions), float(np.max(gaps))


def _score(fitted: SplitFit, data: LoadedData, fold: Fold, protocol: Protocol) -> Rating:
    supervision = data.supervision
    mapped = fitted.mapped
    if protocol.scorer is None:
        return supervision.scores(mapped, fold, [protocol.k], data.scoring)[0]
    model = FittedMethod(
        fitted.steps, supervision.among(fold.train), mapped[fold.train], protocol.k
    )
    truth = supervision.among(fold.test).as_given()
    weights = supervision.weights_of(fold.test)
    named = {} if weights is None else {"sample_weight": weights}
    score = protocol.scorer(model, _safe_indexing(data.X, fold.test), truth, **named)
    return Rating(float(score), 1.0)


def _tuned(data: LoadedData, method: StudyMethod, protocol: Protocol) -> dict[str, Any]:
    """Return the grid's best point on inner folds of these training rows."""
    estimator, grid = method
    scorer, k, cv, seed, _ = protocol
    if scorer is None and isinstance(split_pipeline(estimator)[1], Learner):
        tuner = MetricLearnerCV(
            [estimator],
            param_grid=grid,
            keep_start=False,
            try_cosine=False,
            ks=[k],
            scoring=data.scoring,
            cv=cv,
            random_state=seed,
            warm_max_iter=None,
        )
        return tuner._best_point(data.X, data.supervision, data.groups)
    folds = data.supervision.folds(cv, data.X, data.groups, seed, data.scoring)

    def score(point: dict[str, Any], fold: Fold) -> float:
        fitted = fit_split(with_settings(estimator, point), data.X, data.supervision, fold.train)
        return _score(fitted, data, fold, protocol).value

    scored = []
    failures = []
    for point in grid_points(grid):
        try:
            with collected_warnings():
                scored.append((float(np.mean([score(point, fold) for fold in folds])), point))
        except ValueError as error:
            failures.append(error)
    if not scored:
        raise failures[0]
    if failures:
        warn(
            f"{len(failures)} of the grid's points failed. The first: {failures[0]}",
            FitFailedWarning,
        )
    return max(scored, key=lambda each: each[0])[1]


@dataclass(eq=False, repr=False)
class FittedMethod(BaseEstimator):
    """What a callable scoring is given: the fitted steps, and then k-NN on the training rows."""

    steps: list[Any]
    supervision: Supervision
    rows: Matrix
    k: int

    @property
    def classes_(self) -> Labels | None:
        """The classes, or None for a numeric target."""
        return self.supervision.names

    def transform(self, X: Any) -> Matrix:
        """Map rows through every step."""
        for step in self.steps:
            X = X if step is None else transformed(step, X)
        return check_rows(X)

    def predict(self, X: Any) -> Labels:
        """Predict each row from its k nearest training rows."""
        return self.supervision.predict(self.transform(X), self.rows, self.k)

    def predict_proba(self, X: Any) -> Matrix:
        """Return each class's share of those rows."""
        return self.supervision.chances(self.transform(X), self.rows, self.k)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes_ is None else "classifier"
        return tags
