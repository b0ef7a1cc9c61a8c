"""Reading a search: a BEIR folder, one table of pairs, or queries and documents apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.search.embeddings import (
    NEEDS_ENCODER,
    TEXT_NAMES,
    Embeddings,
    aligned,
    opened,
    read_embeddings,
    read_texts,
    with_ids,
)
from kcml_framework.search.matches import RELEVANCE_NAMES, WEIGHT_NAMES, read_matches
from kcml_framework.supervision.base import Rating, shuffled
from kcml_framework.supervision.judgements import ITSELF, Judgements
from kcml_framework.support.arrays import unit_rows
from kcml_framework.support.encoder import Encoder
from kcml_framework.support.files import is_path
from kcml_framework.support.messages import counted
from kcml_framework.support.progress import announce
from kcml_framework.support.types import Indices, PathLike, Vector
from kcml_framework.tables.constraints import VERDICTS
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.kinds import find_group, read_groups
from kcml_framework.tables.numeric import read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import category_key, each, places_by

#: Pairs of a query and a document, with their relevance and their weights; each may be None.
Lines: TypeAlias = tuple[Any, Vector | None, Vector | None]
_ROLES = ("query", "document")
# Matches are checked for a shift by one on at most this many of them.
_CHECKED_MATCHES = 2000
# A shift must gain this many standard errors, since it stops the work.
_SHIFT_EVIDENCE = 4.0


class SearchData(NamedTuple):
    """Embeddings, the judgements to learn from, and perhaps those of test queries."""

    queries: Embeddings
    documents: Embeddings
    judged: Judgements
    tested: Judgements | None
    #: Whether matches were given, or found by ID. If not, row i matches row i.
    listed: bool


@dataclass(frozen=True)
class SearchReader:
    """How to read the files of a search. Each pair of settings is for queries and for documents."""

    columns: tuple[str | None, str | None] = (None, None)
    id_columns: tuple[str | None, str | None] = (None, None)
    counts: bool = False
    encoders: tuple[Encoder, Encoder] | None = None
    cache: PathLike | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def read(
        self,
        queries: TableLike,
        documents: TableLike | None,
        matches: PathLike | ArrayLike | None,
        test_matches: PathLike | ArrayLike | None = None,
        ids: tuple[PathLike | None, PathLike | None] = (None, None),
    ) -> SearchData:
        """Read and embed. ``queries`` alone is a BEIR folder, or a table with both in each row."""
        if is_path(queries) and Path(queries).is_dir():
            queries, documents, matches, test_matches = self._beir(
                Path(queries), documents, matches, test_matches
            )
        first = opened(queries, self._options)
        tables = first, first if documents is None else opened(documents, self._options)
        asked, corpus = (with_ids(self._side(table, n), ids[n]) for n, table in enumerate(tables))
        asked = _with_groups(asked, first, self.options)
        if is_path(matches):
            asked = asked.distinct()
            corpus = corpus.distinct()
        lines: Lines = None, None, None
        if documents is None:
            lines = None, *_graded_rows(first, asked, corpus, self.options)
        elif not self.encoders:
            corpus = aligned(corpus, asked)
        if documents is not None and matches is None:
            lines = _same_ids(asked, corpus), None, None
        announce(*dict.fromkeys([*asked.notes, *corpus.notes]))
        if matches is None:
            judged = Judgements.checked(*lines, (len(asked.X), len(corpus.X)))
        else:
            judged = self._judged(matches, asked, corpus)
        tested = None if test_matches is None else self._judged(test_matches, asked, corpus)
        if self.encoders:
            used = np.union1d(judged.pairs[:, 0], (tested or judged).pairs[:, 0])
            numbers = np.searchsorted(used, np.arange(len(asked.X))), np.arange(len(corpus.X))
            judged = judged.renumbered(*numbers)
            tested = tested and tested.renumbered(*numbers)
            asked = asked.among(used)
            asked = asked._replace(X=self.encoders[0].embed(asked.X, self.cache))
            corpus = corpus._replace(X=self.encoders[1].embed(corpus.X, self.cache))
        elif is_path(matches):
            _refuse_shifted(judged, asked, corpus)
        return SearchData(
            asked, corpus, judged, tested, matches is not None or lines[0] is not None
        )

    def _beir(self, folder: Path, documents: Any, matches: Any, tests: Any) -> tuple[Any, ...]:
        """Return the files. Its first matches are learned from, and its last are scored."""
        if not self.encoders:
            raise ValueError(NEEDS_ENCODER.format(folder))
        found = [
            path
            for name in ("train", "dev", "test")
            if (path := folder / "qrels" / f"{name}.tsv").exists()
        ]
        files = [folder / "queries.jsonl", documents or folder / "corpus.jsonl"]
        if not (all(Path(file).exists() for file in files) and (found or matches)):
            raise TableError(
                f"{folder} is no BEIR folder: it needs queries.jsonl, corpus.jsonl and "
                "qrels/train.tsv, dev.tsv or test.tsv."
            )
        if matches is None:
            matches = found[0]
            tests = found[-1] if tests is None and found[1:] else tests
            announce(f"Took the matches of {matches}.")
        return *files, matches, tests

    def _side(self, table: Any, side: int) -> Embeddings:
        column = self.columns[side]
        id_column = self.id_columns[side]
        if not self.encoders:
            return read_embeddings(table, self.options, column, id_column)
        return read_texts(table, _ROLES[side], column, id_column)

    @property
    def _options(self) -> ReadOptions:
        """The options, with the names that show a row of texts to be a header."""
        usual = (name for names in TEXT_NAMES.values() for name in names)
        named = filter(None, (*self.columns, *self.id_columns))
        return replace(self.options, likely=(*usual, *named))

    def _judged(self, matches: Any, asked: Embeddings, corpus: Embeddings) -> Judgements:
        lines: Lines = matches, None, None
        if is_path(matches):
            options = ReadOptions(encoding=self.options.encoding)
            lines = read_matches(matches, asked, corpus, self.counts, options)
        judged = Judgements.checked(*lines, (len(asked.X), len(corpus.X)))
        if asked.ids is None or corpus.ids is None:
            return judged
        places = corpus.numbers()
        used = np.unique(judged.pairs[:, 0])
        selves = [(n, places[asked.ids[n]]) for n in used if asked.ids[n] in places]
        judged = judged.with_selves(np.array(selves, np.int64).reshape(-1, 2))
        if count := int(np.sum(judged.grades == ITSELF)):
            announce(
                f"{count:,} queries have the ID of a document, and do not find it, as in BEIR."
            )
        return judged


def _with_groups(asked: Embeddings, table: Any, options: ReadOptions) -> Embeddings:
    """Give the queries their table's groups, if it has any."""
    if not isinstance(table, Table):
        if options.group not in (None, "none"):
            raise TableError(f"`group` names a column, and {asked.source} is an array.")
        return asked
    column = find_group(table, options.group, table.left_by(options.drop), options.missing)
    if column is None:
        return asked
    asked.notes.append(f"Queries that share {table.title(column)} are held out together.")
    return asked._replace(groups=read_groups(table, column, options.missing))


