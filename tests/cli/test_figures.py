"""What a command prints is true of what it did."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from kcml_framework import Metric, TableResult
from kcml_framework.prediction import tables as votes
from kcml_plugins.methods import TripletSVM


def test_the_held_out_figure_is_for_the_settings_saved(kcml, monkeypatch):
    fitted, fit = [], TripletSVM.fit
    monkeypatch.setattr(
        TripletSVM, "fit", lambda self, *data: fit(fitted.append(self) or self, *data)
    )
    kcml("fit wine.csv --label cultivar -o model.npz")
    saved = Metric.load("model.npz").provenance["scale"]
    assert [(each.scale, each.clean) for each in fitted] == [("auto", "auto")] + 5 * [
        (saved, False)
    ]


def test_the_training_rows_are_known_in_any_format_and_order(kcml):
    kcml("fit wine.csv --label cultivar -o model.npz")
    table = pd.read_csv("wine.csv")
    table.iloc[::-1, ::-1].to_parquet("same.parquet")
    table.assign(ash=table.ash + 0.01).to_csv("new.csv", index=False)
    assert "has seen these rows" in kcml("predict model.npz same.parquet").stderr
    assert "has seen" not in kcml("predict model.npz new.csv --reference wine.csv").stderr


def test_score_says_at_which_probability_it_cuts(kcml, wine):
    rows = np.random.RandomState(0).randint(60, size=(200, 2))
    np.savetxt("pairs.csv", np.c_[rows, wine[1][rows[:, 0]] == wine[1][rows[:, 1]]], "%d", ",")
    kcml("fit wine.csv --drop cultivar --pairs pairs.csv -o model.npz")
    output = kcml("score model.npz wine.csv --pairs pairs.csv -o out.csv").stdout
    cut, found = re.search(r"probability of ([\d.]+) or more", output), pd.read_csv("out.csv")
    assert ((found.probability >= float(cut[1])) == (found.decision == "same")).all()


def test_label_means_classes_whatever_the_model_was_fitted_on(kcml, wine):
    X, y = wine
    X.assign(y=np.array([1, 5, 9])[np.unique(y, return_inverse=True)[1]]).to_csv(
        "t.csv", index=False
    )
    kcml("fit t.csv --target alcohol --drop y -o model.npz")
    kcml("predict model.npz t.csv --label y -o out.csv")
    found = pd.read_csv("out.csv")
    assert set(found.predicted) == {1, 5, 9}
    assert list(found)[1:4] == ["y", "predicted", "probability_1"]
    assert "R²" in kcml("predict model.npz t.csv --label alcohol").stderr


def test_all_neighbours_within_the_radius_are_listed_unless_k_is_given(kcml, wine):
    kcml("fit wine.csv --label cultivar -o model.npz")
    pd.concat([wine[0][:1]] * 11 + [wine[0]]).to_csv("copies.csv", index=False)
    for options, count in (("--within 0", 12 * 11), ("--within 0 --k 3", 12 * 3), ("", 71 * 5)):
        kcml(f"neighbors model.npz copies.csv {options} -o out.csv")
        assert len(pd.read_csv("out.csv")) == count
    mapped = Metric.load("model.npz").transform(pd.read_csv("copies.csv"))
    distances = np.linalg.norm(mapped[:, None] - mapped, axis=2) + np.diag(np.full(71, np.inf))
    kcml("neighbors model.npz copies.csv --within 3 -o out.csv")
    expected = np.sort(distances)
    np.testing.assert_allclose(pd.read_csv("out.csv").distance, expected[expected <= 3], atol=1e-9)


@pytest.mark.sampled
def test_many_classes_take_no_more_memory_than_was_asked_for(kcml, monkeypatch):
    X = np.random.RandomState(0).randn(1200, 2)
    Metric.from_matrix(np.eye(2)).save("model.npz")
    np.savez("table.npz", X=X, y=np.arange(1200) // 2)
    # Tracing each number that is spelled would take half a minute, and writing holds only a row.
    monkeypatch.setattr(TableResult, "write", lambda result, path: result.to_frame())
    kcml("predict model.npz table.npz --k 1 -o out.csv")
    asked = []
    monkeypatch.setattr(votes, "require_memory", lambda size, *words: asked.append(size))
    tracemalloc.start()
    kcml("predict model.npz table.npz -o out.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= asked[0] < 3 * peak


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_help_says_that_some_scorings_score_pairs(kcml, command):
    assert re.search(
        r"roc_auc and eer .* pairs", " ".join(kcml(f"{command} --help").stdout.split())
    )
