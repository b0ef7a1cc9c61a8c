"""Setting a table's threshold by the precision that it has among all pairs of the rows.

A threshold is known by the share of all pairs that it accepts, which means the same under each
fold's metric. Held-out matches give the recall at each share. The precision is the prevalence times
that recall, over the share. For twins no prevalence is needed: all other pairs of a marked row are
false, which shows how many of the accepted pairs are.
"""

from dataclasses import replace

import numpy as np

from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.metric.decision import most_recall
from kcml_framework.metric.metric import Metric
from kcml_framework.registry import advised
from kcml_framework.supervision.base import shuffled
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.held_out import MappedFolds
from kcml_framework.support.laplace import distances_between
from kcml_framework.support.tolerances import ASYMMETRY
from kcml_framework.support.types import Indices, Matrix, Vector

# Of a table that has more pairs, those of a sample of its rows are counted.
_MOST_PAIRS = 20_000_000
_FEWEST_MATCHES = 10


def with_threshold(
    metric: Metric,
    X: Matrix,
    given: Given,
    folds: MappedFolds,
    precision: float | None,
    prevalence: float | None,
) -> tuple[Metric, str]:
    """Return the metric with a threshold for that precision, or else for the best F1; a line."""
    if metric.decision is None or metric.decision.rule != "distance":
        raise ValueError(
            f"`precision` needs a method that decides by distance, such as {advised('pairs')}."
        )
    matches = []
    strangers = []
    n_tried = 0
    things = given.linked()
    for fold, mapped in folds.items():
        every = _all_distances(mapped)
        pairs = given.tested(fold).similar_pairs()
        matches.append(_shares(every, np.sqrt(squared_distances(mapped, pairs)) * (1 + ASYMMETRY)))
        if prevalence is None:
            rows, distances = _distances(mapped, np.unique(pairs))
            strangers.append(_shares(every, distances[things[rows, None] != things]))
            n_tried += len(rows) * (len(X) - 1)
    shares = np.sort(np.concatenate(matches))
    if len(shares) < _FEWEST_MATCHES:
        raise ValueError(f"`precision` needs at least {_FEWEST_MATCHES} similar pairs. Mark more.")
    recalls = np.searchsorted(shares, shares, "right") / len(shares)
    false = sum(np.searchsorted(each, shares, "right") for each in strangers) / (n_tried or 1)
    # Marked rows all have a match, so matches are no commoner in the table than among their pairs.
    prevalence = prevalence or 1 - sum(map(len, strangers)) / n_tried
    precisions = np.minimum(prevalence * recalls, shares - false).clip(min=0.0) / shares
    f_scores = precisions * recalls / (precisions + recalls)
    best = most_recall(recalls, precisions, precision) if precision else f_scores.argmax()
    threshold = float(np.quantile(_all_distances(metric.transform(X)), shares[best]))
    line = (
        f"The threshold is a distance of {threshold:.4g}. It accepts about "
        f"{shares[best] * len(X) * (len(X) - 1) / 2:,.0f} of the table's pairs, with a precision "
        f"of {precisions[best]:.1%}. It finds {recalls[best]:.1%} of {len(shares):,} held-out "
        "matches."
    )
    return replace(metric, decision=replace(metric.decision, threshold=threshold)), line


def _distances(mapped: Matrix, rows: Indices) -> tuple[Indices, Matrix]:
    """Return these rows, or a sample of them, and their distances from all rows."""
    rows = rows[shuffled(len(rows))[: max(_MOST_PAIRS // len(mapped), 1)]]
    centred = mapped - mapped.mean(axis=0)
    return rows, distances_between(centred[rows], centred)


def _all_distances(mapped: Matrix) -> Vector:
    """Return the rising distances of all pairs of different rows, or of a sample."""
    rows, distances = _distances(mapped, np.arange(len(mapped)))
    return np.sort(distances, axis=None)[len(rows) :]


def _shares(every: Vector, distances: Vector) -> Vector:
    """Return the rising shares of all pairs that are as near. None counts as one."""
    return np.maximum(np.searchsorted(every, np.sort(distances), "right"), 1) / len(every)
