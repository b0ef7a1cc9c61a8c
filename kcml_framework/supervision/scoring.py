"""The scorings of held-out rows, and the arithmetic of those that need some."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from kcml_framework.support.arrays import (
    LARGE_BLOCK,
    blocks,
    squared_lengths,
)
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

#: Each scoring, and the name of 1 less its score.
SCORINGS = {
    "accuracy": "error",
    "map_at_r": "1 - MAP@R",
    "r2": "1 - R²",
    "roc_auc": "1 - ROC AUC",
    "eer": "equal error rate",
}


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
        # R can be thousands, where one partition of each row beats keeping a sorted list.
        centre = np.median(rows, axis=0).astype(np.float64)
        rows = rows - centre
        halves = squared_lengths(rows) / 2
        precisions = np.empty(len(queries))
        ranks = np.arange(1, counts.max() + 1)
        for block in blocks(len(queries), LARGE_BLOCK // len(rows)):
            distances = halves - (queries[block] - centre) @ rows.T
            if own is not None:
                distances[np.arange(len(distances)), own[block]] = np.inf
            nearest = _smallest(distances, len(ranks))
            hits = (labels[nearest] == truth[block, None]) & (ranks <= counts[block, None])
            precisions[block] = (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / counts[block]
        return precisions


def _smallest(values: Matrix, count: int) -> Indices:
    """Return the columns of each row's smallest values, in order; ties go to the lower column."""
    edges = np.partition(values, count - 1, axis=1)[:, count - 1 : count]
    inside = values < edges
    tied = values == edges
    inside |= tied & (tied.cumsum(axis=1) <= count - inside.sum(axis=1, keepdims=True))
    columns = np.nonzero(inside)[1].reshape(len(values), count)
    order = np.argsort(np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)
