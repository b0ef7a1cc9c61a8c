"""Check that a change of the code changes no result: record before it, and compare after it.

    python benchmarks/same_numbers.py record FILE
    python benchmarks/same_numbers.py compare FILE

The fits cover every method, structure, supervision and backend, and the comparison is bit for bit,
so run both on one machine. They need the gpu and cluster extras.
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dask.distributed import Client
from sklearn.base import clone

import kcml_framework as kcml
from kcml_framework import registered
from kcml_framework.supervision.classes import draw_pairs
from kcml_plugins import methods, metric_learn


def rows(n_rows: int, n_features: int) -> tuple[Any, Any]:
    """Return three classes that overlap, in columns of unlike sizes."""
    y = np.arange(n_rows) % 3
    X = np.random.RandomState(0).randn(n_rows, n_features)
    X[:, :3] += 1.5 * np.eye(3)[y]
    return (X + 1) * np.geomspace(1, 20, n_features), y


def fit(learner: Any, X: Any, y: Any) -> Any:
    """Fit a learner to the kind of supervision that it takes, made from these classes."""
    if isinstance(learner, methods.SearchAdapter):
        return learner.fit(X, X + np.roll(X, 1, axis=1))
    if isinstance(learner, methods.MultiTaskMetric):
        return learner.fit(X, y, np.arange(len(y)) % 2)
    if isinstance(learner, methods.MultiInstanceMetric):
        pairs = draw_pairs(y[::2], 60, np.random.RandomState(0))
        return learner.fit(np.split(X, len(X) // 2), pairs.indices, pairs.similar)
    return learner.fit(X, X[:, 0] + y if type(learner).__name__ == "MLKR" else y)


def cases() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield each case's name, and the function that fits it."""
    (X, y), wide, long = rows(90, 6), rows(24, 40), rows(4500, 8)
    dependent = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(len(X))]), y
    shapes = {
        "full": {},
        "diagonal": {"structure": "diagonal"},
        "low rank": {"structure": "low_rank", "n_components": 2},
        "reduced": {"n_components": 2},
        "normalized": {"normalize": True, "scale": "standard"},
        "as given": {"scale": None},
        "torch": {"device": "cpu"},
    }
    pairs = draw_pairs(y, 200, np.random.RandomState(0))
    learners = [getattr(methods, name)() for name in methods.__all__]
    for learner in (*learners, kcml.Euclidean(), kcml.LinearDiscriminant()):
        for name, settings in shapes.items():
            if settings.keys() <= learner.get_params().keys():
                changed = clone(learner).set_params(**settings)
                yield f"{learner!r}, {name}", partial(fit, changed, X, y)
        yield f"{learner!r}, wide", partial(fit, clone(learner), *wide)
        yield f"{learner!r}, dependent", partial(fit, clone(learner), *dependent)
        yield f"{learner!r}, pairs", partial(clone(learner).fit_constraints, X, pairs)
    for solver in registered("solver"):
        for psd in ("constrain", "project"):
            learner = kcml.MetricLearner(solver=solver, psd=psd)
            yield repr(learner), partial(fit, learner, X, y)
    for regularizer in registered("regularizer"):
        for name in ("full", "diagonal", "low rank"):
            learner = kcml.MetricLearner(regularizer, "squared_hinge", **shapes[name])
            yield repr(learner), partial(fit, learner, X, y)
    searches = [methods.SearchAdapter(side="query"), methods.SearchAdapter(4)]
    for learner in (methods.TripletSVM(), methods.LMNN(), methods.NCA(tol=0.01), *searches):
        for device in (None, "cpu", "dask"):
            changed = clone(learner).set_params(device=device)
            yield f"{changed!r}, long", partial(fit, changed, *long)
    for scoring in ("accuracy", "map_at_r", "eer", "r2"):
        labels = X[:, 0] + y if scoring == "r2" else y
        yield f"tuned by {scoring}", partial(kcml.MetricLearnerCV(scoring=scoring).fit, X, labels)
        yield f"compared by {scoring}", partial(kcml.compare, ["rca"], X, labels, scoring=scoring)
    yield "tuned, long", partial(kcml.MetricLearnerCV().fit, *rows(5400, 4))
    partly = np.where(np.arange(len(y)) < 30, -1, y)
    yield "tuned, partial", partial(kcml.MetricLearnerCV(unlabelled=-1).fit, X, partly)
    yield "tuned, pairs", partial(kcml.MetricLearnerCV().fit_constraints, X, pairs)
    yield "tuned, search", partial(kcml.MetricLearnerCV().fit_search, X, X + np.roll(X, 1, axis=1))
    for decision in ("projected", "raw"):
        classifier = kcml.PairClassifier("doublet_svm", decision=decision)
        yield repr(classifier), partial(classifier.fit, X[pairs.indices], pairs.similar)
    for name in ("LMNN", "NCA", "ITML_Supervised", "LSML_Supervised", "SCML_Supervised"):
        learner = getattr(metric_learn, name)(random_state=0)
        yield f"metric_learn.{name}", partial(learner.fit, X, y)


def numbers(run: Callable[[], Any]) -> dict[str, Any]:
    """Return what a fit gave: its map, objective, scores and kinds of warning; or its error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fitted = run()
        except ValueError as error:
            return {"error": type(error).__name__}
    if hasattr(fitted, "fold_errors"):
        return {"errors": list(fitted.fold_errors)}
    found = {"L": fitted.components_.tolist(), "said": [each.category.__name__ for each in caught]}
    if solution := getattr(fitted, "solution_", None):
        found["solution"] = [solution.objective, solution.gap, solution.n_iter, solution.solvers]
    if hasattr(fitted, "cv_results_"):
        found["scores"] = fitted.cv_results_["mean_test_score"].tolist()
    if metric := getattr(fitted, "metric_", None):
        found["metric"] = [repr(metric.decision), metric.centre.tolist(), metric.side]
    return found


def main() -> None:
    action, path = sys.argv[1:]
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        found = {name: json.dumps(numbers(run)) for name, run in cases()}
    if action == "record":
        Path(path).write_text(json.dumps(found))
    recorded = json.loads(Path(path).read_text())
    changed = [name for name in recorded if found.get(name) != recorded[name]]
    refused = sum("error" in json.loads(each) for each in found.values())
    print(
        f"{len(found)} cases, {refused} of them refused; {len(changed)} differ", *changed, sep="\n"
    )
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
