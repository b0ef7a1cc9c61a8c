"""Reading a column as numbers, with the right decimal mark."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.cells import is_numeric_gap, to_number
from kcml_framework.cli.tables.errors import TableError, quoted
from kcml_framework.cli.tables.options import ReadOptions
from kcml_framework.cli.tables.table import Table

# Rows searched in the other columns for a number that shows the file's decimal mark.
EVIDENCE_ROWS = 1000


def _marks_shown(cells: Iterable[str]) -> Iterable[str]:
    """The decimal mark of each cell that is a number under one mark only."""
    for cell in cells:
        if "." in cell or "," in cell:
            with_point, with_comma = to_number(cell, "."), to_number(cell, ",")
            if (with_point is None) != (with_comma is None):
                yield "." if with_comma is None else ","


class NumberReader:
    """Reads the columns of one table as numbers, with NaN for gaps."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.options = table, options

    def read(self, column: int, remedy: str = "") -> NDArray[np.float64]:
        """Read a column, refusing words and infinity. ``remedy`` ends the message about a word."""
        values = self._convert(column, remedy)
        if (infinite := np.flatnonzero(np.isinf(values))).size:
            row = int(infinite[0])
            raise TableError(
                f"{self.table.where(row, column)}: {quoted(self.table.cells(column)[row])} is "
                "infinite. Correct or empty the cell, or leave out the column with --drop."
            )
        for word in self.options.missing:
            if (marker := to_number(word, self.options.decimal or ".")) is not None:
                values[values == marker] = np.nan
        return values

    def _convert(self, column: int, remedy: str) -> NDArray[np.float64]:
        cells = self.table.columns[column]
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        text = "".join(cells)
        mark = self._mark(column, cells) if "." in text or "," in text else "."
        # Python's own syntax is fast, but allows underscores and knows only the point.
        direct = "_" not in text and (mark == "." or "." not in text)
        values = []
        for row, cell in enumerate(cells):
            if direct:
                try:
                    values.append(float(cell if mark == "." else cell.replace(",", ".")))
                    continue
                except ValueError:
                    pass
            value = to_number(cell, mark)
            if value is None and not is_numeric_gap(cell, self.options.missing):
                raise TableError(self._not_a_number(row, column, mark, remedy))
            values.append(np.nan if value is None else value)
        return np.array(values, dtype=np.float64)

    def _not_a_number(self, row: int, column: int, mark: str, remedy: str) -> str:
        cell = self.table.cells(column)[row]
        start = f"{self.table.where(row, column)}: {quoted(cell)} is not a number"
        if any(_marks_shown([cell])):
            return f"{start} with {mark!r} as the decimal mark. Correct the cell, or set --decimal."
        return f"{start}. Correct the cell, or declare it a gap with --missing{remedy}."

    @cached_property
    def _marks_in_file(self) -> set[str]:
        columns = (self.table.cells(column) for column in range(len(self.table.names)))
        return {mark for cells in columns for mark in _marks_shown(cells[:EVIDENCE_ROWS])}

    def _mark(self, column: int, cells: Sequence[str]) -> str:
        if mark := self.options.decimal or next(iter(_marks_shown(cells)), None):
            return mark
        doubtful = [
            row for row, cell in enumerate(cells) if to_number(cell, ".") != to_number(cell, ",")
        ]
        if not doubtful:
            return "."
        has_comma = any("," in cells[row] for row in doubtful)
        cell = cells[doubtful[0]]
        if len(self._marks_in_file) == 1:
            (mark,) = self._marks_in_file
            if mark not in cell:
                self.table.notes.append(
                    f"Read {quoted(cell)} in {self.table.title(column)} as a whole number, since "
                    f"other columns have {mark!r} as the decimal mark; --decimal changes that."
                )
            return mark
        if not has_comma and not self._marks_in_file and self.table.separator != ";":
            return "."
        raise TableError(
            f"{self.table.where(doubtful[0], column)}: {quoted(cell)} could have a decimal mark "
            "or a thousands separator. Name the decimal mark with --decimal . or --decimal ,"
        )
