"""predict, neighbors, score and explain, against scikit-learn on the mapped rows."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from kcml_framework import Metric
from kcml_plugins.methods import MLKR, TripletSVM

FIT = "fit train.csv --label cultivar -o model.npz"


@pytest.fixture
def tables(wine):
    whole = pd.read_csv("wine.csv")
    whole["cask"] = np.where(whole.ash > 2.3, "oak", "steel")
    whole.loc[[4, 9], "alcohol"] = np.nan
    train, new = whole[whole.index % 3 > 0], whole[::3]
    train.to_csv("train.csv", index=False)
    new.to_csv("new.csv", index=False)
    return train, new


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout))


def mapped(*frames):
    return [Metric.load("model.npz").transform(frame) for frame in frames]


def test_a_loaded_model_takes_the_raw_table(kcml, tables):
    train, new = tables
    kcml(FIT)
    kcml("transform model.npz new.csv -o out.csv")
    expected = pd.read_csv("out.csv").filter(like="component_")
    encoded = (
        new.iloc[:, :6].fillna(train.alcohol.median()).assign(**{"cask=steel": new.cask == "steel"})
    )
    for frame in (new, new.iloc[:, ::-1].astype({"cask": "category"}), encoded):
        assert_allclose(*mapped(frame), expected)
    with pytest.warns(UserWarning, match="never saw.*'glass'"):
        mapped(new.assign(cask="glass"))
    with pytest.raises(ValueError, match="needs: 'ash'"):
        mapped(new.drop(columns="ash"))


def test_classes_are_predicted_with_the_saved_k_and_scored(kcml, tables):
    train, new = tables
    assert "held-out rows, the k-NN accuracy went from" in kcml(FIT).stdout
    known, asked = mapped(train, new)
    for option, k in (("", Metric.load("model.npz").provenance["k"]), ("--k 7", 7)):
        result = kcml(f"predict model.npz new.csv --reference train.csv {option}")
        found, knn = printed(result), KNeighborsClassifier(k).fit(known, train.cultivar)
        chances = found.filter(like="probability_").to_numpy()
        assert_allclose(chances, knn.predict_proba(asked), atol=1e-6)
        assert (
            chances[np.arange(20), np.searchsorted(knn.classes_, found.predicted)] == chances.max(1)
        ).all()
        assert found.bottle.tolist() == new.bottle.tolist()
        assert (
            f"{np.mean(found.predicted == found.cultivar):.2%} ({k}-NN accuracy)" in result.stderr
        )
    new.drop(columns="cultivar").to_csv("new.csv", index=False)
    result = kcml("predict model.npz new.csv --reference train.csv --k 7 -o out.xlsx")
    assert "accuracy" not in result.output
    assert pd.read_excel("out.xlsx").predicted.tolist() == found.predicted.tolist()
    assert "no labels to predict from" in kcml("predict model.npz new.csv", 1).stderr


def test_a_row_never_votes_for_itself(kcml, tables):
    kcml(f"{FIT} --scale standard -C 0.01")
    knn, labels = KNeighborsClassifier(1), tables[0].cultivar
    expected = cross_val_predict(knn, *mapped(tables[0]), labels, cv=LeaveOneOut())
    assert (expected != labels).any()
    for option in ("", "--reference train.csv"):
        assert printed(
            kcml(f"predict model.npz train.csv --k 1 {option}")
        ).predicted.tolist() == list(expected)


@pytest.mark.parametrize("option", ["--target", "--label"])
@pytest.mark.parametrize("whole", [False, True])
def test_a_number_is_learned_and_predicted(kcml, wine, option, whole):
    prices = 100 * wine[0].alcohol + 30 * wine[0].ash
    table = wine[0].assign(price=prices.round() if whole else prices)
    table[::2].to_csv("train.csv", index=False)
    table[1::2].to_csv("new.csv", index=False)
    assert "k-NN R² went from" in kcml(f"fit train.csv {option} price -o model.npz").stdout
    expected = MLKR().fit(wine[0][::2], table.price[::2]).get_mahalanobis_matrix()
    assert_allclose(Metric.load("model.npz").get_mahalanobis_matrix(), expected, atol=1e-6)
    result = kcml("predict model.npz new.csv --reference train.csv --k 4")
    knn = KNeighborsRegressor(4, weights="distance").fit(*mapped(table[::2]), table.price[::2])
    assert_allclose(printed(result).predicted, guesses := knn.predict(*mapped(table[1::2])))
    assert f"{r2_score(table.price[1::2], guesses):.2%}" in result.stderr


def test_a_model_from_python_predicts_once_its_label_is_named(kcml, wine):
    TripletSVM().fit(*wine).metric_.save("model.npz")
    wine[0].to_csv("new.csv", index=False)
    found = printed(kcml("predict model.npz new.csv --reference wine.csv --label cultivar --k 1"))
    assert (found.row.tolist(), found.predicted.tolist()) == (list(range(60)), list(wine[1]))


def test_neighbors_come_with_ids_and_distances_and_show_duplicates(kcml, tables):
    train, new = tables
    kcml(FIT)
    distances, rows = NearestNeighbors().fit(*mapped(train)).kneighbors(*mapped(new), 3)
    found = printed(kcml("neighbors model.npz new.csv --reference train.csv --k 3"))
    assert found.bottle.tolist() == new.bottle.repeat(3).tolist()
    assert found.neighbor.tolist() == train.bottle.iloc[rows.ravel()].tolist()
    assert found.neighbor_cultivar.tolist() == train.cultivar.iloc[rows.ravel()].tolist()
    assert_allclose(found.distance, distances.ravel())
    pd.concat([new, new[2:3].assign(bottle="copy")]).to_csv("new.csv", index=False)
    assert "2 of 21 rows" in kcml("neighbors model.npz new.csv --within 0 -o out.csv").stdout
    assert pd.read_csv("out.csv")[["bottle", "neighbor"]].to_numpy().tolist() == [
        ["b18", "copy"],
        ["copy", "b18"],
    ]


def test_pairs_are_scored_with_or_without_their_verdicts(kcml, wine):
    X, y = wine
    rows = np.random.RandomState(1).randint(60, size=(80, 2))
    similar = y[rows[:, 0]] == y[rows[:, 1]]
    np.savetxt("pairs.csv", np.column_stack([rows, similar]), "%d", ",")
    Path("asked.csv").write_text("one,two\n" + "".join(f"b{3 * a},b{3 * b}\n" for a, b in rows))
    assert (
        "held-out constraints"
        in kcml(
            "fit wine.csv --drop cultivar --pairs pairs.csv -o model.npz --report page.html"
        ).stdout
    )
    metric, points = Metric.load("model.npz"), X.to_numpy()[rows]
    result = kcml("score model.npz wine.csv --pairs pairs.csv")
    for found in (printed(result), printed(kcml("score model.npz wine.csv --pairs asked.csv"))):
        assert_allclose(found.distance, metric.pair_distance(points))
        assert_allclose(found.probability, metric.decision.probability(found.distance))
        assert ((found.decision == "same") == (metric.predict_pairs(points) > 0)).all()
    assert f"ROC AUC {roc_auc_score(similar, -found.distance):.2%}" in result.stderr
    kcml("fit wine.csv --label cultivar -o model.npz")
    result = kcml("score model.npz wine.csv --pairs asked.csv")
    assert (
        list(printed(result)) == ["first", "second", "distance"] and "no threshold" in result.stderr
    )


def test_explain_ranks_the_only_useful_column_first(kcml):
    random = np.random.RandomState(0)
    y = random.randint(2, size=1000)
    table = pd.DataFrame(random.randn(1000, 3), columns=list("abc"))
    table = table.assign(
        colour=random.choice(list("rgb"), 1000), useful=y ^ (random.rand(1000) < 0.15), y=y
    )
    table.to_csv("train.csv", index=False)
    kcml("fit train.csv --label y -o model.npz")
    kcml("explain model.npz train.csv -o out.csv")
    found = pd.read_csv("out.csv")
    assert sorted(found.column) == ["a", "b", "c", "colour", "useful"]
    # Shuffled, it takes the log-loss of a vote that is 85 % sure from 0.42 to 1.03. Blurred, less.
    assert found.column[0] == "useful" and 0.4 < found.loss[0] < 0.7
    assert found.loss[1:].abs().max() < 0.03 and 0 < found.spread[0] < found.loss[0] / 5
    assert kcml("explain model.npz train.csv").stdout.splitlines()[2].startswith("useful")
    assert "%" not in kcml("inspect model.npz").stdout


def test_fit_writes_the_doubtful_rows_and_a_page_but_keeps_no_rows(kcml, wine):
    X, y = wine[0], np.where(np.arange(60) % 10 == 0, wine[1][::-1], wine[1])
    X.assign(**{"<b>": X.ash**2, "cultivar": y}).to_csv("train.csv", index=False)
    kcml(f"{FIT} --clean --doubtful out.csv --report page.html")
    expected = TripletSVM(clean=True).fit(X.assign(b=X.ash**2), y).doubtful_
    assert pd.read_csv("out.csv").row.tolist() == expected.tolist() != []
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3 and "went from" in page and "<b>" not in page
    with np.load("model.npz") as archive:
        assert max(max(archive[name].shape, default=0) for name in archive) == 7
    assert "held-out" not in kcml(f"{FIT} --no-hold-out").stdout


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--n-components 99", 1, "--n-components 99 is more than"),
        ("--structure low_rank", 1, "--structure low_rank needs a rank. Give it as --n-components"),
        (
            "--max-iter 1 --tol 1e-12",
            0,
            "above --tol 1e-12. Raise --max-iter or --tol, or lower -C",
        ),
        ("--scale none --clean", 0, "--clean has no effect with --scale none"),
    ],
)
def test_the_librarys_messages_name_flags(kcml, tables, options, status, words):
    assert words in kcml(f"{FIT} {options}", status).stderr
