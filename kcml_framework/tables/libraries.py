"""The formats that a library reads whole: NumPy's, LIBSVM, Parquet and JSON Lines."""

import io
import json
import re
from typing import Any

import numpy as np

from kcml_framework.tables.errors import BYTES_PER_CELL, TableError, listed, require_room
from kcml_framework.tables.frames import EXACT_BELOW, as_frame
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

# The ".0" after a whole number that is too long for a float to hold exactly.
_IDLE_POINT = re.compile(r"\.0(?<=\d{16}\.0)(?=\s*[,}])")


def frame_table(frame: Any, name: str, options: ReadOptions) -> Table:
    """Return the table of a DataFrame. Its columns have names unless they just count from 0."""
    if frame.empty:
        raise TableError(f"{name} has no rows.")
    named = options.header is not False and list(frame.columns) != list(range(frame.shape[1]))
    return Table(frame, name, named, marks=set(options.usual_decimal or ""))


def array_table(X: Any, name: str, columns: Any = None, **facts: Any) -> Table:
    """Return the table of an array of numbers, every column of which is a feature."""
    import pandas as pd

    frame = pd.DataFrame(X, columns=columns or [""] * X.shape[1], copy=False)
    return Table(frame, name, False, is_array=True, **facts)


def _parquet(stream: Any, name: str, options: ReadOptions) -> Table:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    about = file.metadata
    groups = map(about.row_group, range(about.num_row_groups))
    count = sum(group.column(n).num_values for group in groups for n in range(about.num_columns))
    require_room(BYTES_PER_CELL * count, name)
    return frame_table(as_frame(file.read()), name, options)


def _json_lines(stream: Any, name: str, options: ReadOptions) -> Table:
    import pandas as pd

    # Beside a gap, pandas makes floats of whole numbers, so the long ones stay text.
    decoder = json.JSONDecoder(parse_int=lambda n: int(n) if abs(int(n)) < EXACT_BELOW else n)
    records = []
    for number, line in enumerate(stream, 1):
        try:
            records += [decoder.decode(_IDLE_POINT.sub("", line)) | {}] if line.strip() else []
        except (ValueError, TypeError) as error:
            fault = f"is not one whole JSON object ({getattr(error, 'msg', 'another value')})"
            raise TableError(f"{name}, line {number} {fault}, as JSON Lines needs.") from None
    return frame_table(pd.json_normalize(records), name, options)


def _libsvm(stream: Any, name: str, options: ReadOptions) -> Table:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO((text := stream.read()).encode()), zero_based=True)
    # A feature that the model knows, and that no row here has, is zero.
    own = [
        int(each[6:]) for each in options.expected if each[:6] == "index " and each[6:].isdigit()
    ]
    numbers = range(min([1, *own, X.indices.min()]), max([X.shape[1] - 1, *own]) + 1)
    require_room(BYTES_PER_CELL * len(y) * len(numbers), name)
    X.resize(len(y), numbers.stop)
    if np.abs(y).max() >= EXACT_BELOW:
        y = np.array(re.findall(r"(?m)^[ \t]*([^\s#]+)", text))
    elif (y == y.round()).all():
        y = y.astype(int)
    table = array_table(
        X[:, numbers.start :].toarray("F"), name, [f"index {n}" for n in numbers], labels=y
    )
    table.has_header = bool(own) or not options.expected
    return table


def _numpy(stream: Any, name: str, options: ReadOptions) -> Table:
    try:
        loaded = np.load(stream, allow_pickle=False)
        arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else loaded
        X, y, classes, n_train = map(arrays.get, ("X", "y", "class_names", "n_train"))
    except ValueError as error:
        fault = "is damaged, or holds Python objects, which are never loaded"
        raise TableError(f"{name} {fault}. Save it with arrays of numbers or of str.") from error
    if X is None or X.ndim != 2 or X.size == 0 or X.dtype.kind not in "biuf":
        fault = f"only {listed(arrays)}" if X is None else f"{X.dtype} of shape {X.shape}"
        raise TableError(f"{name} holds {fault}. Save X: real numbers, with a row for each sample.")
    n_train = np.array(0) if n_train is None else n_train
    if n_train.size != 1 or n_train.dtype.kind not in "iu" or not 0 <= n_train.item() <= len(X):
        raise TableError(f"{name}: n_train must be one whole number from 0 to {len(X)}.")
    table = array_table(X, name, n_train=n_train.item())
    if y is None:
        return table
    if y.shape not in ((len(X),), (len(X), 1)):
        raise TableError(f"{name}: y has shape {y.shape}, but X needs {len(X)} labels, one a row.")
    if classes is not None:
        if y.dtype.kind not in "iu" or y.min() < 0 or y.max() >= classes.size:
            raise TableError(f"{name}: with class_names, y must hold 0 to {classes.size - 1}.")
        if len(np.unique(classes)) < classes.size:
            raise TableError(f"{name}: class_names repeats a name. Give each class its own.")
        y = classes.ravel()[y]
    try:
        table.labels = (np.char.decode(y, "utf-8") if y.dtype.kind == "S" else y).ravel()
    except UnicodeDecodeError as error:
        fault = f"the label {error.object!r} is not UTF-8"
        raise TableError(f"{name}: {fault}. Save the labels as an array of str.") from None
    return table


READERS = {"NumPy": _numpy, "Parquet": _parquet, "JSON Lines": _json_lines, "LIBSVM": _libsvm}