def _same_ids(asked: Embeddings, corpus: Embeddings) -> Indices | None:
    """Match each query to the document of its ID; or return None, to match row i with row i."""
    if asked.ids is None or corpus.ids is None or asked.ids == corpus.ids:
        return None
    places = corpus.numbers()
    shared = [(n, places[name]) for n, name in enumerate(asked.ids) if name in places]
    if all(query == document for query, document in shared) and len(asked.ids) == len(corpus.ids):
        return None
    if len(shared) < min(len(asked.ids), len(places)):
        if not shared:
            return None
        raise ValueError(
            f"{asked.source} and {corpus.source} share only {len(shared):,} of their IDs, and in "
            "other rows, so it is not clear what matches what. Give `matches`."
        )
    rows = places_by(str, corpus.ids)
    asked.notes.append(f"Matched {counted(len(shared), 'row')} of {asked.source} by their IDs.")
    return np.array([(n, row) for n, _ in shared for row in rows[asked.ids[n]]])


def _graded_rows(
    table: Table, asked: Embeddings, corpus: Embeddings, options: ReadOptions
) -> tuple[Vector | None, Vector | None]:
    """Check a table with a query and a document in each row. Return its relevance and weights."""
    if np.array_equal(asked.X, corpus.X):
        raise ValueError(
            f"{asked.source} gives only queries. Give the documents too, or name its two columns "
            "with `query_column` and `document_column`."
        )
    left = table.left_by(options.drop)

    def column(names: Sequence[str], meaning: str) -> Vector | None:
        for place in (table.named(name) for name in names):
            if place in left:
                asked.notes.append(f"Took {table.title(place)} as the {meaning}.")
                text = table.text(place)
                if all(category_key(cell) in VERDICTS for cell in set(text)):
                    return each(text, lambda cell: VERDICTS[category_key(cell)], np.float64)
                return read_numbers(table, place, options)
        return None

    grades = column(RELEVANCE_NAMES, "relevance")
    return None if grades is None else np.maximum(grades, 0.0), column(WEIGHT_NAMES, "weights")


def _refuse_shifted(judged: Judgements, asked: Embeddings, corpus: Embeddings) -> None:
    """Refuse row numbers whose rows agree clearly better if they are counted from 1."""
    pairs = judged.pairs[judged.grades > 0]
    from_one = (pairs.min(axis=0) > 0) & [asked.ids is None, corpus.ids is None]
    if not from_one.any() or asked.X.shape[1] != corpus.X.shape[1]:
        return
    pairs = pairs[shuffled(len(pairs))[:_CHECKED_MATCHES]]

    def agreement(rows: Indices) -> Rating:
        first, second = (
            unit_rows(np.asarray(side.X[own], np.float64))
            for side, own in zip((asked, corpus), rows.T, strict=True)
        )
        return Rating.of(np.einsum("ij,ij->i", first, second))

    for shift in from_one * np.array([[1, 1], [1, 0], [0, 1]]):
        gain, error = agreement(pairs - shift).over(agreement(pairs))
        if gain > _SHIFT_EVIDENCE * error and len(pairs) > _SHIFT_EVIDENCE**2:
            raise ValueError(
                "The matches look misaligned: they fit the rows better if counted from 1. Rows go "
                "by their numbers from 0, unless `query_ids` and `document_ids` name them."
            )
