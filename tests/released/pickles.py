"""The fitted estimators that a release pickles, and everything that a user can get from one."""

import inspect
from contextlib import suppress

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import kcml_framework
import kcml_plugins.methods
from kcml_framework import (
    MetricClassifier,
    MetricLearner,
    MetricLearnerCV,
    MetricRegressor,
    PairClassifier,
    TableEncoder,
    TripletClassifier,
)
from kcml_plugins import metric_learn
from kcml_plugins.bounds import PercentileBounds
from kcml_plugins.losses import HuberHinge
from kcml_plugins.methods import ITML, LMNN, SEAML, TripletSVM
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius, Pull
from kcml_plugins.solvers import Factored

N_TRAIN, N_NEW = 30, 5
_SOLUTION = ("M", "bias", "dual", "objective", "gap", "converged", "solver", "n_iter")
_CALLS = ("transform", "transform_queries", "transform_documents", "predict", "predict_proba")
_PREDICTOR_CALLS = ("predict_interval", "novelty", "kneighbors")


def labelled_rows(n_features):
    """Three classes, in columns of unlike sizes and away from the origin."""
    y = np.arange(N_TRAIN + N_NEW) % 3
    X = np.random.RandomState(0).randn(len(y), n_features)
    X[:, :3] += 3 * np.eye(3, min(n_features, 3))[y]
    return np.round((X + 1) * np.geomspace(1, 20, n_features), 2), y


def raw_table():
    """The rows of ``labelled_rows(4)`` beside an ID, a category, a date, a name and some gaps."""
    X, y = labelled_rows(4)
    random, table = np.random.RandomState(1), pd.DataFrame(X, columns=list("abcd"))
    table.insert(0, "id", [f"s{row}" for row in table.index])
    table["colour"] = random.choice(["red", "green", "blue"], len(y))
    table["day"] = random.choice(["2020-01-31", "2020-09-15", "2021-06-01"], len(y))
    table["name"] = [f"{['ash', 'elm', 'oak'][label]} tree {row}" for row, label in enumerate(y)]
    table.loc[[3, N_TRAIN], "b"] = np.nan
    table.loc[[7, N_TRAIN + 1], "colour"] = np.nan
    return table


