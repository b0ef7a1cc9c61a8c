"""The learners are ordinary scikit-learn estimators."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from cases import EVERY_METHOD, blobs
from kcml_framework import MetricLearner, MetricLearnerCV
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.losses import HuberHinge
from kcml_plugins.methods import RCA, TripletSVM

X, y = blobs()
SMALL_SEARCH = MetricLearnerCV(["triplet_svm"], Cs=[1.0], scales=["global"], ks=[3], cv=2)


# The checks' data is separable or pure noise, and has tiny classes; the learners rightly say so.
QUIET = pytest.mark.filterwarnings(
    "ignore:The constraints are separable",
    "ignore:The fit ended at M = 0",
    "ignore::kcml_framework.SmallClassWarning",
)


@QUIET
@parametrize_with_checks([MetricLearner(), RCA(), SMALL_SEARCH])
def test_estimator_checks_of_each_base(estimator, check):
    check(estimator)


@QUIET
@pytest.mark.exhaustive
@parametrize_with_checks([method() for method in EVERY_METHOD.values()])
def test_estimator_checks_of_each_method(estimator, check):
    check(estimator)


def test_a_pipeline_beats_euclidean_distance_on_noisy_columns(method):
    random, labels = np.random.RandomState(0), np.arange(90) % 2
    rows = random.randn(90, 3)
    # The classes differ only in the small difference of two columns.
    rows[:, 1] = rows[:, 0] + 0.1 * random.randn(90) + 0.35 * labels
    knn = KNeighborsClassifier(3)
    # Near the identity, SDML sees only directions of large variance.
    # So does SEAML at its default C, from so few rows.
    settings = {"SDML": {"prior": "covariance"}, "SEAML": {"C": 1.0}}
    learner = method(**settings.get(method.__name__, {}))
    learned = cross_val_score(make_pipeline(learner, knn), rows, labels, cv=3).mean()
    assert learned > cross_val_score(knn, rows, labels, cv=3).mean()


def test_grid_search_reaches_the_parameters_of_a_part():
    loss = HuberHinge()
    pipeline = make_pipeline(MetricLearner(loss=loss), KNeighborsClassifier(3))
    grid = {"metriclearner__loss__delta": [0.123], "metriclearner__C": [0.1, 10.0]}
    found = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_estimator_[0]
    direct = MetricLearner(loss=HuberHinge(delta=0.123), C=found.C).fit(X, y)
    np.testing.assert_array_equal(found.components_, direct.components_)
    assert not np.allclose(found.components_, direct.set_params(loss=loss).fit(X, y).components_)
    assert loss.delta == HuberHinge().delta


def test_pandas_output_keeps_the_index_and_names_the_columns(method):
    frame = pd.DataFrame(X, index=np.arange(30) * 3, columns=list("abcd"))
    fitted = method(n_components=2).set_output(transform="pandas").fit(frame, y)
    mapped, prefix = fitted.transform(frame), method.__name__.lower()
    assert list(mapped.columns) == [f"{prefix}0", f"{prefix}1"]
    assert mapped.index.equals(frame.index)
    expected = X @ fitted.components_.T
    if fitted.normalize:
        expected = unit_rows(expected - fitted.components_ @ fitted.metric_.centre)
    np.testing.assert_allclose(mapped, expected)
    assert fitted.metric_.feature_names == ("a", "b", "c", "d")


def test_a_fit_is_silent_but_logs(method, capsys, caplog):
    with caplog.at_level(logging.INFO, "kcml"):
        method().fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert "Mined" in caplog.messages[0]
    assert "Finished" in caplog.messages[-1]


@pytest.mark.parametrize("verbose", [True, 1, 2])
def test_verbose_prints_stages_and_then_iterations_without_bars_in_a_pipe(verbose, capsys):
    TripletSVM(verbose=verbose).fit(X, y)
    out, err = capsys.readouterr()
    assert not out
    assert "Mined <120 Triplets>" in err
    assert ("iteration" in err) == (verbose == 2)
    assert all(line.startswith("[kcml] ") for line in err.splitlines())
