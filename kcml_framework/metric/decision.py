"""Deciding whether a pair is similar: the threshold, and the probability."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from numbers import Real
from typing import Literal

import numpy as np
from scipy.special import expit

from kcml_framework.support.arrays import positive_or
from kcml_framework.support.checks import check_choice, check_number
from kcml_framework.support.tolerances import DOMAIN_ROUNDING, NEGLIGIBLE
from kcml_framework.support.types import Mask, Vector

DecisionRule = Literal["distance", "change", "raw"]
#: What each rule compares with its threshold.
STATISTICS: dict[DecisionRule, str] = {
    "distance": "learned distance",
    "change": "learned distance / original distance",
    "raw": "squared distance before projection",
}
STRATEGIES = ("accuracy", "f_beta", "false_accept_rate", "max_tpr", "max_tnr", "precision")

# Two parameters are known well enough from this many pairs.
_PROBABILITY_PAIRS = 20_000
# A mild penalty on the standardised slope, so that separable pairs give finite probabilities.
_PROBABILITY_C = 10.0
# A farther pair is never the likelier, whatever a few pairs suggest.
_LEAST_SLOPE = 0.01
# The lightest pair counts as one, unless it is below this share of the mean weight: liblinear never
# returns once its sums overflow.
_LIGHTEST_PAIR = 1e-3


@dataclass(frozen=True)
class Decision:
    """A pair is similar when its statistic is at most ``threshold``.

    Under the rule ``"distance"`` the statistic is the learned distance, not squared. Under
    ``"change"`` it is the learned distance divided by the distance in the scaled input space. Under
    ``"raw"`` it is the squared distance under M before projection, which may be negative.
    """

    rule: DecisionRule
    threshold: float
    slope: float
    intercept: float

    @property
    def cut(self) -> float:
        """The probability at the threshold. That is set for accuracy or by hand, so is seldom ½."""
        return float(expit(self.slope * self.threshold + self.intercept))

    def probability(self, statistics: Vector) -> Vector:
        """Return the probability that each pair is similar.

        Parameters
        ----------
        statistics : ndarray of shape (n_pairs,)
            What :meth:`Metric.pair_statistic` gives.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The probabilities.
        """
        return expit(self.slope * statistics + self.intercept)


def pair_statistics(rule: DecisionRule, lengths: Callable[[str], Vector]) -> Vector:
    """Return each pair's statistic, from its "learned", "original" or "negative" length."""
    learned = lengths("learned")
    if rule == "change":
        # A pair of equal rows counts as fully shrunk.
        original = lengths("original")
        return learned / positive_or(original, 1.0)
    return learned**2 - lengths("negative") ** 2 if rule == "raw" else learned


def fit_decision(
    rule: DecisionRule, statistics: Vector, similar: Mask, weights: Vector
) -> Decision:
    """Set the threshold for the best accuracy, and fit the probabilities by logistic regression."""
    from sklearn.linear_model import LogisticRegression

    threshold = best_threshold(statistics, similar, weights)
    step = ceil(len(statistics) / _PROBABILITY_PAIRS)
    rows = np.concatenate([np.flatnonzero(kind)[::step] for kind in (similar, ~similar)])
    centre = np.average(statistics, weights=weights)
    spread = np.average(np.abs(statistics - centre), weights=weights) or 1.0
    model = LogisticRegression(C=_PROBABILITY_C, solver="liblinear", random_state=0)
    model.fit(
        ((statistics[rows] - centre) / spread)[:, None],
        similar[rows],
        sample_weight=weights[rows] / max(weights.min(), _LIGHTEST_PAIR * weights.mean()),
    )
    slope = float(min(model.coef_[0, 0], -_LEAST_SLOPE) / spread)
    return Decision(rule, threshold, slope, float(model.intercept_[0] - slope * centre))


