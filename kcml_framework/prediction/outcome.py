"""Predictions beside the truth, and the scores that suit classes or a number."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_auc_score

from kcml_framework.supervision.base import Rating
from kcml_framework.support.messages import amount
from kcml_framework.support.types import Indices, Labels, Mask, Matrix, Vector
from kcml_framework.tables.errors import quoted

#: The share of true targets that a printed interval is to hold.
COVERAGE = 0.9
# With more classes than this, only those of the lowest recall are named.
_CLASSES_NAMED = 10
_LEAST_CHANCE = 1e-15


@dataclass(frozen=True, eq=False)
class Outcome:
    """What was predicted for some rows. A class is its place in ``names``, or -1 if it has none."""

    #: Each class's probability; or the predicted number, and perhaps the ends of its interval.
    results: Matrix
    names: Labels | None
    #: False if the probabilities are shares of a few votes, whose zeros make a log-loss infinite.
    calibrated: bool = True
    truth: Any = None
    weights: Vector | None = None

    def ignoring_features(self, y: Labels, weights: Vector | None = None) -> Self:
        """Return what is predicted for the same rows from these known labels alone."""
        if self.names is None:
            usual = np.average(y, weights=weights, keepdims=True)
        else:
            totals = np.bincount(y, weights, len(self.names))
            usual = totals / totals.sum()
        return replace(self, results=np.broadcast_to(usual, (len(self.results), len(usual))))

    def against(self, truth: Labels, rows: Indices | Mask | slice = slice(None)) -> Self:
        """Return the outcome of these rows, whose true labels are these."""
        return replace(self, results=self.results[rows], truth=truth)

    @property
    def predicted(self) -> Labels:
        """Each row's number, or the place of its most probable class."""
        return self.results[:, 0] if self.names is None else self.results.argmax(axis=1)

    @property
    def labels(self) -> Labels:
        """The same, with the classes by name."""
        return self.predicted if self.names is None else self.names[self.predicted]

    @property
    def covered(self) -> Mask:
        """Whether each row's interval holds its truth."""
        _, low, high = self.results.T
        return (low <= self.truth) & (self.truth <= high)

    @property
    def log_loss(self) -> float:
        """The mean surprise at the true class. One that no known row has counts as impossible."""
        chances = self.results[np.arange(len(self.truth)), self.truth] * (self.truth >= 0)
        return self._mean(-np.log(np.maximum(chances, _LEAST_CHANCE)))

    @property
    def merits(self) -> Vector:
        """Each row's score, whose mean is the accuracy or R²."""
        truth = self.truth
        if self.names is not None:
            return np.asarray(self.predicted == truth, np.float64)
        variance = self._mean((truth - self._mean(truth)) ** 2)
        return 1 - (self.predicted - truth) ** 2 / (variance or np.nan)

    @property
    def score(self) -> float:
        """The accuracy, or R²."""
        return self._mean(self.merits)

    @property
    def score_text(self) -> str:
        """The score in per cent. True values that are all equal have no R²."""
        score = self.score
        return "nothing, as the true values are all equal" if np.isnan(score) else f"{score:.2%}"

    def rating(self, units: Indices | None = None) -> Rating:
        """Return the score with its noise. Rows of the same unit count as one case."""
        return Rating.of(self.merits, units, self.weights)

    def scores(self) -> dict[str, float]:
        """Return every score that these predictions allow, by name. The first is ``score``."""
        truth = self.truth
        if self.names is None:
            errors = self.predicted - truth
            scores = {"R²": self.score, "mean absolute error": self._mean(np.abs(errors))}
            return scores | {"root mean squared error": self._mean(errors**2) ** 0.5}
        scores = {"accuracy": self.score}
        present = np.unique(truth[truth >= 0])
        if self.calibrated and truth.min() >= 0:
            scores["log-loss"] = self.log_loss
        if len(present) > 1:
            areas = [
                roc_auc_score(truth == each, self.results[:, each], sample_weight=self.weights)
                for each in present
            ]
            scores["AUC"] = float(np.mean(areas))
        return scores

    def lines(self, guess: "Outcome", new_rows: bool = True) -> list[str]:
        """Return sentences on the scores after the first, beside those of ignoring the features.

        Only ``new_rows``, which did not set the intervals, can show how often those hold.
        """
        own = self.scores()
        plain = guess.scores()
        if self.names is None:
            lines = [
                f"The {name} is {amount(own[name])}, and that of always giving the mean is "
                f"{amount(plain[name])}."
                for name in list(own)[1:]
            ]
            if self.results.shape[1] > 1:
                width = amount(float(np.median(np.diff(self.results[:, 1:]))))
                held = f"held {self._mean(self.covered):.1%} of the true values, and " * new_rows
                lines.append(f"The {COVERAGE:.0%} intervals {held}have a median width of {width}.")
            return lines
        lines = [
            f"Always naming the largest class scores {plain['accuracy']:.2%}.",
            self._recall_line(),
        ]
        if "log-loss" in own:
            lines.append(
                f"The log-loss is {own['log-loss']:.3f}, and that of the classes' shares alone is "
                f"{plain['log-loss']:.3f}."
            )
        if "AUC" in own:
            mean = ", as the mean of each class against the rest" if len(self.names) > 2 else ""
            lines.append(f"The ROC AUC is {own['AUC']:.3f}{mean}.")
        return lines

    def _recall_line(self) -> str:
        truth = self.truth
        names = np.asarray(self.names)
        right = self.merits
        present = np.unique(truth[truth >= 0])
        recalls = {n: self._mean(right * (truth == n)) / self._mean(truth == n) for n in present}
        named = list(recalls)
        which = "each class"
        if len(named) > _CLASSES_NAMED:
            named = sorted(named, key=recalls.__getitem__)[:_CLASSES_NAMED]
            which = f"the worst {_CLASSES_NAMED} of {len(recalls):,} classes"
        listed = ", ".join(f"{quoted(str(names[n]))} {recalls[n]:.1%}" for n in named)
        return f"Recall of {which}: {listed or 'none of them is among these rows'}."

    def _mean(self, values: Labels) -> float:
        return float(np.average(values, weights=self.weights))
