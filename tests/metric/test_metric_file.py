"""The model file."""

import json
import pickle
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest

from cases import DATA, blobs
from kcml_framework import (
    Decision,
    Metric,
    MetricLearner,
    ModelFileError,
    hookimpl,
    register,
    registered,
    unregister,
)
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_plugins.losses import SquaredHinge
from kcml_plugins.methods import ITML

X, y = blobs()
# Files that a release has written. They are never to be made again.
TABLE, WIDE = DATA / "model_v1_table.npz", DATA / "model_v1_wide.npz"


def altered(folder, header=None, **arrays):
    with np.load(TABLE) as archive:
        members = dict(archive) | arrays
    members["header"] = json.dumps(json.loads(str(members["header"])) | (header or {}))
    np.savez(folder / "altered.npz", **{k: v for k, v in members.items() if v is not None})
    return folder / "altered.npz"


def test_every_field_survives(tmp_path):
    frame = pd.DataFrame(np.hstack([X, X**2])[::5], columns=[*"abcdefg", "größe"])
    metric = ITML(normalize=True, random_state=np.random.RandomState(0)).fit(frame, y[::5]).metric_
    encoding = Encoding.numeric(frame.columns).to_dict()
    metric = replace(
        metric, encoding=encoding, negative=metric.components[:1], vote={"kind": "kernel"}
    )
    metric.save(tmp_path / "any name")
    loaded = Metric.load(tmp_path / "any name")
    for field in fields(Metric):
        value = getattr(metric, field.name)
        assert np.any(value) if isinstance(value, np.ndarray) else value, field.name
        assert type(getattr(loaded, field.name)) is type(value)
        np.testing.assert_equal(getattr(loaded, field.name), value)


def test_a_file_loads_without_the_plugin_that_made_it(tmp_path):
    class Private(SquaredHinge):
        pass

    class Plugin:
        @hookimpl
        def kcml_losses(self):
            return {"private": Private}

    register(Plugin)
    try:
        fitted = MetricLearner(loss="private").fit(X, y)
        fitted.metric_.save(tmp_path / "model.npz")
    finally:
        unregister(Plugin)
    assert "private" not in registered("loss")
    loaded = Metric.load(tmp_path / "model.npz")
    assert loaded.provenance["parameters"]["loss"] == "private"
    np.testing.assert_array_equal(loaded.transform(X), fitted.transform(X))


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    whole = TABLE.read_bytes()
    for length in range(0, len(whole), 13):
        (tmp_path / "cut.npz").write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=r"cut\.npz is cut short"):
            Metric.load(tmp_path / "cut.npz")


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    whole, expected = WIDE.read_bytes(), vars(Metric.load(WIDE))
    for place in range(0, len(whole), 3):
        changed = bytearray(whole)
        changed[place] ^= 6
        (tmp_path / "changed.npz").write_bytes(changed)
        try:
            loaded = Metric.load(tmp_path / "changed.npz")
        except ModelFileError:
            continue
        np.testing.assert_equal(vars(loaded), expected)


def test_foreign_files_are_refused(tmp_path):
    np.savez(tmp_path / "data.npz", X=X)
    np.savez(tmp_path / "objects.npz", header=np.array({"format": "kcml-metric"}))
    np.save(tmp_path / "array.npy", X)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(X))
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    altered(tmp_path, {"format": "another"})
    for path in tmp_path.iterdir():
        with pytest.raises(ModelFileError, match="not a KCML model file"):
            Metric.load(path)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(ModelFileError, match=r"format 99.*Upgrade"):
        Metric.load(altered(tmp_path, {"version": 99}, components=None))


DECISION = {"rule": "distance", "threshold": 1.0, "slope": -1.0, "intercept": 1.0}


@pytest.mark.parametrize(
    "changes",
    [
        {"components": None},
        {"components": np.ones(4)},
        {"components": np.ones((2, 5), complex)},
        {"scaling": np.ones(3)},
        {"centre": np.full(5, np.nan)},
        {"header": {"version": "1"}},
        {"header": {"outside": 1.0}},
        {"header": {"feature_names": ["a"]}},
        {"header": {"feature_names": [1, 2, 3, 4, 5]}},
        {"header": {"normalize": "no"}},
        {"header": {"provenance": None}},
        {"header": {"decision": DECISION | {"rule": "unknown"}}},
        {"header": {"decision": DECISION | {"threshold": np.nan}}},
    ],
    ids=str,
)
def test_contents_that_make_no_sense_are_refused(tmp_path, changes):
    with pytest.raises(ModelFileError, match="damaged"):
        Metric.load(altered(tmp_path, **changes))


def test_an_interrupted_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def interrupted(stream, **arrays):
        stream.write(b"PK")
        raise KeyboardInterrupt

    path = tmp_path / "model.npz"
    path.write_bytes(TABLE.read_bytes())
    monkeypatch.setattr(np, "savez_compressed", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Metric.load(WIDE).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == TABLE.read_bytes()


def test_a_version_1_file_from_a_table_keeps_its_outputs(tmp_path):
    metric, path = Metric.load(TABLE), tmp_path / "new.csv"
    path.write_text("colour,mass,width\nred,,0.5\nblue,40,2.5\n")
    rows = read_for_model(path, Encoding.from_dict(metric.encoding), ReadOptions()).X
    assert rows.tolist() == [[0.5, 57, 0, 0, 1], [2.5, 40, 1, 0, 0]]
    assert metric.feature_names == ("width", "mass", "colour=blue", "colour=green", "colour=red")
    np.testing.assert_allclose(
        metric.transform(rows), [[0.0823497344, -0.5138574847], [1.7606513321, 0.8620186479]]
    )
    np.testing.assert_allclose(metric.transform(rows, True)[0], [-0.8295132112, -0.5584870924])
    assert metric.decision == Decision(
        "distance", 0.9150469468824587, -1.7910217173861844, 1.5489587897057253
    )
    assert metric.predict_pairs([rows, rows[[0, 0]]]).tolist() == [-1, 1]
    assert metric.provenance["method"] == "pcml"


def test_a_version_1_file_from_wide_data_keeps_its_outputs():
    metric, row = Metric.load(WIDE), [1, 2, 3, 4, 5]
    expected = [0.7854810430, -0.1226797749, 0.5369122853, 0.4112391468, 1.8448951905]
    assert (metric.components.shape, metric.outside) == ((3, 5), 1.0)
    np.testing.assert_allclose(metric.transform([row]), [expected])
    assert metric.distance(row, np.zeros(5)) == pytest.approx(2.1196842921)
    assert row @ metric.get_mahalanobis_matrix() @ row == pytest.approx(2.1196842921**2)


def test_a_query_map_of_another_width_needs_version_3(tmp_path):
    path = tmp_path / "model.npz"
    Metric(np.eye(2, 3), np.ones(3), np.zeros(3), normalize=True, side="query").save(path)
    assert Metric.load(path).n_outputs == 2
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays["header"])) | {"version": 2}
    np.savez(path, **arrays | {"header": json.dumps(header)})
    with pytest.raises(ModelFileError, match="leaves the documents"):
        Metric.load(path)
