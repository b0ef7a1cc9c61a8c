"""Columns of vectors, held as lists or written as ``[0.1, 0.2]``. Each dimension is a column."""

import re
from typing import Any

import numpy as np

from kcml_framework.support.types import Matrix
from kcml_framework.tables.errors import CellError
from kcml_framework.tables.values import is_gap

#: A list of numbers as JSON, Python or NumPy writes it.
VECTOR = re.compile(r"\s*\[\s*(?:np\.\w+\()?(?:[-+]?\.?\d|nan|NaN|null|None)[^\[\]]*\]\s*")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


def vector_width(series: Any) -> int:
    """Return the length of a column's first cell if that is a list of numbers, and else 0."""
    if series.dtype.kind not in "OU":
        return 0
    cell = next((cell for cell in series.array if not _is_gap(cell)), "")
    if isinstance(cell, str):
        entries = _entries(cell) if VECTOR.fullmatch(cell) else []
        # NumPy shortens a long vector with dots, which is then refused by its name.
        return len(entries) if _are_numbers([each for each in entries if each != "..."]) else 0
    listed = isinstance(cell, list | tuple | np.ndarray)
    plain = listed and not any(isinstance(entry, str | dict) or np.ndim(entry) for entry in cell)
    return len(cell) if plain and _are_numbers(cell) else 0


def dimensions(series: Any, width: int) -> Matrix:
    """Return a row for each dimension of a column of vectors. A gap is NaN in each."""
    values = np.full((width, len(series)), np.nan)
    for row, cell in enumerate(series.to_numpy(object)):
        try:
            if not _is_gap(cell):
                entries = _entries(cell) if isinstance(cell, str) else cell
                values[:, row] = np.asarray(entries, np.float64).reshape(width)
        except (TypeError, ValueError):
            remedy = "Correct it, remove the row, or leave the column out with `drop`."
            raise CellError(f"is not a list of {width} numbers. {remedy}", row) from None
    return values


def _is_gap(cell: Any) -> bool:
    import pandas as pd

    if isinstance(cell, list | tuple | np.ndarray):
        return not len(cell)
    return is_gap(cell) if isinstance(cell, str) else pd.isna(cell) is True


def _entries(text: str) -> list[str]:
    bare = _NUMPY_SCALAR.sub(r"\1", text).replace("null", "nan").replace("None", "nan")
    return bare.strip().removeprefix("[").removesuffix("]").replace(",", " ").split()


def _are_numbers(entries: Any) -> bool:
    try:
        np.asarray(entries, np.float64)
    except (TypeError, ValueError):
        return False
    return True
