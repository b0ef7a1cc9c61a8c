"""Arranging a file's rows into a table of named columns."""

from collections.abc import Sequence
from pathlib import Path

from kcml_framework.cli.tables.arrays import array_table, is_array_file
from kcml_framework.cli.tables.cells import Row, folded, is_word, tidy
from kcml_framework.cli.tables.errors import TableError, counted, listed, quoted
from kcml_framework.cli.tables.header import HeaderFinder, is_comment
from kcml_framework.cli.tables.options import ReadOptions
from kcml_framework.cli.tables.rows import Grid, read_bytes, read_grid
from kcml_framework.cli.tables.table import Table, default_name
from kcml_framework.support.files import PathLike

TOTAL_WORDS = frozenset({"total", "totals", "grand total", "sum"})


def read_table(path: PathLike, options: ReadOptions, expected: Sequence[str] = ()) -> Table:
    """Read a file of any kind. A first row that holds the ``expected`` names is the header."""
    content = read_bytes(Path(path))
    if is_array_file(content):
        return array_table(content, str(path))
    grid = read_grid(content, str(path), options)
    _uncomment_header(grid)
    finder = HeaderFinder(grid, options, expected)
    header_position, start = finder.find()
    header = None if header_position is None else grid.rows[header_position]
    if titles := [row.line for row in grid.rows[: start - (header is not None)]]:
        grid.notes.append(f"Skipped titles or comments: line {listed(titles)}.")
    body = _without_total(_of_width(grid, grid.rows[start:], finder.width), grid.notes)
    if not body:
        raise TableError(
            f"{grid.name} has column names but no rows. If its one line is data, use --no-header."
        )
    columns: list[Sequence[str]] = list(zip(*(row.cells for row in body), strict=True))
    names = _names(grid, header, columns)
    # Margins are left by trailing separators and by tables that start in a sheet's second column.
    for edge in (-1, 0):
        while len(columns) > 1 and not names[edge] and _is_empty(columns[edge]):
            del columns[edge], names[edge]
    return Table(
        source=grid.name,
        names=_distinct(names, grid.notes),
        columns=list(columns),
        lines=[row.line for row in body],
        has_header=header is not None,
        separator=grid.separator,
        notes=grid.notes,
    )


def _is_empty(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def _uncomment_header(grid: Grid) -> None:
    """Remove the '# ' that ``numpy.savetxt`` puts before column names."""
    if len(grid.rows) < 2 or is_comment(grid.rows[1]):
        return
    cells, width = grid.rows[0].cells, len(grid.rows[1].cells)
    if grid.separator == " " and cells[0] == "#" and len(cells) == width + 1:
        if not all(map(is_word, grid.rows[1].cells)):
            del cells[0]
    elif cells[0].startswith("# ") and len(cells) == width > 1:
        cells[0] = cells[0][2:]


def _of_width(grid: Grid, rows: list[Row], width: int) -> list[Row]:
    kept, comments = [], []
    for row in rows:
        if len(row.cells) == width:
            kept.append(row)
        elif len(row.cells) > width and _is_empty(row.cells[width:]):
            kept.append(Row(row.line, row.cells[:width]))
        elif is_comment(row) and not any(cell.strip()[:1].isdigit() for cell in row.cells[1:]):
            comments.append(row.line)
        else:
            raise TableError(
                f"{grid.name}, line {row.line} has {counted(len(row.cells), 'cell')} where most "
                f"lines have {width}, when split at {grid.separator!r}. Correct the line, name the "
                "separator with --delimiter, or leave out titles with --skip-rows."
            )
    if comments:
        grid.notes.append(f"Skipped comments: line {listed(comments)}.")
    return kept


def _without_total(rows: list[Row], notes: list[str]) -> list[Row]:
    if len(rows) < 2:
        return rows
    column, first = next((index, cell) for index, cell in enumerate(rows[-1].cells) if cell.strip())
    word = folded(first)
    if word.rstrip(":") not in TOTAL_WORDS:
        return rows
    if any(folded(row.cells[column]) == word for row in rows[:-1]):
        return rows
    notes.append(f"Left out line {rows[-1].line}, which starts with {quoted(first)}.")
    return rows[:-1]


def _names(grid: Grid, header: Row | None, columns: list[Sequence[str]]) -> list[str]:
    if header is None:
        grid.notes.append("Found no header, so columns go by number; --header says there is one.")
        return [""] * len(columns)
    names = [tidy(cell) for cell in header.cells]
    while len(names) > len(columns) and not names[-1]:
        names.pop()
    if len(names) <= len(columns) and all(map(_is_empty, columns[len(names) :])):
        return names + [""] * (len(columns) - len(names))
    if len(names) == len(columns) - 1 and _names_rows(columns[0]):
        grid.notes.append("The header is one name short, so the first column is the unnamed one.")
        return ["", *names]
    raise TableError(
        f"{grid.name}, line {header.line} has {counted(len(names), 'name')} for "
        f"{counted(len(columns), 'column')}, when split at {grid.separator!r}. Correct it, name "
        f"the separator with --delimiter, or ignore it with --skip-rows {header.line}."
    )


def _names_rows(cells: Sequence[str]) -> bool:
    """Whether a column is text or counts the rows, as one that a header leaves out does."""
    counts = all(cell.strip() == str(number) for number, cell in enumerate(cells, 1))
    return counts or 2 * sum(map(is_word, cells)) > len(cells)


def _distinct(names: list[str], notes: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for column, given in enumerate(names):
        name = base = given or default_name(column)
        copy = 1
        while name in distinct:
            copy += 1
            name = f"{base} ({copy})"
        if name != base:
            notes.append(f"Column {column + 1} repeats a name, so it is called {quoted(name)}.")
        distinct[name] = None
    return list(distinct)
