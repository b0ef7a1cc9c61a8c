import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kcml_framework import (
    Doublets,
    Metric,
    MetricLearner,
    MetricLearnerCV,
    Triplets,
    find_neighbors,
    fit_table,
    predict_table,
    transform_table,
)
from kcml_plugins.methods import ITML, DoubletSVM, PriorSVM, TripletSVM

FIT = "fit wine.csv --label cultivar -o model.npz"
TRANSFORM = "transform model.npz wine.csv -o out.csv"


def components():
    return pd.read_csv("out.csv").filter(like="component_").to_numpy()


@pytest.mark.parametrize(
    ("options", "learner"),
    [
        ("", TripletSVM()),
        ("--method itml -C 3 --tol 1e-4", ITML(C=3, tol=1e-4)),
        ("--n-components 2 --normalize", TripletSVM(n_components=2, normalize=True)),
        ("--scale none -C 1e-3 --jobs 1", TripletSVM(scale=None, C=1e-3, n_jobs=1)),
        (
            "--regularizer frobenius --loss squared_hinge --miner nearest_doublets --psd project",
            MetricLearner("frobenius", "squared_hinge", "nearest_doublets", psd="project"),
        ),
        ("--loss softmax --space cosine", MetricLearner(loss="softmax", space="cosine")),
    ],
)
def test_fit_and_transform_equal_the_python_api(kcml, wine, options, learner):
    X, y = wine
    kcml(f"{FIT} {options}")
    kcml(TRANSFORM)
    rows = np.ascontiguousarray(X)
    assert_allclose(components(), learner.fit(rows, y).transform(rows), atol=1e-6)
    carried = pd.read_csv("out.csv").iloc[:, :2]
    assert carried.equals(pd.read_csv("wine.csv")[["bottle", "cultivar"]])


def test_tuning_reports_and_stores_its_choice(kcml):
    output = kcml(f"{FIT} --tune --scoring map_at_r").stdout
    made = Metric.load("model.npz").provenance
    assert made["parameters"]["scale"] == made["tuning"]["chosen"]["scale"] == "standard"
    assert f"map_at_r is {made['tuning']['score']:.2%}" in output
    assert f"starting distance scores {made['tuning']['start']:.2%}" in output


def test_a_numeric_target_is_tuned_and_its_gaps_are_left_out(kcml, wine):
    X = wine[0]
    target = (X.alcohol + X.ash).mask(np.arange(len(X)) == 3)
    X.assign(price=target).to_csv("priced.csv", index=False, sep=";", decimal=",")
    result = kcml("fit priced.csv --label price --tune --scoring r2 -o model.npz")
    assert "1 row without a target" in result.stderr
    tuned = MetricLearnerCV(scoring="r2").fit(X[target.notna()], target.dropna())
    assert f"r2 is {tuned.best_score_:.2%}" in result.stdout


def test_cleaning_follows_its_flag(kcml, wine):
    X, y = wine[0], np.where(np.arange(60) % 10 == 0, wine[1][::-1], wine[1])
    X.assign(cultivar=y).to_csv("wine.csv", index=False)
    kcml(f"{FIT} --clean")
    expected = len(TripletSVM(clean=True).fit(X, y).doubtful_)
    assert Metric.load("model.npz").provenance["n_doubtful"] == expected > 0
    kcml(f"{FIT} --no-clean")
    assert "n_doubtful" not in Metric.load("model.npz").provenance


@pytest.mark.sampled
def test_pairs_and_triplets_equal_the_python_api(kcml, wine):
    X, y = wine
    rows = np.random.RandomState(0).randint(len(y), size=(80, 3))
    similar = y[rows[:, 0]] == y[rows[:, 1]]
    np.savetxt("pairs.csv", np.column_stack([rows[:, :2], similar]), "%d", ",")
    np.savetxt("triplets.csv", rows, "%d", ",")
    np.savetxt("similar.csv", np.column_stack([rows[:, :2], similar])[similar], "%d", ",")
    pairs = Doublets(rows[:, :2], similar)
    for options, learner, constraints in (
        ("--pairs pairs.csv", PriorSVM(), pairs),
        ("--pairs similar.csv", PriorSVM(), pairs[similar]),
        ("--pairs pairs.csv --solver libsvm", DoubletSVM(solver="libsvm"), pairs),
        ("--pairs pairs.csv --tune", MetricLearnerCV(), pairs),
        ("--triplets triplets.csv", PriorSVM(), Triplets(rows)),
    ):
        kcml(f"fit wine.csv --drop cultivar {options} -o model.npz")
        expected = learner.fit_constraints(X, constraints).get_mahalanobis_matrix()
        assert_allclose(Metric.load("model.npz").get_mahalanobis_matrix(), expected, atol=1e-6)


