"""Each column is taken for what it is, and whatever is dropped that may matter is a warning."""

import datetime
import pickle
import re
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from kcml_framework import (
    MetricClassifier,
    ReadOptions,
    TableEncoder,
    TooLargeError,
    fit_table,
    predict_table,
)

ROWS = np.arange(60)
NOISE = np.random.RandomState(0).randn(60)


def encoded(**columns):
    """Return the encoder of these columns beside one of noise, and their features."""
    table = pd.DataFrame(columns).assign(noise=lambda frame: NOISE[: len(frame)])
    with warnings.catch_warnings(action="error"):
        encoder = TableEncoder().fit(table)
    return encoder, features(encoder, table)


def features(encoder, table):
    X = encoder.transform(table.assign(noise=0.0))
    return pd.DataFrame(X, columns=encoder.get_feature_names_out()).drop(columns="noise")


@pytest.mark.parametrize(
    "levels",
    [
        ("1. Yes", "2. No", "3. Unsure"),
        ("2-10", "11-50", "51+"),
        ("1", "2", "3+"),
        ("1st", "2nd", "3rd"),
    ],
)
def test_text_that_is_not_mostly_plain_numbers_is_a_category(levels):
    assert sorted(encoded(c=np.resize(levels, 60))[1]) == sorted(f"c={each}" for each in levels)


@pytest.mark.parametrize(
    "cells", [("$39.00", "$1,200.50", None), ("3900%", "120050 %", ""), ("39kg", "1200.5 kg", "?")]
)
def test_amounts_of_one_unit_are_numbers(cells):
    encoder, found = encoded(c=cells)
    assert found["c"].tolist() == [39, 1200.5, 619.75]
    assert features(encoder, pd.DataFrame({"c": [7.0]}))["c"].tolist() == [7]


@pytest.mark.parametrize(
    "form",
    ["₹{}", "R$ {}", "CHF {}", "{} US$", "{} km/h", "{} mg/dL", "{}°", "{}m2", "{} sq ft", "{}‰"],
)
def test_any_currency_or_unit_makes_amounts(form):
    cells = [form.format(number) for number in ("1 200,5", "−39", "2e-1")]
    assert encoded(c=cells)[1]["c"].tolist() == [1200.5, -39, 0.2]


@pytest.mark.parametrize("other", ["3 mm", "3 km", "3 m/s", "3 days", "1m80", "10² m"])
def test_another_unit_is_not_taken_for_the_columns(other):
    assert encoded(c=["1 m", "2 m", other] * 2)[1].shape[1] == 3
    with pytest.raises(ValueError, match="is not a number"):
        encoded(c=["1 m", "2 m", "4 m"])[0].transform(pd.DataFrame({"c": [other], "noise": 0}))


def test_percentages_are_the_same_in_a_workbook_as_in_its_csv():
    encoder, found = encoded(c=["39%", "5%", "-12.5%"])
    stored = pd.DataFrame({"c": [0.39, 0.05, -0.125]})
    assert found["c"].tolist() == features(encoder, stored)["c"].tolist() == stored["c"].tolist()


def test_minutes_beside_hours_are_not_taken_for_hours():
    assert encoded(c=["4:13", "59:59", "1:00:01"] * 2)[1].shape[1] == 3


def test_a_duration_among_plain_numbers_is_not_taken_for_days():
    with pytest.raises(ValueError, match="'1:30' is not a number"):
        encoded(c=["1:30", *map(str, ROWS[1:] * 1.5)])


@pytest.mark.parametrize("form", ["{}.jpg", "SKU {}", "{}$50", "{}@example.org", "A{}B"])
def test_a_name_with_a_number_in_it_is_no_amount(form):
    assert encoded(c=[form.format(row % 3 + 10) for row in ROWS])[1].shape[1] == 3


