"""Reading the file that matches queries to documents."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from kcml_framework.search.embeddings import Embeddings
from kcml_framework.support.messages import counted
from kcml_framework.support.progress import announce
from kcml_framework.support.types import Indices, PathLike, Vector
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.formats import Source
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.values import Row, folded, is_number, tidy

# For each number of cells in a line: where the query and the document are. A relevance is last.
_LAYOUTS = {2: (0, 1), 3: (0, 1), 4: (0, 2)}
#: The headings of a column of weights.
WEIGHT_NAMES = ("weight", "clicks", "count")
#: Those of a column of grades.
RELEVANCE_NAMES = ("relevance", "relevant", "rel", "label", "grade", "score")
# Those of the query and of the document, once they are without marks and a final "id" or "no".
_SIDE_NAMES = (
    ("query", "q", "question", "topic", "anchor"),
    ("document", "doc", "d", "corpus", "passage", "p", "answer", "positive"),
)
_IDLE = ("iteration", "iter", "q0")


def read_matches(
    path: PathLike, queries: Embeddings, documents: Embeddings, counts: bool, options: ReadOptions
) -> tuple[Indices, Vector, Vector]:
    """Read lines of a query, a document and perhaps a relevance, as BEIR has them, or TREC qrels.

    Return the pairs, their relevance and their weights. With ``counts`` the last cell is a weight.
    A relevance below zero, which TREC gives to spam, counts as 0.
    """
    lookups = [each.numbers() for each in (queries, documents)]
    rows = _rows(path, lookups, options)
    heading = [folded(cell) for cell in rows[0].cells] if _is_header(rows[0], lookups) else []
    rows = rows[bool(heading) :]
    if not rows:
        raise TableError(f"{path} has no rows.")
    width = len(rows[-1].cells)
    layout = _layout(heading[:width], width, counts)
    if not layout:
        raise TableError(
            f"{path}, line {rows[-1].line} has {counted(width, 'cell')}. Give a query, a document "
            "and perhaps a relevance; or TREC's query, iteration, document and relevance."
        )
    places, grading, weighing = layout
    if odd := [row for row in rows if len(row.cells) != width]:
        raise TableError(
            f"{path}, line {odd[0].line} has {counted(len(odd[0].cells), 'cell')}, not {width}."
        )
    names = [[tidy(row.cells[place]) for row in rows] for place in places]
    pairs = np.array(
        [[known.get(name, -1) for name in own] for known, own in zip(lookups, names, strict=True)]
    ).T
    grades = np.maximum(_numbers(path, rows, grading, "relevance"), 0.0)
    for side, (kind, table) in enumerate((("query", queries), ("document", documents))):
        absent = pairs[:, side] < 0
        if not absent.any():
            continue
        if table.ids is None or 2 * np.sum(absent & (grades > 0)) > np.sum(grades > 0):
            name = names[side][first := absent.argmax()]
            named = "numbers, from 0 and not from 1" if table.ids is None else "IDs"
            raise TableError(
                f"{path}, line {rows[first].line}: {table.source} has no {kind} {quoted(name)}, "
                f"and {absent.sum():,} lines in all are like it, so the matches look misaligned. "
                f"Its rows go by their {named}; `{kind}_ids` gives them other names."
            )
        announce(
            f"Skipped {counted(int(absent.sum()), 'line')} of {path} whose {kind} is not in "
            f"{table.source}; {np.sum(absent & (grades > 0)):,} of them are matches."
        )
    kept = (pairs >= 0).all(axis=1)
    return pairs[kept], grades[kept], _numbers(path, rows, weighing, "weight")[kept]


def _layout(
    heading: list[str], width: int, counts: bool
) -> tuple[list[int], int | None, int | None] | None:
    """Return the places of the query and the document, of the relevance, and of the weight."""
    keys = [re.sub(r"(id|no|number)$", "", re.sub(r"[\W_]", "", name)) for name in heading]

    def headed(names: Sequence[str]) -> int | None:
        return next((keys.index(name) for name in names if name in keys), None)

    sides = [place for names in _SIDE_NAMES if (place := headed(names)) is not None]
    grading = headed(RELEVANCE_NAMES)
    weighing = headed(WEIGHT_NAMES)
    if counts and weighing is None:
        named = len(sides) == 2 and grading is not None and width - 1 in (*sides, headed(_IDLE))
        weighing = grading if named else width - 1
        grading = None if grading == weighing else grading
    others = [place for place in range(width) if place != weighing]
    if len(sides) == 2:
        rest = [place for place in others if place not in (*sides, headed(_IDLE))]
        return sides, rest[-1] if grading is None and rest else grading, weighing
    if counts and len(others) == 3 and width == 4:
        others = [0, 2]  # TREC's second cell is no document.
    if len(others) not in _LAYOUTS:
        return None
    sides = [others[place] for place in _LAYOUTS[len(others)]]
    return sides, others[-1] if others[2:] else None, weighing


def _rows(path: PathLike, lookups: list[dict[str, int]], options: ReadOptions) -> list[Row]:
    """Split the lines as a table's, or at any spaces as trec_eval does: whichever names more."""
    source = Source(path)
    readings = []
    with suppress(TableError):
        readings.append(source.rows(options))
    if words := source.words(options):
        readings.append(words)

    def named(rows: list[Row]) -> int:
        cells = [tidy(cell) for row in rows for cell in row.cells]
        return sum(cell in known for cell in cells for known in lookups)

    rows = max(readings, key=named) if readings else source.rows(options)
    if rows := [row for row in rows if not row.is_comment or tidy(row.cells[0]) in lookups[0]]:
        return rows
    raise TableError(f"{path} has no rows.")


def _numbers(path: PathLike, rows: list[Row], place: int | None, name: str) -> Vector:
    values = np.ones(len(rows))
    for number, row in enumerate(rows if place is not None else ()):
        try:
            cell = row.cells[place or 0]
            values[number] = float(cell)
        except ValueError:
            raise TableError(
                f"{path}, line {row.line}: the {name} {quoted(cell)} is not a number."
            ) from None
    return values


def _is_header(row: Row, lookups: list[dict[str, int]]) -> bool:
    cells = [tidy(cell) for cell in row.cells]
    return not any(is_number(cell) or cell in names for cell in cells for names in lookups)
