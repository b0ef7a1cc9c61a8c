"""The scorings of held-out rows, and the arithmetic of those that need some."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from kcml_framework.support.arrays import (
    blocks,
    squared_lengths,
)
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

#: Each scoring, and the name of 1 less its score.
SCORINGS = {
    "accuracy": "error",
    "map_at_r": "1 - MAP@R",
    "r2": "1 - R²",
    "roc_auc": "1 - ROC AUC",
    "eer": "equal error rate",
}
_BLOCK_ENTRIES = 2**19


def as_reported(scores: Matrix, scoring: str) -> Matrix:
    """Return scores as their names mean them: an equal error rate is better when lower."""
    return 1 - scores if scoring == "eer" else scores


def crossing_rate(similar: Mask, scores: Vector, weights: Vector | None = None) -> float:
    """Return the equal error rate of weighted pairs, whose scores are higher for similar ones."""
    accepts, hits, _ = roc_curve(similar, scores, sample_weight=weights)
    return float(np.interp(0.0, accepts + hits - 1, accepts))


class Retrieval(NamedTuple):
    """Queries that each have a row of their class to find, among the rows that they search."""

    queries: Matrix
    query_labels: Indices
    rows: Matrix
    labels: Indices
    #: Each query's own row, to pass over; None if the queries are not among the rows.
    own: Indices | None
    #: How many rows each query has to find.
    counts: Indices

    @classmethod
    def of(cls, queries: Matrix, truth: Indices, rows: Matrix, labels: Indices) -> "Retrieval":
        """Drop the queries that have nothing to find. They may be the ``rows`` themselves."""
        counts = np.append(np.bincount(labels), 0)[truth] - (rows is queries)
        kept = np.flatnonzero(counts > 0)
        if not len(kept):
            raise ValueError("Every row is alone in its class, so there is nothing to retrieve.")
        own = kept if rows is queries else None
        return cls(queries[kept], truth[kept], rows, labels, own, counts[kept])

    def precisions_at_r(self) -> Vector:
        """Return each query's average precision over its R nearest rows: the terms of MAP@R."""
        queries, truth, rows, labels, own, counts = self
        centre = np.median(rows, axis=0).astype(np.float64)
        rows = rows - centre
        halves = squared_lengths(rows) / 2
        ranks = np.arange(1, counts.max() + 1)
        last_bits = 2 ** len(rows).bit_length() - 1

        def precisions(block: slice) -> Vector:
            asked = queries[block] - centre
            distances = halves + squared_lengths(asked)[:, None] / 2 - asked @ rows.T
            if own is not None:
                distances[np.arange(len(asked)), own[block]] = np.inf
            # R can be thousands, where a sort beats keeping lists. With each row's number in the
            # last bits of its distance, no argsort is needed, and ties go to the lower number.
            keys = distances.clip(0).view(np.int64) & ~last_bits | np.arange(len(rows))
            keys.partition(len(ranks) - 1)
            nearest = np.sort(keys[:, : len(ranks)]) & last_bits
            hits = (labels[nearest] == truth[block, None]) & (ranks <= counts[block, None])
            return (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / counts[block]

        parts = blocks(len(queries), max(_BLOCK_ENTRIES // len(rows), 16))
        return np.concatenate(list(parallel_map(precisions, parts)))
