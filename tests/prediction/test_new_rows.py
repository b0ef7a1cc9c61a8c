"""The score that is given is the one that new rows get, and no prediction is too sure."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import r2_score

from kcml_framework import (
    Doublets,
    MetricClassifier,
    MetricLearnerCV,
    MetricRegressor,
    PairClassifier,
    ReadOptions,
    Study,
    StudyData,
    TableEncoder,
    TupleFile,
    adapt_embeddings,
    compare_table,
    explain_table,
    fit_table,
    predict_table,
)
from kcml_plugins.methods import MLKR, NCA, TripletSVM

pytestmark = pytest.mark.filterwarnings("ignore:Rows that share")


def patients(seed=0, count=60):
    """Five near-equal rows of each patient, and a label that only the patient explains."""
    random, who = np.random.RandomState(seed), np.arange(count).repeat(5)
    table = pd.DataFrame(random.randn(count, 4)[who] + 0.02 * random.randn(5 * count, 4))
    return table.add_prefix("x").assign(patient_id=who), random.randint(2, size=count)[who]


def drifting(count=900, seed=0):
    """A number that follows x, and a level that wanders over the days."""
    random = np.random.RandomState(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(count), "D")
    table = pd.DataFrame({"x": random.randn(count), "day": days})
    table["born"] = pd.Timestamp("1970-01-01") + pd.to_timedelta(
        random.randint(9999, size=count), "D"
    )
    return table, table["x"] + 1.5 * np.sin(np.arange(count) / 20) + 0.2 * random.randn(count)


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("vote", ["kernel", "neighbors"])
def test_a_repeated_id_is_held_out_whole_and_the_scores_say_so(vote):
    X, y = patients()
    with pytest.warns(UserWarning, match="share column 5 .'patient_id'. are held out together"):
        model = MetricClassifier(vote=vote).fit(X, y)
    assert model.held_out_["accuracy"]["learned"] < 0.7
    assert model.held_out_.index.name == "held-out rows of new values of 'patient_id'"
    new = patients(seed=1, count=300)[0]
    assert np.abs(model.predict_proba(new) - 0.5).mean() < 0.12
    assert np.mean(model.novelty(new) > 1) < 0.1
    given = MetricClassifier(vote=vote).fit(X.iloc[:, :4], y, groups=X["patient_id"].astype(str))
    np.testing.assert_allclose(given.held_out_, model.held_out_)
    without = MetricClassifier(vote=vote, encoder=TableEncoder(group="none")).fit(X, y)
    assert without.held_out_["accuracy"]["learned"] > 0.95


def test_every_function_of_a_table_holds_its_groups_out():
    X, y = patients()
    table = X.rename(columns={"patient_id": "who"}).assign(y=y)
    for data, options in ((X.assign(y=y), None), (table, ReadOptions(group="who"))):
        fitted = fit_table(data, "y", options=options)
        assert fitted.metric.provenance["held_out"]["after"] < 0.7
        assert "of new values of" in " ".join(fitted.summary)
        assert compare_table(data, "y", methods=["rca"], options=options).table.error.min() > 0.3
        study = Study({"p": StudyData(data, "y", options=options)}, {"e": "euclidean"})
        assert study.run().errors.iloc[0, 0] > 0.3
    for metric in (fitted.metric, fit_table(table, "y", learner="auto", options=options).metric):
        assert predict_table(metric, table).score < 0.75
        assert explain_table(metric, table, repeats=2).score < 0.8


@pytest.mark.exhaustive
def test_the_tuner_of_a_table_holds_its_groups_out():
    from kcml_framework import MetricLearnerCV

    X, y = patients()
    tuned = fit_table(X.assign(y=y), "y", learner=MetricLearnerCV(["rca"])).learner
    assert tuned.best_score_ < 0.75


def test_the_queries_of_an_article_are_held_out_together():
    random, article = np.random.RandomState(0), np.arange(30).repeat(6)
    # Only an article's other questions can teach which answers are its own.
    asked, answers = (random.randn(30, 40)[article] + 0.1 * random.randn(180, 40) for _ in "qa")
    table = pd.DataFrame({"q": list(asked), "a": list(answers), "article": article})
    scores = [
        adapt_embeddings(table, query_column="q", document_column="a", options=options)
        for options in (None, ReadOptions(group="article"))
    ]
    leaky, fair = (each.ratings["ndcg"][1].value for each in scores)
    assert leaky > 0.3 > 0.1 > fair


def test_later_rows_have_their_own_score_and_intervals():
    X, y = drifting()
    model = MetricRegressor().fit(X[:720], y[:720])
    scores = model.held_out_["R²"]
    assert scores["learned"] > 0.85
    assert scores["learned, on the latest rows by 'day'"] < 0.6
    assert r2_score(y[720:], model.predict(X[720:])) < 0.6
    assert covered(model, X[720:], y[720:]) >= 0.8
    widths = np.diff(model.predict_interval(X[700:740]))
    assert widths[:20].max() < widths[20:].min() / 2
    untimed = MetricRegressor(encoder=TableEncoder(time="none")).fit(X[:720], y[:720])
    assert len(untimed.held_out_) == 3 and covered(untimed, X[720:], y[720:]) < 0.6
    again = MetricRegressor(model.metric_).fit(X[:720], y[:720])
    np.testing.assert_allclose(
        again.predict_interval(X[700:740]), model.predict_interval(X[700:740])
    )


def test_a_number_can_be_the_time_and_a_plain_fit_and_a_comparison_score_it_too():
    X, y = drifting(400)
    table, options = X[["x"]].assign(step=np.arange(400), y=y), ReadOptions(time="step")
    scores = fit_table(table, target="y", options=options).metric.provenance["held_out"]
    assert scores["later"] < scores["after"] - 0.2
    compared = compare_table(table, "y", methods=["rca"], scoring="r2", options=options).table
    assert (compared["later_error"] > compared["error"]).all()
    with pytest.raises(ValueError, match="`time` needs a feature of dates or numbers"):
        fit_table(table, target="y", options=ReadOptions(time="y"))


def test_rows_of_the_reference_and_of_the_fit_give_no_plain_score():
    random = np.random.RandomState(0)
    table = pd.DataFrame(random.randn(300, 8)).add_prefix("x").assign(y=random.randint(2, size=300))
    known, new = table[:200], table[200:]
    metric = fit_table(known, "y", hold_out=False).metric

    def said(*tables):
        return " ".join(predict_table(metric, *tables, k=1).summary)

    assert "flatter" not in said(new, known)
    assert "has seen these rows" in said(known[:50], known[50:])
    assert "to score new rows, give the training table" in said(new)
    both = said(pd.concat([known[:100], new]), known)
    assert "100 of them are in the reference" in both
    assert f"The others score {predict_table(metric, new, known, k=1).score:.2%}" in both


@pytest.mark.filterwarnings("ignore")
def test_a_plain_metric_is_not_sure_of_noise_that_it_has_learned():
    random = np.random.RandomState(0)
    X, y = random.randn(120, 30), np.arange(120) % 2
    model = MetricClassifier(NCA().fit(X, y).metric_).fit(X[:100], y[:100])
    assert model.predict_proba(random.randn(500, 30)).max(axis=1).mean() < 0.6
    X[:, 0] += 3 * y
    model = MetricClassifier(TripletSVM().fit(X, y).metric_).fit(X, y)
    assert model.predict_proba(X).max(axis=1).mean() > 0.8


def twins(count=400):
    """Things in tight families, each entered twice."""
    random = np.random.RandomState(0)
    things = random.randn(count // 4, 8).repeat(4, axis=0) + 0.12 * random.randn(count, 8)
    return np.tile(random.permutation(things), (2, 1)) + 0.06 * random.randn(2 * count, 8)


def true_precision(metric, X):
    first, second = np.nonzero(
        np.triu(cdist(*[metric.transform(X)] * 2) <= metric.decision.threshold, 1)
    )
    return np.mean(second - first == len(X) // 2)


@pytest.mark.parametrize("n_single", [0, 250])
def test_twins_are_scored_and_parted_from_their_nearest_rivals(tmp_path, n_single):
    X = twins()[: 800 - n_single]
    (tmp_path / "pairs.csv").write_text("".join(f"{n},{400 + n},same\n" for n in range(150)))
    fitted = fit_table(
        pd.DataFrame(X).add_prefix("x"), tuples=TupleFile(pairs=tmp_path / "pairs.csv")
    )
    mapped, said = fitted.metric.transform(X), " ".join(fitted.summary)
    distances = cdist(mapped, mapped) + np.diag(np.full(len(X), np.inf))
    nearest = np.mean(distances[:150].argmin(axis=1) == 400 + np.arange(150))
    assert fitted.metric.provenance["held_out"]["after"] == pytest.approx(nearest, abs=0.06)
    first, second = np.nonzero(np.triu(distances <= fitted.metric.decision.threshold))
    precision = np.mean(second - first == 400)
    assert float(re.search(r"precision of ([\d.]+)%", said)[1]) / 100 == pytest.approx(
        precision, abs=0.1
    )
    assert precision > 0.4


def test_a_clump_of_unmarked_records_is_not_taken_for_matches(tmp_path):
    X = np.vstack([twins(), 0.01 * np.random.RandomState(1).randn(100, 8)])
    (tmp_path / "pairs.csv").write_text("".join(f"{n},{400 + n},same\n" for n in range(150)))
    fitted = fit_table(
        pd.DataFrame(X).add_prefix("x"), tuples=TupleFile(pairs=tmp_path / "pairs.csv")
    )
    distances = cdist(*[fitted.metric.transform(X)] * 2)
    first, second = np.nonzero(np.triu(distances <= fitted.metric.decision.threshold, 1))
    printed = float(re.search(r"precision of ([\d.]+)%", " ".join(fitted.summary))[1]) / 100
    assert printed == pytest.approx(np.mean((second - first == 400) & (first < 400)), abs=0.02)


def test_a_pair_classifier_parts_twins_from_their_rivals_too():
    X = twins()
    model = PairClassifier().fit(np.stack([X[:400], X[400:]], axis=1), np.ones(400))
    assert true_precision(model.metric_, X) > 0.6


@pytest.mark.parametrize("noise", [0.02, 0.2])
def test_things_with_many_records_each_are_parted_from_their_rivals(noise):
    random = np.random.RandomState(0)
    things = np.arange(600) // 10
    X = random.randn(60, 8)[things] + noise * random.randn(600, 8)
    matching = things[:, None] == things
    pairs = np.argwhere(np.triu(matching, 1))
    metric = PairClassifier().fit(X[pairs], np.ones(len(pairs))).metric_
    accepted = cdist(*[metric.transform(X)] * 2) <= metric.decision.threshold
    assert matching[accepted].mean() > 0.9 and accepted[matching].mean() > 0.9
    tuner = MetricLearnerCV(["prior_svm"], scoring="roc_auc", Cs=[1.0])
    assert tuner.fit_constraints(X, Doublets(pairs, np.ones(len(pairs), bool))).best_score_ > 0.9


def test_few_usual_rows_are_novel_to_a_model_of_few_rows():
    others = np.random.RandomState(99).randn(200, 4)
    metric = TripletSVM().fit(others, others[:, 0] > 0).metric_
    shares = []
    for seed in range(12):
        X = np.random.RandomState(seed).randn(1100, 4)
        model = MetricRegressor(metric).fit(X[:100], X[:100, 0])
        shares.append(np.mean(model.novelty(X[100:]) > 1))
    assert 0.003 < np.mean(shares) < 0.02


def test_held_out_rows_choose_whether_to_take_the_logarithm():
    random = np.random.RandomState(0)
    X = random.randn(1500, 3)
    y = np.where(random.rand(1500) < expit(3 * X[:, 0] - 3), 100 + random.randn(1500), 1.0)
    model = MetricRegressor().fit(X[:500], y[:500])
    assert not model.metric_.vote["logged"] and model.score(X[500:], y[500:]) > 0.35


@pytest.mark.parametrize(
    ("target", "least", "most"),
    [
        (lambda x, random: random.poisson(np.exp(x)), 0, np.inf),
        (lambda x, random: -np.exp(x) * random.rand(len(x)), -np.inf, 0),
        (lambda x, random: expit(4 * x + random.randn(len(x))), 0, 1),
        (lambda x, random: np.clip(np.round(3 + 2 * x + random.randn(len(x))), 1, 5), 1, 5),
    ],
    ids=["counts", "debts", "shares", "ratings"],
)
def test_predictions_stay_within_what_the_target_can_be(target, least, most):
    random = np.random.RandomState(0)
    X = random.randn(1300, 2)
    y = target(X[:, 0], random)
    model = MetricRegressor().fit(X[:300], y[:300])
    found = np.column_stack([model.predict(X), model.predict_interval(X)])
    assert least <= found.min() and found.max() <= most
    assert covered(model, X[300:], y[300:]) > 0.85


@pytest.fixture(scope="module")
def decided():
    random = np.random.RandomState(0)
    X = pd.DataFrame(random.randn(400, 3), columns=["size", "a", "b"])
    X["kind"] = random.choice(["p", "q"], 400)
    signal = 3 * X["size"] + 6 * (X["kind"] == "q")
    return X, MetricClassifier().fit(X, signal > 1), MetricRegressor().fit(X, np.exp(signal / 4))


@pytest.mark.filterwarnings("ignore:Treated as gaps")
@pytest.mark.parametrize(
    "cells",
    [
        {"size": np.nan, "kind": "q"},
        {"size": -0.7, "kind": "r"},
        dict.fromkeys(["size", "a", "b", "kind"]),
    ],
    ids=["gap", "unseen", "all gaps"],
)
def test_a_deciding_value_that_is_not_known_makes_a_row_less_sure_and_novel(decided, cells):
    X, classifier, regressor = decided
    usual = X[:1].assign(size=0.0, a=0.0, b=0.0, kind="q")
    odd = usual.assign(**cells)
    assert (
        classifier.predict_proba(usual).max() > 0.995 > 0.97 > classifier.predict_proba(odd).max()
    )
    ratios = [np.divide(*regressor.predict_interval(row)[0, ::-1]) for row in (usual, odd)]
    assert ratios[1] > 2 * ratios[0]
    assert regressor.novelty(usual)[0] < 1 < regressor.novelty(odd)[0]


def test_a_number_far_out_neither_turns_the_prediction_back_nor_narrows_it(decided):
    X, classifier, regressor = decided
    rows = X.iloc[[0] * 5].assign(size=[2.0, 5.0, 10.0, 100.0, 1e6], kind="p")
    predicted, widths = regressor.predict(rows), np.diff(regressor.predict_interval(rows))[:, 0]
    assert predicted[1:].min() >= predicted[0] and (np.diff(widths.round(6)) >= 0).all()
    assert widths[-1] > 3 * widths[0] and (regressor.novelty(rows)[2:] > 1).all()
    chances = classifier.predict_proba(rows)[:, 1]
    assert chances[0] > 0.99 and 0.5 < chances[-1] < 0.9


def test_a_rare_class_shows_which_column_matters():
    random = np.random.RandomState(0)
    table = pd.DataFrame(random.randn(2000, 3), columns=["useful", "a", "b"])
    table["bad"] = random.rand(2000) < expit(table["useful"] - 3.5)
    for learner in ("auto", "rca"):
        metric = fit_table(table[:1000], "bad", learner=learner, hold_out=False).metric
        found = explain_table(
            metric, table[1000:], table[:1000], k=None if learner == "auto" else 50
        )
        losses = found.to_frame().set_index("column")["loss"]
        assert losses["useful"] > max(0.008, 2 * losses[1:].max())


@pytest.mark.parametrize("learner", ["auto", MLKR()])
def test_one_wild_target_is_named_and_spoils_nothing(learner):
    X = np.random.RandomState(0).randn(400, 3)
    y = np.where(np.arange(200) == 7, 999_999, X[:200, 0])
    with pytest.warns(UserWarning, match="1 of the targets .* 999999 at row 7"):
        model = (
            MetricRegressor(learner).fit(X[:200], y)
            if learner == "auto"
            else learner.fit(X[:200], y)
        )
    model = model if learner == "auto" else MetricRegressor(model.metric_).fit(X[8:200], y[8:])
    assert model.score(X[200:], X[200:, 0]) > 0.95


def test_true_values_that_are_all_equal_get_no_r2():
    table = pd.DataFrame(np.random.RandomState(0).randn(60, 3), columns=["a", "b", "y"])
    metric = fit_table(table, target="y", learner="auto").metric
    new = table[:2].assign(a=0.0, y=1.0)
    assert "true values are all equal" in predict_table(metric, new, table).summary[0]
    with pytest.raises(ValueError, match="Too few of the rows differ"):
        explain_table(metric, new, table)