def test_transform_matches_names_and_repeats_the_filling(kcml, wine):
    X, _ = wine
    kcml(FIT)
    X.assign(ash=np.nan).iloc[:, ::-1].to_csv("new.csv", index=False)
    assert "Filled 60 gaps in 'ash'" in kcml("transform model.npz new.csv -o out.csv").stderr
    assert_allclose(components(), Metric.load("model.npz").transform(X.assign(ash=X.ash.median())))


@pytest.mark.parametrize(("named", "options"), [(True, ""), (False, "--drop bottle --drop last")])
def test_a_model_fitted_in_python_transforms(kcml, wine, named, options):
    X = wine[0] if named else wine[0].to_numpy()
    learner = TripletSVM().fit(X, wine[1])
    learner.metric_.save("model.npz")
    kcml(f"{TRANSFORM} --normalize {options}")
    assert_allclose(components(), learner.transform(X, normalize=True))


def test_fit_leaves_out_official_test_rows(kcml, wine):
    np.savez("split.npz", X=wine[0], y=wine[1], n_train=50)
    assert "10 test rows" in kcml("fit split.npz -o model.npz").stderr
    assert_allclose(Metric.load("model.npz").centre, wine[0][:50].mean())


def test_inspect_measures_features_whatever_their_units(kcml, wine):
    X, y = wine
    X = X.assign(ash=X.ash * 1e-6)
    learner = DoubletSVM(scale="standard", n_components=2).fit(X, y)
    learner.metric_.save("model.npz")
    found = json.loads(kcml("inspect model.npz --json").stdout)
    weights = np.diag(learner.get_mahalanobis_matrix()) / learner.metric_.scaling**2
    shares = pd.Series(weights / weights.sum(), X.columns).sort_values(ascending=False)
    assert [feature["name"] for feature in found["features"]] == list(shares.index)
    assert_allclose([feature["share"] for feature in found["features"]], shares)
    assert (found["rank"], found["provenance"]["gap"]) == (2, learner.solution_.gap)
    assert f"at most {learner.metric_.decision.threshold:.6g}" in kcml("inspect model.npz").stdout


def test_names_and_labels_stay_text(kcml):
    table = pd.read_csv("wine.csv").rename(columns={"ash": "[red]\x1b[2J:smile:"})
    table.assign(cultivar="=" + table.cultivar).to_csv("wine.csv", index=False)
    kcml(FIT)
    assert r"[red]\x1b[2J:smile:" in kcml("inspect model.npz").stdout
    kcml(TRANSFORM)
    assert Path("out.csv").read_text().splitlines()[1].startswith("b0,'=class_0,")


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
def test_a_metric_that_held_out_rows_call_a_loss_is_saved_only_if_its_method_was_named(kcml):
    random = np.random.RandomState(0)
    centres = random.randn(100, 40)
    rows = np.repeat(centres, 2, axis=0) + 0.9 * random.randn(200, 40)
    pd.DataFrame(rows).add_prefix("x").assign(kind=np.arange(200) // 2).to_csv(
        "twins.csv", index=False
    )
    line = "fit twins.csv --label kind -o model.npz"
    assert "That is a loss. " in kcml(f"{line} --method triplet_svm").stdout
    assert Metric.load("model.npz").provenance["method"] == "triplet_svm"
    assert "the starting distance is saved" in kcml(line).stdout
    M = Metric.load("model.npz").get_mahalanobis_matrix()
    scaling = Metric.load("model.npz").scaling
    np.testing.assert_allclose(M, np.diag(scaling**2), atol=1e-12)


def test_a_method_takes_a_prior_and_a_miner(kcml):
    options = "--method ldml --prior identity --miner nearest_doublets"
    kcml(f"fit wine.csv --label cultivar {options} -o model.npz")
    given = Metric.load("model.npz").provenance["parameters"]
    assert (given["prior"], given["miner"]) == ("identity", "nearest_doublets")


def test_no_result_replaces_the_table_that_it_was_made_from(wine):
    before, fitted = Path("wine.csv").read_bytes(), fit_table("wine.csv", "cultivar")
    Path("link.csv").symlink_to("wine.csv")
    for write in (
        lambda path: transform_table(fitted.metric, "wine.csv", path),
        predict_table(fitted.metric, "wine.csv").write,
        find_neighbors(fitted.metric, wine[0], "wine.csv").write,
        fitted.doubtful().write,
        fitted.write_report,
    ):
        with pytest.raises(ValueError, match="also an input"):
            write("link.csv")
    assert Path("wine.csv").read_bytes() == before
