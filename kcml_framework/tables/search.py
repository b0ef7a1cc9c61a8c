"""Reading the file that matches queries to documents."""

import numpy as np

from kcml_framework.support.messages import counted
from kcml_framework.support.types import Indices, PathLike, Vector
from kcml_framework.tables.cells import Row, is_number, tidy
from kcml_framework.tables.embeddings import Embeddings
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.formats import Source

# For each number of cells in a line: where the query and the document are. A relevance is last.
_LAYOUTS = {2: (0, 1), 3: (0, 1), 4: (0, 2)}


def read_matches(
    path: PathLike, queries: Embeddings, documents: Embeddings
) -> tuple[Indices, Vector]:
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
