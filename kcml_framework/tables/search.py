"""Reading embeddings with their IDs, and the file that matches queries to documents."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.support.arrays import Indices, Vector
from kcml_framework.tables.cells import Row, is_number, tidy
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import TableError, counted, quoted
from kcml_framework.tables.formats import Source
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training

# For each number of cells in a line: where the query and the document are. A relevance is last.
_LAYOUTS = {2: (0, 1), 3: (0, 1), 4: (0, 2)}


class Embeddings(NamedTuple):
    """The rows of one file."""

    source: Path
    X: Any
    #: Their IDs; without any, they go by their numbers.
    ids: list[str] | None
    notes: list[str]
    #: The columns of a table; None for an array.
    encoding: Encoding | None

    def numbers(self) -> dict[str, int]:
        """Return the number of the row that each name stands for."""
        numbers: dict[str, int] = {}
        for number, name in enumerate(self.ids or map(str, range(len(self.X)))):
            if numbers.setdefault(name, number) != number:
                raise TableError(
                    f"Two rows of {self.source} have the ID {quoted(name)}. Rename one."
                )
        return numbers


def read_embeddings(path: Path, ids: Path | None) -> Embeddings:
    """Map an .npy file into memory, or read any other table. ``ids`` has a line for each row."""
    encoding = None
    if path.suffix.lower() == ".npy":
        try:
            X, names, notes = np.load(path, mmap_mode="r"), None, []
        except (ValueError, EOFError) as error:
            raise TableError(f"{path} is not an .npy file of numbers ({error}).") from None
        if getattr(X, "ndim", 0) != 2:
            raise TableError(f"{path} must hold one array with a row for each text.")
    else:
        table = read_training(path, None, ReadOptions(), need_label=False)
        if (
            any(column.role != "number" for column in table.encoding.features)
            or np.isnan(table.X_with_gaps).any()
        ):
            raise TableError(
                f"{path} has text or gaps among its numbers. Give one embedding in each row, "
                "with at most a column named 'id' beside it."
            )
        X, names, notes, encoding = table.X, table.ids, table.notes, table.encoding
    if ids is not None:
        names = [tidy(line) for line in ids.read_text("utf-8-sig").rstrip().splitlines()]
        if len(names) != len(X):
            raise TableError(
                f"{ids} has {counted(len(names), 'line')}, but {path} has "
                f"{counted(len(X), 'row')}. Give one ID for each row, and no header."
            )
    return Embeddings(path, X, names, notes, encoding)


def read_matches(path: Path, queries: Embeddings, documents: Embeddings) -> tuple[Indices, Vector]:
    """Read lines of a query, a document and perhaps a relevance, as BEIR has them, or TREC qrels.

    A relevance below zero, which TREC gives to spam, counts as none.
    """
    if not (rows := Source(path).rows()):
        raise TableError(f"{path} has no rows.")
    lookups = [each.numbers() for each in (queries, documents)]
    width = len(rows[-1].cells)
    if width not in _LAYOUTS:
        raise TableError(
            f"{path}, line {rows[-1].line} has {counted(width, 'cell')}. Give a query, a document "
            "and perhaps a relevance; or TREC's query, iteration, document and relevance."
        )
    places = _LAYOUTS[width]
    rows = rows[_is_header(rows[0], lookups) :]
    pairs, grades = np.empty((len(rows), 2), np.int64), np.ones(len(rows))
    for number, row in enumerate(rows):
        if len(row.cells) != width:
            raise TableError(
                f"{path}, line {row.line} has {counted(len(row.cells), 'cell')}, not {width}."
            )
        for side, (kind, table) in enumerate((("query", queries), ("document", documents))):
            if (found := lookups[side].get(name := tidy(row.cells[places[side]]))) is None:
                named = "numbers, from 0" if table.ids is None else "IDs"
                raise TableError(
                    f"{path}, line {row.line}: {table.source} has no {kind} {quoted(name)}. Its "
                    f"rows go by their {named}; --{kind}-ids gives them other names."
                )
            pairs[number, side] = found
        try:
            grades[number] = 1.0 if width == 2 else max(float(row.cells[-1]), 0.0)
        except ValueError:
            raise TableError(
                f"{path}, line {row.line}: the relevance {quoted(row.cells[-1])} is not a number."
            ) from None
    return pairs, grades


def _is_header(row: Row, lookups: list[dict[str, int]]) -> bool:
    cells = [tidy(cell) for cell in row.cells]
    return not any(is_number(cell) or cell in names for cell in cells for names in lookups)
