"""What a predictor's fit showed on the rows that it held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.prediction.outcome import Outcome
from kcml_framework.supervision.base import Rating
from kcml_framework.supervision.folds import Fold
from kcml_framework.support.objects import as_json
from kcml_framework.support.types import Indices


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The outcomes of ignoring the features, of the starting distance, and of the learned one."""

    guess: Outcome
    before: Outcome
    after: Outcome
    #: That of the latest rows, predicted from earlier ones, if the table has a time.
    later: Outcome | None
    #: The same number for rows that were held out together.
    units: Indices
    #: How many of the user's rows they stand for.
    count: int
    #: The first fold, and the metric that was learned on its training rows.
    fold: Fold
    fold_metric: Metric

    def table(self, rows: str, later: str) -> Any:
        """Return a DataFrame of scores. The arguments say which rows they are for."""
        import pandas as pd

        guess = "mean" if self.guess.names is None else "largest class"
        outcomes = {guess: self.guess, "starting distance": self.before, "learned": self.after}
        outcomes |= {f"learned, on the {later}": self.later} if self.later else {}
        scores = [each.scores() for each in outcomes.values()]
        return pd.DataFrame(scores, pd.Index(outcomes, name=rows))

    def record(self) -> dict[str, float]:
        """Return the scores that a model file keeps."""
        scores = {"before": self.before.score, "after": self.after.score}
        return as_json(scores | ({"later": self.later.score} if self.later else {}))

    def lines(self, rows: str, later: str) -> list[str]:
        """Return the scores in sentences, and say why if they show no gain."""
        guess, before, after = (
            each.rating(self.units) for each in (self.guess, self.before, self.after)
        )
        name = next(iter(self.after.scores()))
        lines = [
            f"On {self.count:,} {rows}, the {name} is {after.value:.2%}. With no learned metric it "
            f"is {before.value:.2%}: {after.points_over(before)} points for learning."
        ]
        if self.later:
            lines.append(
                f"On the {later}, predicted from the earlier rows, the {name} is "
                f"{self.later.score:.2%}. Expect that of rows that come later still."
            )
        if not after.beats(guess):
            lines.append(
                f"That {name} is not clearly better than ignoring the features: {self._cause()}."
            )
        elif not after.beats(before):
            cause = "the columns, once scaled alike, already count about as they should"
            cause = (
                "too few rows were held out to show so small a gain"
                if after.value > before.value
                else cause
            )
            lines.append(f"Learning did not clearly help: {cause}.")
        return lines + self.after.lines(self.guess, new_rows=False)

    def _cause(self) -> str:
        if self.after.names is not None:
            rows = np.arange(len(self.units))
            own, plain = (each.results[rows, each.truth] for each in (self.after, self.guess))
            if Rating.of(own, self.units).beats(Rating.of(plain, self.units)):
                return "a small class is seldom the likeliest, though its probability does vary"
        return "the columns say little about what is to be predicted, or the rows are too few"
