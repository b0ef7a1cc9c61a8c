"""Spellings of pair labels, the one distance behind a threshold, and quadruplets."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_predict, cross_val_score

from cases import small_wine
from kcml_framework import Metric, PairClassifier, QuadrupletClassifier, TripletClassifier
from kcml_plugins.methods import LDML, DoubletSVM, MultiInstanceMetric, TripletSVM

X, Y = small_wine()
ROWS = np.random.RandomState(0).randint(60, size=(200, 2))
PAIRS, SIMILAR = X[ROWS], Y[ROWS[:, 0]] == Y[ROWS[:, 1]]
SIGNS = np.where(SIMILAR, 1, -1)


@pytest.mark.parametrize(
    "y", [SIMILAR, SIMILAR.astype(int), SIMILAR * 1.0], ids=["bool", "int", "float"]
)
@pytest.mark.sampled
def test_scikit_learn_agrees_across_spellings(y):
    model = PairClassifier().fit(PAIRS, y)
    assert model.classes_.tolist() == [0, 1]
    assert model.predict(PAIRS).dtype == y.dtype
    for scoring in ("accuracy", "f1", "roc_auc", "neg_log_loss", None):
        scores = [cross_val_score(model, PAIRS, each, scoring=scoring, cv=2) for each in (y, SIGNS)]
        np.testing.assert_allclose(*scores)
    chances = [cross_val_predict(model, PAIRS, each, method="predict_proba") for each in (y, SIGNS)]
    np.testing.assert_allclose(*chances)


def test_a_normalising_metric_has_one_distance_everywhere(tmp_path):
    model = PairClassifier(DoubletSVM(normalize=True)).fit(PAIRS, SIMILAR)
    distances = np.linalg.norm(model.transform(PAIRS[:, 0]) - model.transform(PAIRS[:, 1]), axis=1)
    np.testing.assert_allclose(model.pair_distance(PAIRS), distances, atol=1e-12)
    np.testing.assert_allclose(model.get_metric()(*PAIRS[0]), distances[0])
    best = max(np.mean((distances <= threshold) == SIMILAR) for threshold in distances)
    assert np.mean((distances <= model.threshold_) == SIMILAR) == best
    model.metric_.save(tmp_path / "model.npz")
    assert np.array_equal(
        Metric.load(tmp_path / "model.npz").predict_pairs(PAIRS) > 0, distances <= model.threshold_
    )


def test_bags_are_normalised_too():
    bags = list(X[:, None])
    model = MultiInstanceMetric(normalize=True).fit(bags, ROWS, SIMILAR)
    distances = model.pair_distance(PAIRS)
    np.testing.assert_allclose(model.bag_distance(bags, ROWS), distances, atol=1e-12)
    best = max(np.mean((distances <= threshold) == SIMILAR) for threshold in distances)
    assert np.mean(model.predict(bags, ROWS) == SIGNS) == best


@pytest.mark.parametrize("method", [LDML, DoubletSVM])
def test_the_raw_decision_is_the_papers(method, tmp_path):
    X, y = load_breast_cancer(return_X_y=True)
    X = (X[:, :10] - X[:, :10].mean(axis=0)) / X[:, :10].std(axis=0)
    rows = np.random.RandomState(0).randint(len(X), size=(600, 2))
    model = PairClassifier(method(scale=None), decision="raw").fit(
        X[rows], y[rows[:, 0]] == y[rows[:, 1]]
    )
    solution, z = model.learner_.solution_, X[rows[:, 0]] - X[rows[:, 1]]
    assert np.linalg.eigvalsh(solution.M)[0] < -0.01
    expected = np.einsum("ij,jk,ik->i", z, solution.M, z) + solution.bias < 0
    assert np.array_equal(model.predict(X[rows]), expected)
    model.metric_.save(tmp_path / "model.npz")
    assert np.array_equal(Metric.load(tmp_path / "model.npz").predict_pairs(X[rows]) > 0, expected)
    with pytest.raises(ValueError, match="cannot go with n_components"):
        model.set_params(learner__n_components=2).fit(PAIRS, SIMILAR)


def test_quadruplets_that_share_an_anchor_are_triplets():
    triplets = X[np.random.RandomState(0).randint(60, size=(80, 3))]
    triplets[:, 1] = triplets[:, 0] + triplets[:, 1] * [0.1, 1, 1, 1, 1]
    learner = TripletSVM(tol=1e-9)
    expected = TripletClassifier(learner).fit(triplets).decision_function(triplets)
    quadruplets = triplets[:, [0, 1, 0, 2]]
    found = QuadrupletClassifier(learner).fit(quadruplets).decision_function(quadruplets)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_quadruplets_teach_the_order_of_new_pairs():
    points = np.random.RandomState(0).randn(600, 4, 5)
    spans = np.abs(points[:, [0, 2], 0] - points[:, [1, 3], 0])
    points = np.where((spans[:, 0] < spans[:, 1])[:, None, None], points, points[:, ::-1])
    model = QuadrupletClassifier().fit(points[:300])
    assert model.score(points[300:]) > 0.9
    assert np.array_equal(model.predict(points[:, ::-1]), -model.predict(points))
    with pytest.raises(ValueError, match=r"shape \(N, 4, d\)"):
        model.fit(points[:, :3])
