"""The tuner and ``compare`` on every kind of supervision, and the tuner's halving."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from kcml_framework import (
    Doublets,
    MetricLearnerCV,
    PairClassifier,
    Quadruplets,
    Triplets,
    compare,
    equal_error_rate,
    pair_roc_auc,
)
from kcml_framework.evaluation import halving, trials, tuning
from kcml_plugins.methods import RCA, PriorSVM

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.SmallClassWarning")
FOLDS = KFold(3, shuffle=True, random_state=0)


def people(count, views, seed=0):
    """Classes that differ in three columns; three more vary together, and are noise."""
    random, y = np.random.RandomState(seed), np.arange(count * views) // views
    signal = random.randn(count, 3)[y] + 0.2 * random.randn(len(y), 3)
    return np.hstack([signal, random.randn(len(y), 3)]), y


def error_rate(model, X, y):
    pairs, mapped = np.array(list(itertools.combinations(range(len(y)), 2))), X
    mapped = X if model is None else model.transform(X)
    distances = np.linalg.norm(mapped[pairs[:, 0]] - mapped[pairs[:, 1]], axis=1)
    return equal_error_rate(distances, y[pairs[:, 0]] == y[pairs[:, 1]])


def assert_gains_on_new_people(model):
    new = people(40, 4, seed=1)
    assert error_rate(model, *new) < error_rate(None, *new) / 2


@pytest.mark.parametrize("views", [2, 5])
@pytest.mark.parametrize("scoring", ["accuracy", "map_at_r", "roc_auc", "eer"])
@pytest.mark.sampled
def test_classes_of_any_size_under_every_scoring(scoring, views):
    model = MetricLearnerCV(scoring=scoring, cv=2, scales=["global"]).fit(*people(24, views))
    sign = -1 if scoring == "eer" else 1
    assert sign * (model.best_score_ - model.baseline_score_) > 0.05
    assert_gains_on_new_people(model)


def test_cosine_scores_are_chosen_where_they_help_and_only_for_verification():
    X, y = people(30, 8)
    X = X[:, :3] * np.exp(np.random.RandomState(0).randn(len(y), 1))
    settings = {"methods": ["rca"], "scales": ["global"]}
    model = MetricLearnerCV(scoring="eer", **settings).fit(X, y, groups=y)
    assert model.best_params_["normalize"]
    assert_allclose(np.linalg.norm(model.transform(X), axis=1), 1)
    assert model.metric_.normalize
    for linear in ({"scoring": "eer", "try_cosine": False}, {}):
        model = MetricLearnerCV(**linear, **settings).fit(X, y)
        assert_allclose(model.transform(X), X @ model.components_.T)


def constraints_of(kind):
    rows = np.arange(0, 160, 2)
    other = rows + 1 + 2 * (-1) ** np.arange(80)
    return {
        "pairs": Doublets(np.c_[np.tile(rows, 2), np.r_[rows + 1, other]], np.arange(160) < 80),
        "similar": Doublets(np.c_[rows, rows + 1], np.ones(80)),
        "triplets": Triplets(np.c_[rows, rows + 1, other]),
        "quadruplets": Quadruplets(np.c_[rows, rows + 1, rows + 1, other]),
    }[kind]


@pytest.mark.parametrize("kind", ["pairs", "similar", "triplets", "quadruplets"])
@pytest.mark.sampled
def test_constraints(kind):
    X = people(80, 2)[0]
    model = MetricLearnerCV(cv=2, scales=["global"]).fit_constraints(X, constraints_of(kind))
    assert model.best_score_ > model.baseline_score_ + 0.03
    assert_gains_on_new_people(model)
    with pytest.raises(ValueError, match="no labels to predict from"):
        model.predict(X)
    errors = compare(["rca"], X, constraints_of(kind), cv=2, scoring="eer")["error"]
    assert list(errors.index) == ["euclidean", "euclidean (standardised)", "rca"]
    assert errors["rca"] < errors["euclidean"] / 2


def test_the_score_of_pairs_is_that_of_held_out_ones_and_no_training_pair_names_their_rows():
    X, pairs, seen = people(80, 2)[0], constraints_of("pairs"), []

    class Watched(RCA):
        def _prepare_constraints(self, X, constraints):
            seen.append(X[np.unique(constraints.indices)])
            return super()._prepare_constraints(X, constraints)

    settings = {"cv": FOLDS, "scales": [None], "try_cosine": False, "scoring": "roc_auc"}
    results = MetricLearnerCV([Watched()], **settings).fit_constraints(X, pairs).cv_results_
    for number, (_, test) in enumerate(FOLDS.split(X)):
        held = pairs[np.isin(pairs.indices[:, 0], test)]
        distances = np.linalg.norm(X[held.indices[:, 0]] - X[held.indices[:, 1]], axis=1)
        expected = pair_roc_auc(distances, held.similar)
        assert results[f"split{number}_test_score"][0] == pytest.approx(expected)
        assert not np.isin(seen[number], X[test]).any()


def test_a_pair_classifier_can_be_tuned():
    X, pairs = people(80, 2)[0], constraints_of("pairs")
    tuner = MetricLearnerCV([PriorSVM()], cv=2)
    model = PairClassifier(tuner).fit(X[pairs.indices], pairs.similar)
    assert np.mean(model.predict(people(80, 2, seed=1)[0][pairs.indices]) == pairs.similar) > 0.85


def wave(seed):
    X = np.random.RandomState(seed).randn(200, 5)
    return X, 100 + 7 * np.sin(2 * X[:, 0])


def test_a_numeric_target():
    (X, y), (new, truth) = wave(0), wave(1)
    model = MetricLearnerCV(scoring="r2", cv=2, scales=["global"]).fit(X, y)
    reference = KNeighborsRegressor(model.best_params_["k"], weights="distance")
    expected = reference.fit(model.transform(X), y).predict(model.transform(new))
    assert_allclose(model.predict(new), expected)
    assert model.score(new, truth) == pytest.approx(r2_score(truth, expected))
    assert model.score(new, truth) > 0.9 > 0.6 > model.baseline_score_
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(ValueError, match='scoring="r2"'):
        MetricLearnerCV().fit(X, y)


def test_compare_scores_a_target_by_its_unexplained_variance():
    X, y = wave(0)
    table = compare(["mlkr", "rca"], X, y, k=5, scoring="r2", cv=FOLDS)
    reference = KNeighborsRegressor(5, weights="distance")
    expected = [
        np.mean((reference.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2) / y.var()
        for train, test in FOLDS.split(X)
    ]
    assert_allclose(table.loc["euclidean", "fold_errors"], expected)
    assert table.loc["mlkr", "error"] < np.mean(expected) / 2
    assert not table["failure"].any()


@pytest.fixture(scope="module")
def raced():
    X, y = people(6, 30)
    X[:, :3] += 0.4 * np.random.RandomState(1).randn(180, 3)
    labels = np.where(np.arange(180) % 9 == 0, "?", np.array(list("abcdef"))[y])
    model = MetricLearnerCV(cv=5, scales=["global"], unlabelled="?", ks=[5, 8])
    return model.fit(X, labels), X, labels


def test_probabilities_are_the_votes_of_the_labelled_rows(raced):
    (model, X, y), new = raced, people(6, 30, seed=1)[0]
    reference = KNeighborsClassifier(model.best_params_["k"])
    reference.fit(model.transform(X[y != "?"]), y[y != "?"])
    chances = model.predict_proba(new)
    assert_array_equal(model.classes_, list("abcdef"))
    assert_allclose(chances, reference.predict_proba(model.transform(new)), atol=1e-8)
    assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(new))


def test_many_kinds_of_candidate_start_and_few_finish(raced):
    results = raced[0].cv_results_
    assert {"rca", "nca", "semi_supervised"} < set(results["param_method"])
    assert "diagonal" in results["param_structure"]
    assert True in results["param_clean"]
    learned = ~np.isin(results["param_method"], ("euclidean", "lda"))
    assert 2 <= np.sum(results["n_folds"][learned] == 5) <= 6 < np.sum(results["n_folds"] == 1)
    finished = results["n_folds"] == 5
    splits = np.array([results[f"split{number}_test_score"] for number in range(5)])
    assert_allclose(results["mean_test_score"][finished], splits.mean(axis=0)[finished])
    assert results["mean_test_score"].max() == results["mean_test_score"][finished].max()
    assert finished[raced[0].best_index_]


def test_the_start_is_kept_when_nothing_beats_it():
    X, y = people(8, 20)
    model = MetricLearnerCV(cv=3, scales=["global"]).fit(X + 10 * y[:, None], y)
    assert model.best_score_ == model.baseline_score_ == 1
    assert model.best_params_["method"] == "euclidean"


@pytest.mark.parametrize("kind", ["classes", "triplets"])
def test_on_many_cases_most_candidates_see_only_a_part_of_them(monkeypatch, kind):
    monkeypatch.setattr(halving, "MANY_CASES", 50)
    X, y = people(80, 2) if kind == "triplets" else people(8, 20)
    model = MetricLearnerCV(cv=3, scales=["global"])
    model.fit(X, y) if kind == "classes" else model.fit_constraints(X, constraints_of(kind))
    assert np.mean(model.cv_results_["n_folds"] == 0) > 0.4
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert_gains_on_new_people(model)


@pytest.mark.parametrize(("limit", "n_fits"), [(0.5, 0), (4.5, 3)])
def test_no_fit_starts_after_the_time_limit(monkeypatch, limit, n_fits):
    """The clock gains a second whenever it is read: once at the start, and once for each trial."""
    clock = SimpleNamespace(time=itertools.count().__next__, perf_counter=lambda: 0.0)
    for module in (tuning, trials):
        monkeypatch.setattr(module, "time", clock)
    model = MetricLearnerCV(["triplet_svm"], cv=2, scales=["global"], ks=[1], time_limit=limit + 1)
    results = model.fit(*people(8, 20)).cv_results_
    assert results["n_folds"][0] == 2
    assert results["n_folds"][results["param_method"] == "triplet_svm"].sum() == n_fits
    assert (model.best_params_["method"] == "euclidean") == (n_fits == 0)


def test_what_does_not_go_together_is_refused():
    X, y = people(80, 2)
    with pytest.raises(ValueError, match="'map_at_r'` does not go with constraints"):
        MetricLearnerCV(scoring="map_at_r").fit_constraints(X, constraints_of("pairs"))
    with pytest.raises(ValueError, match="time_limit"):
        MetricLearnerCV(time_limit=0).fit(X, y)
    with pytest.raises(ValueError, match="goes only with classes"):
        MetricLearnerCV(scoring="r2", unlabelled=-1).fit(X, y)


def test_too_little_to_hold_any_out_is_refused_as_that():
    X, y = people(3, 4)
    assert MetricLearnerCV(["rca"], scoring="eer").fit(X, y).cv_results_["n_folds"].max() == 4
    with pytest.raises(ValueError, match=r"too few rows to cross-validate.*PriorSVM"):
        MetricLearnerCV().fit(*people(3, 2))
    with pytest.raises(ValueError, match="too few for 2 folds"):
        MetricLearnerCV().fit_constraints(X, Triplets([[0, 1, 5]]))