@pytest.mark.parametrize("form", ["%A, %B %d, %Y", "%a, %d %b %Y %H:%M:%S GMT"])
def test_a_date_may_name_its_weekday(form):
    days = pd.to_datetime([1, 40, 19_200], unit="D").strftime(form)
    assert encoded(c=days)[1]["c"].tolist() == [1, 40, 19_200]


@pytest.mark.parametrize(
    "cells",
    [
        ("(1,200.50)", "39.00", "(12)", "0"),
        ("1.200,50-", "39,00", "12,00-", "0,00"),
        (" $(1,200.50)", " $39.00 ", "($12.00)", " $-   "),
        ("(1.200,50 €)", "39,00 €", "12,00- €", " -   € "),
        ("-R$ 1.200,50", "R$ 39,00", "R$ -12,00", " R$ -   "),
        ("(120050%)", "3900%", "(1200)%", "0%"),
    ],
)
def test_losses_and_zero_are_read_as_accounts_write_them(cells):
    assert encoded(c=cells)[1]["c"].tolist() == [-1200.5, 39, -12, 0]


@pytest.mark.parametrize("cell", ["(1)", "(3,45)", "2-", "1990-", "(-12.5)", "(12.5"])
def test_a_footnote_a_pair_a_grade_or_a_range_is_no_loss(cell):
    with pytest.raises(ValueError, match="is not a number"):
        encoded(c=[cell, *map(str, ROWS[1:] * 1.5)])


@pytest.mark.parametrize("n_values", [2, 4, 12])
def test_an_id_of_a_few_values_is_a_category(n_values):
    assert encoded(store_id=ROWS % n_values)[1].shape[1] == (1 if n_values == 2 else n_values)


