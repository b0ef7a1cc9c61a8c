"""Reading dense ARFF. SciPy's reader cuts long rows short, and takes neither text nor UTF-8."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TextIO

import numpy as np

from kcml_framework.support.messages import counted
from kcml_framework.tables.cells import Text, tidy
from kcml_framework.tables.errors import CellError, quoted
from kcml_framework.tables.frames import EXACT_BELOW
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Cells, RawColumn, Table
from kcml_framework.tables.vectors import written_vectors

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_CELL = re.compile(rf"{_QUOTED}|[^,\s][^,\t]*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_NUMERIC = ("numeric", "real", "integer")
# Java's date patterns, and Python's.
_PATTERNS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


class _Attribute(NamedTuple):
    name: str
    #: Such as ``numeric``, ``{a,b}`` or ``date "yyyy-MM-dd"``.
    declared: str

    def columns(self, cells: Sequence[str]) -> list[RawColumn]:
        text, nominal = Text.of(np.array(cells, object)), self.declared.startswith("{")
        whole = RawColumn(self.name, lambda: self._parsed(text), categorical=nominal)
        return written_vectors(self.name, text) or [whole]

    def _parsed(self, text: Text) -> Cells:
        kind, *pattern = self.declared.split(maxsplit=1)
        known = set(_cells(self.declared.strip("{} ")))
        values = []
        for code, cell in enumerate(text.values):
            try:
                if cell != "?" and kind.startswith("{") and cell not in known:
                    raise ValueError(cell)
                if cell != "?" and kind.lower() == "date" and pattern:
                    cell = datetime.strptime(cell, _strptime_form(pattern[0])).isoformat()
                if kind.lower() in _NUMERIC:
                    float(cell.replace("?", "nan"))
            except ValueError:
                fault = f"{quoted(cell)} is not what {quoted(self.name)} is declared to hold"
                raise CellError(
                    f"{fault}. Correct it.", int(np.argmax(text.codes == code))
                ) from None
            values.append("" if cell == "?" else cell)
        if kind.lower() in _NUMERIC:
            numbers = np.array([cell or "nan" for cell in values], np.float64)
            if not (np.abs(numbers) >= EXACT_BELOW).any():
                return np.asarray(numbers[text.codes])
        return Text(text.codes, values)


def arff_table(stream: TextIO, name: str, options: ReadOptions) -> Table:
    """Read the attributes, and then a row from each line."""
    stripped = ((number, line.strip()) for number, line in enumerate(stream, 1))
    lines = ((number, line) for number, line in stripped if line[:1] not in "%")
    attributes = []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if found := _ATTRIBUTE.fullmatch(line):
            attributes.append(_Attribute(tidy(_unquoted(found[1])), found[2]))
    if all(each.declared.lower() == "string" for each in attributes):
        raise ValueError("it has no numeric, nominal or date attribute.")
    numbers, rows = [], []
    for number, line in lines:
        if line.startswith("{"):
            raise ValueError(f"line {number} is sparse. Save it as dense ARFF, or as LIBSVM.")
        if len(cells := _cells(line)) != len(attributes):
            raise ValueError(
                f"line {number} has {counted(len(cells), 'cell')} for "
                f"{counted(len(attributes), 'attribute')}. Correct it."
            )
        numbers.append(number)
        rows.append(cells)
    if not rows:
        raise ValueError("it has no rows.")
    parts = map(_Attribute.columns, attributes, zip(*rows, strict=True))
    columns = [column for part in parts for column in part]
    return Table(name, columns, numbers, options.header is not False, separator=",")


def _cells(line: str) -> list[str]:
    return [_unquoted(cell.strip()) for cell in _CELL.findall(line)]


def _unquoted(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if cell[0] == cell[-1] in "'\"" else cell


def _strptime_form(pattern: str) -> str:
    return re.sub(
        "|".join(_PATTERNS), lambda found: _PATTERNS[found[0]], _unquoted(pattern)
    ).replace("'", "")
