"""Reading a sheet of a workbook as delimited text, with a line for each of its rows."""

import csv
import io
import re
import warnings
from functools import partial
from typing import Any, NoReturn

from kcml_framework.tables.cells import Text, folded
from kcml_framework.tables.errors import TableError, listed, quoted
from kcml_framework.tables.lines import opened
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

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
                if (result := sheet[cell.coordinate]).value is None and result.data_type == "n":
                    rows[cell.row - 1][cell.column - 1] = f"{_UNSAVED}{cell.coordinate}"
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_as_text(value, options.decimal) for value in row] for row in rows)
    return text.getvalue()


def refuse_unsaved_formulas(table: Table) -> None:
    """Make each column that has a formula without a value fail, if it is used."""
    for column in table.columns:
        cells = None if column.vector else column.cells
        texts = [column.name, *(cells.values if isinstance(cells, Text) else ())]
        if found := next((text for text in texts if text.startswith(_UNSAVED)), None):
            column.parse = partial(_refuse, table.source, found.removeprefix(_UNSAVED))
            vars(column).pop("cells", None)


def _refuse(name: str, cell: str) -> NoReturn:
    raise TableError(
        f"{name}, cell {cell} is a formula whose value was never saved. Open the workbook in a "
        "spreadsheet program, and save it again."
    )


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
    if not (titles := [sheet.title for sheet in workbook.worksheets]):
        raise TableError(f"{name} has no sheet of cells.")
    if wanted is not None:
        known = {str(number): title for number, title in enumerate(titles, 1)}
        known |= {folded(title): title for title in titles}
        if folded(wanted) not in known:
            raise TableError(f"{name} has no --sheet {wanted!r}. It has {listed(titles)}.")
        return workbook[known[folded(wanted)]]
    # A sheet with a single column or row is a cover or a note, if there is anything better.
    sizes = {t: sum(len(row) - row.count(None) > 1 for row in workbook[t].values) for t in titles}
    tables = [title for title in titles if sizes[title] > 1]
    if len(tables) > 1:
        raise TableError(f"{name} has tables on {listed(tables)}. Choose one with --sheet.")
    if len(titles) > 1:
        notes.append(f"Read the sheet {quoted((tables or titles)[0])}; --sheet chooses another.")
    return workbook[(tables or titles)[0]]


def _as_text(value: object, decimal: str | None) -> str:
    if not isinstance(value, float):
        return "" if value is None else " ".join(str(value).split())
    # A fourth decimal keeps 1.234 from being read as 1,234.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value)).replace(".", decimal or ".")
