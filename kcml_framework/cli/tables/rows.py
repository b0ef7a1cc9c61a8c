"""Getting the rows of cells out of a text file or a workbook."""

import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from kcml_framework.cli.tables.cells import Row, folded
from kcml_framework.cli.tables.delimited import text_rows
from kcml_framework.cli.tables.errors import TableError, listed, quoted
from kcml_framework.cli.tables.options import ReadOptions

ZIP_SIGNATURE = b"PK\x03\x04"
FOREIGN_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
}
_RULE = re.compile(r"[-=_+|: ]*[-=_]{3}[-=_+|: ]*")


@dataclass(frozen=True)
class Grid:
    """The rows of a file that hold anything, before any is taken for a title or a header."""

    name: str
    rows: list[Row]
    separator: str | None
    notes: list[str]


def read_bytes(path: Path) -> bytes:
    """Read a file in one pass, so that a pipe works too."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from None


def read_grid(content: bytes, name: str, options: ReadOptions) -> Grid:
    """Split a file into rows; its content, not its extension, says what kind it is."""
    for signature, kind in FOREIGN_SIGNATURES.items():
        if content.startswith(signature):
            raise TableError(f"{name} is {kind}. Save the table as plain CSV or .xlsx.")
    notes: list[str] = []
    separator = None
    if content.startswith(ZIP_SIGNATURE):
        rows = _sheet_rows(content, name, options, notes)[options.skip_rows :]
    else:
        rows, separator = text_rows(content, name, options, notes)
    rows = [row for row in rows if not _is_blank(row)]
    if not rows:
        after = f" after --skip-rows {options.skip_rows}" if options.skip_rows else ""
        raise TableError(f"{name} has no rows{after}.")
    return Grid(name, rows, separator, notes)


def _is_blank(row: Row) -> bool:
    first = next((cell.strip() for cell in row.cells if cell.strip()), "")
    if not first:
        return True
    return bool(_RULE.fullmatch(first)) and not "".join(row.cells).strip("-=_+|: ")


def _sheet_rows(content: bytes, name: str, options: ReadOptions, notes: list[str]) -> list[Row]:
    sheets = _load_sheets(content, name)
    titles = list(sheets)
    if options.sheet is None:
        # A sheet with a single column or row is a cover or a note, if there is anything better.
        tables = [
            title
            for title, rows in sheets.items()
            if sum(len(row) - row.count(None) > 1 for row in rows) > 1
        ]
        if len(tables) > 1:
            raise TableError(f"{name} has tables on {listed(tables)}. Choose one with --sheet.")
        title = (tables or titles)[0]
        if len(titles) > 1:
            notes.append(f"Read the sheet {quoted(title)}; --sheet chooses another.")
    else:
        known = {str(number): title for number, title in enumerate(titles, 1)}
        known |= {folded(title): title for title in titles}
        if folded(options.sheet) not in known:
            raise TableError(f"{name} has no --sheet {options.sheet!r}. It has {listed(titles)}.")
        title = known[folded(options.sheet)]
    width = max(map(len, sheets[title]), default=0)
    return [
        Row(line, [_as_text(value, options.decimal) for value in row] + [""] * (width - len(row)))
        for line, row in enumerate(sheets[title], 1)
    ]


def _load_sheets(content: bytes, name: str) -> dict[str, list[tuple[object, ...]]]:
    import openpyxl

    sheets = {}
    try:
        with warnings.catch_warnings():
            # They are about styles and extensions, which do not affect values.
            warnings.simplefilter("ignore", UserWarning)
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                # Some programs record too small a size, which would cut the table short.
                sheet.reset_dimensions()
                sheets[sheet.title] = [tuple(row) for row in sheet.iter_rows(values_only=True)]
    except Exception as error:  # Damage surfaces as any of many zip, XML and lookup errors.
        raise TableError(
            f"{name} is damaged, or is an archive but not an .xlsx workbook. "
            "Save the table again as .xlsx or CSV."
        ) from error
    if not sheets:
        raise TableError(f"{name} has no sheet of cells.")
    return sheets


def _as_text(value: object, decimal: str | None) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    # A fourth decimal keeps 1.234 from ever being taken for a thousand and more.
    text = re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))
    return text.replace(".", decimal or ".")
