import numpy as np
import openpyxl
import pytest

from kcml_framework.tables.constraints import read_pairs, read_triplets
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training

NUMBERED = "id,size,kind\n1,5,x\n2,7,y\n3,4,x\n4,9,y\n"


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_text(text, encoding)
        return path

    return save


@pytest.fixture
def numbered(save):
    return read_training(save(NUMBERED), "kind", ReadOptions())


@pytest.mark.parametrize(
    ("text", "options", "X"),
    [
        ("a:b:kind\n1:2:x\n3:5:y\n", {"delimiter": ":"}, [[1, 2], [3, 5]]),
        ("a;kind\n1,234;x\n5,678;y\n", {"decimal": ","}, [[1.234], [5.678]]),
        ("a;kind\n1,234;x\n5,678;y\n", {"decimal": "."}, [[1234], [5678]]),
        ("450,550,9\n1,2,0\n3,5,1\n", {"header": True}, [[1, 2], [3, 5]]),
        ("0,1,2\n7,5,2\n3,4,1\n", {"header": False}, [[0, 1], [7, 5], [3, 4]]),
        ("9,9,z\n1,2,x\n3,5,y\n", {"skip_rows": 1}, [[1, 2], [3, 5]]),
        ("a,b,kind\n1,2,x\n3,5,y\n", {"drop": ("a",)}, [[2], [5]]),
        ("a,kind\n7,x\n3,y\n7,y\n", {"categorical": ("1",)}, [[1], [0], [1]]),
        ("id,a,kind\n1,2,x\n2,5,y\n", {"keep": ("id",)}, [[1, 2], [2, 5]]),
        ("a,kind\n1,x\n-999,y\n4,y\n", {"missing": ("-999",)}, [[1], [2.5], [4]]),
        ("a,kind\n1,x\n-999,y\n9,y\n", {"missing": "-999"}, [[1], [5], [9]]),
        ("a,kind\n1,x\n-999,y\n9,y\n", {"missing": [-999]}, [[1], [5], [9]]),
        ("a,b,ab,kind\n1,2,7,x\n3,5,8,y\n", {"drop": "ab"}, [[1, 2], [3, 5]]),
    ],
)
def test_an_option_overrides_the_guess(save, text, options, X):
    assert read_training(save(text), "last", ReadOptions(**options)).X.tolist() == X


def test_a_doubtful_first_line_is_refused_by_its_odd_cell(save):
    with pytest.raises(TableError, match=r"column 2 has '#REF!'.*`header=False`"):
        read_training(save("4,#REF!,x\n1,2,x\n3,5,y\n"), "last", ReadOptions())


def test_the_encoding_can_be_named(save):
    path = save("a,kind\n1,да\n3,нет\n", "koi8-r")
    assert read_training(path, "last", ReadOptions(encoding="koi8-r")).y.tolist() == ["да", "нет"]


@pytest.mark.parametrize("sheet", ["later", "2", 2])
def test_the_sheet_can_be_named(tmp_path, sheet):
    workbook = openpyxl.Workbook()
    for page, size in ((workbook.active, 1), (workbook.create_sheet("later"), 8)):
        for row in (["size", "kind"], [size, "x"], [5, "y"]):
            page.append(row)
    workbook.save(tmp_path / "book.xlsx")
    dataset = read_training(tmp_path / "book.xlsx", "kind", ReadOptions(sheet=sheet))
    assert dataset.X.tolist() == [[8], [5]]


def test_a_counting_header_is_not_a_pair(save, numbered):
    assert read_pairs(save("0,1,2\n0,2,1\n"), numbered)[0].tolist() == [[0, 2]]
    assert any("as its header" in note for note in numbered.notes)


def test_a_counting_header_above_triplets_must_be_settled(save, numbered, tmp_path):
    path = save("0,1,2\n0,2,3\n")
    with pytest.raises(TableError, match="`constraints_header"):
        read_triplets(path, numbered)
    assert read_triplets(path, numbered, header=True).tolist() == [[0, 2, 3]]
    assert read_triplets(path, numbered, header=False).tolist() == [[0, 1, 2], [0, 2, 3]]
    np.save(tmp_path / "triplets.npy", [[0, 1, 2]])
    assert read_triplets(tmp_path / "triplets.npy", numbered).tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("line", "pair", "words"), [("0,3,1", [0, 3], "row numbers"), ("2.0,4,1", [1, 3], "IDs in")]
)
def test_numbers_beside_numeric_ids_are_read_in_the_way_that_fits(
    save, numbered, line, pair, words
):
    assert read_pairs(save(line), numbered)[0].tolist() == [pair]
    assert words in numbered.notes[-1]


def test_numbers_that_fit_both_ways_must_be_settled(save, numbered):
    path = save("1,3,same\n")
    with pytest.raises(TableError, match="`rows_by"):
        read_pairs(path, numbered)
    assert read_pairs(path, numbered, rows_by="number")[0].tolist() == [[1, 3]]
    assert read_pairs(path, numbered, rows_by="id")[0].tolist() == [[0, 2]]
