"""Scoring an adapter's settings on held-out queries, and the adapter on given ones."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.metric.metric import Metric
from kcml_framework.search.inputs import SearchData
from kcml_framework.supervision.base import Aim, Rating
from kcml_framework.supervision.held_out import (
    ENOUGH_CASES,
    best_of,
    enough_folds,
    fit_split,
    nested_cv_scores,
)
from kcml_framework.supervision.judgements import Judgements
from kcml_framework.supervision.matches import DEPTH, Matches
from kcml_framework.support.arrays import first_copies
from kcml_framework.support.messages import muted
from kcml_framework.support.progress import report_progress
from kcml_framework.support.types import Indices, Matrix

_NESTED_WIDTHS = (32, 64, 128, 256, 512)


class Scored(NamedTuple):
    """Each query's scores before and after: a column for each scoring, and then for each width."""

    before: Matrix
    after: Matrix
    widths: Sequence[int]

    def ratings(self) -> dict[str, tuple[Rating, Rating]]:
        """Return both ratings by each scoring."""
        return {name: self._rated(place) for place, name in enumerate(Matches.scorings)}

    def nested(self) -> dict[int, tuple[Rating, Rating]]:
        """Return both ratings by nDCG, of so many leading columns."""
        return {width: self._rated(n) for n, width in enumerate(self.widths, len(Matches.scorings))}

    def _rated(self, place: int) -> tuple[Rating, Rating]:
        return Rating.of(self.before[:, place]), Rating.of(self.after[:, place])


def nested_widths(learner: Any, size: int) -> list[int]:
    """Return the numbers of leading columns to score. Unmapped documents have no such order."""
    size = 0 if learner._takes_any_widths() else learner.n_components or size
    return [width for width in _NESTED_WIDTHS if width < size] or [size // 2] * (size > 3)


def _merits(
    matches: Matches, queries: Matrix, documents: Matrix, asked: Any, widths: Sequence[int]
) -> Matrix:
    # Unmapped queries of another width are compared in the columns that both have.
    shared = min(queries.shape[1], documents.shape[1])
    whole, *parts = (
        matches.merits(queries[:, :width], documents[:, :width], asked, DEPTH)
        for width in (shared, *widths)
    )
    return np.column_stack(
        [*(whole[name] for name in matches.scorings), *(part["ndcg"] for part in parts)]
    )


def score_given(
    metric: Metric, data: SearchData, judged: Judgements, widths: Sequence[int]
) -> Scored:
    """Score these judgements' queries on the documents as they are, as trec_eval would."""
    plain = data.queries.X, data.documents.X
    matches = Matches(judged, len(plain[0]), len(plain[1]))
    mapped = metric.transform_queries(plain[0]), metric.transform_documents(plain[1])
    before, after = (_merits(matches, Q, D, matches.asked, widths) for Q, D in (plain, mapped))
    return Scored(before, after, widths)


def settings_to_try(
    learner: Any, matches: Matches, size: int, tuned: Collection[str]
) -> list[dict[str, Any]]:
    """Return the values of the ``tuned`` parameters that the learner offers, usual ones first."""
    found = []
    if matches.size >= ENOUGH_CASES and tuned:
        for settings, Cs in learner.candidates(Aim(matches.kind, "ndcg", matches.size, size)):
            offered = [settings | {"C": C} for C in Cs] or [settings]
            found += [{name: each[name] for name in each if name in tuned} for each in offered]
    return [each for place, each in enumerate(found) if each not in found[:place]] or [{}]


def score_held_out(
    learner: Any,
    X: Matrix,
    matches: Matches,
    groups: Indices | None,
    settings: list[dict[str, Any]],
    widths: Sequence[int],
) -> tuple[Scored, dict[str, Any]]:
    """Return the scores of held-out queries, and the settings that served them best."""
    before = []
    after = [list[Matrix]() for _ in settings]
    if groups is not None:
        # Queries that share a document stay together too, unless that would join too many.
        firsts = np.append(first_copies(groups[:, None]), np.arange(len(groups), matches.n_rows))
        groups = matches.joined_groups(firsts)[: len(groups)]
    for fold in enough_folds(matches, X, groups):
        asked = np.intersect1d(matches.asked, fold.test)
        before.append(_merits(matches, *matches.embeddings(X), asked, widths))
        for own, each in report_progress(
            "Scoring held-out queries", zip(after, settings, strict=True), len(settings)
        ):
            with muted():
                rows = fit_split(clone(learner).set_params(**each), X, matches, fold.train).mapped
            own.append(_merits(matches, *matches.sides(rows), asked, widths))
    results = dict(enumerate(map(np.vstack, after)))
    merits = {key: each[:, 0] for key, each in results.items()}
    fair = nested_cv_scores(merits, [0], np.arange(len(merits[0])), results)
    return Scored(np.vstack(before), fair, widths), settings[best_of(merits, [0])]
