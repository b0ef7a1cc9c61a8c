"""MetricLearnerCV."""

import numpy as np
import pytest
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from cases import blobs, small_wine
from kcml_framework import (
    Metric,
    MetricLearner,
    MetricLearnerCV,
    Triplets,
    hookimpl,
    knn_error,
    map_at_r,
    register,
    unregister,
)
from kcml_plugins.losses import SquaredHinge
from kcml_plugins.methods import ITML, TripletSVM
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.solvers import DualCD

X, y = small_wine()
FOLDS = KFold(3, shuffle=True, random_state=0)
SMALL = {"Cs": [1.0], "scales": ["global"], "ks": [1], "cv": FOLDS}


def rings(n_rows, seed):
    """Classes with one mean, which only a learned metric can find among the noise."""
    random, labels = np.random.RandomState(seed), np.arange(n_rows) % 2
    signal = (1 + 2 * labels + 0.2 * random.randn(n_rows)) * random.choice([-1, 1], n_rows)
    return np.column_stack([signal, 1e3 * random.randn(n_rows, 6)]), np.array(["in", "out"])[labels]


@pytest.fixture(scope="module")
def tuned():
    return MetricLearnerCV(cv=3).fit(*rings(120, 0))


def split_scores(search, method):
    results = search.cv_results_
    row = list(results["param_method"]).index(method)
    return [results[f"split{number}_test_score"][row] for number in range(3)]


def test_it_learns_a_metric_where_the_baselines_fail(tuned):
    assert tuned.best_params_["method"] not in ("euclidean", "lda")
    assert tuned.best_params_["scale"] == "standard"
    assert tuned.score(*rings(300, 1)) > 0.95


def test_the_choice_agrees_with_the_results_and_is_refitted(tuned):
    results, chosen = tuned.cv_results_, tuned.best_params_
    assert len({len(column) for column in results.values()}) == 1
    assert {"euclidean", "lda"} < set(results["param_method"])
    assert results["params"][tuned.best_index_] == chosen
    assert results["rank_test_score"][tuned.best_index_] == 1
    assert tuned.best_score_ == pytest.approx(results["mean_test_score"].max())
    settings = {name: value for name, value in chosen.items() if name not in ("method", "k")}
    again = type(tuned.best_estimator_)(**settings).fit(*rings(120, 0))
    np.testing.assert_array_equal(tuned.components_, again.components_)


def test_predict_is_knn_with_the_chosen_k_and_the_choice_is_saved(tuned, tmp_path):
    (rows, labels), (test, _) = rings(120, 0), rings(300, 1)
    tuned.metric_.save(tmp_path / "model.npz")
    metric, k = Metric.load(tmp_path / "model.npz"), tuned.best_params_["k"]
    predicted = tuned.predict(test)
    assert knn_error(metric.transform(rows), labels, metric.transform(test), predicted, k) == 0
    assert metric.provenance["tuning"]["chosen"] == tuned.best_params_


def test_euclidean_distance_wins_when_nothing_beats_it():
    rows, labels = blobs()
    search = MetricLearnerCV(**SMALL).fit(rows + 100 * labels[:, None], labels)
    assert search.best_params_["method"] == "euclidean"


def test_a_gain_within_a_standard_error_does_not_displace_the_start():
    random = np.random.RandomState(2)
    noise = random.randn(300, 4), random.randint(2, size=300)
    search = MetricLearnerCV(["triplet_svm"], ks=[3], scales=["global"]).fit(*noise)
    assert search.best_params_["method"] == "euclidean"
    assert search.best_score_ == search.baseline_score_ < max(search.cv_results_["mean_test_score"])
    search.set_params(keep_start=False).fit(*noise)
    assert search.cv_results_["rank_test_score"][search.best_index_] == 1


def test_scores_equal_those_of_scikit_learns_cross_validation():
    pipeline = make_pipeline(TripletSVM(scale="global", tol=0.01), KNeighborsClassifier(1))
    search = MetricLearnerCV(["triplet_svm"], **SMALL).fit(X, y)
    expected = cross_val_score(pipeline, X, y, cv=FOLDS)
    np.testing.assert_allclose(split_scores(search, "triplet_svm"), expected)


@pytest.mark.filterwarnings("ignore::kcml_framework.SmallClassWarning")
def test_retrieval_is_scored_among_the_held_out_rows():
    search = MetricLearnerCV(scoring="map_at_r", **SMALL).fit(X, y)
    expected = [map_at_r(X[test], y[test]) for _, test in FOLDS.split(X)]
    np.testing.assert_allclose(split_scores(search, "euclidean"), expected)
    assert search.best_score_ > np.mean(expected)


