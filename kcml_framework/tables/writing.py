"""Writing a table of numbers, with columns such as the ID and label before them."""

import codecs
import csv
import io
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kcml_framework.support.files import replacing
from kcml_framework.support.memory import require_memory
from kcml_framework.support.types import Matrix, PathLike
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.table import distinct_names
from kcml_framework.tables.values import each

COLUMN_SUFFIXES = (".csv", ".tsv", ".xlsx")
SUFFIXES = (*COLUMN_SUFFIXES, ".npy", ".npz")
SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|-inf")
# A workbook cannot hold these, and a terminal would obey them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A spreadsheet keeps fifteen digits, so a longer whole number goes into it as text.
_SHEET_DIGITS = 15
_FLOATS = (np.float64, np.float32)
_BATCH_ROWS = 1024
_str_of_each = np.frompyfunc(str, 1, 1)


@dataclass(frozen=True, eq=False)
class TableResult:
    """What was computed for the rows of a table."""

    #: The heading and the cells of each column.
    columns: list[tuple[str, NDArray[Any]]]
    #: Sentences that sum it up.
    summary: Sequence[str] = ()
    #: What was decided in reading the tables.
    notes: Sequence[str] = ()
    #: The accuracy or the R², if the table had labels to score by.
    score: float | None = None
    #: The files that it was computed from, which :meth:`write` will not replace.
    inputs: Sequence[Path] = ()

    def __len__(self) -> int:
        return len(self.columns[0][1])

    def to_frame(self) -> Any:
        """Return the columns as a pandas DataFrame.

        Returns
        -------
        pandas.DataFrame
            A column for each of ``columns``.
        """
        import pandas as pd

        names, cells = zip(*self.columns, strict=True)
        # pandas would hold text in Arrow, which takes none that is not whole Unicode.
        columns = (pd.Series(each, dtype=each.dtype, copy=False) for each in map(np.asarray, cells))
        return pd.DataFrame(dict(zip(distinct_names(names), columns, strict=True)), copy=False)

    def write(self, path: PathLike | None = None) -> None:
        """Write the columns to a .csv, .tsv or .xlsx file, or else print them as CSV.

        Parameters
        ----------
        path : str or path, default=None
            The file, which is replaced at once if it exists.
        """
        if path is None:
            _write_text(sys.stdout, self.to_frame(), ",")
        else:
            write_table(path, self.to_frame(), self.inputs)


def write_table(
    path: PathLike, frame: Any, inputs: Sequence[Path] = (), values: Matrix | None = None
) -> None:
    """Write a DataFrame in the format that the extension names, replacing any old file at once.

    ``values`` are its last columns. An .npy file holds only those. An .npz file holds them as ``X``
    with ``column_names`` and, as ``passthrough_names`` and ``passthrough``, the others as text.
    """
    suffix = Path(path).suffix.lower()
    allowed = COLUMN_SUFFIXES if values is None else SUFFIXES
    if suffix not in allowed:
        raise TableError(f"Cannot write {path}: end its name with {' or '.join(allowed)}.")
    if suffix == ".xlsx" and (len(frame) >= SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS):
        raise TableError(f"Cannot write {path}: the table is too large for a sheet. Use .csv.")
    with replacing(path, inputs) as stream:
        if suffix == ".xlsx":
            _write_workbook(stream, frame)
        elif values is None or suffix in COLUMN_SUFFIXES:
            _write_text(codecs.getwriter("utf-8")(stream), frame, "," if suffix == ".csv" else "\t")
        elif suffix == ".npy":
            np.save(stream, values, allow_pickle=False)
        else:
            _write_archive(stream, frame, values)


def _inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = _CONTROL.sub(" ", text)
    runs = text.lstrip().startswith(FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if runs else text


def _write_text(stream: Any, frame: Any, separator: str) -> None:
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    # Arrow spells fractions many times as fast as Python. But it writes 2.0 as 2, so a column
    # without a fraction would be read back as integers.
    texts = {
        name: each(_str_of_each(cells.to_numpy(object, na_value="")), _inert)
        for name, cells in frame.items()
        if not (cells.dtype in _FLOATS and (cells % 1).any())
    }
    # Arrow quotes every text or none. It always quotes a header, so it does not write that.
    plain = set(f'{separator}"\n').isdisjoint("".join(map("".join, texts.values())))
    options = WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none" if plain else "needed"
    )
    csv.writer(stream, delimiter=separator, lineterminator="\n").writerow(map(_inert, frame))
    for batch in pa.table(dict(frame) | texts).to_batches(_BATCH_ROWS):
        write_csv(batch, lines := io.BytesIO(), options)
        stream.write(lines.getvalue().decode())


def _write_workbook(stream: BinaryIO, frame: Any) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("data")

    def as_cell(value: object) -> Any:
        if isinstance(value, int) and abs(value) >= 10**_SHEET_DIGITS:
            value = str(value)
        if not isinstance(value, str):
            return value if value == value else None
        cell = WriteOnlyCell(sheet, _CONTROL.sub(" ", value))
        cell.data_type = "s"
        return cell

    for row in chain([frame.columns], frame.itertuples(index=False, name=None)):
        sheet.append([as_cell(value) for value in row])
    workbook.save(stream)


def _write_archive(stream: BinaryIO, frame: Any, values: Matrix) -> None:
    names = np.array(frame.columns, str)
    count = frame.shape[1] - values.shape[1]
    arrays: dict[str, Any] = {"X": values, "column_names": names[count:]}
    if count:
        others = frame.iloc[:, :count].to_numpy(object)
        longest = max(len(str(cell)) for cell in others.flat)
        require_memory(4 * others.size * longest, "An array of the IDs and labels", "Write a .csv.")
        arrays |= {"passthrough_names": names[:count], "passthrough": others.astype(str)}
    np.savez(stream, **arrays)
