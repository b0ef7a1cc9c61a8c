"""Fitting a plain metric to a table, and saying how it does on held-out rows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.evaluation.baselines import Euclidean
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.learning.probabilities import with_probabilities
from kcml_framework.learning.transformer import metric_of
from kcml_framework.prediction.precision import with_threshold
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.folds import Fold, later_fold
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.held_out import USUAL_KS, MappedFolds, enough_folds, mapped_folds
from kcml_framework.supervision.twins import Twins
from kcml_framework.support.messages import counted, muted
from kcml_framework.support.progress import announce
from kcml_framework.support.types import Matrix
from kcml_framework.tables.dataset import Dataset

# What the starting distance takes over from a learner.
_SHARED = ("scale", "n_components", "normalize", "n_jobs")


class _HeldOut(NamedTuple):
    """A distance's rating on held-out cases, at its best k."""

    rating: Rating
    k: int
    folds: MappedFolds


class MetricFit:
    """The fitted learner, its metric, the scores to keep with it, and sentences on them."""

    def __init__(self, learner: Any, table: Dataset, supervision: Supervision) -> None:
        self._table = table
        self._supervision = supervision
        if isinstance(learner, MetricLearnerCV):
            self.fitted = learner.fit(table.X, supervision, table.groups)  # type: ignore[arg-type]
        else:
            self.fitted = supervision.final_fit(learner, table.X)
        self.metric = metric_of(self.fitted)
        self.scores: dict[str, Any] = {}
        made = self.metric.provenance
        rows = f"{counted(made['n_rows'], 'row')} of " if "n_rows" in made else ""
        state = "" if made.get("converged", True) else ", without converging"
        gap = "" if made.get("gap") is None else f" (gap {made['gap']:.1e})"
        size = f"{rows}{counted(self.metric.n_features, 'feature')}"
        self.lines = [f"Fitted {made.get('method', 'a metric')} on {size}{state}{gap}."]
        if tuning := made.get("tuning"):
            self._tell_of_tuning(tuning)

    def hold_out(self, keep_start: bool, precision: float | None, prevalence: float | None) -> None:
        """Score held-out rows, and then the latest ones; and decide pairs by them."""
        table = self._table
        supervision = self._supervision
        tuned = isinstance(self.fitted, MetricLearnerCV)
        learner, X = _as_fitted(self.fitted.best_estimator_ if tuned else self.fitted, table.X)
        ks = (self.fitted.best_params_.get("k", 1),) if tuned else USUAL_KS
        decides = isinstance(supervision, Given) and (precision or self.metric.decision)
        try:
            if decides or not tuned:
                kept = self._scored(
                    learner, X, enough_folds(supervision, table.X, table.groups), ks
                )
            if not tuned:
                learner, kept = self._beside_start(learner, X, kept, keep_start)
                ks = (kept.k,)
            if later := supervision.predicts and later_fold(table.times, table.groups):
                score = self._scored(learner, X, [later], ks).rating.value
                self.scores.setdefault("held_out", {})["later"] = score
                self.lines.append(
                    f"On the {table.later_rows}, from the earlier ones, it is {score:.2%}."
                )
            if decides:
                self._decide(supervision, kept.folds, precision, prevalence)
        except (ValueError, MemoryError) as fault:
            if precision:
                raise
            announce(f"No rows could be held out. {fault}")

    def _beside_start(
        self, learner: Any, X: Matrix, kept: _HeldOut, keep_start: bool
    ) -> tuple[Any, _HeldOut]:
        """Score the starting distance on the same folds. Return whichever of the two is kept."""
        start = Euclidean(**{n: getattr(learner, n) for n in _SHARED if hasattr(learner, n)})
        before = self._scored(start, X, kept.folds, USUAL_KS)
        keep_start = keep_start and before.rating.beats(kept.rating)
        self._tell_of_scores(before, kept, keep_start)
        if keep_start:
            learner = self.fitted = self._supervision.fit(start, X)
            self.metric = learner.metric_
            kept = before
        self.scores["held_out"] = {"before": before.rating.value, "after": kept.rating.value}
        self.scores |= {"k": kept.k} if self._supervision.predicts else {}
        return learner, kept

    def _scored(
        self, learner: Any, X: Matrix, folds: Iterable[Fold], ks: Sequence[int]
    ) -> _HeldOut:
        supervision = self._supervision
        mapped = mapped_folds(learner, X, supervision, folds)
        parts = (supervision.held_out(rows, fold, ks) for fold, rows in mapped.items())
        ratings = dict(zip(ks, map(Rating.pooled, zip(*parts, strict=True)), strict=True))
        k = max(ks, key=lambda k: ratings[k].value)
        return _HeldOut(ratings[k], k, mapped)

    def _decide(
        self, given: Any, folds: MappedFolds, precision: float | None, prevalence: float | None
    ) -> None:
        X = self._table.X
        self.metric = with_probabilities(self.metric, X, given, folds)
        decision = self.metric.decision
        if precision or (isinstance(given, Twins) and decision and decision.rule == "distance"):
            self.metric, line = with_threshold(self.metric, X, given, folds, precision, prevalence)
            self.lines.append(line)

    def _tell_of_tuning(self, tuning: dict[str, Any]) -> None:
        chosen = ", ".join(f"{name}={value}" for name, value in tuning["chosen"].items())
        kept = ", and nothing beat it" if tuning["score"] == tuning["start"] else ""
        spread = f" (± {tuning['spread']:.2%} from fold to fold)" if "spread" in tuning else ""
        self.lines += [
            f"Chose {chosen}; on {self._table.held_out_rows}, its {tuning['scoring']} is "
            f"{tuning['score']:.2%}{spread}. That is the best of {tuning['n_tried']:,} settings, "
            "so it is flattered: expect less on new rows.",
            f"The starting distance scores {tuning['start']:.2%}{kept}.",
        ]
        self._tell_of_context(tuning["scoring"])

    def _tell_of_scores(self, start: _HeldOut, learned: _HeldOut, keeps_start: bool) -> None:
        before = start.rating
        after, k, folds = learned
        supervision = self._supervision
        count = int(sum(map(supervision.n_tested, folds)))
        with_k = f", with k={k}" * supervision.predicts
        cases = f"{count:,} held-out constraints"
        measure = supervision.measure
        if supervision.predicts:
            cases = f"{count:,} {self._table.held_out_rows}"
            measure = f"k-NN {supervision.score_name}"
        self.lines.append(
            f"On {cases}, the {measure} went from {before.value:.2%} to {after.value:.2%} "
            f"({after.points_over(before)} points){with_k}."
        )
        if not after.beats(before):
            verdict = "That is a loss" if before.beats(after) else "That is within the noise"
            verdict += ", so the starting distance is saved in its place" * keeps_start
            self.lines.append(
                f"{verdict}. `{supervision.tuner}` tries other methods, and keeps the best."
            )
        self._tell_of_context(supervision.scorings[0])

    def _tell_of_context(self, scoring: str) -> None:
        """Say what a reader needs beside the held-out scores, to judge them."""
        supervision = self._supervision
        X = self._table.X
        trivial = supervision.trivial_score()
        if trivial is not None and scoring == supervision.scorings[0]:
            self.lines.append(f"{supervision.trivial_guess} scores {trivial:.2%}.")
        with muted():
            copies = copies_to_hold_out(X, None)
        if copies is not None:
            distinct = f"{len(np.unique(copies)):,} of the {len(X):,} rows are distinct"
            self.lines.append(f"Only {distinct}; each was held out together with its copies.")


def _as_fitted(learner: Any, X: Matrix) -> tuple[Any, Matrix]:
    """Return a learner with the fit's scaling and cleaning, and X less the columns it ignored."""
    if not hasattr(learner, "scale_"):
        return learner, X
    chosen = {"scale": learner.scale_, "clean": bool(len(learner.doubtful_))}
    settings = learner.get_params(deep=False)
    settled = clone(learner).set_params(
        **{n: chosen[n] for n in chosen if settings.get(n) == "auto"}
    )
    used = learner.metric_.scaling != 0
    return settled, X if used.all() else X * used
