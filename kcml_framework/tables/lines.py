"""Turning a text file into records of cells."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from kcml_framework.tables.errors import FORMATS, TableError
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.values import Row, is_number

# A table has too few letters to tell one 8-bit code page from another; others need `encoding`.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DETECTED_BYTES = 2**23
# The separator is sought in the later half of these lines, below any title, or a few if long.
_SNIFFED_LINES = 60
_SNIFFED_SIZE = 2000
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_BRACKETED = re.compile(r"\[[-+\w\s.,()]*\]")
_RULE = re.compile(r"[-=_+|: ]*[-=_]{3}[-=_+|:,;\s]*")


def opened(content: Path | bytes) -> BinaryIO:
    """Open a file, or what was read from a pipe, from its start."""
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


class Lines:
    """A text file that can be gone through more than once, with its encoding and separator."""

    def __init__(self, content: Path | bytes, name: str, options: ReadOptions) -> None:
        from charset_normalizer import from_bytes

        self._content = content
        self.name = name
        self.skipped = 0
        self.path = content if isinstance(content, Path) else None
        with opened(content) as stream:
            # It ends with a whole line, and so not inside a character.
            start = b"" if options.encoding else b"".join(stream.readlines(_DETECTED_BYTES))
        readings = from_bytes(start, cp_isolation=_ENCODINGS, threshold=math.inf)
        found = min(readings, key=_unlikeliness, default=None)
        self.encoding = options.encoding or (found.encoding if found else "utf_8")
        declared = re.fullmatch(r"sep=(.)\s*", next(self.numbered(), (0, ""))[1], re.IGNORECASE)
        self.skipped = max(options.skip_rows, bool(declared))
        self.separator = options.separator or (declared[1] if declared else self._sniffed())

    def open(self) -> TextIO:
        """Open it as text."""
        return io.TextIOWrapper(opened(self._content), self.encoding, "surrogateescape")

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number."""
        number = 1
        try:
            with self.open() as stream:
                for number, line in islice(enumerate(stream, 1), self.skipped, None):
                    if ("\0" in line or not line.isascii()) and _UNDECODED.search(line):
                        raise UnicodeError
                    yield number, line.lstrip("\ufeff\x1a")
        except (UnicodeError, LookupError):
            raise TableError(
                f"{self.name}, line {number} is damaged, or is not text. KCML reads {FORMATS}. For "
                "text, name its encoding with `encoding`, such as utf-8, cp1252 or utf-16."
            ) from None

    def records(self, width: int = -1) -> Iterator[tuple[int, Any]]:
        """Yield each record's line and cells; or its text, if it plainly has ``width`` of them."""
        lines = self.numbered()
        mark = self.separator
        for number, line in lines:
            bare = line if '"' not in line else "x".join(line.split('"')[::2])
            count = len(bare.split()) if mark == " " else bare.count(mark) + 1
            if count == width and bare.endswith("\n") and line.lstrip('-=_+|:,;" \t\n'):
                yield number, line
            else:
                yield number, [] if _RULE.fullmatch(line) else self.split(line, number, lines)

    def rows(self) -> Iterator[Row]:
        """Yield the rows that hold anything."""
        return (row for row in map(Row._make, self.records()) if row.filled)

    def split(self, line: str, number: int, later: Any = ()) -> list[str]:
        """Return the cells of the record that starts with this line."""
        line = line.replace("\t", " ").strip() + "\n" if self.separator == " " else line
        texts = chain([line], (text for _, text in later))
        # Only strict parsing tells a cell of several lines from a quote that swallows rows.
        strict = line.count('"') % 2 == 1
        try:
            return next(
                csv.reader(texts, delimiter=self.separator, skipinitialspace=True, strict=strict)
            )
        except csv.Error:
            raise TableError(
                f"{self.name}, line {number}: a quotation mark is never closed, or a cell is far "
                "too long. Correct the line, or name the separator with `delimiter`."
            ) from None

    def _sniffed(self) -> str:
        lines = list(islice((line for _, line in self.numbered() if line.strip()), _SNIFFED_LINES))
        # The commas and spaces inside a vector separate no cells.
        lines = io.StringIO(_BRACKETED.sub("0", "".join(lines))).readlines()
        count = max(min(len(lines) // 2, _SNIFFED_SIZE // max(map(len, lines), default=1)), 2)
        lines = [line[:_SNIFFED_SIZE].rstrip("\n") + "\n" for line in lines[-count:]]
        words = "".join(lines).split()
        decimals = len(words) >= 2 * count and all(is_number(each) for each in words if "," in each)
        marks = list("\t;|" if decimals else "\t;|,")
        # Spaces and commas occur inside cells, so they separate only where tabs or marks do not.
        everywhere = [mark for mark in marks if all(mark in line for line in lines)]
        marks = ["\t"] if "\t" in everywhere else marks if everywhere else [*marks, " "]
        scores = {mark: _fit_of(lines, mark) for mark in marks}
        return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _unlikeliness(reading: Any) -> tuple[bool, ...]:
    """Rank the encodings that can decode a file. A table has too few words to rank them by."""
    text = str(reading)
    damaged = "\0" in text or not re.search("[\r\n]", text)
    return damaged, not reading.bom, reading.encoding != "utf_8"


def _fit_of(lines: list[str], mark: str) -> float:
    """Rate a separator by the lines that it splits alike, and the cells that hold no other."""
    lines = [line.strip() for line in lines] if mark == " " else lines
    rows = [row for row in csv.reader(lines, delimiter=mark, skipinitialspace=True) if row[1:]]
    if not rows:
        return 0.0
    whole = [is_number(cell) or not re.search("[\t;|,]", cell) for row in rows for cell in row]
    return max(Counter(map(len, rows)).values()) * (1 + sum(whole)) / (1 + len(whole))
