"""Reading queries or documents: an embedding or a text in each row, and perhaps an ID."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.support.files import is_path
from kcml_framework.support.messages import counted
from kcml_framework.support.types import Indices, PathLike
from kcml_framework.support.validation import embedding_table
from kcml_framework.tables import kinds
from kcml_framework.tables.encoding import Column, Encoding
from kcml_framework.tables.errors import TableError, listed, quoted
from kcml_framework.tables.formats import TableLike, open_table
from kcml_framework.tables.frames import as_frame
from kcml_framework.tables.numeric import read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import each, name_key, tidy

NEEDS_ENCODER = (
    "{} holds texts, and not embeddings. Name the model that is to embed them with `encoder`, such "
    "as sentence-transformers/all-MiniLM-L6-v2."
)
#: What each kind of text is called, the likeliest first.
TEXT_NAMES = {
    "query": ("query", "question", "anchor", "text"),
    "document": ("document", "answer", "passage", "positive", "text", "contents"),
}
# More columns of whole numbers than this may be a quantised embedding.
_FEW_COLUMNS = 8
# Two encoders' widths differ by more than this.
_STRAY_COLUMNS = 7


class Embeddings(NamedTuple):
    """The rows of one file."""

    source: Path | str
    #: Their embeddings, or their texts.
    X: Any
    #: Their IDs; without any, they go by their numbers.
    ids: list[str] | None
    notes: list[str]
    #: The columns of a table; None for an array.
    encoding: Encoding | None
    #: Each row's group, if a column gives one.
    groups: Indices | None = None

    def among(self, rows: Any) -> "Embeddings":
        """Return these rows alone."""
        ids = self.ids and [self.ids[row] for row in rows]
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(X=self.X[rows], ids=ids, groups=groups)

    def numbers(self) -> dict[str, int]:
        """Return the number of the row that each name stands for."""
        return {name: n for n, name in enumerate(self.ids or map(str, range(len(self.X))))}

    def distinct(self) -> "Embeddings":
        """Leave out each row that repeats an earlier one, ID and all. Refuse any other repeat."""
        if self.ids is None:
            return self
        firsts: dict[str, int] = {}
        for number, name in enumerate(self.ids):
            first = firsts.setdefault(name, number)
            if first != number and not np.array_equal(self.X[first], self.X[number]):
                raise TableError(
                    f"Two different rows of {self.source} have the ID {quoted(name)}. Rename one."
                )
        count = len(self.ids) - len(firsts)
        if not count:
            return self
        self.notes.append(f"Left out {counted(count, 'repeated row')} of {self.source}.")
        return self.among(list(firsts.values()))


def opened(data: TableLike, options: ReadOptions) -> Any:
    """Return the table of a file or a DataFrame; or an array, which a file is mapped into."""
    if not is_path(data):
        return open_table(data, options) if hasattr(as_frame(data), "columns") else data
    if Path(data).suffix.lower() != ".npy":
        return open_table(data, options)
    try:
        return np.load(data, mmap_mode="r")
    except Exception as error:  # A damaged header fails anywhere in Python's own parser.
        fault = f"is damaged, or is not an .npy file of numbers ({error})"
        raise TableError(f"{data} {fault}.") from None


def read_embeddings(
    table: Any, options: ReadOptions, column: str | None = None, id_column: str | None = None
) -> Embeddings:
    """Read what :func:`opened` gave.

    ``column`` and ``id_column`` name a table's vectors and IDs, where several could be those.
    """
    if not isinstance(table, Table):
        source = Path(table.filename).name if isinstance(table, np.memmap) else "The array"  # type: ignore[arg-type]
        if column or id_column:
            raise TableError(f"{source} is one array, so no column of it can be named.")
        return Embeddings(source, embedding_table(table, "embeddings"), None, [], None)
    if _holds_only_texts(table):
        raise TableError(NEEDS_ENCODER.format(table.source))
    named = _id_column(table, id_column, None)
    places = _dimensions(table, column, named, options)
    X = np.array([read_numbers(table, place, options) for place in places]).T
    gaps = np.isnan(X)
    if gaps.any():
        row, place = np.argwhere(gaps)[0]
        raise TableError(
            f"{table.where(row, places[place])} has a gap. Give every row an embedding."
        )
    roles = dict.fromkeys(places, "number") | ({} if named is None else {named: "id"})
    columns = [Column(name, roles.get(n, "ignored")) for n, name in enumerate(table.names)]
    notes = [] if named is None else [f"Took {table.title(named)} of {table.source} as the IDs."]
    spare = (table.vector_of.get(n, name) for n, name in enumerate(table.names) if n not in roles)
    if others := dict.fromkeys(spare):
        notes.append(
            f"Left out what is no part of the embedding in {table.source}: {listed(others)}."
        )
    encoding = Encoding(tuple(columns), table.has_header, digest=table.digest)
    ids = None if named is None else table.tidy_text(named).tolist()
    return Embeddings(table.source, X, ids, [*table.notes, *notes], encoding)


def read_texts(table: Any, role: str, column: str | None, id_column: str | None) -> Embeddings:
    """Return the texts of a table's queries or documents. BEIR's title goes before its text."""
    if not isinstance(table, Table):
        raise TableError(f"`encoder` embeds texts, and the {role} rows are an array.")
    usual = [place for name in TEXT_NAMES[role] if (place := table.named(name)) is not None][:1]
    places = [table.find(column, f"{role}_column")] if column else usual or _text_columns(table)
    if len(places) != 1:
        raise TableError(
            f"Say which column of {table.source} holds the {role} texts, with `{role}_column`. It "
            f"has {listed(table.names)}."
        )
    texts = table.text(place := places[0])
    notes = [f"Took {table.title(place)} of {table.source} as the {role} texts."]
    title = table.named("title") if role == "document" and table.names[place] == "text" else None
    if title is not None:
        texts = each(table.text(title) + " " + texts, str.strip)
    if empty := sum(not text.strip() for text in texts):
        notes.append(f"{empty:,} of them are empty.")
    named = _id_column(table, id_column, place)
    ids = None if named is None else table.tidy_text(named).tolist()
    return Embeddings(table.source, texts, ids, notes, None)


def look_like_one_encoders(first: int, second: int) -> bool:
    """Say whether two unequal widths are so near that a stray column is the likelier cause."""
    return 0 < abs(first - second) <= np.clip(min(first, second) // 8, 2, _STRAY_COLUMNS)


def with_ids(found: Embeddings, ids: PathLike | None) -> Embeddings:
    """Name the rows by the lines of this file, if there is one."""
    if ids is None:
        return found
    names = [tidy(line) for line in Path(ids).read_text("utf-8-sig").rstrip().splitlines()]
    if len(names) != len(found.X):
        raise TableError(
            f"{ids} has {counted(len(names), 'line')}, but {found.source} has "
            f"{counted(len(found.X), 'row')}. Give one ID for each row, and no header."
        )
    return found._replace(ids=names)


def aligned(documents: Embeddings, queries: Embeddings) -> Embeddings:
    """Return the documents with their columns in the order of the queries', matched by name.

    Embeddings of clearly different widths are two encoders', whose columns do not correspond. If
    the widths nearly agree, a stray column is the likelier cause, and it is an error.
    """
    narrow, wide = sorted(side.X.shape[1] for side in (documents, queries))
    if wide - narrow > _STRAY_COLUMNS:
        return documents
    own = documents.encoding
    wanted = queries.encoding
    if not (own and wanted and own.named and wanted.named):
        return documents
    places = {name_key(name): place for place, name in enumerate(own.feature_names)}
    order = [places.get(name_key(name), -1) for name in wanted.feature_names]
    if max(order) < 0:
        if narrow == wide:
            documents.notes.append(
                "Matched the columns by position, as the two files share no name."
            )
        return documents
    if sorted(order) != list(range(len(own.features))):
        names = set(own.feature_names).symmetric_difference(wanted.feature_names)
        raise TableError(
            f"{queries.source} and {documents.source} do not have the same columns: only one of "
            f"them has {listed(sorted(names))}. Remove or rename those."
        )
    features = iter([own.features[place] for place in order])
    columns = tuple(next(features) if c.role == "number" else c for c in own.columns)
    return documents._replace(X=documents.X[:, order], encoding=replace(own, columns=columns))


def _holds_only_texts(table: Table) -> bool:
    """Say whether a table has text, and beside it no more numbers than a score and a few counts."""
    if table.vectors or len(table.names) > _FEW_COLUMNS or not _text_columns(table):
        return False
    numbers = (n for n in range(len(table.names)) if kinds.kind_of(table, n, ()) == ("number", ""))
    return len([n for n in numbers if (read_numbers(table, n, ReadOptions()) % 1 > 0).any()]) < 2


def _text_columns(table: Table) -> list[int]:
    """Return the columns in which most of the different cells are several words."""
    found = []
    for column in set(range(len(table.names))) - table.vector_of.keys():
        with suppress(TableError):  # A column that cannot be read holds no text.
            found += [column] * kinds.is_worded(table.cells(column))
    return found


def _id_column(table: Table, named: str | None, texts: int | None) -> int | None:
    """Return the column that is named, or named like an ID, or else could be nothing but one.

    Of several that are named like IDs it is the one of most values, since a group's has fewer.
    """
    if named is not None:
        return table.find(named, "the IDs")
    plain = [n for n in range(len(table.names)) if n != texts and n not in table.vector_of]
    if found := [n for n in plain if kinds.is_named_id(table, n)]:
        return max(found, key=lambda column: len(set(table.text(column))))
    for column in plain if texts is None and not table.is_array else ():
        with suppress(TableError):  # A column that cannot be read holds no IDs.
            if kinds.kind_of(table, column, ())[0] == "category":
                if kinds.is_unique(table.text(column)):
                    return column
            # In a table of vectors, a running number could be a page number as well as an ID.
            elif not table.vectors and kinds.is_running_number(
                table, column, read_numbers(table, column, ReadOptions())
            ):
                return column
    return None


def _dimensions(
    table: Table, column: str | None, id_column: int | None, options: ReadOptions
) -> list[int]:
    """Return the embedding's columns: those of the vector, or else all that hold fractions."""
    vectors = {name_key(name): places for name, places in table.vectors.items()}
    if column is not None and name_key(column) in vectors:
        return vectors[name_key(column)]
    if column is not None or len(vectors) > 1:
        raise TableError(
            f"{table.source} has {counted(len(vectors), 'column')} of vectors "
            f"({listed(table.vectors)}). Name the embedding among them with `query_column` or "
            "`document_column`."
        )
    if vectors:
        return next(iter(vectors.values()))
    others = table.left_by(options.drop, id_column)
    numbers = [n for n in others if kinds.kind_of(table, n, options.missing) == ("number", "")]
    if not numbers:
        raise TableError(
            f"{table.source} has no numbers, only {listed(table.names)}. Give an embedding in each "
            "row, as a column of vectors or a column for each dimension."
        )
    values = {n: read_numbers(table, n, options) for n in numbers}
    whole = {n for n, own in values.items() if np.ptp(own) > 0 and not (own % 1).any()}
    metadata = whole if 2 * len(whole) < len(numbers) and not table.is_array else set()
    return [n for n in numbers if n not in metadata]
