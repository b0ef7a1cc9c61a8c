"""Reading dense ARFF. SciPy's reader cuts long rows short, and takes neither text nor UTF-8."""

import re
from datetime import datetime
from typing import TextIO

import numpy as np

from kcml_framework.support.messages import counted
from kcml_framework.support.types import Labels
from kcml_framework.tables.errors import CellError, quoted
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import each

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_CELL = re.compile(rf"{_QUOTED}|[^,\s][^,\t]*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_NUMERIC = ("numeric", "real", "integer")
# Java's date patterns, and Python's.
_PATTERNS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


def arff_table(stream: TextIO, name: str, options: ReadOptions) -> Table:
    """Read the attributes, and then a row from each line."""
    import pandas as pd

    stripped = ((number, line.strip()) for number, line in enumerate(stream, 1))
    lines = ((number, line) for number, line in stripped if line[:1] not in "%")
    attributes = []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if found := _ATTRIBUTE.fullmatch(line):
            attributes.append((_unquoted(found[1]), found[2]))
    if all(declared.lower() == "string" for _, declared in attributes):
        raise ValueError("it has no numeric, nominal or date attribute.")
    numbers = []
    rows = []
    for number, line in lines:
        if line.startswith("{"):
            raise ValueError(f"line {number} is sparse. Save it as dense ARFF, or as LIBSVM.")
        cells = _cells(line)
        if len(cells) != len(attributes):
            raise ValueError(
                f"line {number} has {counted(len(cells), 'cell')} for "
                f"{counted(len(attributes), 'attribute')}. Correct it."
            )
        numbers.append(number)
        rows.append(cells)
    if not rows:
        raise ValueError("it has no rows.")
    frame = pd.DataFrame(rows, dtype=object)
    faults = {}
    for place, (_, declared) in enumerate(attributes):
        try:
            frame[place] = _parsed(frame[place].to_numpy(), declared)
        except CellError as fault:
            faults[place] = fault
        if declared.startswith("{"):
            frame[place] = frame[place].astype("category")
    frame.columns = [heading for heading, _ in attributes]
    return Table(frame, name, options.header is not False, numbers, separator=",", faults=faults)


def _parsed(text: Labels, declared: str) -> Labels:
    """Check a column against its type, such as ``numeric``, ``{a,b}`` or ``date "yyyy-MM-dd"``."""
    kind, *pattern = declared.split(maxsplit=1)
    known = dict.fromkeys(_cells(declared.strip("{} ")))

    def parse(cell: str) -> str:
        try:
            if cell == "?":
                return ""
            if kind.lower() == "date" and pattern:
                return datetime.strptime(cell, _strptime_form(pattern[0])).isoformat()
            if kind.lower() in _NUMERIC:
                float(cell)
            if kind.startswith("{") and cell not in known:
                raise ValueError(cell)
            return cell
        except ValueError:
            fault = f"is not declared to hold {quoted(cell)}. Correct it."
            raise CellError(fault, int(np.argmax(text == cell))) from None

    return each(text, parse)


def _cells(line: str) -> list[str]:
    return [_unquoted(cell.strip()) for cell in _CELL.findall(line)]


def _unquoted(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if cell[0] == cell[-1] in "'\"" else cell


def _strptime_form(pattern: str) -> str:
    return re.sub(
        "|".join(_PATTERNS), lambda found: _PATTERNS[found[0]], _unquoted(pattern)
    ).replace("'", "")
