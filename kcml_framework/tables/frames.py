"""The columns of a pandas, polars or Arrow table, whose cells have types."""

import re
from typing import Any

import numpy as np

from kcml_framework.tables.cells import Text, is_gap, spelled, tidy
from kcml_framework.tables.errors import CellError, TableError, quoted
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Cells, RawColumn, Table
from kcml_framework.tables.vectors import dimensions, vector_width

#: A float64 holds every whole number below this, and not all above it.
EXACT_BELOW = 2**53


def frame_table(frame: Any, name: str, options: ReadOptions) -> Table:
    """Return the table of a pandas or polars DataFrame."""
    if hasattr(frame, "to_arrow"):
        frame = from_arrow(frame.to_arrow())
    if frame.empty:
        raise TableError(f"{name} has no rows.")
    named = options.header is not False and any(isinstance(each, str) for each in frame.columns)
    columns = [each for label, cells in frame.items() for each in _columns(tidy(str(label)), cells)]
    marks = set(options.usual_decimal or "")
    return Table(name, columns, range(1, len(frame) + 1), named, marks=marks)


def array_table(X: Any, options: ReadOptions) -> Table:
    """Return the table of an array. One of numbers has no IDs: every column is a feature."""
    import pandas as pd

    if X.dtype.kind not in "biuf":
        return frame_table(pd.DataFrame(X), "X", options)
    columns = [RawColumn.of("", values) for values in X.T]
    return Table("X", columns, range(1, len(X) + 1), False, is_array=True)


def from_arrow(table: Any) -> Any:
    """Return an Arrow table as a DataFrame, converting no cell. A struct gives a column a field."""
    import pandas as pd
    import pyarrow as pa

    # pandas' own reading of this fails for some of the types that it writes.
    about = table.schema.pandas_metadata or {}
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    frame = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    for column in about.get("columns", ()):
        if column["pandas_type"] == "categorical":
            frame[column["field_name"]] = (
                frame[column["field_name"]].astype(object).astype("category")
            )
    for index in reversed(about.get("index_columns", ())):
        if isinstance(index, dict):
            index, cells = index["name"], range(index["start"], index["stop"], index["step"])
        else:
            cells = frame.pop(index)
        if index and len(cells) == len(frame) and not re.fullmatch(r"__index_level_\d+__", index):
            frame.insert(0, index, cells)
    if all(re.fullmatch(r"\d+", name) for name in frame.columns) and any(
        level["pandas_type"] == "int64" for level in about.get("column_indexes", ())
    ):
        frame.columns = frame.columns.astype(int)
    return frame


def _columns(name: str, series: Any) -> list[RawColumn]:
    if series.dtype.kind in "iuf":
        return [RawColumn(name, lambda: _numbers(series))]
    first = next((cell for cell in series.dropna() if not _is_blank(cell)), "")
    if width := vector_width(first):
        return dimensions(
            name, width, lambda: np.where(series.isna(), None, series.to_numpy(object))
        )
    categorical = str(series.dtype).startswith(("category", "dictionary"))
    return [RawColumn(name, lambda: _others(name, series, first), categorical=categorical)]


def _is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return is_gap(cell)
    return isinstance(cell, list | tuple | np.ndarray) and not len(cell)


def _numbers(series: Any) -> Cells:
    if not series.hasnans:
        return np.array(series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
    values = series.to_numpy(float, na_value=np.nan)
    rounded = series.dtype.kind != "f" and (np.abs(values) >= EXACT_BELOW).any()
    return Text.of(series) if rounded else np.asarray(values)


def _others(name: str, series: Any, first: Any) -> Cells:
    """Parse a column that is not typed as numbers and holds no vectors."""
    is_list = isinstance(first, list | tuple | np.ndarray)
    if isinstance(first, dict) or (is_list and not isinstance(first[0], str)):
        raise CellError(
            f"{quoted(name)} holds nested values. Give each number or vector a column of its own, "
            "or leave this one out with --drop.",
            int(series.notna().to_numpy().argmax()),
        )
    inferred = series.infer_objects()
    if inferred.dtype.kind in "iuf" and inferred.astype(float).abs().max() < EXACT_BELOW:
        return _numbers(inferred)
    try:
        # Lists cannot be hashed, and a column of objects may have them below any first cell.
        if series.dtype == object or is_list:
            series = series.astype(object).map(spelled, na_action="ignore")
        return Text.of(series)
    except UnicodeDecodeError as error:
        fault = f"{quoted(name)} holds the bytes {error.object[:20]!r}, which are not UTF-8"
        row = list(map(repr, series)).index(repr(error.object))
        raise CellError(f"{fault}. Save it as text, or leave it out with --drop.", row) from None
