"""The formats that a library reads whole: NumPy's, LIBSVM, Parquet, JSON Lines and ARFF."""

import io
import json
from typing import Any

import numpy as np

from kcml_framework.tables.cells import Text, name_key, tidy
from kcml_framework.tables.errors import TableError, listed, quoted, require_room
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

_BYTES_PER_CELL = 24


def frame_table(frame: Any, name: str, options: ReadOptions) -> Table:
    """Return a DataFrame's table. A column of lists gives a column for each of their places."""
    if frame.empty:
        raise TableError(f"{name} has no rows.")
    names, columns = list[str](), list[Any]()
    named = options.header is not False and any(isinstance(each, str) for each in frame.columns)
    for label, cells in frame.infer_objects().items():
        if cells.dtype == object and np.ndim(first := next(iter(cells.dropna()), "")):
            if wrong := [
                row for row, cell in enumerate(cells, 1) if np.shape(cell) != (len(first),)
            ]:
                fault = f"{quoted(label)} is not a list of {len(first)} numbers, as the first is"
                raise TableError(f"{name}, row {wrong[0]}: {fault}. Correct it, or remove the row.")
            columns += list(np.array(cells.tolist(), np.float64).T)
            names += [f"{tidy(str(label))}_{place + 1}" for place in range(len(first))]
            # Names made up here say nothing, if the model has others.
            named &= not options.expected or name_key(names[-1]) in map(name_key, options.expected)
            continue
        if cells.dtype.kind in "iuf":
            columns.append(
                cells.to_numpy(float, na_value=np.nan) if cells.hasnans else np.array(cells)
            )
        else:
            columns.append(Text.of(cells.astype(object).map(str, na_action="ignore")))
        names.append(tidy(str(label)))
    marks = set(options.usual_decimal or "")
    return Table(name, names, columns, range(1, len(frame) + 1), named, marks=marks)


def _parquet(stream: Any, name: str, options: ReadOptions) -> Table:
    from pyarrow.parquet import ParquetFile

    about = (file := ParquetFile(stream)).metadata
    groups = map(about.row_group, range(about.num_row_groups))
    count = sum(group.column(n).num_values for group in groups for n in range(about.num_columns))
    require_room(_BYTES_PER_CELL * count, name)
    frame = file.read().to_pandas()
    return frame_table(frame.reset_index() if any(frame.index.names) else frame, name, options)


def _json_lines(stream: Any, name: str, options: ReadOptions) -> Table:
    import pandas as pd

    records = []
    for number, line in enumerate(stream, 1):
        try:
            records += [json.loads(line) | {}] if line.strip() else []
        except (ValueError, TypeError) as error:
            fault = f"is not one whole JSON object ({getattr(error, 'msg', 'another value')})"
            raise TableError(f"{name}, line {number} {fault}, as JSON Lines needs.") from None
    return frame_table(pd.json_normalize(records), name, options)


def _arff(stream: Any, name: str, options: ReadOptions) -> Table:
    import pandas as pd
    from scipy.io.arff import loadarff

    rows = loadarff(stream)[0]
    text = {
        each: rows[each].astype(str) for each in rows.dtype.names if rows[each].dtype.kind == "S"
    }
    return frame_table(pd.DataFrame(rows).assign(**text), name, options)


def _libsvm(stream: Any, name: str, options: ReadOptions) -> Table:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(stream.read().encode()), zero_based=True)
    # A feature that the model knows, and that no row here has, is zero.
    own = [
        int(each[6:]) for each in options.expected if each[:6] == "index " and each[6:].isdigit()
    ]
    numbers = range(min([1, *own, X.indices.min()]), max([X.shape[1] - 1, *own]) + 1)
    require_room(_BYTES_PER_CELL * len(y) * len(numbers), name)
    X.resize(len(y), numbers.stop)
    names, columns = [f"index {number}" for number in numbers], list(X.T.toarray()[numbers])
    named, y = bool(own) or not options.expected, y.astype(int) if (y == y.round()).all() else y
    return Table(name, names, columns, range(1, len(y) + 1), named, is_array=True, labels=y)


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
    table = Table(name, [""] * X.shape[1], list(X.T), range(1, len(X) + 1), False, is_array=True)
    table.n_train = n_train.item()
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
    table.labels = (np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y).ravel()
    return table


READERS = {"NumPy": _numpy, "Parquet": _parquet, "JSON Lines": _json_lines}
READERS |= {"ARFF": _arff, "LIBSVM": _libsvm}