@pytest.fixture
def watched():
    """A learner that records the rows that it mines, and where each solve starts and ends."""
    mined, solved = [], []

    class Miner(NearestTriplets):
        def mine(self, X, y, random):
            mined.append(np.bincount(y))
            return super().mine(X, y, random)

    class Solver(DualCD):
        def solve(self, problem, start, tol, max_iter):
            answer = super().solve(problem, start, tol, max_iter)
            solved.append((problem.C, start, answer))
            return answer

    return MetricLearner(miner=Miner(), solver=Solver()), mined, solved


def test_each_fold_is_mined_once_and_each_c_starts_from_the_last(watched):
    learner, mined, solved = watched
    search = MetricLearnerCV([learner], **SMALL | {"Cs": [10.0, 0.1, 1.0]}).fit(X, y)
    assert len(mined) == 3 + ("C" in search.best_params_)
    assert [C for C, _, _ in solved[:9]] == [0.1, 1.0, 10.0] * 3
    for number, (_, start, _) in enumerate(solved[:9]):
        if number % 3:
            np.testing.assert_allclose(start.M, solved[number - 1][2].M, atol=1e-12)
        else:
            assert start is None


@pytest.mark.parametrize("scoring", ["accuracy", "map_at_r"])
def test_groups_can_hold_out_whole_classes(watched, scoring):
    learner, mined, _ = watched
    labels = np.arange(48) // 8
    rows = np.random.RandomState(0).randn(48, 2) + 30 * labels[:, None]
    search = MetricLearnerCV([learner], scoring=scoring, **SMALL | {"cv": 3})
    search.fit(rows, labels, groups=labels)
    assert [sizes.tolist() for sizes in mined[:3]] == [[8] * 4] * 3
    assert search.best_score_ == 1


def test_groups_keep_near_copies_of_a_row_on_one_side():
    rows, groups = np.random.RandomState(0).randn(40, 3).repeat(4, axis=0), np.arange(160) // 4
    rows += 1e-6 * np.arange(160)[:, None]
    search = MetricLearnerCV(["triplet_svm"], **SMALL | {"cv": None})
    assert search.fit(rows, groups % 2).best_score_ > 0.95
    assert search.fit(rows, groups % 2, groups=groups.astype(str)).best_score_ < 0.75


def test_a_candidate_that_fails_is_passed_over_with_a_warning():
    with pytest.warns(FitFailedWarning, match="3 fits failed.*cannot solve"):
        search = MetricLearnerCV([ITML(solver="dual_cd"), "triplet_svm"], **SMALL).fit(X, y)
    assert np.isnan(split_scores(search, "itml")).all()
    assert search.best_params_["method"] != "itml"


@pytest.mark.parametrize(
    "setting",
    [{"scoring": "f1"}, {"Cs": []}, {"Cs": [-1]}, {"ks": [0]}, {"scales": ["x"]}, {"cv": 1}],
    ids=str,
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting)).removesuffix("s")):
        MetricLearnerCV(**setting).fit(X, y)


def test_a_learner_that_is_in_no_list_is_refused_with_constraints_too():
    with pytest.raises(ValueError, match="methods must be a list"):
        MetricLearnerCV(ITML()).fit_constraints(X, Triplets([[0, 1, 20]]))


def test_two_jobs_equal_one_even_with_a_loss_registered_by_hand():
    class Private(SquaredHinge):
        pass

    class Plugin:
        @hookimpl
        def kcml_losses(self):
            return {"private": Private}

    register(Plugin)
    try:
        methods = [MetricLearner(loss="private"), "triplet_svm"]
        one, two = (MetricLearnerCV(methods, n_jobs=n, **SMALL).fit(X, y) for n in (1, 2))
    finally:
        unregister(Plugin)
    assert np.isfinite(two.cv_results_["mean_test_score"]).all()
    for results in (one.cv_results_, two.cv_results_):
        del results["mean_fit_time"]
    np.testing.assert_equal(two.cv_results_, one.cv_results_)
    np.testing.assert_array_equal(two.components_, one.components_)


def test_by_default_euclidean_distance_gets_its_leave_one_out_score():
    random = np.random.RandomState(0)
    y = np.arange(100) % 2
    X = random.randn(100, 3) + y[:, None]
    distances = ((X[:, None] - X) ** 2).sum(axis=2) + np.diag(np.full(100, np.inf))
    results = MetricLearnerCV(["triplet_svm"], Cs=[1], scales=[None], ks=[1]).fit(X, y).cv_results_
    assert results["params"][0]["method"] == "euclidean"
    assert results["mean_test_score"][0] == pytest.approx(np.mean(y[distances.argmin(axis=1)] == y))
