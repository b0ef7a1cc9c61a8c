"""Scoring mapped rows on a fold, for any supervision. Here a higher score is always the better."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from kcml_framework.compute.geometry import squared_distances
from kcml_framework.evaluation.scores import crossing_rate, precisions_at_r
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.given import sides
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import Matrix

#: Each scoring, and the name of 1 less its score.
SCORINGS = {
    "accuracy": "error",
    "map_at_r": "1 - MAP@R",
    "r2": "1 - R²",
    "roc_auc": "1 - ROC AUC",
    "eer": "equal error rate",
}

# Retrieval is scored among at most this many held-out rows, since its cost grows with the square.
_RETRIEVAL_ROWS = 5000
# They are taken in runs of this many classmates, so that small classes have something to find.
_RUN = 8


def depends_on_k(known: Supervision, scoring: str) -> bool:
    """Say whether the scoring is that of a prediction from k neighbours."""
    return scoring == known.scorings[0] and known.predicts


def fold_scores(
    known: Supervision, X: Matrix, fold: Fold, ks: Sequence[int], scoring: str
) -> list[Rating]:
    """Score Euclidean distance on the fold's test rows, for each k; ``"eer"`` as 1 less it."""
    if scoring == known.scorings[0]:
        return known.held_out(X, fold, ks)
    if isinstance(known, Matches):
        return [Rating.of(known.searched(X, fold)[scoring])] * len(ks)
    if scoring == "map_at_r":
        assert isinstance(known, Classes)
        test = fold.distinct_test
        rows = test[known.labels[test].argsort(kind="stable")]
        step = -(-len(rows) // _RETRIEVAL_ROWS)
        rows = test if step == 1 else rows[np.arange(len(rows)) // _RUN % step == 0]
        return [Rating.of(precisions_at_r(X[rows], known.labels[rows]))] * len(ks)
    pairs, similar, weights = sides(known.tested(fold))
    scores, value = -squared_distances(X, pairs), 0.5
    if similar.any() and not similar.all():
        value = (
            1 - crossing_rate(similar, scores, weights)
            if scoring == "eer"
            else float(roc_auc_score(similar, scores, sample_weight=weights))
        )
    return [Rating(value, known.n_tested(fold))] * len(ks)


def as_reported(scores: Matrix, scoring: str) -> Matrix:
    """Return scores as their names mean them: an equal error rate is better when lower."""
    return 1 - scores if scoring == "eer" else scores
