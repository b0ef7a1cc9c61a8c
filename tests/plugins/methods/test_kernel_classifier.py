"""Classifiers that choose their own settings, or that wrap another."""

import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cases import blobs
from kcml_plugins.methods import KernelClassifierMetric, kernel_classifier

X, y = blobs()

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    # LogisticRegressionCV announces changes to its defaults.
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

WRAPPERS = {
    "none": lambda inner: inner,
    "pipeline": lambda inner: make_pipeline(StandardScaler(), inner),
    "search": lambda inner: GridSearchCV(inner, {"C": [0.5, 1.0]}, cv=2),
    "nested": lambda inner: GridSearchCV(make_pipeline(make_pipeline(inner)), {}, cv=2),
    "bagging": lambda inner: BaggingClassifier(inner, n_estimators=2),
    "one against the rest": OneVsRestClassifier,
}


@pytest.mark.parametrize("miner", ["nearest_doublets", "nearest_triplets"])
def test_logistic_regression_can_choose_its_own_c(miner):
    assert KernelClassifierMetric(LogisticRegressionCV(), miner).fit(X, y).components_.any()
    tight = {"solver": "newton-cholesky", "tol": 1e-12}
    chosen = KernelClassifierMetric(LogisticRegressionCV(Cs=[0.01, 0.1], **tight), miner).fit(X, y)
    C = np.ravel(chosen.classifier_.C_)[0]
    given = KernelClassifierMetric(LogisticRegression(C=C, **tight), miner).fit(X, y)
    np.testing.assert_allclose(chosen.solution_.M, given.solution_.M, atol=1e-6)
    assert chosen.solution_.converged


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("max_iter", [2, 10_000])
def test_convergence_is_that_of_the_classifier_inside(wrapper, max_iter):
    classifier = WRAPPERS[wrapper](LogisticRegression(max_iter=max_iter))
    solution = KernelClassifierMetric(classifier).fit(X, y).solution_
    assert solution.converged is (max_iter > 2)
    assert 2 <= solution.n_iter <= max_iter


@pytest.mark.parametrize("max_iter", [2, -1])
def test_a_limit_below_zero_is_no_limit(max_iter):
    fitted = KernelClassifierMetric(make_pipeline(SVC(max_iter=max_iter))).fit(X, y)
    assert fitted.solution_.converged is (max_iter < 0)


def test_the_default_classifier_returns_on_huge_unscaled_rows(monkeypatch):
    monkeypatch.setattr(kernel_classifier, "_MOST_STEPS", 100_000)
    rows = 1e8 * np.random.RandomState(0).randn(12, 2)
    with pytest.warns(UserWarning) as caught:
        fitted = KernelClassifierMetric(scale=None).fit(rows, np.arange(12) % 2)
    assert not fitted.solution_.converged
    assert any("terminated early" in str(each.message) for each in caught)
