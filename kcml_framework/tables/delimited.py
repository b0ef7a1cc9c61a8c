"""Reading delimited text. The first rows settle its layout, and pandas parses the rest."""

import re
import warnings
from itertools import islice
from typing import Any

from kcml_framework.support.messages import counted
from kcml_framework.tables.errors import BYTES_PER_CELL, TableError, listed, quoted, require_room
from kcml_framework.tables.header import Layout
from kcml_framework.tables.lines import Lines
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import (
    CODE,
    GAP_WORDS,
    Row,
    as_text,
    each,
    folded,
    is_word,
    marks_shown,
    tidy,
)

# Enough rows to outvote titles and to show each column's kind; fewer, if they have many cells.
_FEWEST_ROWS = 12
_MOST_ROWS = 200
_MOST_CELLS = 20_000
_TOTALS = ("total", "totals", "grand total", "sum")
# A cell that spans lines, or is a rule, a comment or the mark of a total.
_ODD = re.compile(r"[\r\n]|\0\s*([-=_]{3}|#|//|%|;;|((grand )?totals?|sum):?\s*\0)", re.IGNORECASE)
_SPLIT = "Correct it, name the separator with `delimiter`, or leave out titles with `skip_rows`."


def delimited_table(lines: Lines, size: int, options: ReadOptions, notes: list[str]) -> Table:
    """Read a text of about ``size`` characters."""
    rows = list(islice(lines.rows(), _FEWEST_ROWS))
    if not rows:
        raise TableError(
            f"{lines.name} has no rows{' after `skip_rows`' if lines.skipped else ''}."
        )
    count = min(max(_MOST_CELLS // len(rows[-1].cells), _FEWEST_ROWS), _MOST_ROWS)
    rows = list(islice(lines.rows(), count))
    layout = Layout(rows, lines.name, options)
    first, named = layout.first_row()
    header, rows, titles = rows[first], rows[first + named :], rows[:first]
    cells = [cell for row in rows for cell in row.cells]
    require_room(BYTES_PER_CELL * size * len(cells) / (len(",".join(cells)) + 1), lines.name)
    if titles:
        notes.append(f"Skipped titles or comments: line {listed(row.line for row in titles)}.")
    if named and rows and layout.holds_units(first + 1):
        notes.append(
            f"Line {rows[0].line} looks like units, and was read as data. Delete it if so."
        )
    if not named:
        notes.append("Found no header, so columns go by number; `header=True` says there is one.")
    marks = marks_shown(cells) or set(options.usual_decimal or "")
    # Unless the file's decimal mark is sure, each column is judged by itself, as text.
    sure = options.decimal or len(marks) == 1 or not (marks or lines.separator == ";")
    codes = {place for row in rows for place, cell in enumerate(row.cells) if CODE.match(cell)}
    numeric = [column for column in layout.numeric if sure and column not in codes]
    gaps = ["", *(options.missing or GAP_WORDS)]
    mark = options.decimal or max(marks, default=".")
    body = _Body(lines, layout.width, header.line + named, gaps, mark)
    # Above an open quotation mark, pandas would count the lines differently.
    spans = any(line.count('"') % 2 for _, line in islice(lines.numbered(), header.line))
    frame = None if spans or lines.skipped else body.at_once(numeric)
    frame = body.carefully(numeric, notes) if frame is None else frame
    names = _names(header, frame, lines, notes) if named else [""] * layout.width
    first = 0
    end = layout.width
    # Margins are left by trailing separators, and by tables that start in a sheet's second column.
    while end > 1 and not names[end - 1] and _is_empty(frame[end - 1]):
        end -= 1
    while first < end - 1 and not names[first] and _is_empty(frame[first]):
        first += 1
    frame = frame.iloc[:, first:end] if end - first < layout.width else frame
    frame.columns = names[first:end]
    table = Table(frame, lines.name, named, body.numbers, notes, separator=lines.separator)
    table.marks = marks
    table.spell = lambda place: body.parsed([first + place]).iloc[:, 0]
    return table


def _names(header: Row, frame: Any, lines: Lines, notes: list[str]) -> list[str]:
    names = [tidy(cell) for cell in header.cells]
    width = frame.shape[1]
    names = names[1:] if names[0] == "#" and len(names) == width + 1 else names
    if not any(names[width:]) and all(_is_empty(frame[n]) for n in range(len(names), width)):
        return (names + [""] * width)[:width]
    # R leaves out the name above its rows' names, which are words or distinct whole numbers.
    first = as_text(frame[0])
    numbered = frame[0].is_unique and "".join(first).isdigit()
    if len(names) == width - 1 and (numbered or each(first, is_word, bool).mean() > 0.5):
        notes.append("The header is one name short, so the first column is the unnamed one.")
        return ["", *names]
    fault = f"has {counted(len(names), 'name')} for {counted(width, 'column')}"
    raise TableError(
        f"{lines.name}, line {header.line} {fault}, split at {lines.separator!r}. {_SPLIT}"
    )


def _is_empty(series: Any) -> bool:
    return not "".join(map(str, series.dropna().unique())).strip()


def _worded(frame: Any, numeric: list[int]) -> list[int]:
    """Return those of the columns of numbers that turned out to hold a word."""
    kinds = [dtype.kind for dtype in frame.dtypes]
    return [column for column in numeric if kinds[column] not in "if"]


class _Body:
    """The rows of data, from the line ``start`` on."""

    def __init__(self, lines: Lines, width: int, start: int, gaps: list[str], mark: str) -> None:
        self._lines = lines
        self._width = width
        self._start = start
        self._gaps = gaps
        self._mark = mark
        self._others = set[int]()
        self.numbers: Any = None

    def at_once(self, numeric: list[int]) -> Any:
        """Return the DataFrame if every line proves to be one whole row, and else None."""
        try:
            frame: Any = self.parsed(None, numeric) if self._lines.path else ()
        except (ValueError, Warning):
            return None
        if not len(frame) or _worded(frame, numeric):
            return None
        texts = (frame[n].dropna().unique() for n in set(frame.columns) - set(numeric))
        odd = any(_ODD.search("\0".join(["", *cells, ""])) for cells in texts)
        self.numbers = range(self._start, self._start + len(frame))
        # A short line leaves the last column empty.
        last = frame[self._width - 1]
        return None if odd or last.hasnans or (last == "").any() else frame

    def carefully(self, numeric: list[int], notes: list[str]) -> Any:
        """Find the records that are rows, refusing one of another width, and parse them."""
        numbers = list[int]()
        skipped = list[int]()
        last = Row(0, [])
        end = 0
        before = 0
        for number, record in self._lines.records(self._width):
            if number >= self._start and (
                isinstance(record, str) or self._is_row(Row(number, record))
            ):
                numbers.append(number)
                if isinstance(record, str) or "".join(record).strip():
                    last, end, before = Row(number, record), len(numbers), end
            elif numbers:
                self._others.add(len(numbers) + len(skipped))
                skipped.append(number)
        if before and (word := self._total(last)):
            notes.append(f"Left out line {last.line}, which starts with {quoted(word)}.")
            end = before
        if not end:
            raise TableError(
                f"{self._lines.name} has only a header. If it is data, use `header=False`."
            )
        # Empty rows at the end are no data.
        self.numbers, self._start = numbers[:end], numbers[0]
        if inside := [number for number in skipped if number < self.numbers[-1]]:
            notes.append(f"Skipped blank lines or comments: line {listed(inside)}.")
        frame = self.parsed(range(self._width), numeric)
        if worded := _worded(frame, numeric):
            frame[worded] = self.parsed(worded)
        return frame

    def parsed(self, columns: Any, numeric: Any = ()) -> Any:
        """Parse these columns, or all: as text, or the ``numeric`` ones if they hold no word."""
        import pandas as pd

        lines = self._lines
        text = set(columns or range(self._width)) - set(numeric)
        settings = {
            "sep": r"\s+" if lines.separator == " " else lines.separator,
            "index_col": False,
            "names": range(self._width),
            "dtype": dict.fromkeys(text, object) or None,
            "na_values": dict.fromkeys(numeric, self._gaps) if text else self._gaps,
            "keep_default_na": False,
            "decimal": self._mark,
            "compression": None,
            "skipinitialspace": True,
            "skip_blank_lines": False,
        }
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
            settings["float_precision"] = "round_trip"
        with warnings.catch_warnings(), lines.open() as stream:
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error" if columns is None else "ignore", pd.errors.ParserWarning)
            if columns is None:
                frame = pd.read_csv(
                    lines.path, encoding=lines.encoding, skiprows=self._start - 1, **settings
                )
            else:
                list(islice(stream, self._start - 1))
                rows = {"skiprows": self._others, "nrows": len(self.numbers)}
                frame = pd.read_csv(stream, usecols=columns, **rows, **settings)
        if columns and len(frame) != len(self.numbers):
            raise TableError(f"{lines.name}: a stray quotation mark joins lines. Remove it.")
        return frame

    def _is_row(self, row: Row) -> bool:
        if not row.filled:
            return len(row.cells) > 1 or self._width == 1
        if len(row.cells) >= self._width and not "".join(row.cells[self._width :]).strip():
            return True
        if row.is_comment and not any(cell.strip()[:1].isdigit() for cell in row.cells[1:]):
            return False
        raise TableError(
            f"{self._lines.name}, line {row.line} has {counted(len(row.cells), 'cell')} where most "
            f"lines have {self._width}, split at {self._lines.separator!r}. {_SPLIT}"
        )

    def _total(self, row: Row) -> str | None:
        """Return the word that marks a row of totals, unless earlier rows have it too."""
        if isinstance(row.cells, str):
            row = Row(row.line, self._lines.split(row.cells, row.line))
        word = next(iter(row.filled), "")
        if folded(word).rstrip(":") not in _TOTALS:
            return None
        earlier = (other.cells[row.cells.index(word) :][:1] for other in self._lines.rows())
        return word if sum(folded(word) in map(folded, cells) for cells in earlier) == 1 else None