def fits():
    """Return each case's unfitted estimator, and the function that fits one like it."""
    X, y = (each[:N_TRAIN] for each in labelled_rows(4))
    pairs = np.column_stack(np.triu_indices(15, 1))
    similar = y[pairs[:, 0]] == y[pairs[:, 1]]
    triplets = np.arange(27)[:, None] + [0, 3, 1]
    wide = labelled_rows(10)[0][:9]

    def on(*arguments):
        return lambda estimator: estimator.fit(*arguments)

    special = {
        "MLKR": on(X, X[:, 0]),
        "MultiInstanceMetric": on(list(X[:, None]), pairs, similar),
        "MultiTaskMetric": on(X, y, np.arange(N_TRAIN) // 15),
        "SearchAdapter": on(X, X + np.roll(X, 1, axis=1)),
    }
    methods = kcml_plugins.methods
    cases = {n: (getattr(methods, n)(), special.get(n, on(X, y))) for n in methods.__all__}
    parts = (Frobenius() + Pull(weight=0.1), HuberHinge(), NearestDoublets(1, 2))
    cases |= {
        "composed": (MetricLearner(*parts, solver=Factored()), on(X, y)),
        "bounded": (ITML(bounds=PercentileBounds()), on(X, y)),
        "normalized": (TripletSVM(normalize=True), on(X, y)),
        "named": (LMNN(n_components=2), on(pd.DataFrame(X, columns=list("abcd")), y)),
        "wide": (ITML(), on(wide, y[:9])),
        "Euclidean": (kcml_framework.Euclidean(), on(X, y)),
        "LinearDiscriminant": (kcml_framework.LinearDiscriminant(), on(X, y)),
        "tuned": (MetricLearnerCV(), on(X, np.array(["ash", "elm", "oak"])[y])),
        "tuned_named": (MetricLearnerCV([TripletSVM()], cv=3, normalize=True), on(X, y)),
        "pairs": (PairClassifier(), on(X[pairs], similar)),
        "pairs_by_change": (PairClassifier(SEAML()), on(X[pairs], np.where(similar, 1, -1))),
        "triplets": (TripletClassifier(), on(X[triplets])),
        "pipeline": (make_pipeline(TripletSVM()), on(X, y)),
    }
    quadruplets, signs = X[triplets[:, [0, 1, 0, 2]]], np.where(similar, 1, -1)
    cases |= {
        "warm": (TripletSVM(warm_start=True), on(X, y)),
        "diagonal": (TripletSVM(structure="diagonal"), on(X, y)),
        "low_rank": (TripletSVM(structure="low_rank", n_components=2), on(X, y)),
        "in_span": (LMNN(), on(np.column_stack([X, X[:, 0] + X[:, 1]]), y)),
        "query_side": (methods.SearchAdapter(side="query"), special["SearchAdapter"]),
        "pairs_raw": (PairClassifier("doublet_svm", decision="raw"), on(X[pairs], similar)),
        "quadruplets": (kcml_framework.QuadrupletClassifier(), on(quadruplets)),
        "tuned_target": (MetricLearnerCV(scoring="r2"), special["MLKR"]),
        "tuned_pairs": (PairClassifier(MetricLearnerCV()), on(X[pairs], similar)),
        "tuned_search": (MetricLearnerCV(scoring="ndcg"), special["SearchAdapter"]),
    }
    special = dict.fromkeys(["ITML", "MMC", "SDML"], on(X[pairs], signs))
    special |= {"LSML": on(quadruplets), "SCML": on(X[triplets]), "MLKR": on(X, X[:, 0])}
    settings = {"balance_param": 1e-6, "n_chunks": 10, "n_constraints": 50, "random_state": 0}
    for name in metric_learn.__all__:
        if hasattr(kind := getattr(metric_learn, name), "fit"):
            own = {key: settings[key] for key in settings if key in kind().get_params()}
            cases[f"metric_learn.{name}"] = (kind(**own), special.get(name, on(X, y)))
    cases["metric_learn.preprocessor"] = (metric_learn.ITML(preprocessor=X), on(pairs, signs))

    table, names = raw_table()[:N_TRAIN], np.array(["ash", "elm", "oak"])[y]
    weights, amounts = 1.0 + np.arange(N_TRAIN) % 4, np.exp(X[:, 0])
    texts = TableEncoder(text=["name"])
    saved = MetricClassifier().fit(X, y).metric_
    # Over 3,000 rows, so that the kernel vote has cells.
    many = np.round(np.random.RandomState(2).randn(3100, 2) * [2, 30], 2)
    return cases | {
        "reduced": (MetricLearner(reducer="top_share", C=100.0), on(X, y)),
        "tuned_grid": (MetricLearnerCV([LMNN()], param_grid={"n_neighbors": [1, 2]}), on(X, y)),
        "encoder": (TableEncoder(), on(table)),
        "encoder_bent": (TableEncoder(bend=True, mark_gaps=True, text=["name"]), on(table)),
        "classifier": (MetricClassifier(), on(X, y)),
        "classifier_table": (MetricClassifier(encoder=texts), on(table, names)),
        "classifier_weighted": (
            MetricClassifier(class_weight={"ash": 5}),
            on(table, names, weights),
        ),
        "classifier_balanced": (MetricClassifier(class_weight="balanced"), on(X[:25], y[:25])),
        "classifier_neighbors": (MetricClassifier("lmnn", vote="neighbors"), on(X, y)),
        "classifier_given": (MetricClassifier(saved), on(X[:24], y[:24])),
        "regressor": (MetricRegressor(), on(X, X[:, 0] + X[:, 1])),
        "regressor_logged": (MetricRegressor(log_target=True), on(table, amounts, weights)),
        "regressor_neighbors": (MetricRegressor(vote="neighbors"), on(X, X[:, 0])),
        "regressor_cells": (MetricRegressor("rca"), on(many, np.sin(many[:, 0]))),
    }


def uses(estimator):
    """Return, as JSON values, the fitted attributes and the result of each call that it takes."""
    rows = labelled_rows(estimator.n_features_in_)[0][N_TRAIN:]
    found = {}
    for name in dir(estimator):
        if name.endswith("_") and name[0] != "_" and hasattr(estimator, name):
            found |= _plain(name, getattr(estimator, name))
    tuples = {width: rows[(np.arange(5)[:, None] + range(width)) % 5] for width in (2, 3, 4)}
    calls = [(name, "rows", rows) for name in _CALLS]
    calls += [("pair_distance", "pairs", tuples[2])]
    for name in ("predict", "predict_proba", "decision_function"):
        calls += [(name, f"{width}-tuples", points) for width, points in tuples.items()]
    if hasattr(estimator, "notes_"):
        named = hasattr(estimator, "feature_names_in_")
        table = raw_table()[N_TRAIN:] if named else rows
        calls = [(name, "table", table) for name in (*_CALLS, *_PREDICTOR_CALLS)]
    elif hasattr(estimator, "feature_names_in_"):
        calls[0] = ("transform", "rows", pd.DataFrame(rows, columns=estimator.feature_names_in_))
    for name, given, argument in calls:
        method = getattr(estimator, name, None)
        if method and "bags" not in inspect.signature(method).parameters:
            with suppress(Exception):  # It takes the other shape of input.
                found |= _plain(f"{name}({given})", method(argument))
    return found


def _plain(name, value):
    if isinstance(value, kcml_framework.Solution):
        value = {field: getattr(value, field) for field in _SOLUTION}
    elif isinstance(value, kcml_framework.Metric):
        value = {"M": value.get_mahalanobis_matrix(), "method": value.provenance.get("method")}
    elif hasattr(value, "solution_"):
        value = {"solution_": value.solution_, "metric_": value.metric_}
    elif isinstance(value, pd.DataFrame):
        value = {column: np.array(cells.dropna().tolist()) for column, cells in value.items()}
    if isinstance(value, dict):
        parts = (_plain(f"{name}.{key}", item) for key, item in value.items())
        return {key: item for part in parts for key, item in part.items()}
    array, most = np.asarray(value), 2000 if name == "transform(table)" else 200
    return {name: array.tolist()} if array.dtype.kind in "biufU" and array.size < most else {}
