"""Checking the queries and documents of a search, and stacking them into one table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.supervision.judgements import Judgements
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import LARGE_BLOCK, blocks
from kcml_framework.support.memory import require_memory
from kcml_framework.support.types import Matrix
from kcml_framework.support.validation import embedding_table, finite_blocks


def check_search(
    queries: ArrayLike,
    documents: ArrayLike,
    matches: ArrayLike | Judgements | None,
    relevance: ArrayLike | None,
    weights: ArrayLike | None = None,
    any_widths: bool = False,
) -> tuple[Any, Any, Matches]:
    """Check the shapes of queries and documents, and their matches."""
    queries = embedding_table(queries, "queries")
    documents = embedding_table(documents, "documents")
    sizes, widths = zip(queries.shape, documents.shape, strict=True)
    unequal = widths[0] != widths[1]
    if unequal and not any_widths:
        raise ValueError(
            f"The queries have {widths[0]} columns and the documents {widths[1]}. Embed both with "
            'the same model. Or map the queries to the documents by an adapter with `side="query"`.'
        )
    if not isinstance(matches, Judgements):
        matches = Judgements.checked(matches, relevance, weights, sizes)
    return (
        queries,
        documents,
        Matches(matches, *sizes, widths if unequal else (None, None)),
    )


def stack_search(
    queries: ArrayLike,
    documents: ArrayLike,
    matches: ArrayLike | Judgements | None,
    relevance: ArrayLike | None,
    weights: ArrayLike | None = None,
    any_widths: bool = False,
) -> tuple[Matrix, Matches]:
    """Return the queries above the documents as one float32 array, and their matches.

    Equal rows become one, so that a copy of a match is no negative and no copy is held out.
    """
    queries, documents, judged = check_search(
        queries, documents, matches, relevance, weights, any_widths
    )
    shape = (judged.n_rows, max(queries.shape[1], documents.shape[1]))
    require_memory(
        4 * shape[0] * shape[1],
        f"Holding {shape[0]:,} queries and documents of {shape[1]:,} columns",
        "Give the matched documents and a sample of the others.",
    )
    X = np.empty(shape, np.float32)
    for name, given, part in zip(
        ("queries", "documents"), (queries, documents), judged.sides(X), strict=True
    ):
        for block, rows in finite_blocks(given, name, np.float32):
            lacking = shape[1] - rows.shape[1]
            part[block] = np.pad(rows, ((0, 0), (0, lacking))) if lacking else rows
    kept, judged = judged.merged(X)
    if len(kept) < 2:
        raise ValueError("There is only one document, so nothing can be ranked. Give more.")
    if len(kept) < len(documents):
        # Each row moves up, so a block overwrites no row that is still to be moved.
        stacked = judged.sides(X)[1]
        for block in blocks(len(kept), LARGE_BLOCK // X.shape[1]):
            stacked[block] = stacked[kept[block]]
    return X[: judged.n_rows], judged
