"""Reading a column as numbers, with NaN for gaps."""

from typing import Any

import numpy as np

from kcml_framework.tables.cells import Text, is_numeric_gap, marks_shown, to_number
from kcml_framework.tables.dates import DATE, order_shown, to_days
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table


def read_numbers(table: Table, column: int, options: ReadOptions, remedy: str = "") -> Any:
    """Read a column, refusing words and infinity. ``remedy`` ends the message about a word."""
    if isinstance(cells := table.cells(column), Text):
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


def date_order(table: Table, column: int, options: ReadOptions, usual: str = "") -> str:
    """Return the order of day and month: the option's, the column's own, or else the usual one."""
    text = table.text(column)
    shown = order_shown(text)
    if shown is None and not (options.date_order or usual):
        fault = "could have the day or the month first. Say which with --date-order dmy or mdy"
        _refuse(table, column, text.each(lambda cell: bool(DATE.fullmatch(cell))), fault)
    return "" if shown == "" else options.date_order or shown or usual


def read_days(table: Table, column: int, options: ReadOptions, order: str) -> Any:
    """Read a column of dates as days since 1970."""
    days = [to_days(cell, order) for cell in table.text(column).values]
    example = {"dmy": "31/12/2024", "mdy": "12/31/2024"}.get(order, "2024-12-31")
    return _spread(table, column, days, options, f"a date such as {example}. Correct the cell")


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