def check_calibration(
    strategy: str = "accuracy",
    min_rate: float | None = None,
    beta: float = 1.0,
    max_rate: float | None = None,
    prevalence: float | None = None,
) -> None:
    """Refuse settings that :func:`best_threshold` could not use."""
    check_choice("strategy", strategy, STRATEGIES)
    check_number("beta", beta, zero=True)
    needed = {
        "false_accept_rate": "max_rate",
        "max_tpr": "min_rate",
        "max_tnr": "min_rate",
        "precision": "min_rate",
    }
    if strategy != "precision" and prevalence is not None:
        raise ValueError(f"prevalence goes with strategy='precision', not {strategy!r}.")
    for name, rate in (("min_rate", min_rate), ("max_rate", max_rate)):
        if needed.get(strategy) != name and rate is not None:
            users = " or ".join(repr(key) for key, value in needed.items() if value == name)
            raise ValueError(f"{name} goes with strategy={users}, not {strategy!r}.")
        if needed.get(strategy) == name and not (isinstance(rate, Real) and 0 <= float(rate) <= 1):
            raise ValueError(f"strategy={strategy!r} needs {name} from 0 to 1, got {rate!r}.")
    if strategy == "precision":
        check_precision(min_rate, prevalence)


def check_precision(precision: float | None, prevalence: float | None) -> None:
    """Refuse a wanted precision, or a share of true matches, that is not between 0 and 1."""
    if not all(isinstance(each, Real) and 0 < float(each) < 1 for each in (precision, prevalence)):
        raise ValueError(
            "A threshold for a precision needs that precision, and as `prevalence` the share of "
            f"all pairs that are true matches. Each must be between 0 and 1; got {precision!r} and "
            f"{prevalence!r}."
        )


def most_recall(recalls: Vector, precisions: Vector, wanted: float) -> int:
    """Return the place of the first threshold of the best recall that has the wanted precision."""
    merits = recalls * (precisions >= wanted)
    if not merits.any():
        raise ValueError(
            f"No threshold can be shown to reach a precision of {wanted:.1%}; the best is "
            f"{precisions[recalls > 0].max():.1%}. Ask for less, or give more pairs: rare matches "
            "need many dissimilar ones to show it."
        )
    return int(np.argmax(merits))


def best_threshold(
    statistics: Vector,
    similar: Mask,
    weights: Vector,
    strategy: str = "accuracy",
    min_rate: float | None = None,
    beta: float = 1.0,
    max_rate: float | None = None,
    prevalence: float | None = None,
) -> float:
    """Return the best threshold under ``strategy``. It falls between distinct values."""
    check_calibration(strategy, min_rate, beta, max_rate, prevalence)
    positives = weights[similar].sum()
    negatives = weights[~similar].sum()
    if not (positives and negatives):
        raise ValueError("A threshold needs both similar and dissimilar pairs; give some of each.")
    order = np.argsort(statistics)
    values = statistics[order]
    ends = np.flatnonzero(np.append(np.diff(values) > NEGLIGIBLE * np.abs(values[1:]), True))
    room = NEGLIGIBLE * float(np.abs(values).max()) or NEGLIGIBLE
    middles = (values[ends[:-1]] + values[ends[:-1] + 1]) / 2
    thresholds = np.concatenate([[values[0] - room], middles, [values[-1] + room]])
    true = np.append(0.0, np.cumsum((weights * similar)[order])[ends])
    false = np.append(0.0, np.cumsum((weights * ~similar)[order])[ends])
    if prevalence is not None:
        # One more false accept is counted than was seen, since a sample that has none proves
        # little.
        lightest = weights[~similar & (weights > 0)].min()
        hits = prevalence * true / positives
        misses = (1 - prevalence) * (false + lightest) / (negatives + lightest)
        return float(thresholds[most_recall(true, hits / (hits + misses), min_rate or 0)])
    if strategy == "accuracy":
        merit = true - false
    elif strategy == "f_beta":
        # At beta=0 this is the precision, which many thresholds share: take the best recall.
        f_scores = true / np.where(true > 0, beta**2 * positives + true + false, 1.0)
        merit = np.where(f_scores == f_scores.max(), true, -np.inf)
    elif strategy == "max_tnr":
        fewest = false[np.argmax(true / positives >= (min_rate or 0) - DOMAIN_ROUNDING)]
        merit = np.where(false <= fewest, true, -np.inf)
    else:
        allowed = 1 - (min_rate or 0) if max_rate is None else max_rate
        merit = np.where(false / negatives <= allowed + DOMAIN_ROUNDING, true, -np.inf)
    return float(thresholds[np.argmax(merit)])
