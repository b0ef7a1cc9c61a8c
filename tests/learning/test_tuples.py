"""The classifiers of pairs and of triplets."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from cases import all_distances, blobs
from kcml_framework import Metric, PairClassifier, TripletClassifier
from kcml_plugins.methods import DoubletSVM, TripletSVM

X, y = blobs()
ROWS = np.random.RandomState(0).permutation(np.argwhere(np.tri(30, k=-1)))[:150]
PAIRS, LABELS = X[ROWS], np.where(y[ROWS[:, 0]] == y[ROWS[:, 1]], 1, -1)
TRIPLES = np.random.RandomState(0).randint(30, size=(400, 3))
TRIPLES = TRIPLES[(y[TRIPLES[:, 0]] == y[TRIPLES[:, 1]]) & (y[TRIPLES[:, 0]] != y[TRIPLES[:, 2]])]
TRIPLETS = X[TRIPLES]


def distances(fitted, rows):
    return np.sqrt(all_distances(X, fitted.get_mahalanobis_matrix())[tuple(rows.T)].clip(0))


def test_pairs_are_judged_by_their_learned_distance(recipe):
    refusals = {"LSML": "needs triplets or quadruplets", "BoostMetric": "doublets need bounds"}
    if reason := refusals.get(recipe.__name__):
        with pytest.raises(ValueError, match=reason):
            PairClassifier(recipe()).fit(PAIRS, LABELS)
        return
    fitted = PairClassifier(recipe()).fit(PAIRS, LABELS)
    statistics = distances(fitted, ROWS)
    np.testing.assert_allclose(fitted.pair_distance(PAIRS), statistics)
    np.testing.assert_allclose(fitted.pair_score(PAIRS), -statistics)
    if recipe.decision_rule == "change":
        statistics /= np.linalg.norm((PAIRS[:, 0] - PAIRS[:, 1]) * fitted.metric_.scaling, axis=1)
    np.testing.assert_allclose(fitted.decision_function(PAIRS), -statistics)
    predicted = fitted.predict(PAIRS)
    np.testing.assert_array_equal(predicted, np.where(statistics <= fitted.threshold_, 1, -1))
    best = max(np.mean((statistics <= edge) == (LABELS == 1)) for edge in statistics)
    assert np.mean(predicted == LABELS) == best > 0.75
    assert fitted.score(PAIRS, LABELS) == pytest.approx(roc_auc_score(LABELS, -statistics))


def test_seaml_decides_by_how_far_a_distance_changed():
    fitted = PairClassifier("seaml").fit(PAIRS, LABELS)
    np.testing.assert_array_equal(fitted.predict(PAIRS * 100), fitted.predict(PAIRS))
    assert fitted.predict(X[[[0, 0]]]) == 1


def test_probabilities_fall_with_distance_and_match_the_share_of_similar_pairs():
    fitted = PairClassifier().fit(PAIRS, LABELS)
    probabilities = fitted.predict_proba(PAIRS)
    assert fitted.classes_.tolist() == [-1, 1]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (np.diff(probabilities[distances(fitted, ROWS).argsort(), 1]) < 0).all()
    assert probabilities[:, 1].mean() == pytest.approx(np.mean(LABELS == 1), abs=0.01)


def test_a_calibrated_threshold_holds_its_rate_and_is_saved(tmp_path):
    settings = {"strategy": "false_accept_rate", "max_rate": 0.02}
    fitted = PairClassifier().fit(PAIRS, LABELS, calibration_params=settings)
    later = PairClassifier().fit(PAIRS, LABELS)
    assert later.threshold_ > fitted.threshold_
    assert later.calibrate_threshold(PAIRS, LABELS, **settings).threshold_ == fitted.threshold_
    fitted.metric_.save(tmp_path / "model.npz")
    predicted = Metric.load(tmp_path / "model.npz").predict_pairs(PAIRS)
    assert 0 < np.mean(predicted[LABELS == -1] == 1) <= 0.02
    assert (fitted.set_threshold(1e9).predict(PAIRS) == 1).all()


def test_tied_distances_are_never_split_by_the_threshold():
    pairs = np.array([[[0.0], [end]] for end in (1, 1, 2, 2, 2, 3, 3)])
    fitted = PairClassifier().fit(pairs, [1, 1, 1, 1, -1, -1, -1])
    assert fitted.threshold_ == pytest.approx(fitted.pair_distance(pairs)[[2, 5]].mean())


@pytest.mark.parametrize("preprocessor", [X, X.tolist(), lambda numbers: X[numbers]])
def test_a_preprocessor_turns_row_numbers_into_points(preprocessor):
    pairs = PairClassifier(preprocessor=preprocessor).fit(ROWS, LABELS)
    expected = PairClassifier().fit(PAIRS, LABELS == 1)
    np.testing.assert_array_equal(pairs.decision_function(ROWS), expected.decision_function(PAIRS))
    np.testing.assert_array_equal(pairs.pair_score(ROWS), pairs.pair_score(PAIRS))
    np.testing.assert_array_equal(pairs.transform([4, 2]), expected.transform(X[[4, 2]]))
    triplets = TripletClassifier(preprocessor=preprocessor).fit(TRIPLES)
    np.testing.assert_array_equal(
        triplets.decision_function(TRIPLES),
        TripletClassifier().fit(TRIPLETS).decision_function(TRIPLETS),
    )


def test_weights_equal_repeating_and_dropping_pairs(assert_near):
    weights = np.resize([2, 0, 1, 1], len(PAIRS))
    repeated = PAIRS.repeat(weights, axis=0), LABELS.repeat(weights)
    one = PairClassifier(DoubletSVM(tol=1e-9)).fit(PAIRS, LABELS, weights)
    other = PairClassifier(DoubletSVM(tol=1e-9)).fit(*repeated)
    assert_near(one.predict_proba(PAIRS), other.predict_proba(PAIRS), 1e-3)
    assert one.threshold_ == pytest.approx(other.threshold_, rel=1e-3)
    assert one.score(PAIRS, LABELS, weights) == pytest.approx(one.score(*repeated))


def test_weights_equal_repeating_and_dropping_triplets(assert_near):
    weights = np.resize([2, 0, 1, 1], len(TRIPLETS))
    one = TripletClassifier(TripletSVM(tol=1e-9)).fit(TRIPLETS, sample_weight=weights)
    other = TripletClassifier(TripletSVM(tol=1e-9)).fit(TRIPLETS.repeat(weights, axis=0))
    assert_near(one.get_mahalanobis_matrix(), other.get_mahalanobis_matrix(), 1e-3)


@pytest.mark.parametrize("name", ["triplet_svm", "frobmetric", "lmnn"])
def test_triplets_are_judged_by_the_difference_of_two_distances(name):
    fitted = TripletClassifier(name).fit(TRIPLETS)
    margins = distances(fitted, TRIPLES[:, [0, 2]]) - distances(fitted, TRIPLES[:, :2])
    np.testing.assert_allclose(fitted.decision_function(TRIPLETS), margins)
    np.testing.assert_array_equal(fitted.predict(TRIPLETS), np.sign(margins))
    assert fitted.score(TRIPLETS) == np.mean(margins > 0) > 0.85
    assert fitted.predict(X[[[0, 1, 1]]]) == -1


def test_both_go_through_cross_validation_and_grid_search():
    by_score = cross_val_score(PairClassifier(), PAIRS, LABELS, cv=3)
    by_name = cross_val_score(PairClassifier(), PAIRS, LABELS, cv=3, scoring="roc_auc")
    np.testing.assert_allclose(by_score, by_name)
    assert by_score.min() > 0.8
    grid = {"learner__C": [0.1, 10.0]}
    for classifier, data in (
        (PairClassifier(DoubletSVM(), preprocessor=X), (ROWS, LABELS)),
        (TripletClassifier(TripletSVM()), (TRIPLETS,)),
    ):
        search = GridSearchCV(classifier, grid, cv=2, error_score="raise").fit(*data)
        assert search.best_score_ > 0.8
        assert search.best_params_["learner__C"] == search.best_estimator_.learner_.C
        assert not hasattr(classifier.learner, "metric_")


def test_fit_transform_is_refused_for_tuples_with_the_remedy():
    with pytest.raises(ValueError, match=r"fit.*then transform"):
        PairClassifier().fit_transform(PAIRS, LABELS)


def test_bad_tuples_are_refused():
    holed = PAIRS.copy()
    holed[3, 1, 2] = np.nan
    for arguments, message in [
        ((ROWS, LABELS), r"pass X\[indices\]"),
        ((TRIPLETS, LABELS), r"shape \(N, 2, d\)"),
        ((holed, LABELS), "Tuple 3 has NaN.*point 1, column 2"),
        ((PAIRS[:0], LABELS[:0]), "no points"),
        ((PAIRS, LABELS[1:]), "lengths must be the same"),
        ((PAIRS, LABELS + 3), "Pair labels must be"),
        ((PAIRS, -abs(LABELS)), "one class"),
        ((PAIRS, LABELS, LABELS), "not negative"),
        ((PAIRS, LABELS, 0 * LABELS), "Every weight is zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            PairClassifier().fit(*arguments)
    with pytest.raises(ValueError, match="out of range"):
        PairClassifier(preprocessor=X[:20]).fit(ROWS, LABELS)
    with pytest.raises(ValueError, match="Triplets take no labels"):
        TripletClassifier().fit(TRIPLETS, -np.ones(len(TRIPLETS)))
    with pytest.raises(ValueError, match="no threshold"):
        TripletClassifier().fit(TRIPLETS).metric_.predict_pairs(PAIRS)
    with pytest.raises(NotFittedError):
        PairClassifier().predict(PAIRS)
