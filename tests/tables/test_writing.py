import numpy as np
import openpyxl
import pandas as pd
import pytest

from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import write_table

VALUES = np.array([[1 / 3, -2e-30], [0.1 + 0.2, 7.0]])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npy", ".npz", ".xlsx"])
def test_values_survive_a_round_trip(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    frame = pd.DataFrame({"kind": ["x", "y"], "a": VALUES[:, 0], "b": VALUES[:, 1]})
    write_table(path, frame, values=VALUES)
    dataset = read_for_model(path, Encoding.numeric(["a", "b"]), ReadOptions())
    np.testing.assert_allclose(dataset.X, VALUES, rtol=1e-15 if suffix == ".xlsx" else 0)


def test_formulas_stay_text(tmp_path):
    for name in ("out.csv", "out.xlsx"):
        write_table(tmp_path / name, pd.DataFrame({"kind": ["=1+1", "-1"], "@a": [1.0, 2.0]}))
    assert (tmp_path / "out.csv").read_text() == "kind,'@a\n'=1+1,1.0\n-1,2.0\n"
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_objects_of_any_type_are_spelled_each_as_it_is(tmp_path):
    cells = pd.Series([1, True, 1.0, {"C": 2}, None, "\udcff"], dtype=object)
    write_table(tmp_path / "out.csv", pd.DataFrame({"cell": cells, "n": 0}))
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["cell,n", "1,0", "True,0", "1.0,0", "{'C': 2},0", ",0", " ,0"]


@pytest.mark.parametrize("text", ["plain", "a,b", "a\tb", 'say "a"', "two\nlines"])
@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_a_long_text_file_reads_back_with_its_types(tmp_path, text, suffix, separator):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "text": np.resize([text, "é"], 3000),
            "count": np.arange(3000),
            "whole": 0.0,
            "flag": True,
            "tiny": random.normal(size=3000) * 10.0 ** random.integers(-30, 30, 3000),
            "gaps": np.resize([0.5, np.nan, 2.0], 3000),
        }
    )
    write_table(tmp_path / f"out{suffix}", frame)
    back = pd.read_csv(tmp_path / f"out{suffix}", sep=separator, converters={"tiny": float})
    pd.testing.assert_frame_equal(back, frame, check_exact=True)
