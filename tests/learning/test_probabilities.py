"""The probability that a pair is similar holds on pairs of new rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from kcml_framework import MetricLearnerCV, PairClassifier, TupleFile, fit_table
from kcml_plugins.methods import LDML, SEAML

COIN = np.log(2)


def drawn(count, seed, apart):
    """Return rows of two classes that differ by `apart` in one of 30 columns, and pairs of them."""
    random = np.random.RandomState(seed)
    y = random.randint(2, size=2 * count)
    X = random.randn(2 * count, 30)
    X[:, 0] += apart * y
    ends = np.arange(2 * count).reshape(-1, 2)
    return X, ends, y[ends[:, 0]] == y[ends[:, 1]]


def loss_on_new_pairs(metric, apart):
    X, ends, similar = drawn(3000, 99, apart)
    return log_loss(similar, metric.decision.probability(metric.pair_statistic(X[ends])))


@pytest.mark.parametrize("learner", [None, LDML(), SEAML(), MetricLearnerCV(["prior_svm"], cv=2)])
@pytest.mark.filterwarnings("ignore")
def test_pairs_that_teach_nothing_give_the_probability_of_a_coin(learner):
    X, ends, similar = drawn(150, 0, apart=0)
    metric = PairClassifier(learner).fit(X[ends], similar).metric_
    assert loss_on_new_pairs(metric, apart=0) < COIN + 0.01
    assert metric.decision.slope < 0


def test_pairs_that_teach_much_give_sure_probabilities():
    X, ends, similar = drawn(300, 0, apart=8)
    metric = PairClassifier().fit(X[ends], similar).metric_
    assert loss_on_new_pairs(metric, apart=8) < COIN / 2


def test_the_threshold_stays_that_of_the_training_pairs():
    X, ends, similar = drawn(150, 0, apart=3)
    fitted = PairClassifier().fit(X[ends], similar)
    assert fitted.threshold_ == fitted.learner_.metric_.decision.threshold


def test_pairs_too_few_to_hold_out_still_give_probabilities():
    X, ends, _ = drawn(2, 0, apart=0)
    X[1] = X[0] + 0.01
    near, far = PairClassifier().fit(X[ends], [1, -1]).predict_proba(X[ends])[:, 1]
    assert near > 0.5 > far


@pytest.mark.parametrize("learner", ["prior_svm", MetricLearnerCV(["ldml"], keep_start=False)])
@pytest.mark.filterwarnings("ignore:The constraints are separable")
def test_a_table_of_pairs_gets_the_probabilities_of_its_folds(tmp_path, learner):
    X, ends, similar = drawn(150, 0, apart=0)
    pd.DataFrame({"a": ends[:, 0], "b": ends[:, 1], "same": similar}).to_csv(
        tmp_path / "pairs.csv", index=False
    )
    metric = fit_table(X, tuples=TupleFile(tmp_path / "pairs.csv"), learner=learner).metric
    assert loss_on_new_pairs(metric, apart=0) < COIN + 0.01
