"""Every format gives the table of the CSV, and awkward columns are read right or refused."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from kcml_framework import TooLargeError
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training

X = np.array([[1.76, 0, 0.1 + 0.2], [0, 0.41, 1e-7], [2.5, -3, 0], [4, 5.25, 0], [0, 0, 0]])
Y = [1, 1, 2, 2, 2]
FRAME = pd.DataFrame(X, columns=list("abc")).assign(kind=Y)
BODY = FRAME.to_csv(index=False, header=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def read(path):
    def read(content=None, label="last", **options):
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_training(path, label, ReadOptions(**options), need_label=False)

    return read


@pytest.fixture
def again(path):
    def again(dataset, content=None):
        if content is not None:
            path.write_text(content)
        stored = json.loads(json.dumps(dataset.encoding.to_dict()))
        return read_for_model(path, Encoding.from_dict(stored), ReadOptions())

    return again


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


WRITERS = {
    "parquet": FRAME.to_parquet,
    "parquet of lists": pd.DataFrame({"e": list(X), "kind": Y}).to_parquet,
    "json lines": lambda path: path.write_text(lines_of(FRAME.to_dict("records"))),
    "json lines of lists": lambda path: path.write_text(
        lines_of({"e": row, "kind": kind} for row, kind in zip(X.tolist(), Y, strict=True))
    ),
    "arff": lambda path: path.write_text(
        "% note\n@RELATION r\n@attribute a real\n@attribute b numeric\n@attribute c real\n"
        f"@attribute kind {{1,2}}\n@data\n{BODY}"
    ),
    "libsvm": lambda path: dump_svmlight_file(X, Y, str(path), zero_based=False),
    "libsvm from 0": lambda path: dump_svmlight_file(X, Y, str(path)),
    "r": lambda path: path.write_text(
        '"a" "b" "c" "kind"\n'
        + "".join(
            f'"{3 * n + 2}" {line.replace(",", " ")}\n' for n, line in enumerate(BODY.split())
        )
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_table_of_the_csv(read, again, path, kind):
    fitted = read(FRAME.to_csv(index=False))
    WRITERS[kind](path)
    dataset = read(label=None if "libsvm" in kind else "kind")
    for found in (dataset, again(dataset), again(fitted)):
        np.testing.assert_allclose(found.X, X, rtol=1e-15)
        assert found.y.tolist() == Y


def test_a_feature_that_a_libsvm_file_never_names_is_zero(read, again):
    dataset = read("1 0:1 1:2 2:3\n2 0:4 2:5\n", None)
    assert again(dataset, "1 1:7\n").X.tolist() == [[0, 7, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n\n{"a": 2\n', "line 3 is not one whole JSON object"),
        ('[{"a": 1}, {"a": 2}]', "line 1 is not one whole JSON object"),
        ('// note\n{"a": 1}\n', "line 1 is not one whole JSON object"),
        ('{"e": [1, 2]}\n{"e": [1]}\n', "row 2: 'e' is not a list of 2"),
        ("@relation r\n@attribute a string\n@data\nx\n", "cannot be read as ARFF"),
        ("1 1:2 2:3\n2 1:x\n", "cannot be read as LIBSVM"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        ("w,n,kind\n60,1,x\n72kg,5,y\n81,3,x\n", "line 3, column 1 .*'72kg' is not a number\\. "),
        (b"a,kind\n1,x\n2,\x00\n", "line 3 is damaged"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_the_model_remembers_how_its_table_was_read(read, again):
    dataset = read("7:7\na:kind\n910:x\n1.150:y\n", decimal=",", delimiter=":", skip_rows=1)
    assert again(dataset).X.tolist() == dataset.X.tolist() == [[910], [1150]]
    assert again(dataset, "a,kind\n2.250,x\n").X.tolist() == [[2250]]
    assert again(dataset, "a,kind\n2.250,x\n0.5,y\n").X.tolist() == [[2.25], [0.5]]


def test_an_empty_row_keeps_its_place_unless_it_is_at_the_end(read, again):
    dataset = read("a,b\n1,2\n,\n3,6\n,\n\n", None)
    assert dataset.X.tolist() == again(dataset).X.tolist() == [[1, 2], [2, 4], [3, 6]]
    assert read().kept.tolist() == [True, False, True]
    assert read("a\n1\n\n3\n", None).X.tolist() == [[1], [2], [3]]


def test_spellings_can_be_kept_apart_and_never_merge_to_a_constant(read, again):
    text = "gene,other,kind\nAA,p,a\nAa,P,A\naa,q,b\nAa,q,b\n"
    merged = read(text)
    assert merged.encoding.feature_names == ["gene=AA", "gene=Aa", "gene=aa", "other=q"]
    assert merged.y.tolist() == list("aabb")
    assert sum("`categorical`" in note for note in merged.notes) == 2
    apart = read(categorical=("other", "kind"))
    assert apart.encoding.feature_names[3:] == ["other=P", "other=p", "other=q"]
    assert again(apart).y.tolist() == list("aAbb")
    assert again(apart).X.tolist() == apart.X.tolist()
    assert read("x,kind\n1,a\n2,A\n").y.tolist() == ["a", "A"]


def test_names_that_only_look_special_are_kept(read):
    dataset = read(
        "# of rooms,NO,No.,zip,kind\n3,0.5,7,02134,x\n4,1.25,9,10001,y\n2,3,8,02134,x\n",
        categorical=("zip",),
    )
    assert dataset.encoding.feature_names == ["# of rooms", "NO", "zip=10001"]
    assert dataset.encoding.columns[3].categories[0] == "02134"
    assert read("# a,b\n1,0\n2,1\n", "a").y.tolist() == [1, 2]


def test_windows_accents_are_read(read):
    labels = ["été", "hiver", "automne"]
    text = "t,saison\n" + "".join(f"{n},{name}\n" for n, name in enumerate(labels))
    assert read(text.encode("cp1252")).y.tolist() == labels


def test_a_word_far_below_the_sample_is_named(read):
    with pytest.raises(TableError, match=r"line 702, column 1 \('a'\): 'oops'"):
        read("a,kind\n" + "1.5,x\n" * 700 + "oops,y\n")


def test_every_column_that_needs_correcting_is_in_one_message(read):
    rows = "".join(
        f"{n or 'none yet'},{n / 2},{'x' if n == 3 else n},word {n % 60},{n % 2}\n"
        for n in range(70)
    )
    with pytest.raises(TableError, match=r"(?s)'a'.*'c'.*`drop=\['1', '3'\]`$"):
        read("a,b,c,d,kind\n" + rows)
    assert read(drop=("1", "3")).encoding.feature_names == ["b"]


def test_a_workbooks_dates_merged_labels_and_formulas(read, again, path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["day", "kind"])
    for day, kind in ((2, "x"), (5, None), (4, "y"), (11, None)):
        workbook.active.append([datetime.datetime(1970, 1, day, 12), kind])
    for cells in ("B2:B3", "B4:B5"):
        workbook.active.merge_cells(cells)
    workbook.save(path)
    dataset = read()
    assert (dataset.X.ravel().tolist(), dataset.y.tolist()) == ([1.5, 4.5, 3.5, 10.5], list("xxyy"))
    assert again(dataset, "day,kind\n1970-02-01,x\n").X.tolist() == [[31]]
    with pytest.raises(TableError, match="'25600' is not a date"):
        again(dataset, "day,kind\n25600,x\n")
    workbook.active["A3"] = "=A2+1"
    workbook.save(path)
    with pytest.raises(TableError, match="cell A3 is a formula"):
        read()


@pytest.mark.parametrize("kind", ["csv", "parquet", "json lines", "libsvm"])
def test_a_file_too_large_for_memory_is_refused_before_it_is_parsed(read, path, kind, monkeypatch):
    WRITERS.get(kind, FRAME.to_csv)(path)
    monkeypatch.setenv("KCML_MEMORY_LIMIT_GB", "1e-7")
    monkeypatch.setattr(pd, "read_csv", None)
    with pytest.raises(TooLargeError, match=r"Reading .*table needs about"):
        read()
