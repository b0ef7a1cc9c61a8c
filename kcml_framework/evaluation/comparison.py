"""Comparing methods by their error on held-out rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from kcml_framework.evaluation.baselines import (
    BASELINES,
    method_named,
)
from kcml_framework.evaluation.studies.data import LoadedData
from kcml_framework.evaluation.studies.fold import Protocol, run_fold
from kcml_framework.evaluation.studies.methods import StudyMethod
from kcml_framework.model.constraints import Constraints
from kcml_framework.registry import name_of, run_jobs
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.reading import scoring_for, supervision_for
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.types import CV
from kcml_framework.support.validation import check_rows

# With fewer folds than this, the median time cannot hide the loading of compiled code.
_FOLDS_THAT_HIDE_LOADING = 3


def compare(
    methods: Iterable[Any] | Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike | Constraints | Supervision,
    *,
    k: int = 1,
    scoring: str = "accuracy",
    cv: CV = 5,
    groups: ArrayLike | None = None,
    preprocessor: Any = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    verbose: int = 0,
) -> Any:
    """Cross-validate methods beside Euclidean distance and linear discriminant analysis.

    The row ``euclidean`` is on the features as given, as it is in a :class:`Study`.

    Parameters
    ----------
    methods : list or dict
        Registered names or scikit-learn transformers; a dict names the rows. If one of them reads
        the label -1 as none, those rows are unlabelled for all, and are not scored.
    X : array-like of shape (n_samples, n_features)
        The rows. With a ``preprocessor``, whatever that takes.
    y : array-like of shape (n_samples,), or constraints
        Class labels; a numeric target, with ``scoring="r2"``, which a method of classes is given as
        ten slices; or doublets, triplets or quadruplets, for which there is no discriminant.
    k : int, default=1
        The k of k-NN.
    scoring : {"accuracy", "map_at_r", "r2", "roc_auc", "eer"}, default="accuracy"
        As for :class:`MetricLearnerCV`. The error is 1 less the score, or the equal error rate.
    cv : int or splitter, default=5
        A number of folds, or any scikit-learn splitter. Given a number, equal rows are held out
        together.
    groups : array-like of shape (n_samples,), default=None
        Rows of the same group are held out together.
    preprocessor : transformer, default=None
        Fitted on each training part before the method, such as an imputer or PCA. It gets X as
        it was given, with its column names, text or sparsity.
    n_jobs : int, default=None
        Fits to run at once, through joblib.
    random_state : int, default=0
        Seeds the folds.
    verbose : int, default=0
        1 prints each method's error, and shows a bar on a terminal.

    Returns
    -------
    pandas.DataFrame
        A row for each method. ``error`` is over the cases of all folds, ``fold_errors`` has each
        fold's, and ``error_std`` is their standard deviation. ``fit_seconds`` is the median.
        ``converged`` says whether every fit did, and ``gap`` is the largest proven gap. Both are
        those of the learners inside a pipeline or a search, and ``converged`` is None if there is
        none. A method that raised has its message in ``failure`` and no error; ``warning`` is its
        first warning. For a tuner or a search, ``chosen`` says what won in how many folds.
    """
    import pandas as pd

    check_count("k", k)
    check_choice("scoring", scoring, SCORINGS)
    rows = check_rows(X) if preprocessor is None else indexable(from_tensor(X))[0]
    chosen = _named(methods)
    scoring = scoring_for(y, scoring)
    supervision = supervision_for(list(chosen.values()), y, rows, scoring)
    folds = supervision.folds(cv, rows, groups, random_state, scoring)
    named = BASELINES | chosen
    if not supervision.predicts:
        del named["lda"]
    data = LoadedData(rows, supervision, scoring, folds, None, preprocessor, "", [])
    protocol = Protocol(None, k, None, 0, warm_up=len(folds) < _FOLDS_THAT_HIDE_LOADING)
    jobs = [
        (data, fold, StudyMethod(each, None), protocol) for each in named.values() for fold in folds
    ]
    summaries = {}
    with verbosity(verbose):
        results = run_jobs("Comparing methods", run_fold, list(enumerate(jobs)), n_jobs)
        for name in named:
            summaries[name] = _summarise([next(results)[1] for _ in folds])
            log(f"{name}: error {summaries[name]['error']:.2%} {summaries[name]['failure']}")
        list(results)
    return pd.DataFrame.from_dict(summaries, orient="index").rename_axis("method")


def _named(methods: Any) -> dict[str, Any]:
    if isinstance(methods, str) or hasattr(methods, "fit"):
        methods = [methods]
    if isinstance(methods, Mapping):
        pairs = [(str(name), method_named(method)) for name, method in methods.items()]
    else:
        # The baselines are there in any case.
        found = [method_named(m) for m in methods if not (isinstance(m, str) and m in BASELINES)]
        pairs = [(name_of("method", method), method) for method in found]
    named = {}
    for name, method in pairs:
        names = (f"{name} ({copy})" if copy > 1 else name for copy in range(1, len(pairs) + 2))
        named[next(free for free in names if free not in named and free not in BASELINES)] = method
    return named


def _summarise(results: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a method's line of the table, from the results of its folds."""
    errors, weights, seconds, gaps = (
        np.array([each.get(name) for each in results], np.float64)
        for name in ("error", "weight", "fit_seconds", "gap")
    )
    converged = {each.get("converged", False) for each in results}
    winners = Counter(_winner(each["chosen"]) for each in results if each.get("chosen"))
    chosen = (f"{name} ({count} of {len(results)})" for name, count in winners.most_common())
    return {
        "error": float(np.average(errors, weights=weights)),
        "error_std": float(np.std(errors, ddof=1)) if len(errors) > 1 else np.nan,
        "fit_seconds": float(np.median(seconds)),
        "converged": None if converged - {True} == {None} else all(converged),
        "gap": float(np.max(gaps)),
        "fold_errors": errors.tolist(),
        "warning": next((each["warning"] for each in results if each["warning"]), ""),
        "failure": next((each["failure"] for each in results if "failure" in each), ""),
        "chosen": ", ".join(chosen),
    }


def _winner(settings: dict[str, Any]) -> str:
    return str(settings.get("method") or " ".join(f"{k}={v}" for k, v in settings.items()))
