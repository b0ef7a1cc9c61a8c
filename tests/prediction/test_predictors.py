import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import log_loss, r2_score, recall_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cases import blobs
from kcml_framework import (
    Metric,
    MetricClassifier,
    MetricRegressor,
    ModelFileError,
    ReadOptions,
    TableEncoder,
    fit_table,
)
from kcml_plugins.methods import RCA, RFM, TripletSVM


def table(count, seed=0):
    """A raw table, and a signal that needs a bent axis, a category and a gap."""
    random = np.random.RandomState(seed)
    income, plan, gap = (
        random.lognormal(10, 1, count),
        random.choice(["a", "b", "c"], count),
        random.rand(count) < 0.2,
    )
    frame = pd.DataFrame(random.randn(count, 5)).add_prefix("noise")
    frame = frame.assign(income=income, plan=plan, age=np.where(gap, np.nan, random.randn(count)))
    return frame, 2 * np.sin(1.5 * np.log(income)) + 1.5 * (plan == "b") - 1.5 * gap, random


def labelled(count, seed=0):
    X, signal, random = table(count, seed)
    return X, np.where(random.rand(count) < expit(signal), "yes", "no"), expit(signal)


@pytest.fixture(scope="module")
def classifier():
    return MetricClassifier().fit(*labelled(500)[:2])


