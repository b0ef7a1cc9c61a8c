"""Reading a column as numbers, with NaN for gaps."""

import re
from typing import Any

import numpy as np

from kcml_framework.tables.cells import Text, is_numeric_gap, marks_shown, to_number
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

DATE = re.compile(r"\s*\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.+Z-]*)?\s*")


def read_numbers(table: Table, column: int, options: ReadOptions, remedy: str = "") -> Any:
    """Read a column, refusing words and infinity. ``remedy`` ends the message about a word."""
    if isinstance(cells := table.columns[column], Text):
        mark = options.decimal or _decimal_mark(table, column, cells)
        fault = f"a number with {mark!r} as its mark (see --decimal). Correct the cell, or declare"
        fault += f" it a gap with --missing{remedy}"
        cells = _spread(table, column, [to_number(c, mark) for c in cells.values], options, fault)
    values = np.asarray(cells, np.float64)
    _refuse(
        table, column, np.isinf(values), "is infinite. Correct or empty the cell, or use --drop"
    )
    for word in options.missing:
        values = np.where(values == to_number(word, options.decimal or "."), np.nan, values)
    return values


def read_days(table: Table, column: int, options: ReadOptions) -> Any:
    """Read a column of dates as days since 1970."""
    import pandas as pd

    given = [cell.strip() if DATE.fullmatch(cell) else None for cell in table.text(column).values]
    times = pd.to_datetime(given, format="ISO8601", utc=True, errors="coerce")
    days = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return _spread(table, column, days, options, "a date such as 2024-12-31. Correct the cell")


def _spread(table: Table, column: int, numbers: Any, options: ReadOptions, wanted: str) -> Any:
    """Give each row its text's number, and refuse a text that has none and is no gap."""
    text, numbers = table.text(column), np.array(numbers, np.float64)
    words = np.isnan(numbers)
    words[words] = [not is_numeric_gap(text.values[n], options.missing) for n in words.nonzero()[0]]
    _refuse(table, column, words[text.codes], f"is not {wanted}")
    return numbers[text.codes]


def _refuse(table: Table, column: int, wrong: Any, fault: str) -> None:
    if wrong.any():
        cell = table.text(column).cells()[row := wrong.argmax()]
        raise TableError(f"{table.where(row, column)}: {quoted(cell)} {fault}.")


def _decimal_mark(table: Table, column: int, text: Text) -> str:
    """Return the mark that the column shows first, or else the one that the file shows."""
    marked = [cell for cell in text.values if "." in cell or "," in cell]
    if shown := next((mark for cell in marked for mark in marks_shown([cell])), None):
        return shown
    doubtful = [cell for cell in marked if to_number(cell, ".") != to_number(cell, ",")]
    if doubtful and len(table.marks) == 1:
        if (mark := max(table.marks)) not in doubtful[0]:
            table.notes.append(
                f"Read {quoted(doubtful[0])} in {table.title(column)} as a whole number, since "
                f"{mark!r} is the decimal mark elsewhere; --decimal changes that."
            )
        return mark
    if doubtful and (table.marks or "," in "".join(doubtful) or table.separator == ";"):
        fault = "could have a decimal mark or a thousands separator. Name the mark with --decimal"
        _refuse(table, column, text.each(doubtful[0].__eq__), fault)
    return "."
