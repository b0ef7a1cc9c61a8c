"""Making a pandas DataFrame of a polars or Arrow table, and plain arrays of its columns."""

import re
from typing import Any

import numpy as np

from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.types import Labels
from kcml_framework.tables.errors import CellError
from kcml_framework.tables.values import as_text, spelled

#: A float64 holds every whole number below this, and not all above it.
EXACT_BELOW = 2**53


def as_frame(data: Any) -> Any:
    """Return a polars or Arrow table as a pandas DataFrame, and anything else as it is."""
    data = from_tensor(data)
    data = data.to_arrow() if hasattr(data, "to_arrow") else data
    return _from_arrow(data) if hasattr(data, "column_names") else data


def _from_arrow(table: Any) -> Any:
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


def cells_of(series: Any) -> Labels:
    """Return a column that holds no vectors as numbers, as NumPy's dates, or else as text."""
    if series.dtype == object and (inferred := series.infer_objects()).dtype.kind in "iuf":
        series = inferred if inferred.astype(float).abs().max() < EXACT_BELOW else series
    if str(series.dtype).startswith("period"):
        series = series.dt.start_time
    if str(series.dtype).startswith("datetime64"):
        return series.to_numpy("datetime64[us]")
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return series.to_numpy()
    if series.dtype.kind not in "iuf":
        return _text(series)
    if not series.hasnans:
        return series.to_numpy(series.dtype.numpy_dtype)
    values = series.to_numpy(float, na_value=np.nan)
    rounded = series.dtype.kind != "f" and (np.abs(values) >= EXACT_BELOW).any()
    return as_text(series) if rounded else values


def _text(series: Any) -> Labels:
    try:
        # Equal objects may be of different types, as 1 and True are, or not be hashable.
        plain = series.dtype != object or set(map(type, series.to_numpy())) == {str}
        return as_text(series if plain else _spelled(series))
    except (TypeError, NotImplementedError):  # Arrow cannot hash lists.
        return as_text(_spelled(series))
    except UnicodeDecodeError as error:
        fault = f"holds the bytes {error.object[:20]!r}, which are not UTF-8"
        row = list(map(repr, series)).index(repr(error.object))
        raise CellError(f"{fault}. Save it as text, or leave it out with `drop`.", row) from None


def _spelled(series: Any) -> Labels:
    cells = np.where(series.isna(), "", series.to_numpy(object))
    for row, cell in enumerate(cells):
        parts = cell if isinstance(cell, list | tuple | np.ndarray) else ()
        if isinstance(cell, dict) or not all(isinstance(part, str) for part in parts):
            remedy = "Give each number or vector a column of its own, or leave it out with `drop`."
            raise CellError(f"holds nested values. {remedy}", row)
        cells[row] = spelled(cell)
    return cells
