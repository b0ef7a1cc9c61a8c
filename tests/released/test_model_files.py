"""Every model file that a release wrote opens whole, and gives the numbers that it gave then."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from kcml_framework import Metric, ModelFileError
from kcml_framework.cli import main
from released.models import header, numbers
from released.records import DATA, entries, recorded

MODELS = recorded("models")
each_model = pytest.mark.parametrize(("release", "name"), entries(MODELS))


def narrowed(current, released):
    """Leave out, at any depth, the keys that have been added since the release."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: narrowed(current[key], released[key]) for key in released if key in current}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return list(map(narrowed, current, released))
    return current


def assert_as_recorded(metric, record):
    assert narrowed(header(metric), record["header"]) == record["header"]
    found = numbers(metric, record["rows"])
    for name in sorted(record.keys() - {"header", "rows"}):
        assert np.shape(found[name]) == np.shape(record[name]), name
        np.testing.assert_allclose(found[name], record[name], 1e-10, 1e-12, err_msg=name)


def kcml(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@each_model
def test_a_released_file_gives_the_same_numbers(release, name):
    assert_as_recorded(Metric.load(DATA / release / f"{name}.npz"), MODELS[release][name])


@each_model
def test_saving_a_released_file_again_loses_nothing(release, name, tmp_path):
    Metric.load(DATA / release / f"{name}.npz").save(tmp_path / "again.npz")
    assert_as_recorded(Metric.load(tmp_path / "again.npz"), MODELS[release][name])


@each_model
def test_a_released_file_can_be_inspected(release, name):
    path, made = DATA / release / f"{name}.npz", MODELS[release][name]["header"]["provenance"]
    assert made["method"] in kcml("inspect", path)
    assert json.loads(kcml("inspect", path, "--json"))["provenance"]["method"] == made["method"]


@pytest.mark.parametrize(
    "table", sorted(DATA.glob("*/*_new.*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_released_file_maps_a_table_as_it_did(table, tmp_path):
    name, output = table.stem.removesuffix("_new"), tmp_path / "mapped.csv"
    kcml("transform", table.with_name(f"{name}.npz"), table, "-o", output)
    expected = pd.read_csv(table.with_name(f"{name}_mapped.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(output), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "expected", sorted(DATA.glob("*/*_predicted.csv")), ids=lambda path: path.stem
)
def test_a_released_predictor_predicts_as_it_did(expected, tmp_path):
    model = expected.with_name(expected.name.replace("_predicted.csv", ".npz"))
    asked, reference = (expected.with_name(f"predictors_{part}.csv") for part in ("asked", "train"))
    kcml("predict", model, asked, "--reference", reference, "-o", tmp_path / "predicted.csv")
    found = pd.read_csv(tmp_path / "predicted.csv")
    pd.testing.assert_frame_equal(found, pd.read_csv(expected), rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("name", ["raw_rule", "diagonal", "wide"])
@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.sampled
def test_no_flipped_bit_in_the_zip_directory_changes_a_model(name, saved_again, tmp_path):
    source, path, refused = DATA / "0.2.0" / f"{name}.npz", tmp_path / "model.npz", 0
    if saved_again:
        Metric.load(source).save(source := path)
    whole, fields = source.read_bytes(), vars(Metric.load(source))
    for place in range(whole.index(b"PK\x01\x02"), len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(vars(Metric.load(path)), fields)
        except ModelFileError:
            refused += 1
    assert refused
