"""Comparing methods by cross-validated k-NN error."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array

from kcml_framework.evaluation.baselines import Euclidean, LinearDiscriminant
from kcml_framework.evaluation.folds import Fold, held_out_accuracy, make_folds, run_jobs
from kcml_framework.learning.validation import check_classes, check_labels, check_rows
from kcml_framework.registry import name_of, resolve
from kcml_framework.support.arrays import Indices, Matrix
from kcml_framework.support.checks import check_count
from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.warning import collected_warnings

#: The rows that every comparison starts with.
BASELINES = ("euclidean", "euclidean (standardised)", "lda")
# With fewer folds than this, the median time cannot hide the loading of compiled code.
_FOLDS_THAT_HIDE_LOADING = 3
_WARM_UP_ROWS = 100


class _Outcome(NamedTuple):
    error: float = np.nan
    seconds: float = np.nan
    converged: bool = False
    gap: float = np.nan
    warning: str = ""
    failure: str = ""


def compare(
    methods: Iterable[Any] | Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike,
    *,
    k: int = 1,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    preprocessor: Any = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    verbose: int = 0,
) -> Any:
    """Cross-validate methods beside Euclidean distance and linear discriminant analysis.

    Parameters
    ----------
    methods : list or dict
        Registered names or scikit-learn transformers; a dict names the rows.
    k : int
        The k of k-NN.
    cv, groups
        A number of folds, or any scikit-learn splitter; with ``groups``, folds hold whole groups.
    preprocessor : transformer, optional
        Fitted on each training part before the method, such as an imputer or PCA.
    n_jobs : int, optional
        Fits to run at once, through joblib.

    Returns
    -------
    pandas.DataFrame
        A row for each method. ``error`` is the mean share misclassified, ``error_std`` its standard
        deviation over the folds, and ``fold_errors`` each fold's. ``fit_seconds`` is the median.
        ``converged`` says whether every fit did, and ``gap`` is the largest proven gap. A method
        that raised has its message in ``failure`` and no error; ``warning`` is its first warning.
    """
    import pandas as pd

    check_count("k", k)
    rows = check_rows(X) if preprocessor is None else check_array(X, ensure_all_finite=False)
    classes, labels = check_labels(y, len(rows))
    check_classes(classes, labels)
    folds = make_folds(cv, rows, labels, groups, random_state)
    baselines = (Euclidean(scale=None), Euclidean(scale="standard"), LinearDiscriminant())
    named = dict(zip(BASELINES, baselines, strict=True)) | _named(methods)
    warm_up = len(folds) < _FOLDS_THAT_HIDE_LOADING
    jobs = [
        (method, preprocessor, rows, labels, fold, k, warm_up)
        for method in named.values()
        for fold in folds
    ]
    summaries = {}
    with verbosity(verbose):
        outcomes = run_jobs("Comparing methods", _try_method, jobs, n_jobs)
        for name in named:
            summaries[name] = _summarise([next(outcomes) for _ in folds])
            log(f"{name}: error {summaries[name]['error']:.2%} {summaries[name]['failure']}")
        list(outcomes)
    return pd.DataFrame.from_dict(summaries, orient="index").rename_axis("method")


def _named(methods: Any) -> dict[str, Any]:
    if isinstance(methods, str) or hasattr(methods, "fit"):
        methods = [methods]
    if isinstance(methods, Mapping):
        pairs = [(str(name), resolve("method", method)) for name, method in methods.items()]
    else:
        found = [resolve("method", method) for method in methods]
        pairs = [(name_of("method", method), method) for method in found]
    named: dict[str, Any] = {}
    for name, method in pairs:
        names = (f"{name} ({copy})" if copy > 1 else name for copy in range(1, len(pairs) + 2))
        named[next(free for free in names if free not in named and free not in BASELINES)] = method
    return named


def _try_method(
    method: Any, preprocessor: Any, X: Matrix, y: Indices, fold: Fold, k: int, warm_up: bool
) -> _Outcome:
    with collected_warnings() as caught:
        try:
            if preprocessor is not None:
                X = np.asarray(clone(preprocessor).fit(X[fold.train], y[fold.train]).transform(X))
            if warm_up:
                few = fold.train[:: -(-len(fold.train) // _WARM_UP_ROWS)]
                with suppress(Exception):
                    clone(method).fit(X[few, : _WARM_UP_ROWS // 10], y[few])
                caught.clear()
            started = time.perf_counter()
            fitted = clone(method).fit(X[fold.train], y[fold.train])
            seconds = time.perf_counter() - started
            accuracy = held_out_accuracy(check_rows(fitted.transform(X)), y, fold, [k])[0]
        except Exception as error:  # One method's failure must not lose the others' results.
            return _Outcome(failure=f"{type(error).__name__}: {error}")
    solution = getattr(fitted, "solution_", None)
    gap = getattr(solution, "gap", None)
    return _Outcome(
        1 - accuracy,
        seconds,
        getattr(solution, "converged", True),
        np.nan if gap is None else gap,
        str(caught[0]) if caught else "",
    )


def _summarise(outcomes: list[_Outcome]) -> dict[str, Any]:
    errors, seconds, converged, gaps, notes, failures = zip(*outcomes, strict=True)
    return {
        "error": float(np.mean(errors)),
        "error_std": float(np.std(errors, ddof=1)) if len(errors) > 1 else np.nan,
        "fit_seconds": float(np.median(seconds)),
        "converged": all(converged),
        "gap": float(np.max(gaps)),
        "fold_errors": [float(error) for error in errors],
        "warning": next(filter(None, notes), ""),
        "failure": next(filter(None, failures), ""),
    }
