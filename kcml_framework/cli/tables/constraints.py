"""Reading files of pairs and triplets."""

from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.arrays import array_table, is_array_file
from kcml_framework.cli.tables.cells import Row, category_key, is_number, tidy, to_number
from kcml_framework.cli.tables.dataset import Dataset
from kcml_framework.cli.tables.errors import TableError, counted, quoted
from kcml_framework.cli.tables.header import is_comment
from kcml_framework.cli.tables.options import ReadOptions
from kcml_framework.cli.tables.rows import read_bytes, read_grid
from kcml_framework.support.files import PathLike

WIDTH = 3
VERDICTS = dict.fromkeys(("1", "+1", "true", "yes", "same", "similar"), True) | dict.fromkeys(
    ("-1", "−1", "0", "false", "no", "different", "dissimilar"), False
)
TRIPLET_HEADINGS = ("anchor", "positive", "negative")
# What pandas writes above the columns of an unnamed DataFrame.
COUNTING_HEADINGS = ["0", "1", "2"]


def read_pairs(
    path: PathLike, dataset: Dataset, header: bool | None = None, rows_by: str | None = None
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Read lines of two rows and a verdict, giving positions in ``dataset.X`` and similarity.

    ``rows_by`` is ``"number"`` or ``"id"``. What is decided is added to ``dataset.notes``.
    """
    finder = _RowFinder(str(path), dataset, rows_by)
    rows = _body(path, finder, "two rows and whether they are similar")
    if header is None and _counts_columns(rows[0], path):
        dataset.notes.append(f"Read 0, 1, 2 on line {rows[0].line} of {path} as its header.")
        header = True
    # 'similar' is both a verdict and a likely heading, so only the first two cells can tell.
    if header is None and not any(map(finder.could_name_row, rows[0].cells[:2])):
        last = category_key(rows[0].cells[2])
        # Beside any other verdict they are a pair of unknown IDs, which is to be refused.
        header = last not in VERDICTS or last in ("same", "similar", "different", "dissimilar")
    if header:
        rows = _below_header(rows, path)
    similar = []
    for row in rows:
        if (verdict := VERDICTS.get(category_key(row.cells[2]))) is None:
            raise TableError(
                f"{path}, line {row.line}, column 3: {quoted(row.cells[2])} does not say whether "
                "the pair is similar. Use +1/-1, 1/0, true/false, yes/no, same/different or "
                "similar/dissimilar."
            )
        similar.append(verdict)
    return finder.positions(rows, 2), np.array(similar, dtype=np.bool_)


def read_triplets(
    path: PathLike, dataset: Dataset, header: bool | None = None, rows_by: str | None = None
) -> NDArray[np.intp]:
    """Read lines of an anchor, a nearer row and a farther row, as positions in ``dataset.X``."""
    finder = _RowFinder(str(path), dataset, rows_by)
    rows = _body(path, finder, "an anchor, a row like it and a row unlike it")
    if header is None and _counts_columns(rows[0], path):
        raise TableError(
            f"{path}, line {rows[0].line}: 0, 1, 2 could be a triplet, or the header that pandas "
            "writes. Say which with --no-constraints-header or --constraints-header."
        )
    if header is None:
        header = not any(map(finder.could_name_row, rows[0].cells))
    if not header:
        return finder.positions(rows, WIDTH)
    headings = [category_key(cell) for cell in rows[0].cells]
    positions = finder.positions(_below_header(rows, path), WIDTH)
    if set(headings) == set(TRIPLET_HEADINGS):
        return positions[:, [headings.index(heading) for heading in TRIPLET_HEADINGS]]
    return positions


class _RowFinder:
    """Turns row numbers or IDs into positions in X."""

    def __init__(self, source: str, dataset: Dataset, rows_by: str | None) -> None:
        if rows_by == "id" and dataset.ids is None:
            raise TableError("--rows-by id needs an ID column in the data. Name one 'id'.")
        self.source, self.kept, self.rows_by = source, dataset.kept, rows_by
        self.notes, self.id_name = dataset.notes, quoted(dataset.id_name)
        self.position_of_row = np.cumsum(dataset.kept) - 1
        ids = [_id_key(name) for name in dataset.ids or []]
        self.position_of_id = {name: position for position, name in enumerate(ids)}
        self.repeated = {name for name, count in Counter(ids).items() if count > 1}

    def could_name_row(self, cell: str) -> bool:
        return is_number(cell) or _id_key(cell) in self.position_of_id

    def positions(self, rows: list[Row], width: int) -> NDArray[np.intp]:
        if self.rows_by is not None:
            return self._read(rows, width, self.rows_by)
        named = {_id_key(cell) for row in rows for cell in row.cells[:width]}
        # One text ID shows that the file goes by ID, even where some IDs look like numbers.
        if any(name in self.position_of_id and not is_number(name) for name in named):
            return self._read(rows, width, "id")
        if not any(map(is_number, self.position_of_id)):
            return self._read(rows, width, "number")
        return self._read_beside_numeric_ids(rows, width)

    def _read_beside_numeric_ids(self, rows: list[Row], width: int) -> NDArray[np.intp]:
        meanings = {"number": "row numbers counted from 0", "id": f"IDs in {self.id_name}"}
        readings, faults = {}, []
        for way, meaning in meanings.items():
            try:
                readings[way] = self._read(rows, width, way)
            except TableError as fault:
                faults.append(f"As {meaning}: {fault}")
        if not readings:
            raise TableError(" ".join([f"The cells of {self.source} name no rows.", *faults]))
        if len(readings) > 1 and not np.array_equal(readings["number"], readings["id"]):
            raise TableError(
                f"The numbers in {self.source} could be {' or '.join(meanings.values())}. "
                "Say which with --rows-by number or --rows-by id."
            )
        way = next(iter(readings))
        self.notes.append(f"Read the numbers in {self.source} as {meanings[way]}.")
        return readings[way]

    def _read(self, rows: list[Row], width: int, way: str) -> NDArray[np.intp]:
        find = self._by_id if way == "id" else self._by_number
        return np.array(
            [[find(row, column) for column in range(width)] for row in rows], dtype=np.intp
        )

    def _refuse(self, row: Row, column: int, fault: str) -> TableError:
        cell = quoted(row.cells[column])
        return TableError(f"{self.source}, line {row.line}, column {column + 1}: {cell} {fault}.")

    def _by_id(self, row: Row, column: int) -> int:
        name = _id_key(row.cells[column])
        if name in self.repeated:
            raise self._refuse(row, column, "is the ID of several rows. Use row numbers instead")
        if name not in self.position_of_id:
            raise self._refuse(
                row, column, "is not an ID in the data. Use only IDs or only numbers"
            )
        return self.position_of_id[name]

    def _by_number(self, row: Row, column: int) -> int:
        number = to_number(row.cells[column], ".")
        if number is None or not number.is_integer() or not 0 <= number < len(self.kept):
            fault = f"names no row. Use whole numbers from 0 to {len(self.kept) - 1}"
            raise self._refuse(row, column, f"{fault} (counted from 0), or the data's IDs")
        if not self.kept[int(number)]:
            raise self._refuse(row, column, "is a row without a label. Label it, or omit --label")
        return int(self.position_of_row[int(number)])


def _body(path: PathLike, finder: _RowFinder, meaning: str) -> list[Row]:
    """The file's rows of three cells, without its titles and comments."""
    content = read_bytes(Path(path))
    if is_array_file(content):
        table = array_table(content, str(path))
        columns = map(table.cells, range(len(table.names)))
        given = [Row(line, list(cells)) for line, cells in enumerate(zip(*columns, strict=True), 1)]
    else:
        given = read_grid(content, str(path), ReadOptions()).rows
    rows: list[Row] = []
    for row in given:
        filled = sum(bool(cell.strip()) for cell in row.cells)
        is_title = not rows and filled < WIDTH and not any(map(finder.could_name_row, row.cells))
        if is_title or (is_comment(row) and not finder.could_name_row(row.cells[0])):
            continue
        if len(row.cells) < WIDTH or "".join(row.cells[WIDTH:]).strip():
            cells = counted(len(row.cells), "cell")
            raise TableError(f"{path}, line {row.line} has {cells}. It needs 3: {meaning}.")
        rows.append(Row(row.line, row.cells[:WIDTH]))
    if not rows:
        raise TableError(f"{path} has no line of 3 cells: {meaning}.")
    return rows


def _id_key(cell: str) -> str:
    """The form in which IDs are compared, where ``7`` and ``7.0`` are one."""
    return category_key(cell) if is_number(cell) else tidy(cell)


def _counts_columns(row: Row, path: PathLike) -> bool:
    """Whether a row is 0, 1, 2 in a kind of file that can have a header."""
    counting = [cell.strip() for cell in row.cells] == COUNTING_HEADINGS
    return counting and Path(path).suffix.lower() not in (".npy", ".npz")


def _below_header(rows: list[Row], path: PathLike) -> list[Row]:
    if len(rows) == 1:
        raise TableError(f"{path} has a header but no line that names rows of the data.")
    return rows[1:]
