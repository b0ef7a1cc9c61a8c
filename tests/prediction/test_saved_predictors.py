"""A predictor that is saved and loaded predicts as it did."""

import numpy as np
import pandas as pd
import pytest

from kcml_framework import (
    Metric,
    MetricClassifier,
    MetricRegressor,
    ReadOptions,
    fit_table,
    predict_table,
)
from kcml_plugins.methods import RCA

random = np.random.RandomState(0)
TABLE = pd.DataFrame(random.randn(260, 3), columns=list("abc"))
TABLE["kind"] = np.where(TABLE.a + random.randn(260) > 1, "rare", "usual")
TABLE["w"] = 1 + 5.0 * (TABLE.b > 0) * (TABLE.kind == "rare")
KNOWN, NEW = TABLE[:200], TABLE[200:][list("abc")]
X = KNOWN[list("abc")]


@pytest.fixture
def reloaded(tmp_path):
    def reload(metric):
        metric.save(tmp_path / "model.npz")
        return Metric.load(tmp_path / "model.npz")

    return reload


@pytest.mark.parametrize("labels", [KNOWN.kind, (KNOWN.kind == "rare") * 1], ids=["text", "number"])
@pytest.mark.parametrize("vote", ["kernel", "neighbors"])
@pytest.mark.parametrize("weighing", [None, "balanced", "dict"])
def test_the_vote_and_the_class_weights_are_kept(reloaded, labels, vote, weighing):
    weights = {labels.iloc[0]: 7} if weighing == "dict" else weighing
    fitted = MetricClassifier("rca", vote=vote, class_weight=weights).fit(X, labels)
    metric, expected = reloaded(fitted.metric_), fitted.predict_proba(NEW)
    np.testing.assert_allclose(MetricClassifier(metric).fit(X, labels).predict_proba(NEW), expected)
    table = predict_table(metric, NEW, X.assign(kind=labels), label="kind").to_frame()
    np.testing.assert_allclose(table.filter(like="probability"), expected, atol=1e-6)


def test_a_regressor_keeps_its_vote(reloaded):
    fitted = MetricRegressor("rca", vote="neighbors").fit(X, KNOWN.w + X.a)
    again = MetricRegressor(reloaded(fitted.metric_)).fit(X, KNOWN.w + X.a)
    np.testing.assert_allclose(again.predict_interval(NEW), fitted.predict_interval(NEW))


def test_a_column_of_weights_is_used_again_and_missed_if_it_is_gone(reloaded):
    learner = MetricClassifier("rca")
    fitted = fit_table(KNOWN, "kind", learner=learner, options=ReadOptions(weight="w"))
    again = MetricClassifier(reloaded(fitted.metric))
    found = again.fit(KNOWN, KNOWN.kind).predict_proba(NEW)
    np.testing.assert_allclose(found, fitted.learner.predict_proba(NEW))
    with pytest.warns(UserWarning, match="have no weights"):
        again.fit(X, KNOWN.kind)


def test_settings_that_are_given_beside_a_saved_metric_win_and_are_saved_in_turn(reloaded):
    plain = RCA().fit(X, KNOWN.kind).metric_
    fitted = MetricClassifier(plain, vote="neighbors", class_weight={"rare": 9}).fit(X, KNOWN.kind)
    same, unweighted = (
        MetricClassifier(reloaded(fitted.metric_), class_weight=each).fit(X, KNOWN.kind)
        for each in (None, {})
    )
    np.testing.assert_allclose(same.predict_proba(NEW), fitted.predict_proba(NEW))
    assert np.mean(unweighted.predict(NEW) == "rare") < np.mean(same.predict(NEW) == "rare")
