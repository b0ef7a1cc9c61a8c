"""A model file is not trusted about the size of its arrays."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from cases import DATA
from kcml_framework import Metric, ModelFileError, TooLargeError

WIDE = DATA / "model_v1_wide.npz"
CLAIMS = {
    "80 GB": ("<f8", (100_000, 100_000)),
    "an amount that could be allocated": ("<f8", (10_000, 1_000)),
    "one long string": ("<U100000000", ()),
    "more than an integer holds": ("<f8", (0, 10**30)),
}


def with_claim(path, member, claim, compression, directory_agrees=False):
    start = io.BytesIO()
    dtype, shape = CLAIMS[claim]
    np.lib.format.write_array_header_1_0(
        start, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(WIDE) as source, zipfile.ZipFile(path, "w", compression) as archive:
        for name in source.namelist():
            false = name == f"{member}.npy"
            archive.writestr(name, start.getvalue() + bytes(64) if false else source.read(name))
        if directory_agrees:
            archive.getinfo(f"{member}.npy").file_size = start.tell() + 80 * 10**9
    return path


@pytest.mark.parametrize("directory_agrees", [False, True])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("member", ["header", "components", "scaling", "centre", "span"])
def test_a_false_size_is_refused_before_it_is_allocated(
    tmp_path, member, claim, compression, directory_agrees
):
    path = with_claim(tmp_path / "model.npz", member, claim, compression, directory_agrees)
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match=r"cut short or damaged.*Copy it again"):
            Metric.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_whole_file_that_does_not_fit_is_not_called_damaged(monkeypatch):
    monkeypatch.setenv("KCML_MEMORY_LIMIT_GB", "1e-7")
    with pytest.raises(TooLargeError, match=r"model_v1_wide\.npz"):
        Metric.load(WIDE)
