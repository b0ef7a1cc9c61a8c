"""Reading a column as numbers or as days, with NaN for gaps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kcml_framework.support.types import Vector
from kcml_framework.tables.dates import DATE, last_year_shown, order_shown, to_days
from kcml_framework.tables.encoding import Column
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import (
    each,
    is_numeric_gap,
    marks_shown,
    to_amount,
    to_number,
    without_unit,
)


def read_numbers(table: Table, column: int, options: ReadOptions, unit: str = "") -> Vector:
    """Read a column, refusing words and infinity. Its cells may have this ``unit``."""
    cells = table.cells(column)
    if cells.dtype.kind in "OM":
        mark = options.decimal or _decimal_mark(table, column, unit)
        cells = _parsed(table, column, options, lambda cell: to_amount(cell, mark, unit), _number)
    values = np.asarray(cells, np.float64)
    _refuse(table, column, np.isinf(values), "is infinite. Correct or empty the cell")
    for word in options.missing:
        values = np.where(values == to_number(word, options.decimal or "."), np.nan, values)
    return values


def read_days(
    table: Table, column: int, options: ReadOptions, known: Column
) -> tuple[Vector, Column]:
    """Read dates as days since 1970, in the order and the century that the model knows.

    Also return the column with whichever of those it left open, and these cells settle.
    """
    text = table.cells(column)
    if text.dtype.kind == "M":
        return (text - np.datetime64(0, "us")) / np.timedelta64(1, "D"), known
    cells = dict.fromkeys(table.text(column))
    order = order_shown(cells)
    order = "" if order == "" else options.date_order or known.date_order or order
    if order is None:
        fault = 'could have the day or the month first. Say which with `date_order="dmy"` or "mdy"'
        _refuse(table, column, each(text, DATE.fullmatch).astype(bool), fault)
    # A model that saw no short years takes them within fifty of its median.
    usual = [int(2020 + days // 365.25) for days in known.fill]
    last = known.last_year or (usual[0] if usual else last_year_shown(cells))
    example = {"dmy": "31/12/2024", "mdy": "12/31/2024"}.get(order or "", "2024-12-31")
    fault = f"a date such as {example}. Correct the cell, or name the order with `date_order`"
    days = _parsed(
        table, column, options, lambda cell: to_days(cell, order or "", last), lambda _: fault
    )
    return days, replace(known, date_order=order or "", last_year=last)


def _number(cell: str) -> str:
    """Say why a cell is not a number."""
    if marks_shown([cell]):
        return (
            "a number with the column's decimal mark. Correct it, or name the mark with `decimal`"
        )
    return (
        "a number. Correct the cell, or declare it a gap with `missing`. Or treat the column as "
        "text with `categorical`. Or leave it out with `drop`"
    )


def _parsed(
    table: Table,
    column: int,
    options: ReadOptions,
    parse: Callable[[str], float | None],
    wanted: Callable[[str], str],
) -> Vector:
    """Give each row its text's number, and refuse a text that has none and is no gap."""
    text = table.text(column)

    def number(cell: str) -> float:
        value = parse(cell)
        if value is None and not is_numeric_gap(cell, options.missing):
            _refuse(table, column, text == cell, f"is not {wanted(cell)}")
        return np.nan if value is None else value

    return each(text, number, np.float64)


def _refuse(table: Table, column: int, wrong: Any, fault: str) -> None:
    if wrong.any():
        cell = table.tidy_text(column)[row := wrong.argmax()]
        raise TableError(f"{table.where(row, column)}: {quoted(cell)} {fault}.")


def _decimal_mark(table: Table, column: int, unit: str) -> str:
    """Return the mark that the column shows first, or else the one that the file shows."""
    text = table.text(column)
    marked = {
        without_unit(cell, unit): cell for cell in dict.fromkeys(text) if {".", ","} & set(cell)
    }
    if shown := next((mark for cell in marked for mark in marks_shown([cell])), None):
        return shown
    doubtful = [marked[cell] for cell in marked if to_number(cell, ".") != to_number(cell, ",")]
    if doubtful and len(table.marks) == 1:
        mark = max(table.marks)
        if mark not in doubtful[0]:
            table.notes.append(
                f"Read {quoted(doubtful[0])} in {table.title(column)} as a whole number, since "
                f"{mark!r} is the decimal mark elsewhere; `decimal` changes that."
            )
        return mark
    # Those who write these currencies part their thousands by commas.
    open_ = table.marks or "," in "".join(doubtful) or table.separator == ";"
    if doubtful and open_ and unit not in list("$£¥₹₩"):
        fault = "could have a decimal mark or a thousands separator. Name the mark with `decimal`"
        _refuse(table, column, text == doubtful[0], fault)
    return "."
