import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kcml_framework.tables.constraints import read_pairs, read_triplets
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training

CLEAN = "width,mass,kind\n1.5,20,café\n-2.25,31,tea\n0.5,12,café\n4.75,8,tea\n"
X = [[1.5, 20], [-2.25, 31], [0.5, 12], [4.75, 8]]
Y = ["café", "tea", "café", "tea"]
MIXED = "name,size,colour,kind\na,1,red,x\nb,,blue,y\nc,3,Red ,x\nd,8,green,y\n"


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    return lambda text, label="last", **flags: read_training(
        save(text), label, ReadOptions(**flags)
    )


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ";", "\t", "   ", " , ")),
        *(CLEAN.replace(",", separator).replace(".", ",") for separator in ";\t "),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n")),
        "Drinks, by size\n\n" + CLEAN,
        "Drinks,,\n,,\n" + CLEAN + "Total,71,\n",
        CLEAN.partition("\n")[2],
        *(CLEAN.replace("8,tea", f"8,{label}") for label in (" TEA ", "tea.", "ｔｅａ")),
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, content):
    dataset = read(content)
    assert (dataset.X.tolist(), dataset.y.tolist()) == (X, Y)


@pytest.mark.parametrize("label", [" KIND ", "2"])
def test_label_can_be_in_any_column(read, label):
    dataset = read("a,Kind,b\n1,1,2\n3,-1,4\n", label)
    assert (dataset.X.tolist(), dataset.y.tolist()) == ([[1, 2], [3, 4]], [1, -1])


def test_header_one_name_short_leaves_the_first_column_unnamed(read):
    dataset = read(";;; note\n\nA,B\n\nSKY,1.5,2\nSKY,3,4\nPATH,5,6\n", "first")
    assert (dataset.encoding.feature_names, dataset.y.tolist()) == (
        ["A", "B"],
        ["SKY", "SKY", "PATH"],
    )


def test_ids_text_and_gaps_are_handled_and_noted(read):
    dataset = read(MIXED + "e,2,red,\n")
    assert dataset.X.tolist() == [[1, 0, 0, 1], [3, 1, 0, 0], [3, 0, 0, 1], [8, 0, 1, 0]]
    assert dataset.ids.tolist() == list("abcd")
    assert np.argwhere(np.isnan(dataset.X_with_gaps)).tolist() == [[1, 0]]
    assert {"Dropped", "Encoded", "Filled", "Left"} <= {note.split()[0] for note in dataset.tell()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("31", "oops"), "line 3, column 2.*`categorical`"),
        (CLEAN.replace("31", "inf"), "line 3, column 2.*infinite"),
        (CLEAN.replace("31,", ""), "line 3 has 2 cells"),
        (CLEAN.replace("31", '"31'), "line 3.*never closed"),
        ("a;kind\n1,234;x\n2,500;y\n", "line 2, column 1.*`decimal`"),
        ("a,400,kind\n1,2,x\n3,4,y\n", "line 1.*`header"),
        ("", "no rows"),
    ],
)
def test_doubtful_files_are_refused_saying_where(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_workbooks_and_archives_give_the_same_table(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Drinks"], [], ["a", "b", "kind"], *([*x, y] for x, y in zip(X, Y, strict=True))):
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    np.savez(tmp_path / "a.npz", X=X, y=[0, 1, 0, 1], class_names=Y[:2], n_train=3)
    for name, label, n_train in (("a.xlsx", "kind", 0), ("a.npz", None, 3)):
        dataset = read_training(tmp_path / name, label, ReadOptions())
        assert (dataset.X.tolist(), dataset.y.tolist(), dataset.n_train) == (X, Y, n_train)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]))
    with pytest.raises(TableError, match="Python objects"):
        read_training(tmp_path / "a.npy", "last", ReadOptions())


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 2), min_size=2, max_size=9),
    separator=st.sampled_from(",;\t "),
    mark=st.sampled_from(".,"),
)
def test_any_numbers_are_read_exactly(tmp_path_factory, rows, separator, mark):
    text = io.StringIO()
    cells = [[*(f"{value:.17e}".replace(".", mark) for value in row), "x"] for row in rows]
    csv.writer(text, delimiter=separator).writerows([["a", "b", "kind"], *cells])
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_bytes(text.getvalue().encode())
    np.testing.assert_array_equal(read_training(path, "kind", ReadOptions()).X, rows)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text(alphabet='01a,;. "#-\t\n', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text(text)
    try:
        dataset = read_training(path, "last", ReadOptions())
    except TableError:
        return
    assert np.isfinite(dataset.X).all()
    assert len(dataset.X) == len(dataset.y)


def test_a_stored_encoding_is_repeated_by_name_or_position(read, save):
    encoding = Encoding.from_dict(json.loads(json.dumps(read(MIXED).encoding.to_dict())))
    for content in ("COLOUR,size\nblue,\npink,7\n", "p,,blue\nq,7,pink\n"):
        dataset = read_for_model(save(content), encoding, ReadOptions(header="size" in content))
        assert dataset.X.tolist() == [[3, 1, 0, 0], [7, 0.25, 0.25, 0.5]]
        assert any("'pink'" in note for note in dataset.notes)
    with pytest.raises(TableError, match="needs: 'colour'"):
        read_for_model(save("size,other\n1,2\n"), encoding, ReadOptions())


@pytest.mark.parametrize(
    "change",
    [{"version": 5}, {"reading": {"skip_rows": "1"}}, {"columns": [{"name": "a"}]}, {"named": 1}],
)
def test_a_damaged_or_newer_encoding_is_refused(change):
    with pytest.raises(TableError):
        Encoding.from_dict(Encoding.numeric(2).to_dict() | change)


@pytest.mark.parametrize("content", ["0,2,+1\n1,3,-1\n", "one;two;similar\na;c;Yes\nb;d;no\n"])
def test_pairs_name_rows_by_number_or_id(read, save, content):
    dataset = read(MIXED)
    indices, similar = read_pairs(save(content), dataset)
    assert (indices.tolist(), similar.tolist()) == ([[0, 2], [1, 3]], [True, False])


@pytest.mark.parametrize("cell", ["4", "-1", "1.5", "z"])
def test_triplets_refuse_rows_that_do_not_exist(read, save, cell):
    dataset = read(MIXED)
    assert read_triplets(save("0,2,1\n"), dataset).tolist() == [[0, 2, 1]]
    with pytest.raises(TableError, match="line 2, column 2"):
        read_triplets(save(f"0,2,1\n0,{cell},1\n"), dataset)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["é", "x²", "½", "<b>$µ$", "“q”", "Ærø"])
def test_a_lone_odd_letter_is_read_in_any_encoding(tmp_path, encoding, word):
    (path := tmp_path / "odd.csv").write_bytes(f"{word},b\n1.5,2\n2.5,1\n".encode(encoding))
    assert read_training(path, None, ReadOptions(), need_label=False).encoding.feature_names == [
        word,
        "b",
    ]


@pytest.mark.parametrize("padding", ["", " "])
def test_a_stray_nul_is_named_and_not_taken_for_utf_16(tmp_path, padding):
    rows = "".join(f"{number}.5,{number},café\n" for number in range(30))
    (tmp_path / "t.csv").write_bytes(f"width,mass,kind\n1,2,t\0ea{padding}\n{rows}".encode())
    with pytest.raises(TableError, match="line 2 is damaged"):
        read_training(tmp_path / "t.csv", "kind", ReadOptions())
