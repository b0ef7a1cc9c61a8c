"""Reading the texts of queries or documents: BEIR's files, or a table of questions and answers."""

import numpy as np

from kcml_framework.search.embeddings import Embeddings, text_columns
from kcml_framework.support.types import Labels
from kcml_framework.tables import kinds
from kcml_framework.tables.errors import TableError, listed
from kcml_framework.tables.table import Table

# What each kind of text is called, the likeliest first.
TEXT_NAMES = {
    "query": ("query", "question", "anchor", "text"),
    "document": ("document", "answer", "passage", "positive", "text", "contents"),
}


def read_texts(table: Table, role: str, column: str | None, id_column: str | None) -> Embeddings:
    """Return the texts of a table's queries or documents. BEIR's title goes before its text."""
    place = _text_column(table, role) if column is None else table.find(column, f"the {role} texts")
    texts, notes = (
        _cells(table, place),
        [f"Took {table.title(place)} of {table.source} as the {role} texts."],
    )
    title = table.named("title") if role == "document" and table.names[place] == "text" else None
    if title is not None:
        texts = np.array(
            [f"{a} {b}".strip() for a, b in zip(_cells(table, title), texts, strict=True)], object
        )
    if empty := sum(not text.strip() for text in texts):
        notes.append(f"{empty:,} of them are empty.")
    named = (n for n in range(len(table.names)) if n != place and kinds.is_named_id(table, n, ()))
    own = next(named, None) if id_column is None else table.find(id_column, "the IDs")
    return Embeddings(
        table.source, texts, None if own is None else table.text(own).cells(), notes, None
    )


def _cells(table: Table, column: int) -> Labels:
    text = table.text(column)
    return np.asarray(np.array(text.values, object)[text.codes])


def _text_column(table: Table, role: str) -> int:
    if named := [place for name in TEXT_NAMES[role] if (place := table.named(name)) is not None]:
        return named[0]
    if len(found := text_columns(table)) == 1:
        return found[0]
    raise TableError(
        f"Say which column of {table.source} holds the {role} texts, with `{role}_column`. It has "
        f"{listed(table.names)}."
    )
