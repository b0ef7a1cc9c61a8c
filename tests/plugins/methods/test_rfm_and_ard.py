import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist

from kcml_framework import MetricLearnerCV, compare
from kcml_plugins.methods import ARD, RFM
from kcml_plugins.methods.ard import _slopes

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


@pytest.mark.parametrize("left_out", [False, True])
def test_ard_climbs_the_marginal_likelihood_and_on_patches_the_left_out_fit(left_out):
    outputs = np.column_stack([TARGET, X[:, 2]])

    def merit(logs):
        rows = X * np.exp(logs[:-1] / 2)
        K = np.exp(-cdist(rows, rows) / 4) + 0.1 * np.exp(logs[-1]) * np.eye(120)
        solved = np.linalg.solve(K, outputs)
        likelihood = -120 * np.log(np.vdot(outputs, solved)) - np.linalg.slogdet(K)[1]
        errors = solved / np.diag(np.linalg.inv(K))[:, None]
        return (likelihood - 120 * np.log(np.sum(errors**2))) / 2 if left_out else likelihood

    G, by_ridge = _slopes(X, outputs.astype(np.float32), 0.1, left_out)
    by_weights = [-np.sum(G * np.square(column[:, None] - column)) / 2 for column in X.T]
    expected = approx_fprime(np.zeros(6), merit, 1e-6)
    np.testing.assert_allclose([*by_weights, *by_ridge], expected, atol=5e-3)


@pytest.mark.parametrize("learner", [RFM(max_rows=300), ARD(max_rows=300)])
def test_patches_find_what_only_all_the_rows_can_show(learner):
    """The target ripples so fast in two columns that a sample of 300 rows sees only noise."""
    rows = np.random.RandomState(0).rand(12_000, 3)
    weights = learner.fit(rows, np.sin(40 * rows[:, :2]).prod(axis=1)).metric_.scaled_diagonal()
    assert weights[:2].min() > 3 * weights[2]


def test_a_full_part_finds_a_direction():
    rows = np.random.RandomState(0).randn(1500, 3)
    y = np.sin(2 * (rows[:, 0] - rows[:, 1]))
    M = ARD(max_rows=200, full_features=[0, 1]).fit(rows, y).get_mahalanobis_matrix()
    assert M[0, 1] < -0.8 * M[0, 0] and np.abs(M[2, :2]).max() < 1e-6 * M[0, 0]
    with pytest.raises(ValueError, match="from 0 to 2"):
        ARD(full_features=[3]).fit(rows, y)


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
