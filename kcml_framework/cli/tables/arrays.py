"""Reading NumPy's .npy and .npz files, never through pickle."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.errors import TableError, listed
from kcml_framework.cli.tables.rows import ZIP_SIGNATURE
from kcml_framework.cli.tables.table import Table, default_name

NPY_SIGNATURE = b"\x93NUMPY"
KNOWN_ARRAYS = ("X", "y", "class_names", "n_train")


def is_array_file(content: bytes) -> bool:
    """Whether a file is an .npy or an .npz, which its first member's name tells from a workbook."""
    if content.startswith(ZIP_SIGNATURE):
        # A zip entry has its name's length at byte 26, and the name at byte 30.
        length = int.from_bytes(content[26:28], "little")
        return content[30 : 30 + length].endswith(b".npy")
    return content.startswith(NPY_SIGNATURE)


def array_table(content: bytes, name: str) -> Table:
    """Read ``X`` and, where they are present, ``y``, ``class_names`` and ``n_train``."""
    arrays = _load(content, name)
    X = arrays["X"]
    if X.ndim != 2 or X.size == 0 or X.dtype.kind not in "biuf":
        raise TableError(
            f"{name} holds an array of shape {X.shape} and type {X.dtype}. "
            "Save real numbers in two dimensions, with one row per sample."
        )
    n_train = arrays.get("n_train", np.array(0))
    if n_train.size != 1 or n_train.dtype.kind not in "iu" or not 0 <= n_train.item() <= len(X):
        raise TableError(f"{name}: n_train must be one whole number from 0 to {len(X)}.")
    return Table(
        source=name,
        names=[default_name(column) for column in range(X.shape[1])],
        columns=list(np.ascontiguousarray(X.T)),
        lines=range(1, len(X) + 1),
        has_header=False,
        labels=_labels(arrays, name),
        n_train=n_train.item(),
    )


def _load(content: bytes, name: str) -> dict[str, NDArray[Any]]:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"X": loaded}
        arrays = {key: loaded[key] for key in KNOWN_ARRAYS if key in loaded}
    except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise TableError(
            f"{name} is damaged, or holds Python objects, which are never loaded. "
            "Save it again with arrays of numbers or of str."
        ) from error
    if "X" not in arrays:
        raise TableError(
            f"{name} has no array named X, only {listed(loaded.files)}. "
            "Save it with numpy.savez(path, X=X, y=y)."
        )
    return arrays


def _labels(arrays: dict[str, NDArray[Any]], name: str) -> NDArray[Any] | None:
    if "y" not in arrays:
        return None
    y, rows = arrays["y"], len(arrays["X"])
    if y.shape not in ((rows,), (rows, 1)):
        raise TableError(f"{name}: y has shape {y.shape}, but X needs {rows} labels, one per row.")
    y = y.ravel()
    if "class_names" in arrays:
        classes = arrays["class_names"].ravel()
        if y.dtype.kind not in "iu" or y.min() < 0 or y.max() >= len(classes):
            raise TableError(f"{name}: with class_names, y must hold 0 to {len(classes) - 1}.")
        if len(np.unique(classes)) < len(classes):
            raise TableError(f"{name}: class_names repeats a name. Give each class its own.")
        y = classes[y]
    return np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y
