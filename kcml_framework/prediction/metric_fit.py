"""Fitting a plain metric to a table, and saying how it does on held-out rows."""

from typing import Any

import numpy as np

from kcml_framework.evaluation.holdout import USUAL_KS, HeldOut, before_and_after
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.learning.transformer import metric_of
from kcml_framework.prediction.precision import with_threshold
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.folds import later_fold
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.held_out import enough_folds
from kcml_framework.supervision.twins import Twins
from kcml_framework.support.messages import announce, counted, muted
from kcml_framework.tables.dataset import Dataset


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
        """Score held-out rows, and then the latest ones; and set a threshold for pairs by them."""
        table = self._table
        supervision = self._supervision
        tuned = isinstance(self.fitted, MetricLearnerCV)
        learner = self.fitted.best_estimator_ if tuned else self.fitted
        decides = precision or isinstance(supervision, Twins)
        ks = (self.fitted.best_params_.get("k", 1),) if tuned else USUAL_KS
        side = 2
        try:
            if decides or not tuned:
                folds = enough_folds(supervision, table.X, table.groups)
                held_out = before_and_after(learner, table.X, supervision, folds, ks)
            if not tuned:
                if keep_start := keep_start and held_out.before.beats(held_out.after):
                    learner = self.fitted = supervision.fit(
                        held_out.start, table.X * (self.metric.scaling != 0)
                    )
                    self.metric = self.fitted.metric_
                    side = 1
                ks = (self._tell_of_scores(held_out, keep_start),)
            if later := supervision.predicts and later_fold(table.times, table.groups):
                score = before_and_after(learner, table.X, supervision, [later], ks).after.value
                self.scores.setdefault("held_out", {})["later"] = score
                self.lines.append(
                    f"On the {table.later_rows}, from the earlier ones, it is {score:.2%}."
                )
        except (ValueError, MemoryError) as fault:
            if precision:
                raise
            announce(f"No rows could be held out. {fault}")
            return
        decision = self.metric.decision
        if isinstance(supervision, Given) and (
            precision or (decides and decision and decision.rule == "distance")
        ):
            mapped = [(each[0], each[side]) for each in held_out.mapped]
            self.metric, line = with_threshold(
                self.metric, table.X, supervision, mapped, precision, prevalence
            )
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

    def _tell_of_scores(self, held_out: HeldOut, keeps_start: bool) -> int:
        """Return the k that served best."""
        before, after, k, count, *_ = held_out
        supervision = self._supervision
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
        after, k = (before, held_out.start_k) if keeps_start else (after, k)
        self.scores = {"held_out": {"before": before.value, "after": after.value}}
        self.scores |= {"k": k} if supervision.predicts else {}
        self._tell_of_context(supervision.scorings[0])
        return k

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
