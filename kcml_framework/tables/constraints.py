"""Reading files of pairs and triplets. What is decided is added to the data's notes."""

from dataclasses import dataclass
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.model.constraints import Constraints, Doublets, Triplets
from kcml_framework.support.checks import ConflictError, check_choice, check_switch
from kcml_framework.support.messages import counted
from kcml_framework.support.types import PathLike
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.formats import Source
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.values import (
    Row,
    category_key,
    each,
    exact_key,
    is_number,
    places_by,
    to_number,
)

_WORDS = {"same": True, "similar": True, "different": False, "dissimilar": False}
VERDICTS = _WORDS | dict.fromkeys(("1", "+1", "true", "yes"), True)
VERDICTS |= dict.fromkeys(("-1", "−1", "0", "false", "no"), False)
_TRIPLET = ("anchor", "positive", "negative")


def read_pairs(
    path: PathLike,
    dataset: Dataset,
    header: bool | None = None,
    rows_by: str | None = None,
    need_verdicts: bool = True,
) -> tuple[Any, Any]:
    """Return pairs of positions in ``dataset.X`` and, if the file says, whether each is similar."""
    meaning = "two rows and whether they are similar"
    listing = _TupleLines(path, dataset, rows_by, meaning, need_verdicts)
    first = [category_key(cell) for cell in listing.rows[0].cells]
    # A first line that ends in a verdict is a pair and no header, so its unknown IDs are an error.
    heading = first[-1] in _WORDS or first[-1] not in VERDICTS
    likely = heading and not any(map(listing.could_name_row, listing.rows[0].cells[:2]))
    if counting := header is None and first == ["0", "1", "2"]:
        dataset.notes.append(f"Read 0, 1, 2 in {path} as its header.")
    rows = listing.rows[listing.has_header(header, likely or counting) :]
    key = cache(category_key)
    similar = [VERDICTS.get(key(cell)) for row in rows for cell in row.cells[2:]]
    if None in similar:
        known = "+1/-1, 1/0, true/false, yes/no, same/different or similar/dissimilar"
        raise listing.refusal(rows[similar.index(None)], 2, f"is no verdict. Use {known}")
    return listing.positions(rows, 2), np.array(similar, np.bool_)


def read_triplets(
    path: PathLike, dataset: Dataset, header: bool | None = None, rows_by: str | None = None
) -> Any:
    """Return an anchor, a nearer row and a farther row for each line, as positions in ``X``."""
    listing = _TupleLines(path, dataset, rows_by, "an anchor, a row like it and a row unlike it")
    first = listing.rows[0].cells
    header = listing.has_header(header, not any(map(listing.could_name_row, first)))
    positions = listing.positions(listing.rows[header:], 3)
    names = list(map(category_key, first))
    reordered = header and set(names) == set(_TRIPLET)
    return positions[:, [names.index(name) for name in _TRIPLET]] if reordered else positions


@dataclass(frozen=True)
class TupleFile:
    """A file of pairs or of triplets that names rows of a table, and how to read it.

    Parameters
    ----------
    pairs : str or path, default=None
        A file with lines of two rows, and ``same`` or ``different``.
    triplets : str or path, default=None
        A file with lines of an anchor, a near row and a far row.
    rows_by : {"number", "id"}, default=None
        Whether rows are named by their numbers, from 0, or by the table's ID column.
    constraints_header : bool, default=None
        Whether the first line holds names. Like ``rows_by``, it is needed only if the file is
        ambiguous.
    """

    pairs: PathLike | None = None
    triplets: PathLike | None = None
    rows_by: str | None = None
    constraints_header: bool | None = None

    def __post_init__(self) -> None:
        if self.pairs and self.triplets:
            raise ConflictError("Give `pairs` or `triplets`, and not both.")
        if not self.path and (self.rows_by or self.constraints_header is not None):
            raise ConflictError("`rows_by` and `constraints_header` go with `pairs` or `triplets`.")

    @property
    def path(self) -> PathLike | None:
        """The file."""
        return self.pairs or self.triplets

    @property
    def purpose(self) -> str:
        """The preset of the method that suits them."""
        return "pairs" if self.pairs else "triplets" if self.triplets else "classes"

    def read(self, dataset: Dataset) -> Constraints | None:
        """Return the constraints on these rows."""
        how = (dataset, self.constraints_header, self.rows_by)
        if self.pairs:
            return Doublets(*read_pairs(self.pairs, *how))
        return Triplets(read_triplets(self.triplets, *how)) if self.triplets else None


