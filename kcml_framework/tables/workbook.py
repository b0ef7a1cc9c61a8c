"""Reading a sheet of a workbook as delimited text, with a line for each of its rows."""

import csv
import io
import re
import warnings
from typing import Any

from kcml_framework.tables.errors import CellError, TableError, listed, quoted
from kcml_framework.tables.lines import opened
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.values import folded

# Marks the place of a formula that has no value. No workbook can hold this character.
_UNSAVED = "\x01"


def sheet_text(content: Any, name: str, options: ReadOptions, notes: list[str]) -> str:
    """Return the chosen sheet as CSV. A cell merged down several rows counts for each."""
    sheet = _chosen(_load(content, name, data_only=True), name, options.sheet, notes)
    rows = [list(row) for row in sheet.iter_rows(min_row=1, min_col=1, values_only=True)]
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    if any(None in row for row in rows):
        for row in _load(content, name, data_only=False)[sheet.title].iter_rows():
            for cell in (cell for cell in row if cell.data_type == "f"):
                result = sheet[cell.coordinate]
                if result.value is None and result.data_type == "n":
                    rows[cell.row - 1][cell.column - 1] = f"{_UNSAVED}{cell.coordinate}"
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_as_text(value, options.decimal) for value in row] for row in rows)
    return text.getvalue()


def unsaved_formulas(frame: Any) -> dict[int, CellError]:
    """Return the fault of each column that has a formula without a value."""
    remedy = "Open the workbook in a spreadsheet program, and save it again."
    return {
        place: CellError(
            f"cannot be read: cell {cell[1:]} is a formula whose value was never saved. {remedy}",
            max(row, 0),
        )
        for place, (name, cells) in enumerate(frame.items())
        for row, cell in reversed(list(enumerate([name, *cells], -1)))
        if str(cell).startswith(_UNSAVED)
    }


def _load(content: Any, name: str, data_only: bool) -> Any:
    import openpyxl

    try:
        # Its warnings are about styles and extensions, which do not affect values.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            opened(content) as stream,
        ):
            return openpyxl.load_workbook(stream, data_only=data_only)
    except Exception as error:  # Damage surfaces as any of many zip, XML and lookup errors.
        raise TableError(f"{name} is damaged, or is no .xlsx workbook. Save it again.") from error


def _chosen(workbook: Any, name: str, wanted: str | None, notes: list[str]) -> Any:
    titles = [sheet.title for sheet in workbook.worksheets]
    if not titles:
        raise TableError(f"{name} has no sheet of cells.")
    if wanted is not None:
        known = {str(number): title for number, title in enumerate(titles, 1)}
        known |= {folded(title): title for title in titles}
        if folded(wanted) not in known:
            raise TableError(f"{name} has no `sheet={wanted!r}`. It has {listed(titles)}.")
        return workbook[known[folded(wanted)]]
    # A sheet with a single column or row is a cover or a note, if there is anything better.
    sizes = {t: sum(len(row) - row.count(None) > 1 for row in workbook[t].values) for t in titles}
    tables = [title for title in titles if sizes[title] > 1]
    if len(tables) > 1:
        raise TableError(f"{name} has tables on {listed(tables)}. Choose one with `sheet`.")
    if len(titles) > 1:
        notes.append(f"Read the sheet {quoted((tables or titles)[0])}; `sheet` chooses another.")
    return workbook[(tables or titles)[0]]


def _as_text(value: object, decimal: str | None) -> str:
    if not isinstance(value, float):
        return "" if value is None else " ".join(str(value).split())
    # A fourth decimal keeps 1.234 from being read as 1,234.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value)).replace(".", decimal or ".")