@pytest.mark.filterwarnings("ignore:.*held-out rows are too few")
@parametrize_with_checks([MetricClassifier(), MetricRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_probabilities_are_near_the_true_ones_and_the_held_out_scores_hold(classifier):
    X, y, truth = labelled(3000, seed=1)
    chances = classifier.predict_proba(X)
    assert np.abs(chances[:, 1] - truth).mean() < 0.09
    own = classifier.held_out_["log-loss"]
    assert log_loss(y, chances) == pytest.approx(own["learned"], abs=0.05)
    assert own["learned"] < own["starting distance"] < own["largest class"]


@pytest.mark.parametrize("vote", ["kernel", "neighbors"])
def test_noise_gets_the_classes_shares(vote):
    random = np.random.RandomState(0)
    model = MetricClassifier(vote=vote).fit(random.randn(300, 10), np.arange(300) % 4 == 0)
    assert np.abs(model.predict_proba(random.randn(500, 10))[:, 1] - 0.25).mean() < 0.05


@pytest.mark.parametrize("vote", ["kernel", "neighbors"])
def test_intervals_cover_what_they_say(vote):
    (X, y, random), (new, truth, _) = table(500), table(3000, seed=1)
    model = MetricRegressor(vote=vote).fit(X, y + 0.5 * random.randn(500))
    truth = truth + 0.5 * random.randn(3000)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(new, coverage).T
        assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(coverage, abs=0.06)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(new, 90)
    with pytest.warns(UserWarning, match="too few"):
        model.predict_interval(new, 0.9999)


def test_a_skewed_target_is_modelled_by_its_logarithm_and_given_in_its_own_units():
    (X, y, random), (new, truth, _) = table(400), table(4000, seed=1)
    y, truth = (np.exp(0.6 * each + 0.6 * random.randn(len(each))) for each in (y, truth))
    model = MetricRegressor().fit(X, y)
    low, high = model.predict_interval(new).T
    numbers = X.select_dtypes("number")
    inside = ~(new[numbers.columns].gt(numbers.max()) | new[numbers.columns].lt(numbers.min())).any(
        axis=1
    )
    np.testing.assert_allclose((high / low)[inside], np.median(high / low))
    # The exponential of the logarithm's estimate would be 16 % too low.
    assert model.predict(new).mean() == pytest.approx(truth.mean(), rel=0.08)
    ends = MetricRegressor(log_target=False).fit(X, y).predict_interval(new[inside])
    assert np.ptp(np.diff(ends[ends[:, 0] > 0])) < 1e-9
    with pytest.raises(ValueError, match="above zero"):
        MetricRegressor(log_target=True).fit(X, y - 1)


def test_balanced_classes_find_more_of_the_rare_one():
    (X, y, random), (new, truth, _) = table(500), table(2000, seed=1)
    y, truth = (random.rand(len(each)) < expit(each - 3) for each in (y, truth))
    plain, balanced = (
        recall_score(truth, MetricClassifier(class_weight=each).fit(X, y).predict(new))
        for each in (None, "balanced")
    )
    assert balanced > max(plain + 0.25, 0.5)


@pytest.mark.parametrize("vote", ["kernel", "neighbors"])
@pytest.mark.parametrize("flipped", [0.0, 0.2])
def test_a_table_of_a_few_patterns_is_counted(vote, flipped):
    random = np.random.RandomState(0)
    X = random.randint(2, size=(800, 2))
    y = X[:, 0] ^ X[:, 1] ^ (random.rand(800) < flipped)
    chances = MetricClassifier(vote=vote).fit(X, y).predict_proba([[0, 1], [1, 1]])[:, 1]
    np.testing.assert_allclose(chances, [1 - flipped, flipped], atol=0.06)


def test_the_result_depends_on_no_order_library_or_thread_count(classifier):
    X, y, _ = labelled(500)
    other = MetricClassifier(n_jobs=1).fit(pl.from_pandas(X[::-1]), y[::-1])
    np.testing.assert_allclose(
        other.predict_proba(X[X.columns[::-1]]), classifier.predict_proba(X), atol=1e-9
    )


def test_a_saved_metric_and_its_rows_predict_as_the_fit_did(classifier, tmp_path):
    (X, y, _), new = labelled(500), labelled(50, seed=1)[0]
    classifier.metric_.save(tmp_path / "model.npz")
    again = MetricClassifier(Metric.load(tmp_path / "model.npz")).fit(X, y)
    for other in (again, pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_allclose(
            other.predict_proba(new), classifier.predict_proba(new), atol=1e-9
        )
    with pytest.raises(ModelFileError, match="vote is damaged"):
        MetricClassifier(replace(again.metric_, vote=again.metric_.vote | {"values": [1.0]})).fit(
            X, y
        )


def test_a_saved_metric_takes_a_new_class_and_learns_nothing():
    X, y = blobs()
    metric = MetricClassifier().fit(X[:20], y[:20]).metric_
    model = MetricClassifier(metric).fit(X[::2], y[::2])
    assert model.metric_.components is metric.components
    assert np.mean(model.predict(X[21::2]) == 2) >= 0.8


def test_a_saved_calibration_is_not_trusted_for_labels_that_it_does_not_fit(classifier):
    X, y, _ = labelled(500)
    model = MetricClassifier(classifier.metric_).fit(X, np.random.RandomState(0).permutation(y))
    assert model.predict_proba(labelled(200, seed=1)[0])[:, 1].std() < 0.06


def test_one_row_of_each_class_is_enough():
    X = 4 * np.eye(6)
    assert MetricClassifier().fit(X, list("abcdef")).predict(X + 0.1).tolist() == list("abcdef")


@pytest.mark.parametrize("learner", ["triplet_svm", RCA(normalize=True), RFM(structure="diagonal")])
def test_a_named_learner_gives_the_metric_of_all_rows(learner):
    X, y = blobs()
    model, alone = (
        MetricClassifier(learner).fit(X, y),
        TripletSVM() if learner == "triplet_svm" else learner,
    )
    order = np.argsort(X[:, 0])
    np.testing.assert_allclose(
        model.metric_.transform(X), alone.fit(X[order], y[order]).transform(X), atol=1e-9
    )
    assert model.score(X, y) > 0.85
    assert len(model.explain(X[:2])) == 8


def test_neighbours_are_positions_in_the_training_table():
    (X, y, _), new = labelled(90), labelled(20, seed=1)[0]
    model = MetricClassifier().fit(X, y, sample_weight=np.arange(90) >= 10)
    distances = cdist(model.metric_.transform(new), model.metric_.transform(X))
    found, indices = model.kneighbors(new, 4)
    np.testing.assert_array_equal(indices, 10 + np.argsort(distances[:, 10:], axis=1)[:, :4])
    np.testing.assert_allclose(found, np.take_along_axis(distances, indices, 1))


def test_novelty_is_above_one_for_few_usual_rows_and_for_a_strange_one(classifier):
    new = labelled(2000, seed=1)[0]
    assert 0.002 < np.mean(classifier.novelty(new) > 1) < 0.04
    assert classifier.novelty(new[:1].assign(income=1e8))[0] > 5


def test_cases_are_shown_in_the_tables_own_words(classifier):
    (X, y, _), new = labelled(500), labelled(4, seed=1)[0]
    cases = classifier.explain(new, 2)
    near = cases["case"].drop(0, level="rank").to_numpy(int).reshape(4, 2)
    pd.testing.assert_frame_equal(
        cases.xs(0, level="rank")[X.columns].reset_index(drop=True), new, check_dtype=False
    )
    pd.testing.assert_frame_equal(
        cases.xs(2, level="rank")[X.columns].reset_index(drop=True),
        X.iloc[near[:, 1]].reset_index(drop=True),
        check_dtype=False,
    )
    assert cases["label"][3].tolist() == [classifier.predict(new)[3], *y[near[3]]]


def test_the_shares_of_a_distance_follow_the_formula(classifier):
    metric, A, B = classifier.metric_, labelled(6, seed=1)[0], labelled(6, seed=2)[0]
    shares = pd.DataFrame(metric.distance_shares(A, B), columns=metric.column_names)
    np.testing.assert_allclose(
        shares.sum(axis=1), ((metric.transform(A) - metric.transform(B)) ** 2).sum(axis=1)
    )
    assert ((shares["plan"] == 0) == (A["plan"] == B["plan"])).all()


@pytest.mark.parametrize("learner", [TripletSVM(), TripletSVM(structure="diagonal"), "itml"])
def test_the_shares_of_every_form_of_metric(learner):
    X, y = np.random.RandomState(0).randn(12, 20) * np.arange(1, 21), np.arange(12) % 2
    metric, z = MetricClassifier(learner).fit(X, y).metric_, X[:5] - X[7] + 1
    np.testing.assert_allclose(
        metric.distance_shares(X[:5] + 1, X[7:8]),
        z * (z @ metric.get_mahalanobis_matrix()),
        atol=1e-9,
    )
    with pytest.raises(ValueError, match="normalises"):
        replace(metric, normalize=True).distance_shares(X, X)


def test_the_metric_of_an_array_maps_such_arrays():
    X, y = blobs()
    model = MetricRegressor().fit(X, y + X[:, 1])
    mapped = model.metric_.transform(X)
    np.testing.assert_allclose(
        model.kneighbors(X, 2)[0][:, 1], np.sort(cdist(mapped, mapped))[:, 1]
    )


def test_free_text_predicts():
    random = np.random.RandomState(0)
    y = random.rand(200)
    notes = [f"{'urgent' if each > 0.5 else 'routine'} case {random.randint(10**6)}" for each in y]
    X, model = (
        pd.DataFrame({"note": notes, "size": random.randn(200)}),
        MetricRegressor(encoder=TableEncoder(text=["note"])),
    )
    assert r2_score(y[150:], model.fit(X[:150], y[:150]).predict(X[150:])) > 0.6


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (MetricClassifier(vote="kernal"), np.arange(30) % 2, "'kernel'"),
        (MetricClassifier("lmn"), np.arange(30) % 2, "lmnn"),
        (MetricClassifier(StandardScaler()), np.arange(30) % 2, "a metric learner"),
        (MetricClassifier("mlkr"), np.arange(30) % 2, "numeric target"),
        (MetricClassifier(class_weight="equal"), np.arange(30) % 2, "'balanced'"),
        (MetricClassifier(), np.arange(30) / 7, "continuous"),
        (MetricClassifier(), np.zeros(30), "one class"),
        (MetricRegressor(), np.where(np.arange(30) == 4, np.nan, 1.0), "row 4"),
    ],
)
def test_a_mistake_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(blobs()[0], y)


def test_a_fit_that_fails_in_the_folds_is_reported():
    class Demanding(RCA):
        def factor(self, task):
            if len(task.X) < 120:
                raise ValueError("too few rows")
            return super().factor(task)

    with pytest.warns(UserWarning, match=r"3 fits .* stands in .* Demanding \(too few rows\)"):
        MetricClassifier(Demanding()).fit(*labelled(120)[:2])


def test_fit_table_reads_as_the_predictor_s_encoder_says():
    X, y, _ = labelled(120)
    predictor = MetricClassifier("rca", encoder=TableEncoder(drop=["noise0"]))
    options = ReadOptions(drop=("noise1",))
    names = fit_table(X.assign(y=y), "y", learner=predictor, options=options).metric.feature_names
    assert [name for name in names if "noise" in name] == ["noise2", "noise3", "noise4"]


@pytest.mark.parametrize("vote", ["kernel", "neighbors"])
@pytest.mark.parametrize("n_rows", [150, 3800])
def test_the_weights_of_all_cases_reproduce_the_score(vote, n_rows):
    (X, y, random), new = table(n_rows), table(3, seed=1)[0]
    X, y = pd.concat([X, X[:9]]), np.append(y, y[:9] + np.arange(9) % 2)
    model = MetricRegressor(vote=vote).fit(X, y, 1 + random.rand(len(y)))
    cases = model.explain(new, len(y)).drop(0, level="rank")
    np.testing.assert_allclose(cases["weight"].groupby("row").sum(), 1)
    scores = (cases["weight"] * y[cases["case"].astype(int)]).groupby("row").sum()
    np.testing.assert_allclose(scores, model.predict(new), atol=1e-8)
    assert (np.diff(cases["weight"][0]) < 1e-9).all()


def test_the_cases_of_a_rare_prediction_are_of_its_class():
    (X, y, random), new = table(500), table(300, seed=1)[0]
    model = MetricClassifier(class_weight="balanced").fit(X, random.rand(500) < expit(y - 3))
    labels = model.explain(new)["label"].unstack()
    assert 0.1 < labels[0].mean() < 0.5
    assert labels.eq(labels[0], axis=0).all(axis=None)


def test_a_pickle_holds_the_rows_once_and_the_callers_table_may_change():
    X, y, _ = table(3800)
    model, new = MetricRegressor().fit(X, y), X[:50].copy()
    expected, size = model.predict_interval(new), X.shape[0] * X.shape[1] * 8
    X.iloc[:, 0] = 0.0
    stored = pickle.dumps(model)
    assert len(stored) < 3 * size + 3 * model.metric_.components.nbytes
    np.testing.assert_allclose(pickle.loads(stored).predict_interval(new), expected, atol=1e-9)


def test_one_wild_ratio_does_not_lift_predictions_out_of_their_intervals():
    X = np.random.RandomState(0).uniform(-2, 2, size=(200, 1))
    y = np.exp(2 * X[:, 0])
    y[X[:150].argmin()] *= 1000
    model = MetricRegressor(log_target=True).fit(X[:150], y[:150])
    low, high = model.predict_interval(X[150:]).T
    assert np.all((low <= model.predict(X[150:])) & (model.predict(X[150:]) <= high))
