"""Writing a table of numbers, with columns such as the ID and label before them."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kcml_framework.support.arrays import blocks
from kcml_framework.support.files import replacing
from kcml_framework.support.types import PathLike
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.table import distinct_names

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384
FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# A workbook cannot hold these, and a terminal would obey them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A spreadsheet keeps fifteen digits, so a longer whole number goes into it as text.
_SHEET_DIGITS = 15
# Cells become Python objects this many at a time.
_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class _Output:
    values: NDArray[Any]
    names: list[str]
    passthrough: dict[str, NDArray[Any]]

    def rows(self) -> Iterator[list[Any]]:
        yield [*self.passthrough, *self.names]
        for block in blocks(len(self.values), _BLOCK_CELLS // (len(self.passthrough) + 1)):
            leading = [column[block].tolist() for column in self.passthrough.values()]
            for index, numbers in enumerate(self.values[block]):
                yield [column[index] for column in leading] + numbers.tolist()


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

        return pd.DataFrame(self._named())

    def write(self, path: PathLike | None = None) -> None:
        """Write the columns to a .csv, .tsv or .xlsx file, or else print them as CSV.

        Parameters
        ----------
        path : str or path, default=None
            The file, which is replaced at once if it exists.
        """
        nothing = np.empty((len(self), 0))
        if path is None:
            rows = _Output(nothing, [], self._named()).rows()
            csv.writer(sys.stdout, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        else:
            write_table(path, nothing, [], self._named(), self.inputs)

    def _named(self) -> dict[str, NDArray[Any]]:
        names, cells = zip(*self.columns, strict=True)
        return dict(zip(distinct_names(names), cells, strict=True))


def write_table(
    path: PathLike,
    values: ArrayLike,
    column_names: Sequence[str],
    passthrough: Mapping[str, ArrayLike] | None = None,
    inputs: Sequence[Path] = (),
) -> None:
    """Write ``values`` in the format that the extension names, replacing any old file at once.

    An .npy file holds only the values. An .npz file holds ``X``, ``column_names`` and, as
    ``passthrough_names`` and ``passthrough``, the other columns in text form.
    """
    columns = {name: np.asarray(cells) for name, cells in (passthrough or {}).items()}
    output = _Output(np.asarray(values), list(column_names), columns)
    shape = output.values.shape
    if shape[1:] != (len(column_names),) or any(len(own) != shape[0] for own in columns.values()):
        raise ValueError(f"The names or passthrough columns do not fit values of shape {shape}.")
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise TableError(f"Cannot write {path}: end its name with .csv, .tsv, .xlsx, .npy or .npz.")
    if suffix == ".xlsx" and (shape[0] >= SHEET_ROWS or shape[1] + len(columns) > SHEET_COLUMNS):
        raise TableError(f"Cannot write {path}: the table is too large for a sheet. Use .csv.")
    try:
        with replacing(path, inputs) as stream:
            _WRITERS[suffix](stream, output)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}." if error.strerror else str(error)
        raise TableError(message) from error


def _inert(cell: object) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell if cell == cell else ""
    text = _CONTROL.sub(" ", cell)
    runs = text.lstrip().startswith(FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if runs else text


def _write_text(stream: BinaryIO, output: _Output, separator: str) -> None:
    text = io.TextIOWrapper(stream, encoding="utf-8", errors="replace", newline="")
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in output.rows())
    # Flushes, and leaves the stream open for its owner to sync.
    text.detach()


def _write_workbook(stream: BinaryIO, output: _Output) -> None:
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

    for row in output.rows():
        sheet.append([as_cell(value) for value in row])
    workbook.save(stream)


def _write_archive(stream: BinaryIO, output: _Output) -> None:
    arrays: dict[str, Any] = {"X": output.values, "column_names": np.array(output.names, dtype=str)}
    if output.passthrough:
        arrays["passthrough_names"] = np.array(list(output.passthrough), dtype=str)
        arrays["passthrough"] = np.column_stack(
            [column.astype(str) for column in output.passthrough.values()]
        )
    np.savez(stream, **arrays)


_WRITERS: dict[str, Callable[[BinaryIO, _Output], None]] = {
    ".csv": lambda stream, output: _write_text(stream, output, ","),
    ".tsv": lambda stream, output: _write_text(stream, output, "\t"),
    ".xlsx": _write_workbook,
    ".npy": lambda stream, output: np.save(stream, output.values, allow_pickle=False),
    ".npz": _write_archive,
}
SUFFIXES = tuple(_WRITERS)
COLUMN_SUFFIXES = SUFFIXES[:3]
