"""Predictions beside the truth, and the scores that suit classes or a number."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.metrics import roc_auc_score

from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.known import KnownRows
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

    predicted: Labels
    names: Labels | None
    chances: Matrix | None = None
    intervals: Matrix | None = None
    #: False if ``chances`` are shares of a few votes, whose zeros make a log-loss infinite.
    calibrated: bool = True
    truth: Labels | None = None
    weights: Vector | None = None

    @classmethod
    def of(cls, calibration: Calibration, known: KnownRows, scores: Matrix) -> Self:
        """Return what a calibrated vote makes of these scores."""
        if known.names is None:
            intervals = calibration.intervals(known, scores, COVERAGE)
            return cls(calibration.predictions(known, scores), None, intervals=intervals)
        chances = calibration.chances(known, scores)
        return cls(chances.argmax(axis=1), known.names, chances)

    @classmethod
    def of_guess(cls, names: Labels | None, y: Labels, weights: Vector | None, count: int) -> Self:
        """Return the outcome of ignoring the features, for ``count`` rows, given these labels."""
        if names is None:
            return cls(np.full(count, np.average(y, weights=weights)), None)
        shares = (totals := np.bincount(y, weights, len(names))) / totals.sum()
        return cls(
            np.full(count, shares.argmax()), names, np.broadcast_to(shares, (count, len(names)))
        )

    def against(self, truth: Labels, rows: Indices | Mask | slice = slice(None)) -> Self:
        """Return the outcome of these rows, whose true labels are these."""
        chances, intervals = (
            None if x is None else x[rows] for x in (self.chances, self.intervals)
        )
        return replace(
            self, predicted=self.predicted[rows], chances=chances, intervals=intervals, truth=truth
        )

    @property
    def merits(self) -> Vector:
        """Each row's score, whose mean is the accuracy or R²."""
        truth = np.asarray(self.truth)
        if self.names is not None:
            return np.asarray(self.predicted == truth, np.float64)
        variance = self._mean((truth - self._mean(truth)) ** 2)
        return np.asarray(1 - (self.predicted - truth) ** 2 / (variance or np.nan))

    @property
    def score(self) -> float:
        """The accuracy, or R²."""
        return self._mean(self.merits)

    @property
    def width(self) -> str:
        """The median width of the intervals, spelled."""
        return amount(float(np.median(np.diff(np.asarray(self.intervals)))))

    def scores(self) -> dict[str, float]:
        """Return every score that these predictions allow, by name. The first is ``score``."""
        truth = np.asarray(self.truth)
        if self.names is None:
            errors = self.predicted - truth
            scores = {"R²": self.score, "mean absolute error": self._mean(np.abs(errors))}
            scores["root mean squared error"] = self._mean(errors**2) ** 0.5
            if self.intervals is not None:
                low, high = self.intervals.T
                scores["coverage"] = self._mean((low <= truth) & (truth <= high))
            return scores
        scores, present = {"accuracy": self.score}, np.unique(truth[truth >= 0])
        assert self.chances is not None
        # A class that no known row has got no probability, and its log-loss is infinite.
        if self.calibrated and truth.min() >= 0:
            chances = np.maximum(self.chances[np.arange(len(truth)), truth], _LEAST_CHANCE)
            scores["log-loss"] = self._mean(-np.log(chances))
        if len(present) > 1:
            areas = [
                roc_auc_score(truth == each, self.chances[:, each], sample_weight=self.weights)
                for each in present
            ]
            scores["AUC"] = float(np.mean(areas))
        return scores

    def confusion(self) -> Matrix:
        """Return the weight of the rows of each true class, by the class that they were given."""
        truth, counts = np.asarray(self.truth), np.zeros((len(np.asarray(self.names)),) * 2)
        weights = np.ones(len(truth)) if self.weights is None else self.weights
        np.add.at(counts, (truth[truth >= 0], self.predicted[truth >= 0]), weights[truth >= 0])
        return counts

    def lines(self, guess: "Outcome") -> list[str]:
        """Return sentences on the scores after the first, beside those of ignoring the features."""
        own, plain = self.scores(), guess.scores()
        if self.names is None:
            names = "mean absolute error", "root mean squared error"
            lines = [
                f"The {name} is {amount(own[name])}, and that of always giving the mean is "
                f"{amount(plain[name])}."
                for name in names
            ]
            if self.intervals is not None:
                held = f"held {own['coverage']:.1%} of the true values"
                lines.append(
                    f"The {COVERAGE:.0%} intervals {held}, and their median width is {self.width}."
                )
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
        truth, names, right = np.asarray(self.truth), np.asarray(self.names), self.merits
        present = np.unique(truth[truth >= 0])
        recalls = {n: self._mean(right * (truth == n)) / self._mean(truth == n) for n in present}
        named, which = list(recalls), "each class"
        if len(named) > _CLASSES_NAMED:
            named = sorted(named, key=recalls.__getitem__)[:_CLASSES_NAMED]
            which = f"the worst {_CLASSES_NAMED} of {len(recalls):,} classes"
        listed = ", ".join(f"{quoted(str(names[n]))} {recalls[n]:.1%}" for n in named)
        return f"Recall of {which}: {listed or 'none of them is among these rows'}."

    def _mean(self, values: Labels) -> float:
        return float(np.average(values, weights=self.weights))
