"""Reading a file of any kind. Its content, not its extension, says which."""

import hashlib
import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kcml_framework.support.files import is_path
from kcml_framework.support.types import PathLike
from kcml_framework.tables import libraries
from kcml_framework.tables.arff import arff_table
from kcml_framework.tables.delimited import delimited_table
from kcml_framework.tables.errors import FORMATS, TableError, require_room
from kcml_framework.tables.frames import as_frame
from kcml_framework.tables.lines import Lines, opened
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import Row
from kcml_framework.tables.workbook import sheet_text, unsaved_formulas

#: The path of a file, a pandas, polars or Arrow table, or an array.
TableLike: TypeAlias = Any

READERS: dict[str, Callable[[Any, str, ReadOptions], Table]] = {
    **libraries.READERS,
    "ARFF": arff_table,
}
_SIGNATURES = {b"\x93NUMPY": "NumPy", b"PK\x03\x04": "a workbook", b"PAR1": "Parquet"}
_FOREIGN = {b"\xd0\xcf\x11": "an old or locked workbook", b"\x1f\x8b": "gzipped", b"%PDF": "a PDF"}
# What one of the first two lines looks like, below any comments and LIBSVM rows of zeros.
_OPENINGS = {
    "JSON Lines": r'\[?\s*\{\s*("|$)|\[$',
    "ARFF": r"(?i)@relation\s",
    "LIBSVM": r"[-+.\d]+([eE][-+]?\d+)?(\s+(qid|\d+):[-+.\deE]+)+\s*(#.*)?$",
}
# The memory that reading takes, for each byte of the unpacked file.
_GROWTH = {"NumPy": 3, "a workbook": 15, "JSON Lines": 8, "ARFF": 12, "LIBSVM": 4}


class Source:
    """A file, which can be opened more than once even if it is a pipe."""

    def __init__(self, path: PathLike) -> None:
        self.name = str(path)
        path = Path(path).absolute()
        self._content = path if path.is_file() else path.read_bytes()
        with opened(self._content) as stream:
            self._start = stream.read(2**16)
            self._size = stream.seek(0, io.SEEK_END)
        #: The same only for a file that starts the same way.
        self.digest = hashlib.sha256(self._start).hexdigest()

    def table(self, options: ReadOptions) -> Table:
        """Read it as named columns."""
        kind, lines = self._kind(options, notes := list[str]())
        if lines and kind not in READERS:
            table = delimited_table(lines, self._size, options, notes)
            if kind == "a workbook":
                table.separator, table.faults = None, unsaved_formulas(table.frame)
        else:
            text = "".join(line for _, line in lines.numbered()) if lines else None
            try:
                with opened(self._content) if text is None else io.StringIO(text) as stream:
                    table = READERS[kind](stream, self.name, options)
            except (TableError, MemoryError):
                raise
            except Exception as error:  # Each library has errors of its own for a bad file.
                raise TableError(f"{self.name} cannot be read as {kind}: {error}") from error
        table.digest = self.digest
        return table

    def rows(self, options: ReadOptions) -> list[Row]:
        """Read it as rows of cells, with no thought of a header unless the format has one."""
        kind, lines = self._kind(options, [])
        if lines and kind not in READERS:
            return list(lines.rows())
        table = self.table(options)
        columns = zip(*map(table.tidy_text, range(len(table.names))), strict=True)
        rows = [Row(line, list(cells)) for line, cells in enumerate(columns, 1)]
        return [Row(0, table.names), *rows] if table.has_header else rows

    def words(self, options: ReadOptions) -> list[Row]:
        """Read a text file as lines of words. Any other file has none."""
        kind, lines = self._kind(options, [])
        numbered = lines.numbered() if lines and kind == "text" else ()
        return [Row(number, words) for number, line in numbered if (words := line.split())]

    def _kind(self, options: ReadOptions, notes: list[str]) -> tuple[str, Lines | None]:
        known = (_SIGNATURES | _FOREIGN).items()
        lines = None
        size = self._size
        kind = next((kind for start, kind in known if self._start.startswith(start)), "text")
        if kind in _FOREIGN.values():
            raise TableError(f"{self.name} is {kind}. KCML reads {FORMATS}.")
        if kind == "text":
            lines = Lines(self._content, self.name, options)
            if lines.encoding.endswith("1252") and not options.encoding:
                notes.append(
                    "Read the text as Windows-1252; if accents look wrong, use `encoding`."
                )
            starts = (line.strip() for _, line in islice(lines.numbered(), 1000))
            firsts = [line for line in starts if line.strip("+-.0123456789eE")[:1] not in "#%"][:2]
            found = (
                name for name in _OPENINGS for each in firsts if re.match(_OPENINGS[name], each)
            )
            kind = next(found, kind)
        elif kind == "a workbook":
            with opened(self._content) as stream:
                members = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
            kind = "NumPy" if any(each.filename.endswith(".npy") for each in members) else kind
            size = sum(each.file_size for each in members)
        require_room(_GROWTH.get(kind, 0) * size, self.name)
        if kind == "a workbook":
            text = sheet_text(self._content, self.name, options, notes).encode()
            lines = Lines(text, self.name, replace(options, delimiter=",", encoding="utf-8"))
        return kind, lines


def open_table(data: TableLike, options: ReadOptions) -> Table:
    """Return the table of a file, a DataFrame or an array."""
    import pandas as pd

    source = Source(data) if is_path(data) else as_frame(data)
    if isinstance(source, Source):
        return source.table(options)
    if not isinstance(source, np.ndarray):
        return libraries.frame_table(source, "The DataFrame", options)
    if source.dtype.kind in "biuf":
        return libraries.array_table(source, "X")
    return libraries.frame_table(pd.DataFrame(source), "X", options)


def table_name(data: TableLike) -> str:
    """Return the name by which results refer to a file, a DataFrame or an array."""
    if is_path(data):
        return Path(data).name
    return "DataFrame" if hasattr(type(data), "columns") else "array"