def test_of_two_repeated_ids_the_coarser_is_the_group_and_both_are_warned_of():
    table = pd.DataFrame({"visit_id": ROWS // 2, "patient_id": ROWS // 4, "x": NOISE})
    with pytest.warns(UserWarning) as said:
        encoding = TableEncoder().fit(table).encoding_
    assert (encoding.name_of("group"), encoding.feature_names, len(said)) == (
        "patient_id",
        ["x"],
        2,
    )


@pytest.mark.parametrize(("name", "start"), [("year", 1950), ("season", 1950), ("day", 1)])
def test_a_count_of_time_is_a_feature(name, start):
    assert list(encoded(**{name: start + ROWS})[1]) == [name]


def test_row_numbers_with_some_rows_gone_are_an_id_and_sparse_measurements_are_not():
    random = np.random.RandomState(0)
    table = pd.DataFrame(
        {"x": NOISE, "n": random.permutation(75)[:60], "pay": random.permutation(9000)[:60]}
    )
    with pytest.warns(UserWarning, match="'n'.* numbers the rows"):
        assert TableEncoder().fit(table).get_feature_names_out().tolist() == ["x", "pay"]


@pytest.mark.parametrize(
    ("values", "days"),
    [
        (pd.to_timedelta([12, 36, -6], "h"), [0.5, 1.5, -0.25]),
        (pd.to_timedelta([1, 2, 3], "D"), [1, 2, 3]),
        (["P1DT0H720M0S", "PT5400.0S", "P-1DT18H0M0S"], [1.5, 0.0625, -0.25]),
        (
            pd.Series(
                [datetime.timedelta(1), datetime.timedelta(0.5), datetime.timedelta(2)],
                dtype=object,
            ),
            [1, 0.5, 2],
        ),
        ([datetime.time(6), datetime.time(12), datetime.time(18)], [0.25, 0.5, 0.75]),
        (pd.period_range("1970-01", periods=3, freq="M"), [0, 31, 59]),
        (pd.period_range("1970Q1", periods=3, freq="Q"), [0, 90, 181]),
        (pd.date_range("1970-01-02 01:00", periods=3, tz="Etc/GMT-1"), [1, 2, 3]),
        (pd.array([1, None, 3], "Int64"), [1, 2, 3]),
        (pd.array([1.5, None, 2.5], "Float32"), [1.5, 2, 2.5]),
        (pd.array([True, False, True], "boolean"), [1, 0, 1]),
        (pd.Categorical([7, 3, 7]), [1, 0, 1]),
    ],
    ids=lambda each: str(getattr(each, "dtype", "")),
)
def test_a_frames_own_types_give_one_table_in_every_library_and_file(values, days, tmp_path):
    encoder, found = encoded(c=values)
    table = pd.DataFrame({"c": values, "noise": 0.0})
    assert found.iloc[:, 0].tolist() == days
    table.to_csv(tmp_path / "t.csv", index=False)
    others = [pd.read_csv(tmp_path / "t.csv")]
    if "period" not in str(table["c"].dtype):
        others += [pa.Table.from_pandas(table), pl.from_pandas(table), pl.from_pandas(table).lazy()]
    for other in others:
        assert encoder.transform(other)[:, 0].tolist() == days


def test_common_spellings_and_a_frames_own_values_stay_apart(tmp_path):
    table = pd.DataFrame({"gene": np.resize(["AA", "Aa", "aa", "BB"], 60), "x": NOISE})
    table.assign(y=ROWS % 2).to_csv(tmp_path / "t.csv", index=False)
    assert fit_table(tmp_path / "t.csv", "y", hold_out=False).metric.n_features == 5
    assert list(encoded(c=["NA", "EU", "eu", None])[1]) == ["c=(gap)", "c=EU", "c=eu", "c=NA"]
    fitted = fit_table(
        table.assign(y=np.resize(["NA", "EU"], 60)), "y", learner="rca", hold_out=False
    )
    assert (fitted.metric.provenance["n_rows"], fitted.supervision.names.tolist()) == (
        60,
        ["EU", "NA"],
    )


@pytest.mark.parametrize("n_texts", [60, 55])
def test_free_text_is_dropped_with_a_warning_and_a_code_without(n_texts):
    with pytest.warns(UserWarning, match="'note'.*`text` compares its spelling"):
        TableEncoder().fit(
            pd.DataFrame({"note": [f"see case {n % n_texts}" for n in ROWS], "x": NOISE})
        )
    assert encoded(code=[f"B{n}" for n in ROWS])[1].shape[1] == 0


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([True, False], [1, 0]),
        ([True, False], [1.0, 0.0]),
        ([1, 0], [True, False]),
        ([1, 0], ["TRUE", "false"]),
        (pd.Categorical(["007", "012"]), [7, 12]),
        (pd.Categorical([7, 12]), ["007", "012"]),
    ],
)
def test_the_same_values_in_another_type_give_the_same_features(fitted, given):
    encoder, expected = encoded(c=fitted)
    with warnings.catch_warnings(action="error"):
        pd.testing.assert_frame_equal(features(encoder, pd.DataFrame({"c": given})), expected)


@pytest.mark.parametrize("names", [[2019, 2020], [("a", 1), ("a", 2)], [0, 1], ["a", 1]])
def test_columns_go_by_names_of_any_type(names):
    table = pd.DataFrame(np.column_stack([NOISE, NOISE[::-1]]), columns=pd.Index(names))
    model = MetricClassifier("rca").fit(table, NOISE > 0)
    swapped = table.iloc[:, ::-1]
    np.testing.assert_array_equal(model.predict_proba(swapped), model.predict_proba(table))
    np.testing.assert_array_equal(model.metric_.transform(swapped), model.metric_.transform(table))


def test_the_century_is_settled_at_the_fit_and_said():
    encoder, found = encoded(born=["23/03/40", "01/02/75", "30/11/99", "05/06/03"])
    assert pd.to_datetime(found["born"], unit="D").dt.year.tolist() == [1940, 1975, 1999, 2003]
    assert (
        "day first, as days since 1970. Years of two digits are 1922 to 2021." in encoder.notes_[0]
    )
    assert features(encoder, pd.DataFrame({"born": ["23/03/40"]}))["born"][0] == found["born"][0]
    whole = encoded(born=["1940-03-23", "1975-02-01", "1980-01-01"])[0]
    assert features(whole, pd.DataFrame({"born": ["23/03/40"]}))["born"][0] == found["born"][0]


