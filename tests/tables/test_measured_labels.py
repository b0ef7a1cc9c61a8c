"""One rule says whether a table's labels are classes or measurements, in every call."""

import numpy as np
import pandas as pd
import pytest

from kcml_framework import ReadOptions, compare_table, fit_table, predict_table
from kcml_plugins.methods import RCA

pytestmark = pytest.mark.filterwarnings("ignore:Classes:UserWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
# Few of them differ, and one is zero.
TENTHS = (X[:, 0] + 0.1 * RANDOM.normal(size=len(X))).round(1)
BINS = np.digitize(X[:, 0], np.linspace(-2, 2, 30))


def table(y):
    return pd.DataFrame(X, columns=list("abc")).assign(y=y)


@pytest.mark.parametrize("y", [TENTHS, X[:, 0], (80 * X[:, 0]).round().astype(int)])
def test_measurements_are_a_target_in_the_fit_and_in_its_predictions(y):
    metric = fit_table(table(y), label="y", hold_out=False).metric
    assert metric.provenance["supervision"] == "target"
    result = predict_table(metric, table(y), label="y")
    assert "R²" in result.summary[0] and result.score > 0.95


@pytest.mark.parametrize("form", ["${:,.2f}", "{:,.0f} kg", "{:,.0f}"])
def test_amounts_are_measurements_too(form):
    y = (8000 * X[:, 0]).round()
    cells = table(list(map(form.format, y)))
    fit = fit_table(cells, label="y", options=ReadOptions(decimal="."), hold_out=False)
    np.testing.assert_array_equal(fit.dataset.y, y)


def test_measurements_keep_their_gaps_and_their_decimal_comma(tmp_path):
    y = np.where(np.arange(len(X)) % 50, TENTHS, np.nan)
    table(y).to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    dataset = fit_table(tmp_path / "t.csv", label="y", hold_out=False).dataset
    np.testing.assert_array_equal(dataset.y, y[~np.isnan(y)])


@pytest.mark.parametrize(
    "y",
    [
        pytest.param((2 * X[:, 0]).round() / 2, id="a few grades"),
        pytest.param(RANDOM.integers(30, size=len(X)) / 4, id="codes in no order"),
        pytest.param([f"{round(80 * x) + 500:05d}" for x in X[:, 0]], id="leading zeros"),
    ],
)
def test_other_numbers_name_classes(y):
    metric = fit_table(table(y), label="y", learner=RCA(), hold_out=False).metric
    assert metric.provenance["supervision"] == "classes"


@pytest.mark.parametrize("y", [BINS / 4, (80 * X[:, 0]).round().astype(int)])
def test_ordered_codes_are_classes_once_they_are_named_as_such(y):
    codes = table(y)
    options = ReadOptions(categorical=["y"])
    metric = fit_table(codes, label="y", options=options, hold_out=False).metric
    assert "accuracy" in predict_table(metric, codes).summary[0]


def test_what_needs_classes_refuses_measurements():
    with pytest.raises(ValueError, match=r"are measurements.*categorical"):
        fit_table(table(TENTHS), label="y", learner="lmnn")
    with pytest.raises(ValueError, match=r"are measurements.*r2"):
        compare_table(table(TENTHS), label="y")
    metric = fit_table(table(X[:, 0] > 0), label="y", hold_out=False).metric
    with pytest.raises(ValueError, match="look like measurements"):
        predict_table(metric, table(0).assign(price=TENTHS), label="price")
