import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from kcml_framework import Metric, ReadOptions, TableEncoder, fit_table
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import TableError


def customers(count=120):
    random = np.random.RandomState(0)
    table = {
        "customer_id": [f"c{row}" for row in range(count)],
        "age": np.where(np.arange(count) % 9, random.rand(count) * 50 + 20, np.nan),
        "plan": random.choice(["basic", "plus", "max"], count),
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.randint(900, size=count), "D"),
    }
    return pd.DataFrame(table)


@parametrize_with_checks([TableEncoder(), TableEncoder(bend=True, mark_gaps=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_each_kind_of_column_gets_its_features():
    table = customers()
    encoder = TableEncoder(mark_gaps=True).fit(table)
    X = pd.DataFrame(
        encoder.transform(table[table.columns[::-1]]), columns=encoder.get_feature_names_out()
    )
    assert list(X) == ["age", "plan=basic", "plan=max", "plan=plus", "since", "age=(gap)"]
    np.testing.assert_array_equal(X["age"], table["age"].fillna(table["age"].median()))
    np.testing.assert_array_equal(X["age=(gap)"], table["age"].isna())
    np.testing.assert_array_equal(X["plan=max"], table["plan"] == "max")
    np.testing.assert_array_equal(X["since"], (table["since"] - pd.Timestamp(0)).dt.days)
    assert "customer_id" in encoder.notes_[0]


def test_pandas_polars_and_the_command_line_agree(tmp_path):
    table = customers()
    X = TableEncoder().fit_transform(table)
    np.testing.assert_array_equal(TableEncoder().fit_transform(pl.from_pandas(table)), X)
    table.assign(y=np.arange(120) % 2).to_csv(tmp_path / "table.csv", index=False)
    fitted = fit_table(tmp_path / "table.csv", "y", learner="rca", hold_out=False)
    np.testing.assert_allclose(fitted.dataset.X, X, rtol=1e-15)


def test_ramps_can_draw_any_line_through_the_quantiles():
    x = np.random.RandomState(0).lognormal(size=(501, 1))
    encoder, new = TableEncoder(bend=True).fit(x), np.linspace(-1, 30, 200)[:, None]
    knots, heights = np.quantile(x, np.linspace(0, 1, 11)), np.random.RandomState(1).randn(11)
    drawn = heights[0] + encoder.transform(new)[:, 1:] @ np.diff(heights)
    np.testing.assert_allclose(drawn, np.interp(new[:, 0], knots, heights), atol=1e-12)


def test_a_column_that_is_mostly_zero_still_bends_and_an_embedding_does_not():
    random = np.random.RandomState(0)
    assert (
        TableEncoder(bend=True)
        .fit_transform(random.rand(400, 1) * (np.arange(400) < 20)[:, None])
        .shape[1]
        > 8
    )
    assert TableEncoder(bend=True).fit_transform(random.rand(30, 101)).shape[1] == 101


def test_rare_and_unseen_categories_share_one_feature():
    towns = [f"town {n}" for n in range(60) for _ in range(6)] + [f"farm {n}" for n in range(90)]
    encoder = TableEncoder().fit(pd.DataFrame({"place": towns}))
    names = encoder.get_feature_names_out()
    X = encoder.transform(pd.DataFrame({"place": ["Town 7", "farm 3", "elsewhere"]}))
    assert len(names) == 61
    assert names[X.argmax(axis=1)].tolist() == ["place=town 7", "place=(other)", "place=(other)"]
    np.testing.assert_array_equal(X.sum(axis=1), 1)


def test_thousands_of_categories_give_a_bounded_number_of_features():
    table = pd.DataFrame({"shop": [f"s{n % 3000}" for n in range(18_000)]})
    assert len(TableEncoder().fit(table).get_feature_names_out()) == 201


def test_free_text_is_compared_by_its_spelling_and_is_not_stored():
    names = pd.DataFrame({"name": ["Jonathan Reed", "JONATHON REED", "Mary Walsh", None]})
    encoder = TableEncoder(text=["name"]).fit(names)
    cosines = (X := encoder.transform(names)) @ X[0]
    np.testing.assert_allclose(cosines[[0, 3]], [1, 0], atol=1e-12)
    assert cosines[1] > 0.7 > 0.3 > cosines[2]
    assert "reed" not in str(encoder.encoding_.to_dict()).lower()


def test_a_model_file_keeps_pools_and_text(tmp_path):
    table = customers(400).assign(
        y=np.arange(400) % 2, shop=[f"s{n % 70 if n < 380 else n}" for n in range(400)]
    )
    options = ReadOptions(text=("customer_id",))
    fitted = fit_table(table, "y", learner="rca", hold_out=False, options=options)
    fitted.metric.save(tmp_path / "model.npz")
    loaded = Metric.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        loaded.transform(table), fitted.metric.transform(fitted.dataset.X)
    )


@pytest.mark.parametrize("damage", [{"knots": [2.0, 1.0]}, {"knots": ["a", "b"]}, {"pooled": True}])
def test_a_damaged_encoding_is_refused(damage):
    stored = TableEncoder().fit(customers()).encoding_.to_dict()
    stored["columns"][1] |= damage
    with pytest.raises(TableError, match="damaged"):
        Encoding.from_dict(stored)