def test_awkward_tables_and_class_weights_work():
    table, y = pd.DataFrame({"a": NOISE, "b": NOISE[::-1]}), np.where(NOISE > 0.8, "2", "1")
    model = MetricClassifier("rca", class_weight={"1": 1, "2": 9})
    expected = model.fit(table, y).predict_proba(table)
    assert (
        expected[:, 1].mean()
        > MetricClassifier("rca").fit(table, y).predict_proba(table)[:, 1].mean()
    )
    for other in (
        pa.table(table),
        pl.from_pandas(table).lazy(),
        table.set_axis(["a", "a"], axis=1),
    ):
        np.testing.assert_allclose(model.fit(other, y).predict_proba(other), expected)
    with pytest.raises(ValueError, match="names '3', which is not among the classes '1', '2'"):
        MetricClassifier(class_weight={"3": 2}).fit(table, y)


def test_a_warning_names_its_column_and_no_message_names_a_flag():
    table = pd.DataFrame({"kind": np.resize(list("abcde"), 60), "pay": np.append(NOISE[1:], 1e9)})
    with pytest.warns(UserWarning, match="row 59, column 'pay'"):
        fit_table(table.assign(y=ROWS % 2), "y", learner="rca", hold_out=False)
    with pytest.raises(ValueError, match="`drop`") as refusal:
        TableEncoder().fit(pd.DataFrame({"c": [*map(str, NOISE), "oops"]}))
    assert "--" not in str(refusal.value)


def test_memory_and_the_model_are_in_proportion_to_the_table(tmp_path, monkeypatch):
    table = pd.DataFrame(
        {"x": np.resize(NOISE, 3000), "y": np.resize(["a", "b"], 3000).astype(object)}
    )
    table.loc[:1, "y"] = "c" * 20_000
    metric = fit_table(table[:60], "y", learner="rca", hold_out=False).metric
    tracemalloc.start()
    fit_table(table, "y", learner="rca", hold_out=False)
    predict_table(metric, table, table[:60]).write(tmp_path / "out.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    wide = np.random.RandomState(0).randn(60, 2000) + np.outer(ROWS % 2, np.arange(2000) < 40)
    assert len(pickle.dumps(MetricClassifier().fit(wide, ROWS % 2).metric_)) < 5 * wide.nbytes
    monkeypatch.setenv("KCML_MEMORY_LIMIT_GB", "0.2")
    many = pd.DataFrame({f"c{n}": np.resize(np.arange(200), 1000) for n in range(50)}).astype(
        "category"
    )
    with pytest.raises(TooLargeError, match=r"of 9,8.. features needs about"):
        MetricClassifier().fit(
            many.assign(x=np.arange(1000) / 7).drop(columns="c0"), np.arange(1000) % 2
        )


def test_text_features_are_near_tf_idf_and_a_fit_keeps_their_weights():
    random = np.random.RandomState(0)
    words = ["".join(random.choice(list("abcdefghijklmnop"), 5)) for _ in range(200)]
    titles = [f"black digital camera {' '.join(random.choice(words, 2))}" for _ in range(100)]
    table = pd.DataFrame({"title": titles})
    X = TableEncoder(text=["title"]).fit_transform(table)
    exact = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)).fit_transform(titles)
    assert np.abs(X @ X.T - (exact @ exact.T).toarray()).mean() < 0.03
    options = ReadOptions(text=("title",))
    table = table.assign(price=1000 * random.rand(100), y=np.arange(100) % 2)
    with warnings.catch_warnings(action="ignore"):
        metric = fit_table(table, "y", learner="rca", hold_out=False, options=options).metric
    own = metric.scaling[[bool(re.search("#", name)) for name in metric.feature_names]]
    assert np.ptp(own[own > 0]) == 0
