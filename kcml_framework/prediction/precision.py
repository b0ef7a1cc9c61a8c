"""Setting a table's threshold for a precision among all pairs of its rows.

Marked pairs are too few to show how many of all pairs a threshold lets in, so that is counted on
random pairs of the rows. The precision is then the true matches' share of them: the prevalence
times the recall, which comes from marked pairs that the metric has not seen.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.metric.decision import most_recall
from kcml_framework.metric.metric import Metric
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Supervision, shuffled
from kcml_framework.supervision.given import Given
from kcml_framework.support.arrays import blocks
from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Indices, Matrix, Vector

# Random pairs are drawn until about this many are true matches, which is an error of 3 %; but no
# more than the second number. A table with fewer pairs has them all counted.
_EXPECTED_MATCHES, _MOST_PAIRS = 1000, 20_000_000
_FEWEST_MATCHES = 10
_HELD_ONE_IN = 3
_PAIR_BLOCK = 2**20


def pairs_to_hold_out(given: Supervision) -> tuple[Supervision, Indices]:
    """Return the pairs to learn from, and the similar ones among the rest."""
    pairs = given.as_given()
    held, kept = np.split(shuffled(len(pairs)), [len(pairs) // _HELD_ONE_IN])
    matches = pairs[held].similar_pairs()
    if len(matches) >= _FEWEST_MATCHES:
        return Given(pairs[kept], given.n_rows), matches
    raise ValueError(
        f"`precision` needs at least {_HELD_ONE_IN * _FEWEST_MATCHES} similar pairs. Mark more."
    )


def with_precision(
    metric: Metric, X: Matrix, held: Indices, precision: float, prevalence: float
) -> tuple[Metric, str]:
    """Return the metric with that threshold, and a sentence on what it finds."""
    if metric.decision is None or metric.decision.rule != "distance":
        raise ValueError(
            f"`precision` needs a method that decides by distance, such as {advised('pairs')}."
        )
    mapped = metric.transform(X)
    thresholds = np.sort(np.sqrt(squared_distances(mapped, held))) * (1 + NEGLIGIBLE)
    recalls = np.searchsorted(thresholds, thresholds, "right") / len(held)
    accepted = _accepted_shares(
        mapped, thresholds, int(min(_EXPECTED_MATCHES / prevalence, _MOST_PAIRS))
    )
    best = most_recall(recalls, prevalence * recalls / accepted, precision)
    n_accepted = accepted[best] * len(X) * (len(X) - 1) / 2
    line = (
        f"For a precision of {precision:.1%} at that prevalence, the threshold is a distance of "
        f"{thresholds[best]:.4g}. It finds {recalls[best]:.1%} of {len(held):,} held-out matches, "
        f"and accepts about {n_accepted:,.0f} of the table's pairs."
    )
    return replace(
        metric, decision=replace(metric.decision, threshold=float(thresholds[best]))
    ), line


def _drawn_pairs(n_rows: int, count: int) -> Iterator[Indices]:
    """Yield this many random pairs of different rows, a block at a time."""
    random = np.random.RandomState(0)
    for block in blocks(count, _PAIR_BLOCK):
        first = random.randint(n_rows, size=block.stop - block.start)
        second = (first + random.randint(1, n_rows, size=len(first))) % n_rows
        yield np.column_stack((first, second))


def _accepted_shares(mapped: Matrix, thresholds: Vector, count: int) -> Vector:
    """Return the share of all pairs of rows that are within each of these rising thresholds."""
    n_rows, counts = len(mapped), np.zeros(len(thresholds) + 1)
    whole = n_rows * (n_rows - 1) // 2 <= count
    every = [np.column_stack(np.triu_indices(n_rows, 1))] if whole else _drawn_pairs(n_rows, count)
    for pairs in every:
        places = np.searchsorted(thresholds, np.sqrt(squared_distances(mapped, pairs)))
        counts += np.bincount(places, minlength=len(counts))
    # A sample in which none is accepted proves little, so it counts as one more.
    return np.asarray((counts.cumsum()[:-1] + (not whole)) / counts.sum())
