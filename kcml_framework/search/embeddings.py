"""Reading queries or documents: an embedding in each row, and perhaps an ID."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.support.files import is_path
from kcml_framework.support.messages import counted
from kcml_framework.support.types import PathLike
from kcml_framework.support.validation import embedding_table
from kcml_framework.tables import kinds
from kcml_framework.tables.cells import Text, name_key, tidy
from kcml_framework.tables.encoding import Column, Encoding
from kcml_framework.tables.errors import TableError, listed, quoted
from kcml_framework.tables.formats import TableLike, open_table
from kcml_framework.tables.numeric import read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

NEEDS_ENCODER = (
    "{} holds texts, and not embeddings. Name the model that is to embed them with `encoder`, such "
    "as sentence-transformers/all-MiniLM-L6-v2."
)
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
        if not (count := len(self.ids) - len(firsts)):
            return self
        note = f"Left out {counted(count, 'repeated row')} of {self.source}."
        return self._replace(
            X=self.X[list(firsts.values())], ids=list(firsts), notes=[*self.notes, note]
        )


def read_embeddings(
    path: TableLike,
    options: ReadOptions | None = None,
    column: str | None = None,
    id_column: str | None = None,
) -> Embeddings:
    """Map an .npy file into memory, read any other table, or take an array as it is.

    ``column`` and ``id_column`` name a table's vectors and IDs, where several could be those.
    """
    if not _is_array(path):
        return _table_embeddings(path, options or ReadOptions(), column, id_column)
    source = Path(path) if is_path(path) else "The array"
    if column or id_column:
        raise TableError(f"{source} is one array, so no column of it can be named.")
    X = _mapped_array(Path(path)) if is_path(path) else embedding_table(path, "embeddings")
    return Embeddings(source, X, None, [], None)


def look_like_one_encoders(first: int, second: int) -> bool:
    """Say whether two unequal widths are so near that a stray column is the likelier cause."""
    return 0 < abs(first - second) <= np.clip(min(first, second) // 8, 2, _STRAY_COLUMNS)


def _is_array(data: TableLike) -> bool:
    if is_path(data):
        return Path(data).suffix.lower() == ".npy"
    return not hasattr(data, "columns")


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
    narrow, wide = sorted(each.X.shape[1] for each in (documents, queries))
    if wide - narrow > _STRAY_COLUMNS:
        return documents
    own, wanted = documents.encoding, queries.encoding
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
    columns = tuple(next(features) if each.role == "number" else each for each in own.columns)
    return documents._replace(X=documents.X[:, order], encoding=replace(own, columns=columns))


def _mapped_array(path: Path) -> Any:
    try:
        X = np.load(path, mmap_mode="r")
    except Exception as error:  # A damaged header fails anywhere in Python's own parser.
        raise TableError(
            f"{path} is damaged, or is not an .npy file of numbers ({error})."
        ) from None
    if getattr(X, "ndim", 0) != 2:
        raise TableError(f"{path} must hold one array with a row for each text.")
    return X


def _table_embeddings(
    data: TableLike, options: ReadOptions, column: str | None, id_column: str | None
) -> Embeddings:
    table, digest = open_table(data, options)
    path = table.source
    if _holds_only_texts(table):
        raise TableError(NEEDS_ENCODER.format(path))
    named = _id_column(table) if id_column is None else table.find(id_column, "the IDs")
    places = _dimensions(table, column, named, options)
    X = np.array([read_numbers(table, place, options) for place in places]).T
    if (gaps := np.isnan(X)).any():
        row, place = np.argwhere(gaps)[0]
        raise TableError(
            f"{table.where(row, places[place])} has a gap. Give every row an embedding."
        )
    roles = dict.fromkeys(places, "number") | ({} if named is None else {named: "id"})
    columns = [Column(name, roles.get(n, "ignored")) for n, name in enumerate(table.names)]
    notes = [] if named is None else [f"Took {table.title(named)} of {path} as the IDs."]
    spare = (
        table.columns[n].vector or name for n, name in enumerate(table.names) if n not in roles
    )
    if others := dict.fromkeys(spare):
        notes.append(f"Left out what is no part of the embedding in {path}: {listed(others)}.")
    encoding = Encoding(tuple(columns), table.has_header, digest=digest)
    ids = None if named is None else table.text(named).cells()
    return Embeddings(path, X, ids, [*table.notes, *notes], encoding)


def _holds_only_texts(table: Table) -> bool:
    """Say whether a table has text, and beside it no more numbers than a score and a few counts."""
    if table.vectors or len(table.names) > _FEW_COLUMNS or not text_columns(table):
        return False
    numbers = (n for n in range(len(table.names)) if kinds.kind_of(table, n, ()) == "number")
    return sum((read_numbers(table, n, ReadOptions()) % 1 > 0).any() for n in numbers) < 2


def text_columns(table: Table) -> list[int]:
    """Return the columns in which most of the different cells are several words."""
    plain = (n for n, each in enumerate(table.columns) if not each.vector)
    found = []
    for column in plain:
        with suppress(TableError):  # A column that cannot be read holds no text.
            cells = table.cells(column)
            if isinstance(cells, Text) and np.mean([" " in c.strip() for c in cells.values]) > 0.5:
                found.append(column)
    return found


def _id_column(table: Table) -> int | None:
    """Return the first column that is named like an ID, or else that could be nothing but one."""
    plain = [n for n, each in enumerate(table.columns) if not (each.vector or table.is_array)]
    for column in plain:
        if kinds.is_named_id(table, column, ()):
            return column
    for column in plain:
        with suppress(TableError):  # A column that cannot be read holds no IDs.
            if kinds.kind_of(table, column, ()) == "category":
                if kinds.is_unique(table.text(column), ()):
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
            f"({listed(table.vectors)}). Name the embedding among them with --query-column or "
            "--document-column."
        )
    if vectors:
        return next(iter(vectors.values()))
    unused = {id_column, *table.find_all(options.drop, "--drop")}
    others = [n for n in range(len(table.names)) if n not in unused]
    numbers = [n for n in others if kinds.kind_of(table, n, options.missing) == "number"]
    if not numbers:
        raise TableError(
            f"{table.source} has no numbers, only {listed(table.names)}. Give an embedding in each "
            "row, as a column of vectors or a column for each dimension."
        )
    values = {n: read_numbers(table, n, options) for n in numbers}
    whole = {n for n, each in values.items() if np.ptp(each) > 0 and not (each % 1).any()}
    metadata = whole if 2 * len(whole) < len(numbers) and not table.is_array else set()
    return [n for n in numbers if n not in metadata]
