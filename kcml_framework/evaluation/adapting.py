"""From files of embeddings to an adapter for search, with its scores on held-out queries."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.evaluation.holdout import held_out_fits
from kcml_framework.metric.metric import Metric
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Rating
from kcml_framework.supervision.matches import DEPTH, Matches
from kcml_framework.supervision.search import stack_search
from kcml_framework.support.messages import Note, announce
from kcml_framework.support.types import Matrix, PathLike
from kcml_framework.tables.embeddings import aligned, read_embeddings
from kcml_framework.tables.formats import table_name
from kcml_framework.tables.search import read_matches

# A recall below this many times that of a random ranking suggests rows that do not match.
_LIKE_CHANCE = 3


class Adapted(NamedTuple):
    """What :func:`adapt_embeddings` gives."""

    #: The map, ready to save. It changes no ranking if there was nothing to gain.
    metric: Metric
    #: For each scoring, its ratings on held-out queries under the plain cosine and under the map.
    ratings: dict[str, tuple[Rating, Rating]]
    #: Sentences on anything that fell short.
    summary: list[str]


def adapt_embeddings(
    queries: PathLike,
    documents: PathLike,
    matches: PathLike | None = None,
    *,
    learner: Any = None,
    query_ids: PathLike | None = None,
    document_ids: PathLike | None = None,
    query_column: str | None = None,
    document_column: str | None = None,
    query_id_column: str | None = None,
    document_id_column: str | None = None,
) -> Adapted:
    """Learn a search adapter from files of embeddings, and score it, as ``kcml adapt`` does.

    Parameters
    ----------
    queries : str or path
        An .npy file or a table, with an embedding in each row.
    documents : str or path
        The same, for the documents.
    matches : str or path, default=None
        Lines of a query, a document and perhaps a relevance; or TREC qrels. None matches row i with
        row i.
    learner : str or estimator, default=None
        None takes the usual adapter.
    query_ids : str or path, default=None
        A file with the ID of each query on a line.
    document_ids : str or path, default=None
        The same, for the documents.
    query_column : str, default=None
        The table's column of vectors, if it has several.
    document_column : str, default=None
        The same, for the documents.
    query_id_column : str, default=None
        The table's column of IDs, if several could be that.
    document_id_column : str, default=None
        The same, for the documents.

    Returns
    -------
    Adapted
        The ``metric``, and its ``ratings`` on held-out queries. If those show no gain, the metric
        changes no ranking.
    """
    learner = resolve("method", preset("search")[0] if learner is None else learner)
    asked = read_embeddings(queries, query_ids, query_column, query_id_column)
    corpus = read_embeddings(documents, document_ids, document_column, document_id_column)
    corpus = aligned(corpus, asked)
    announce(*asked.notes, *corpus.notes)
    listed = (None, None) if matches is None else read_matches(matches, asked, corpus)
    ratings, n_documents = _held_out(learner, *stack_search(asked.X, corpus.X, *listed))

    (before, after), size = ratings["ndcg"], asked.X.shape[1]
    gained = after.beats(before)
    if gained or (learner.n_components or size) < size:
        metric = learner.fit(asked.X, corpus.X, *listed).metric_
        outcome = ". The model only reduces the dimensions"
    else:
        plain = np.eye(size), np.ones(size), np.zeros(size)
        metric = Metric(
            *plain, normalize=True, side=learner.side, provenance={"method": "identity"}
        )
        outcome = ", so the model changes no ranking"
    summary = [] if gained else [f"There was nothing to gain beyond the noise{outcome}."]
    if ratings["recall"][1].value < _LIKE_CHANCE * DEPTH / n_documents < 1 and not gained:
        meant = Note("{matches} is right" if matches else "row i matches row i, or give {matches}")
        summary.append(Note("These scores are little better than chance. Check that {}.", meant))
    scored = {name: [each.value for each in both] for name, both in ratings.items()}
    made = metric.provenance | {"data": table_name(queries), "held_out": scored}
    # With these, such tables are read by their names, and their IDs are carried through.
    encoding, other = (each.encoding and each.encoding.to_dict() for each in (asked, corpus))
    made |= {"documents_encoding": other} if other else {}
    return Adapted(replace(metric, provenance=made, encoding=encoding or other), ratings, summary)


def _held_out(
    learner: Any, X: Matrix, matches: Matches
) -> tuple[dict[str, tuple[Rating, Rating]], int]:
    """Rate held-out queries before and after. Return that, and the number of distinct documents."""
    folds = [
        [matches.searched(rows, fold) for rows in (X, mapped(learner))]
        for fold, mapped in held_out_fits(X, matches)
    ]

    def rating(side: int, name: str) -> Rating:
        return Rating.of(np.concatenate([fold[side][name] for fold in folds]))

    return {n: (rating(0, n), rating(1, n)) for n in matches.scorings}, matches.n_documents
