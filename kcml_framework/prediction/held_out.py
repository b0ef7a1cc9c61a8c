"""What a predictor's fit showed on the rows that it held out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.outcome import COVERAGE, Outcome
from kcml_framework.supervision.base import Rating
from kcml_framework.support.messages import collected_warnings, counted
from kcml_framework.support.types import Indices, Matrix


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The outcomes of ignoring the features, of the starting distance, and of the learned one."""

    guess: Outcome
    before: Outcome
    after: Outcome
    #: The same number for rows whose features are equal.
    copies: Indices
    #: How many of the user's rows they stand for.
    count: int

    @classmethod
    def of(cls, known: KnownRows, kind: str, rows: Indices, start: Matrix, learned: Matrix) -> Self:
        """Calibrate these rows' scores under the two distances, and set them beside the truth."""

        def outcome(scores: Matrix) -> Outcome:
            with collected_warnings():
                return Outcome.of(Calibration.of(kind, 1.0, known, rows, scores), known, scores)

        guess = Outcome.of_guess(known.names, known.y, known.weights, len(rows))
        three = (
            replace(each, truth=known.y[rows], weights=known.weights[rows])
            for each in (guess, outcome(start), outcome(learned))
        )
        guess, before, after = three
        return cls(guess, before, after, known.copies[rows], int(np.isin(known.places, rows).sum()))

    def table(self) -> Any:
        """Return a DataFrame with a row of scores for each of the three."""
        import pandas as pd

        guess = "mean" if self.guess.names is None else "largest class"
        outcomes = {guess: self.guess, "starting distance": self.before, "learned": self.after}
        scores = [replace(each, intervals=None).scores() for each in outcomes.values()]
        return pd.DataFrame(scores, list(outcomes))

    def lines(self) -> list[str]:
        """Return the scores in sentences, and say if they show no gain."""
        guess, before, after = map(self._rating, (self.guess, self.before, self.after))
        gain, error = after.over(before)
        name = next(iter(self.after.scores()))
        lines = [
            f"On {counted(self.count, 'held-out row')}, the {name} is {after.value:.2%}. With no "
            f"learned metric it is {before.value:.2%}: {100 * gain:+.1f} ± {100 * error:.1f} "
            "points for learning."
        ]
        if not after.beats(guess):
            lines.append(f"That {name} is not clearly better than ignoring the features.")
        # These rows set the intervals, so the share of them that is held would say nothing.
        lines += replace(self.after, intervals=None).lines(self.guess)
        if self.after.intervals is not None:
            lines.append(f"The median width of a {COVERAGE:.0%} interval is {self.after.width}.")
        return lines

    def _rating(self, outcome: Outcome) -> Rating:
        return Rating.of(outcome.merits, self.copies, outcome.weights)
