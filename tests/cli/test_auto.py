import base64
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from kcml_framework import Metric, MetricClassifier, MetricRegressor, fit_table


@pytest.fixture
def shop(wine):
    random = np.random.RandomState(0)
    size, town = random.lognormal(size=300), random.choice(["<b>Ayr", "Bath", "$Cork$"], 300)
    signal = np.log(size) + (town == "Bath") + 0.3 * random.randn(300)
    table = pd.DataFrame({"order_id": range(500, 800), "size": size.round(3), "town": town})
    table = table.assign(
        w=random.randint(1, 4, 300),
        price=np.exp(signal).round(4),
        late=np.where(signal > 1, "y", "n"),
    )
    table[:200].to_csv("old.csv", index=False)
    table[200:].to_csv("new.csv", index=False)
    return table[:200], table[200:]


def figure(output, name):
    return float(re.search(rf"{name} ([\d.]+\d)", output)[1])


@pytest.mark.parametrize("weighted", [False, True])
def test_the_command_line_gives_pythons_probabilities_and_scores_them(kcml, shop, weighted):
    old, new = shop
    flags = "--weight w --class-weight balanced" if weighted else "--drop w"
    kcml(f"fit old.csv --label late --drop price --auto {flags} -o model.npz")
    output = kcml("predict model.npz new.csv --reference old.csv -o out.csv").output
    model = MetricClassifier(class_weight="balanced" if weighted else None)
    model.fit(old[["size", "town"]], old["late"], old["w"] if weighted else None)
    result, chances = pd.read_csv("out.csv"), model.predict_proba(new)[:, 1]
    np.testing.assert_allclose(result["probability_y"], chances, atol=1e-6)
    np.testing.assert_allclose(result["novelty"], model.novelty(new), atol=1e-3)
    truth = new["late"] == "y"
    assert figure(output, "log-loss is") == pytest.approx(
        metrics.log_loss(truth, chances), abs=1e-3
    )
    assert figure(output, "AUC is") == pytest.approx(
        metrics.roc_auc_score(truth, chances), abs=1e-3
    )
    assert figure(output, "'y'") == pytest.approx(
        100 * metrics.recall_score(truth, chances > 0.5), abs=0.06
    )
    assert figure(output, "class scores") == pytest.approx(100 * (1 - truth.mean()))


def test_a_number_comes_with_its_interval_and_its_error_in_its_own_units(kcml, shop):
    old, new = shop
    assert (
        "logarithm"
        in kcml("fit old.csv --label price --drop late --drop w --auto -o model.npz").output
    )
    output = kcml("predict model.npz new.csv --reference old.csv -o out.csv").output
    model, result = (
        MetricRegressor().fit(old[["size", "town"]], old["price"]),
        pd.read_csv("out.csv"),
    )
    np.testing.assert_allclose(result[["low", "high"]], model.predict_interval(new), rtol=1e-6)
    error = metrics.mean_absolute_error(new["price"], model.predict(new))
    assert figure(output, "absolute error is") == pytest.approx(error, rel=1e-3)


def test_the_vote_is_the_models_own_unless_another_is_asked_for(kcml):
    kcml("fit wine.csv --label cultivar --auto -o auto.npz")
    kcml("fit wine.csv --label cultivar --auto --vote neighbors --method rca -o near.npz")
    kcml("fit wine.csv --label cultivar -o plain.npz")
    for line, said in {
        "auto.npz": "kernel vote",
        "auto.npz --k 3": "3-NN",
        "auto.npz --vote neighbors": "5-NN",
        "near.npz": "neighbors vote",
        "plain.npz": "-NN",
        "plain.npz --vote kernel": "learned again in folds",
    }.items():
        assert said in kcml(f"predict {line} wine.csv -o out.csv").output
    assert "cannot go with" in kcml("predict auto.npz wine.csv --k 3 --vote kernel", 1).output
    assert [Metric.load(name).vote is None for name in ("auto.npz", "plain.npz")] == [False, True]


def test_a_row_is_not_in_its_own_vote(kcml, shop):
    scores = []
    for seed in range(8):
        late = np.random.RandomState(seed).permutation(200) % 2
        shop[0].assign(late=late).to_csv("old.csv", index=False)
        kcml("fit old.csv --label late --auto -o model.npz")
        said = (kcml(f"{command} model.npz old.csv").output for command in ("predict", "explain"))
        scores.append([figure(each, "rows:") for each in said])
    assert np.mean(scores, axis=0).max() < 60


def test_neighbours_show_their_columns_and_shares(kcml, shop):
    kcml("fit old.csv --label late --drop price --auto -o model.npz")
    kcml("neighbors model.npz new.csv --reference old.csv --columns --shares -o out.csv")
    result, both = pd.read_csv("out.csv"), pd.concat(shop).set_index("order_id")
    for name in ("size", "town"):
        assert result[name].tolist() == both[name][result["order_id"]].tolist()
        assert result[f"neighbor_{name}"].tolist() == both[name][result["neighbor"]].tolist()
    np.testing.assert_allclose(
        result.filter(like="share_").sum(axis=1), result["distance"] > 0, atol=1e-5
    )


@pytest.mark.parametrize(
    ("label", "other", "picture"),
    [("late", "price", "Calibration"), ("price", "late", "against actual")],
)
def test_the_report_has_the_held_out_scores_and_keeps_names_as_text(
    shop, tmp_path, label, other, picture
):
    fitted = fit_table(shop[0].drop(columns=other), label, learner="auto")
    fitted.write_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    pictures = "".join(
        base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)', page)
    )
    assert f"{fitted.learner.held_out_.iloc[-1, 0]:.1%}" in page
    assert picture in pictures
    assert pictures.rindex(">size<") > pictures.rindex(">town<") > pictures.rindex(">w<")
    assert page.count("<h3>order_id") == 3
    assert "<b>" not in page


@pytest.mark.parametrize(
    "flags", ["--vote kernel", "--weight alcohol", "--auto -C 2", "--auto --no-hold-out"]
)
def test_an_option_that_would_do_nothing_is_refused(kcml, flags):
    assert "Cannot use" in kcml(f"fit wine.csv --label cultivar {flags} -o model.npz", 2).output
