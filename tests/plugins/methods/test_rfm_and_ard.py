import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist

from kcml_framework import MetricLearnerCV, compare
from kcml_plugins.methods import ARD, RFM
from kcml_plugins.methods.ard import likelihood_slopes

X = np.random.RandomState(0).randn(120, 5)
TARGET = np.sin(X[:, 0] + X[:, 1])


def test_a_round_of_rfm_is_the_root_of_the_gradients_outer_product():
    bandwidth, y = 4 * np.median(pdist(X)), TARGET - TARGET.mean()
    weights = np.linalg.solve(np.exp(-cdist(X, X) / bandwidth) + 0.1 * np.eye(120), y)

    def model(x, own):
        return np.delete(np.exp(-cdist([x], X)[0] / bandwidth) * weights, own).sum()

    G = np.array([approx_fprime(x, model, 1e-7, own) for own, x in enumerate(X)])
    M, expected = RFM(1, scale=None).fit(X, TARGET).get_mahalanobis_matrix(), sqrtm(G.T @ G)
    np.testing.assert_allclose(M / np.trace(M), expected / np.trace(expected), atol=1e-4)


def test_ard_climbs_the_marginal_likelihood():
    outputs = np.column_stack([TARGET, X[:, 2]])

    def twice_the_likelihood(logs):
        rows = X * np.exp(logs[:-1] / 2)
        K = np.exp(-cdist(rows, rows) / 4) + 0.1 * np.exp(logs[-1]) * np.eye(120)
        return (
            -120 * np.log(np.vdot(outputs, np.linalg.solve(K, outputs))) - np.linalg.slogdet(K)[1]
        )

    expected = approx_fprime(np.zeros(6), twice_the_likelihood, 1e-6)
    np.testing.assert_allclose(
        likelihood_slopes(X, outputs.astype(np.float32), 0.1), expected, atol=5e-3
    )


@pytest.mark.parametrize("learner", [RFM(), RFM(structure="diagonal"), ARD()])
@pytest.mark.parametrize(
    ("y", "kind"), [(TARGET, "target"), (np.where(TARGET > 0, "a", "b"), "classes")]
)
def test_the_columns_that_matter_get_the_weight(learner, y, kind):
    weights = learner.fit(X, y).metric_.scaled_diagonal()
    assert weights[:2].min() > 3 * weights[2:].max()
    assert learner.metric_.provenance["supervision"] == kind


def test_whole_numbers_are_a_target_where_that_is_said():
    ratings = np.round(2 * TARGET)
    tuned = MetricLearnerCV(["rfm"], scoring="r2", keep_start=False, cv=2).fit(X, ratings)
    for learner in (RFM(supervision="target").fit(X, ratings), tuned.best_estimator_):
        assert learner.metric_.provenance["supervision"] == "target"
    errors = compare(["rfm"], X, ratings, cv=3)["error"]
    assert errors["rfm"] < errors["euclidean"]
