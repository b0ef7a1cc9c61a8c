import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from kcml_framework import Doublets, compare, registered
from kcml_plugins.methods import ITML, TripletSVM

COMPARE = "compare wine.csv --label cultivar"


def results(result):
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    return {row["method"]: row for row in document["results"]}


def test_without_arguments_every_method_beats_euclidean_distance(kcml):
    output = kcml("compare").stdout
    errors = {name: float(error) for name, error in re.findall(r"(?m)^(\S.*?) +([\d.]+)%", output)}
    assert len(errors) == 12 and "\x1b" not in output
    assert errors.pop("euclidean") > 20 > 6 > max(errors.values())


def test_filling_and_pca_happen_inside_the_folds(kcml, wine):
    X, y = wine[0].mask(np.random.RandomState(0).rand(60, 6) < 0.1), wine[1]
    X.assign(cultivar=y).to_csv("wine.csv", index=False)
    found = results(kcml(f"{COMPARE} --method triplet_svm --folds 3 --pca 4 --json"))
    steps = SimpleImputer(strategy="median"), PCA(4), TripletSVM(), KNeighborsClassifier(1)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    expected = 1 - cross_val_score(make_pipeline(*steps), X, y, cv=folds)
    assert found["triplet_svm"]["fold_errors"] == pytest.approx(expected)


def test_an_official_split_is_used(kcml, wine):
    order = np.random.RandomState(0).permutation(60)
    X, y = wine[0].to_numpy()[order], wine[1][order] == "class_1"
    np.savez("split.npz", X=X, y=y, n_train=40)
    found = results(kcml("compare split.npz --method triplet_svm --k 3 --json"))["euclidean"]
    expected = 1 - KNeighborsClassifier(3).fit(X[:40], y[:40]).score(X[40:], y[40:])
    assert (found["fold_errors"], found["error_std"]) == (pytest.approx([expected]), None)


def test_a_failing_method_loses_nothing_else(kcml, monkeypatch):
    monkeypatch.setattr(ITML, "optimise", lambda *arguments: 1 / 0)
    result = kcml(f"{COMPARE} --method itml,triplet_svm --folds 3 --json")
    found = results(result)
    assert found["itml"]["error"] is None and found["triplet_svm"]["error"] < 0.3
    assert "itml failed: ZeroDivisionError" in result.stderr
    assert "failed" in kcml(f"{COMPARE} --method itml --report out.html", status=1).stdout
    assert "division by zero" in Path("out.html").read_text("utf-8")


def test_the_report_holds_five_pictures_and_keeps_names_as_text(kcml):
    table = pd.read_csv("wine.csv").rename(columns={"ash": r"$\bad$", "bottle": "<script>"})
    table.assign(cultivar="_<b>$酒" + table.cultivar + "$").to_csv("wine.csv", index=False)
    kcml(f"{COMPARE} --method doublet_svm --folds 3 --report out.html")
    page = Path("out.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "http:" not in page
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    drawn = [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]
    assert len(drawn) == page.count("src=") == 5
    assert {r"$\bad$", "_<b>$酒class_0$"} <= {text for svg in drawn for text in svg.itertext()}


def test_plugins_lists_every_part(kcml):
    listed = {line.split()[0] for line in kcml("plugins").stdout.splitlines() if line}
    for kind in ("method", "regularizer", "loss", "miner", "solver"):
        assert set(registered(kind)) <= listed


def test_other_scorings_and_supervision_equal_the_python_api(kcml, wine):
    (X, y), rows = wine, np.random.RandomState(0).randint(60, size=(200, 2))
    pairs = Doublets(rows, y[rows[:, 0]] == y[rows[:, 1]])
    np.savetxt("pairs.csv", np.column_stack([rows, pairs.similar]), "%d", ",")
    for options, data, scoring in (
        ("--label cultivar", (X, y), "eer"),
        ("--drop cultivar --pairs pairs.csv", (X, pairs), "roc_auc"),
        ("--drop cultivar --label alcohol", (X.drop(columns="alcohol"), X.alcohol), "r2"),
    ):
        line = f"compare wine.csv {options} --scoring {scoring} --method rca --folds 2"
        expected = compare(["rca"], *data, scoring=scoring, cv=2).loc["rca", "error"]
        assert results(kcml(f"{line} --json"))["rca"]["error"] == pytest.approx(expected)
    assert "a numeric target; 1-NN 1 - R² over 2 folds" in kcml(line).stdout
