"""Columns of vectors, held as lists or written as ``[0.1, 0.2]``. Each dimension is a column."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.tables.cells import Text, is_gap
from kcml_framework.tables.errors import CellError, quoted
from kcml_framework.tables.table import RawColumn

#: A list of numbers as JSON, Python or NumPy writes it.
VECTOR = re.compile(r"\s*\[\s*(?:np\.\w+\()?(?:[-+]?\.?\d|nan|NaN|null|None)[^\[\]]*\]\s*")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


def vector_width(cell: Any) -> int:
    """Return the length of a cell that is a list of numbers, and 0 for any other."""
    if isinstance(cell, str):
        entries = _entries(cell) if VECTOR.fullmatch(cell) else []
        # NumPy shortens a long vector with dots, which is then refused by its name.
        return len(entries) if _are_numbers([each for each in entries if each != "..."]) else 0
    listed = isinstance(cell, list | tuple | np.ndarray)
    plain = listed and not any(isinstance(entry, str | dict) or np.ndim(entry) for entry in cell)
    return len(cell) if plain and _are_numbers(cell) else 0


def written_vectors(name: str, text: Text) -> list[RawColumn]:
    """Return the dimensions of a column of text that spells vectors, and none for other text."""
    first = next((cell for cell in text.values if not is_gap(cell)), "")
    return dimensions(name, vector_width(first), text.cells)


def dimensions(name: str, width: int, cells: Callable[[], Iterable[Any]]) -> list[RawColumn]:
    """Return a column for each dimension, called ``name_1`` and so on. A gap is NaN in each."""
    parsed = functools.cache(lambda: _parsed(name, width, list(cells())))

    def dimension(place: int) -> RawColumn:
        return RawColumn(f"{name}_{place + 1}", lambda: parsed()[place], vector=name)

    return [dimension(place) for place in range(width)]


def _parsed(name: str, width: int, cells: list[Any]) -> NDArray[np.float64]:
    values = np.full((width, len(cells)), np.nan)
    for row, cell in enumerate(cells):
        if cell is None or (isinstance(cell, str) and is_gap(cell)):
            continue
        try:
            entries = _entries(cell) if isinstance(cell, str) else cell
            values[:, row] = np.asarray(entries, np.float64).reshape(width)
        except (TypeError, ValueError):
            raise CellError(
                f"{quoted(name)} is not a list of {width} numbers. Correct it, remove the row, or "
                "leave the column out with --drop.",
                row,
            ) from None
    return values


def _entries(text: str) -> list[str]:
    bare = _NUMPY_SCALAR.sub(r"\1", text).replace("null", "nan").replace("None", "nan")
    return bare.strip().removeprefix("[").removesuffix("]").replace(",", " ").split()


def _are_numbers(entries: Any) -> bool:
    try:
        np.asarray(entries, np.float64)
    except (TypeError, ValueError):
        return False
    return True
