"""Reading a search: a BEIR folder, one table of pairs, or queries and documents apart."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.supervision.base import Rating, shuffled
from kcml_framework.supervision.judgements import ITSELF, Judgements
from kcml_framework.support.arrays import unit_rows
from kcml_framework.support.encoder import Encoder
from kcml_framework.support.files import is_path
from kcml_framework.support.messages import announce, value_error
from kcml_framework.support.types import Indices, PathLike, Vector
from kcml_framework.tables.embeddings import (
    NEEDS_ENCODER,
    Embeddings,
    aligned,
    read_embeddings,
    with_ids,
)
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.formats import TableLike, open_table
from kcml_framework.tables.numeric import read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.search import WEIGHT_NAMES, read_matches
from kcml_framework.tables.texts import read_texts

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
    #: Whether matches were given. If not, row i matches row i.
    listed: bool


@dataclass(frozen=True)
class SearchReader:
    """How to read the files of a search. Each pair of settings is for queries and for documents."""

    columns: tuple[str | None, str | None]
    id_columns: tuple[str | None, str | None]
    counts: bool = False
    encoders: tuple[Encoder, Encoder] | None = None
    cache: PathLike | None = None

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
        sources = queries, queries if documents is None else documents
        asked, corpus = (with_ids(self._side(each, n), ids[n]) for n, each in enumerate(sources))
        weights = None
        if documents is None:
            asked, corpus, weights = _paired(queries, asked, corpus)
        elif not self.encoders:
            corpus = aligned(corpus, asked)
        announce(*dict.fromkeys([*asked.notes, *corpus.notes]))
        judged = self._judged(matches, asked, corpus, weights)
        tested = None if test_matches is None else self._judged(test_matches, asked, corpus, None)
        if self.encoders:
            used = np.union1d(judged.pairs[:, 0], (tested or judged).pairs[:, 0])
            numbers = np.searchsorted(used, np.arange(len(asked.X))), np.arange(len(corpus.X))
            judged, tested = judged.renumbered(*numbers), tested and tested.renumbered(*numbers)
            asked = asked._replace(
                X=self.encoders[0].embed(asked.X[used], self.cache),
                ids=asked.ids and [asked.ids[n] for n in used],
            )
            corpus = corpus._replace(X=self.encoders[1].embed(corpus.X, self.cache))
        elif is_path(matches):
            _refuse_shifted(judged, asked, corpus)
        return SearchData(asked, corpus, judged, tested, matches is not None)

    def _beir(self, folder: Path, documents: Any, matches: Any, tests: Any) -> tuple[Any, ...]:
        """Return the files. Its first matches are learned from, and its last are scored."""
        if not self.encoders:
            raise value_error(NEEDS_ENCODER, folder)
        found = [
            path
            for name in ("train", "dev", "test")
            if (path := folder / "qrels" / f"{name}.tsv").exists()
        ]
        files = [folder / "queries.jsonl", documents or folder / "corpus.jsonl"]
        if not (all(Path(each).exists() for each in files) and (found or matches)):
            raise TableError(
                f"{folder} is no BEIR folder: it needs queries.jsonl, corpus.jsonl and "
                "qrels/train.tsv, dev.tsv or test.tsv."
            )
        if matches is None:
            matches, tests = found[0], found[-1] if tests is None and found[1:] else tests
            announce(f"Took the matches of {matches}.")
        return *files, matches, tests

    def _side(self, source: TableLike, side: int) -> Embeddings:
        column, id_column = self.columns[side], self.id_columns[side]
        if not self.encoders:
            return read_embeddings(source, None, column, id_column)
        return read_texts(open_table(source, ReadOptions())[0], _ROLES[side], column, id_column)

    def _judged(
        self, matches: Any, asked: Embeddings, corpus: Embeddings, weights: Vector | None
    ) -> Judgements:
        lines: tuple[Any, Any, Any] = (
            read_matches(matches, asked, corpus, self.counts)
            if is_path(matches)
            else (matches, None, weights)
        )
        judged = Judgements.checked(*lines, (len(asked.X), len(corpus.X)))
        if matches is None or asked.ids is None or corpus.ids is None:
            return judged
        places, used = corpus.numbers(), np.unique(judged.pairs[:, 0])
        selves = [(n, places[asked.ids[n]]) for n in used if asked.ids[n] in places]
        judged = judged.with_selves(np.array(selves, np.int64).reshape(-1, 2))
        if count := int(np.sum(judged.grades == ITSELF)):
            announce(
                f"{count:,} queries have the ID of a document, and do not find it, as in BEIR."
            )
        return judged


def _paired(
    source: TableLike, asked: Embeddings, corpus: Embeddings
) -> tuple[Embeddings, Embeddings, Vector | None]:
    """Check a table that has a query and its document in each row, and find its weights."""
    if np.array_equal(asked.X, corpus.X):
        raise value_error(
            "{} gives only queries. Give the documents too, or name its two columns with "
            "{query_column} and {document_column}.",
            asked.source,
        )
    table = open_table(source, options := ReadOptions())[0]
    named = [place for name in WEIGHT_NAMES if (place := table.named(name)) is not None]
    asked.notes.extend(f"Took {table.title(place)} as the weights." for place in named[:1])
    return asked, corpus, read_numbers(table, named[0], options) if named else None


def _refuse_shifted(judged: Judgements, asked: Embeddings, corpus: Embeddings) -> None:
    """Refuse row numbers whose rows agree clearly better if they are counted from 1."""
    pairs = judged.pairs[judged.grades > 0]
    from_one = (pairs.min(axis=0) > 0) & [asked.ids is None, corpus.ids is None]
    if not from_one.any() or asked.X.shape[1] != corpus.X.shape[1]:
        return
    pairs = pairs[shuffled(len(pairs))[:_CHECKED_MATCHES]]

    def agreement(rows: Indices) -> Rating:
        first, second = (
            unit_rows(np.asarray(each.X[own], np.float64))
            for each, own in zip((asked, corpus), rows.T, strict=True)
        )
        return Rating.of(np.einsum("ij,ij->i", first, second))

    for shift in from_one * np.array([[1, 1], [1, 0], [0, 1]]):
        gain, error = agreement(pairs - shift).over(agreement(pairs))
        if gain > _SHIFT_EVIDENCE * error and len(pairs) > _SHIFT_EVIDENCE**2:
            raise value_error(
                "The matches look misaligned: they fit the rows better if counted from 1. Rows go "
                "by their numbers from 0, unless {query_ids} and {document_ids} name them."
            )