class _TupleLines:
    """A file's rows without its titles and comments, and the rows of the data that they name."""

    def __init__(
        self, path: PathLike, dataset: Dataset, rows_by: str | None, meaning: str, full: bool = True
    ) -> None:
        check_choice("rows_by", rows_by, (None, "number", "id"))
        if rows_by == "id" and dataset.ids is None:
            raise TableError("`rows_by='id'` needs an ID column in the data. Name one 'id'.")
        self._path = Path(path)
        self._dataset = dataset
        self._rows_by = rows_by
        self._places = places_by(exact_key, () if dataset.ids is None else dataset.ids)
        self._numbered = np.cumsum(dataset.kept) - 1
        given = Source(path).rows(ReadOptions())
        width = 2 if given and not full and len(given[-1].filled) == 2 else 3
        self.rows: list[Row] = []
        for row in given:
            title = not self.rows and len(row.filled) < width
            if (title or row.is_comment) and not any(map(self.could_name_row, row.filled[:1])):
                continue
            if len(row.cells) < width or "".join(row.cells[width:]).strip():
                cells = counted(len(row.cells), "cell")
                raise TableError(f"{path}, line {row.line} has {cells}. It needs {meaning}.")
            self.rows.append(Row(row.line, row.cells[:width]))
        if not self.rows:
            raise TableError(f"{path} has no line of {meaning}.")

    def could_name_row(self, cell: str) -> bool:
        return is_number(cell) or exact_key(cell) in self._places

    def has_header(self, said: bool | None, likely: bool) -> bool:
        check_switch("constraints_header", said)
        cells = [cell.strip() for cell in self.rows[0].cells]
        counting = cells == list("012"[: len(cells)]) and self._path.suffix not in (".npy", ".npz")
        if said is None and counting and not likely:
            raise TableError(
                f"{self._path}: {', '.join(cells)} could name rows, or be the header that pandas "
                "writes. Say which with `constraints_header=False` or `constraints_header=True`."
            )
        header = likely if said is None else said
        if header and len(self.rows) == 1:
            raise TableError(f"{self._path} has a header but no line that names rows of the data.")
        return header

    def positions(self, rows: list[Row], width: int) -> Any:
        ways = {
            "number": "row numbers counted from 0",
            "id": f"IDs in {self._dataset.row_names()[0]!r}",
        }
        words = filterfalse(is_number, {cell for row in rows for cell in row.cells[:width]})
        # One text ID shows that the file goes by ID, even where some IDs look like numbers.
        way = self._rows_by or ("id" if any(map(self.could_name_row, words)) else None)
        if way or not any(map(is_number, self._places)):
            return self._read(rows, width, way or "number")
        readings = {}
        faults = [f"The cells of {self._path} name no rows."]
        for way, meaning in ways.items():
            try:
                readings[meaning] = self._read(rows, width, way)
            except TableError as error:
                faults.append(f"As {meaning}: {error}")
        if not readings:
            raise TableError(" ".join(faults))
        if len(readings) > 1 and not np.array_equal(*readings.values()):
            fault = f"The numbers in {self._path} could be {' or '.join(readings)}"
            raise TableError(f"{fault}. Say which with `rows_by='number'` or `rows_by='id'`.")
        self._dataset.notes.append(f"Read the numbers in {self._path} as {next(iter(readings))}.")
        return next(iter(readings.values()))

    def refusal(self, row: Row, column: int, fault: str) -> TableError:
        cell = quoted(row.cells[column])
        return TableError(f"{self._path}, line {row.line}, column {column + 1}: {cell} {fault}.")

    def _read(self, rows: list[Row], width: int, way: str) -> Any:
        find = self._by_id if way == "id" else self._by_number
        cells = np.array([cell for row in rows for cell in row.cells[:width]], object)

        def position(cell: str) -> int:
            if isinstance(found := find(cell), str):
                place, column = divmod(int(np.argmax(cells == cell)), width)
                raise self.refusal(rows[place], column, found)
            return found

        return each(cells, position, np.intp).reshape(-1, width)

    def _by_id(self, cell: str) -> int | str:
        """Return the row's position, or else what is wrong with the cell."""
        places = self._places.get(exact_key(cell), [])
        if (count := len(places)) != 1:
            return f"is the ID of {count} rows of the data. Use only IDs of one, or only numbers"
        return places[0]

    def _by_number(self, cell: str) -> int | str:
        number = to_number(cell, ".")
        kept = self._dataset.kept
        if number is None or not number.is_integer() or not 0 <= number < len(kept):
            return f"names no row. Use whole numbers from 0 to {len(kept) - 1}, or the data's IDs"
        if not kept[int(number)]:
            return "is a row without a label. Label it, or omit `label`"
        return int(self._numbered[int(number)])
