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


def read_pairs(path: PathLike, dataset: Dataset) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Read lines of two rows and a verdict, giving positions in ``dataset.X`` and similarity."""
    finder = _RowFinder(str(path), dataset)
    rows = _body(path, finder, "two rows and whether they are similar")
    # 'similar' is both a verdict and a likely heading, so only the first two cells can tell.
    if not any(map(finder.could_name_row, rows[0].cells[:2])):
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


def read_triplets(path: PathLike, dataset: Dataset) -> NDArray[np.intp]:
    """Read lines of an anchor, a nearer row and a farther row, as positions in ``dataset.X``."""
    finder = _RowFinder(str(path), dataset)
    rows = _body(path, finder, "an anchor, a row like it and a row unlike it")
    if any(map(finder.could_name_row, rows[0].cells)):
        return finder.positions(rows, WIDTH)
    headings = [category_key(cell) for cell in rows[0].cells]
    positions = finder.positions(_below_header(rows, path), WIDTH)
    if set(headings) == set(TRIPLET_HEADINGS):
        return positions[:, [headings.index(heading) for heading in TRIPLET_HEADINGS]]
    return positions


class _RowFinder:
    """Turns row numbers or IDs into positions in X."""

    def __init__(self, source: str, dataset: Dataset) -> None:
        self.source, self.kept = source, dataset.kept
        self.position_of_row = np.cumsum(dataset.kept) - 1
        ids = dataset.ids or []
        self.position_of_id = {name: position for position, name in enumerate(ids)}
        self.repeated = {name for name, count in Counter(ids).items() if count > 1}

    def could_name_row(self, cell: str) -> bool:
        return is_number(cell) or tidy(cell) in self.position_of_id

    def positions(self, rows: list[Row], width: int) -> NDArray[np.intp]:
        # One text ID shows that the file goes by ID, even where some IDs look like numbers.
        named = {tidy(cell) for row in rows for cell in row.cells[:width]}
        by_id = any(name in self.position_of_id and not is_number(name) for name in named)
        find = self._by_id if by_id else self._by_number
        return np.array(
            [[find(row, column) for column in range(width)] for row in rows], dtype=np.intp
        )

    def _refuse(self, row: Row, column: int, fault: str) -> TableError:
        cell = quoted(row.cells[column])
        return TableError(f"{self.source}, line {row.line}, column {column + 1}: {cell} {fault}.")

    def _by_id(self, row: Row, column: int) -> int:
        name = tidy(row.cells[column])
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
            raise self._refuse(row, column, f"{fault} (counted from 0), or the data's text IDs")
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
            raise TableError(
                f"{path}, line {row.line} has {counted(filled, 'cell')}. It needs 3: {meaning}."
            )
        rows.append(Row(row.line, row.cells[:WIDTH]))
    if not rows:
        raise TableError(f"{path} has no line of 3 cells: {meaning}.")
    return rows


def _below_header(rows: list[Row], path: PathLike) -> list[Row]:
    last = category_key(rows[0].cells[2])
    if last in VERDICTS and last not in ("same", "similar", "different", "dissimilar"):
        # Not a header after all, but a pair of unknown IDs, which is to be refused.
        return rows
    if len(rows) == 1:
        raise TableError(f"{path} has a header but no line that names rows of the data.")
    return rows[1:]
