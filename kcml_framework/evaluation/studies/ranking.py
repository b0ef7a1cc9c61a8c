"""Ranks of methods over data sets, and the tests of whether they differ (after Demšar, 2006)."""

import itertools

import numpy as np
from scipy import stats

from kcml_framework.support.types import Matrix, Vector

#: The level at which a difference counts as shown.
LEVEL = 0.05
# Errors that agree to this many places differ only in the order of their sums.
_PLACES = 12


def comparable(errors: Matrix) -> Matrix:
    """Round the errors, and put each failure, which is NaN, further behind than any two differ."""
    known = errors[~np.isnan(errors)]
    worst = known.max() + np.ptp(known) + 1 if len(known) else 1.0
    return np.where(np.isnan(errors), worst, errors).round(_PLACES)


def ranks_of(errors: Matrix) -> Matrix:
    """Rank the methods on each data set, from 1. Ties share their mean, and failures come last."""
    return stats.rankdata(comparable(errors), axis=1)


def friedman_p(errors: Matrix) -> float:
    """Return the p-value of Friedman's test; NaN with fewer than three methods or two data sets."""
    ranks = ranks_of(errors)
    if len(ranks) < 2 or ranks.shape[1] < 3:
        return np.nan
    return float(stats.friedmanchisquare(*ranks.T).pvalue) if np.ptp(ranks) else 1.0


def pairwise_p(errors: Matrix) -> Matrix:
    """Return each two methods' p-value in Wilcoxon's signed-rank test, with Holm's correction."""
    values = comparable(errors).T
    count = errors.shape[1]
    firsts, seconds = np.triu_indices(count, 1)
    table = np.ones((count, count))
    table[firsts, seconds] = table[seconds, firsts] = _tested(values[firsts] - values[seconds])[1]
    return table


def versus(errors: Matrix, place: int) -> dict[str, Vector]:
    """Compare one method with each other. Holm's correction is for just these tests."""
    values = comparable(errors).T
    gains = np.delete(values, place, axis=0) - values[place]
    raw, corrected = _tested(gains)
    outcomes = {"wins": gains > 0, "ties": gains == 0, "losses": gains < 0}
    return {name: outcomes[name].sum(axis=1) for name in outcomes} | {"p": raw, "holm_p": corrected}


def _tested(differences: Matrix) -> tuple[Vector, Vector]:
    """Return the p-value of each row of differences, before and after Holm's correction."""
    raw = np.array([_wilcoxon(row) for row in differences.round(_PLACES)])
    order = np.argsort(raw)
    corrected = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(max=1.0)
    return raw, corrected[np.argsort(order)]


def _wilcoxon(differences: Vector) -> float:
    """Return the exact two-sided p-value. Zeros are dropped, and equal sizes share their ranks."""
    differences = differences[differences != 0]
    # Twice a shared rank is a whole number.
    ranks = np.rint(2 * stats.rankdata(np.abs(differences))).astype(int)
    smaller = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    # The chance of each sum of ranks up to that one, if every sign is a coin's toss.
    chances = np.eye(1, smaller + 1)[0]
    for rank in ranks:
        chances = (chances + np.pad(chances, (rank, 0))[: len(chances)]) / 2
    return min(2 * float(chances.sum()), 1.0)


def fewest_datasets(n_tests: int) -> int:
    """Return on how many data sets a method must win all to pass one of so many tests."""
    return next(count for count in itertools.count(1) if n_tests * 2.0 ** (1 - count) < LEVEL)


def alike_runs(p_values: Matrix) -> list[tuple[int, int]]:
    """Return the first and last place of each longest run of methods of which no two differ."""
    runs: list[tuple[int, int]] = []
    for first in range(len(p_values)):
        alike = (
            last
            for last in range(first, len(p_values))
            if (p_values[first : last + 1, first : last + 1] >= LEVEL).all()
        )
        last = max(alike)
        if last > first and not (runs and runs[-1][1] >= last):
            runs.append((first, last))
    return runs


def alike_apart(p_values: Matrix) -> list[tuple[int, int]]:
    """Return each two methods that do not differ, though no run holds both."""
    runs = alike_runs(p_values)
    return [
        (a, b)
        for a, b in itertools.combinations(range(len(p_values)), 2)
        if p_values[a, b] >= LEVEL and not any(first <= a and b <= last for first, last in runs)
    ]
