"""Whole numbers, bytes, categories, dates and vectors are read right, or refused by name."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io

from kcml_framework import TableResult
from kcml_framework.search import embeddings
from kcml_framework.search.embeddings import aligned
from kcml_framework.tables import table as table_module
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training

LARGE = [2**60, 2**60 + 1, 2**60 + 2]
ARFF = "@relation r\n@attribute zip {10,20,99999}\n@attribute kind {x,'y z'}\n@data\n"


@pytest.fixture
def save(tmp_path):
    def save(content, name="table"):
        path = tmp_path / name
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        elif isinstance(content, pd.DataFrame):
            content.to_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    def read(content, label=None, **options):
        return read_training(save(content), label, ReadOptions(**options), need_label=False)

    return read


@pytest.fixture
def again(save):
    def again(dataset, content, **options):
        encoding = Encoding.from_dict(dataset.encoding.to_dict())
        return read_for_model(save(content), encoding, ReadOptions(**options))

    return again


def read_embeddings(path, **names):
    options = ReadOptions()
    return embeddings.read_embeddings(embeddings.opened(path, options), options, **names)


def column(*cells):
    return "c,n\n" + "".join(f'"{cell}",0.5\n' for cell in cells)


def test_whole_numbers_stay_exact_beside_a_gap(read):
    table = {"id": [104, None, 106, 107], "x": [0.5] * 4, "y": [*LARGE, None]}
    lines = pd.DataFrame(table, dtype=object).to_json(orient="records", lines=True)
    for content in (table, lines):
        dataset = read(content, "y")
        assert (dataset.ids.tolist(), dataset.y.tolist()) == (
            ["104", "", "106"],
            list(map(str, LARGE)),
        )
    assert read("".join(f"{y} 1:1\n" for y in LARGE)).y.tolist() == list(map(str, LARGE))


def test_a_whole_label_may_have_an_exponent(read):
    assert read("x,y\n1,950000\n2,1.23E+06\n", "y").y.tolist() == [950_000, 1_230_000]


def test_bytes_are_decoded_strictly(read, tmp_path):
    for labels in ([b"caf\xe9", b"caf\xe8"], ["café".encode(), b"tea"]):
        np.savez(tmp_path / "a.npz", X=np.eye(2), y=labels)
        sources = [((tmp_path / "a.npz").read_bytes(), None), ({"x": [1, 5], "y": labels}, "y")]
        for content, label in sources:
            if labels[1] == b"tea":
                assert read(content, label).y.tolist() == ["café", "tea"]
            else:
                with pytest.raises(TableError, match=r"caf\\xe9.* not UTF-8"):
                    read(content, label)


def test_an_unused_column_is_never_parsed(read, again, save):
    fitted = read("a,b\n1,2\n3,5\n")
    awkward = {"lists": [[1.0], [1.0, 2.0]], "nested": [[{"k": 1}], []], "bytes": [b"\xff", b""]}
    table = awkward | {"b": [2, 5], "a": [1, 3]}
    assert again(fitted, table).X.tolist() == fitted.X.tolist()
    assert read(table, drop=tuple(awkward)).encoding.feature_names == ["b", "a"]
    with pytest.raises(TableError, match=r"(?s)'lists'.*'nested'.*'bytes'"):
        read(table)
    (workbook := openpyxl.Workbook()).active.append(["a", "sum", "b"])
    workbook.active.append([1, "=A2+C2", 2])
    workbook.save(path := save("", "book.xlsx"))
    assert again(fitted, path.read_bytes()).X.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "content",
    [
        'e\n"[0.5, 2]"\n"[-1e-3,4]"\n',
        "e\tid\n[0.5, 2]\tx\n[-1e-3, 4]\ty\n",
        'id,e\nx,"[ 0.5\n  2. ]"\ny,[-0.001  4.   ]\n',
        'e\n"[np.float32(0.5), np.float32(2.0)]"\n"[np.float32(-0.001), np.float32(4.0)]"\n',
        '{"a": {"e": [0.5, 2]}}\n{"a": {"e": [-0.001, 4]}}\n',
        {"a": [{"e": [0.5, 2]}, {"e": [-0.001, 4]}]},
        {"e": pa.array([[0.5, 2], [-0.001, 4]], pa.list_(pa.float64(), 2))},
        pa.table({"e": [[0.5, 2], [-0.001, 4]]}).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_a_vector_is_read_however_it_is_written(read, content):
    assert read(content).X.tolist() == [[0.5, 2], [-0.001, 4]]


@pytest.mark.parametrize(
    "content", [column("[0.1 0.2 ... 0.9]", "[1 2 ... 3]"), '{"c": [{"e": [1, 2]}], "n": 1}\n']
)
def test_a_vector_that_cannot_be_read_is_refused_by_name(read, content):
    with pytest.raises(TableError, match="'c'"):
        read(content)


def test_a_saved_index_comes_first_if_it_has_a_name(read):
    frame = pd.DataFrame({"x": [0.5, 1.5, 4.0]}, index=[7, 3, 5])
    assert (read(frame).encoding.feature_names, read(frame).ids) == (["x"], None)
    assert read(frame.rename_axis("key"), "first").y.tolist() == [7, 3, 5]
    assert read(frame.reset_index(drop=True).rename_axis("id")).ids.tolist() == ["0", "1", "2"]
    assert not read(pd.DataFrame(np.eye(2) / 2)).encoding.named


def test_declared_categories_are_categories_though_they_are_digits(read):
    arff = read(ARFF + "10,x\n99999,x\n20,'y z'\n10,x\n", "kind")
    assert arff.y.tolist() == ["x", "x", "y z", "x"]
    frames = [
        pd.DataFrame({"zip": pd.Categorical(2 * each)})
        for each in ([10, 99999, 20], ["10", "99999", "20"])
    ]
    for dataset in (arff, *map(read, frames)):
        assert dataset.encoding.feature_names == ["zip=10", "zip=20", "zip=99999"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("10,x\n20,x,5\n", "line 6 has 3 cells for 2"),
        ("10,x\n30,x\n", "line 6: 'zip' .* '30'"),
        ("{0 10}\n", "sparse"),
    ],
)
def test_an_arff_row_that_breaks_its_header_is_refused(read, rows, message):
    with pytest.raises(TableError, match=message):
        read(ARFF + rows, "kind")


def test_a_libsvm_file_has_its_own_labels(save):
    path = save("5e-06 1:3 2:1\n-2E+3 1:4\n")
    for label in (None, "first"):
        dataset = read_training(path, label, ReadOptions(), numeric=True)
        assert (dataset.X.tolist(), dataset.y.tolist()) == ([[3, 1], [4, 0]], [5e-06, -2000])


def test_a_gap_in_a_category_is_a_value_of_its_own(read, again):
    dataset = read(column("Gd", "", "Gd", "NA"))
    assert dataset.X_with_gaps[:, 0].tolist() == [1, 0, 1, 0]
    assert again(dataset, column("", "Gd", "?")).X[:, 0].tolist() == [0, 1, 0]
    assert read(column("a", "b", "", "a")).encoding.feature_names == ["c=(gap)", "c=a", "c=b", "n"]


@pytest.mark.parametrize(
    "cells",
    [
        ("2020-04-03", "2020-12-25"),
        ("20200403T000000", "20201225T000000"),
        ("2020-04-03T02:00:00+02:00", "2020-12-25 00:00Z"),
        ("2020/4/3", "2020/12/25"),
        ("03/04/2020", "25/12/2020"),
        ("4/3/20 12:00 AM", "12/25/20 0:00"),
        ("3.4.2020", "25.12.2020"),
        ("3 Apr 2020", "December 25, 2020"),
    ],
)
def test_dates_in_text_are_days_since_1970(read, cells):
    assert read(column(*cells)).X[:, 0].tolist() == [18355, 18621]


def test_the_order_of_day_and_month_is_shown_or_given_or_the_models(read, again):
    open_order = column("03/04/2020", "05/05/2020")
    with pytest.raises(TableError, match=r"line 2, column 1 \('c'\).*`date_order"):
        read(open_order)
    assert read(open_order, date_order="mdy").X[0, 0] == 18325
    fitted = read(column("03/04/2020", "25/12/2020"))
    assert again(fitted, open_order).X[0, 0] == 18355
    with pytest.raises(TableError, match="'12/25/2020' is not a date such as 31/12/2024"):
        again(fitted, column("03/04/2020", "12/25/2020"))
    assert again(fitted, column("03/04/2020", "12/25/2020"), date_order="mdy").X[0, 0] == 18325
    for wrong in ("12/25/2020", "31/02/2020"):
        with pytest.raises(TableError, match=f"line 3, column 1 .*'{wrong}' is not a date"):
            read(column("25/12/2020", wrong))


def test_the_last_day_of_the_calendar_is_a_date(read):
    days = [datetime.date(1970, 1, 2), datetime.date.max]
    stamps = pa.array([datetime.datetime(day.year, day.month, day.day) for day in days])
    for content in (column(*days), {"c": days}, {"c": stamps}):
        assert read(content).X[:, 0].tolist() == [1, 2932896]


@pytest.mark.parametrize("units", ["mm,kg,", "-,kg,-", ",kg,", "1,1,-", "-,-,-", "1,-,class"])
def test_a_row_of_units_is_not_data_without_a_word(read, units):
    try:
        said = " ".join(read(f"a,b,kind\n{units}\n" + "1.5,60,x\n2.5,70,y\n" * 6, "kind").notes)
    except TableError as error:
        said = str(error)
    assert "units" in said or "line 2, column 2 ('b'): 'kg'" in said


def test_whole_numbers_that_never_repeat_are_left_out_or_noted(read):
    order = np.random.RandomState(0).permutation(40)
    dataset = read({"x": order % 7, "Order": order + 1, "PID": 527_000_000 + order**2})
    assert dataset.encoding.feature_names == ["x", "PID"]
    assert ["never repeat" in note for note in dataset.notes if "'PID'" in note] == [True]
    assert not any("'x'" in note for note in dataset.notes)


def test_free_text_and_codes_are_left_out_with_the_way_to_keep_them(read):
    tickets = [f"PC {n}" if n % 4 == 0 else str(n // 2 * 7) for n in range(200)]
    table = {
        "x": np.arange(200) % 3,
        "ticket": tickets,
        "cabin": [f"C{n % 60}" for n in range(200)],
    }
    dataset = read(table)
    assert dataset.encoding.feature_names == ["x"]
    assert sum("`keep` uses it" in note for note in dataset.notes) == 2
    assert (
        len(read(table, keep=("ticket", "cabin")).encoding.feature_names)
        == 1 + len(set(tickets)) + 60
    )


def test_plain_ascii_needs_no_note(read):
    assert read("a,b\n" + "1.5,2\n" * 500).notes == []


def test_a_file_of_another_kind_is_told_the_formats(read, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"X": np.eye(30)})
    for content in ((tmp_path / "a.mat").read_bytes(), b"\x89HDF\r\n\x1a\n" + bytes(99), b"%PDF-1"):
        with pytest.raises(TableError, match=r"KCML reads .*Parquet") as caught:
            read(content)
        assert "utf-16-le" not in str(caught.value)


def test_a_damaged_npy_header_is_refused(save, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    whole = (tmp_path / "a.npy").read_bytes()
    for damaged in (whole.replace(b"}", b"("), whole.replace(b"<f8", b"<,8"), whole[:40]):
        with pytest.raises(TableError, match="damaged"):
            read_embeddings(save(damaged, "b.npy"))


def test_a_workbook_takes_any_label(tmp_path):
    labels = np.array(["a\uffff", "b\ud800", LARGE[1]], object)
    TableResult([("kind", labels), ("x", np.ones(3))]).write(tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells[1:]] == ["a ", "b ", str(LARGE[1])]


def test_matching_many_names_takes_work_in_proportion(read, again, monkeypatch):
    names, calls = [f"Gene {number}" for number in range(300)], []
    fitted = read(",".join(names) + "\n" + ",".join(["0.5"] * 300))
    monkeypatch.setattr(table_module, "folded", lambda name: calls.append(name) or name.lower())
    again(fitted, ",".join(names).upper() + "\n" + ",".join(["0.5"] * 300))
    assert 300 <= len(calls) < 5 * 300


def test_the_embedding_and_its_id_can_be_named(save):
    path = save({"page": [2, 1], "key": [7, 9], "q": [[1.0], [2.0]], "d": [[3.0], [4.0]]})
    with pytest.raises(TableError, match=r"2 columns of vectors \('q', 'd'\).*`query_column`"):
        read_embeddings(path)
    assert read_embeddings(path, column="q").ids is None
    found = read_embeddings(path, column="d", id_column="key")
    assert (found.X.tolist(), found.ids) == ([[3], [4]], ["7", "9"])


def test_documents_are_matched_to_queries_by_name(save):
    queries = read_embeddings(save("a,b\n0.5,1.5\n"))
    for header, expected in (("B,a", [4.5, 3.5]), ("x,y", [3.5, 4.5])):
        assert aligned(read_embeddings(save(f"{header}\n3.5,4.5\n")), queries).X.tolist() == [
            expected
        ]
    with pytest.raises(TableError, match="only one of them has 'a', 'c'"):
        aligned(read_embeddings(save("b,c\n3.5,4.5\n")), queries)


def test_a_long_id_stays_exact_in_json_lines_when_it_is_written_with_a_point(read):
    lines = "".join(f'{{"id": {name}.0, "size": {n}.5}}\n' for n, name in enumerate(LARGE))
    assert read(lines).ids.tolist() == list(map(str, LARGE))
