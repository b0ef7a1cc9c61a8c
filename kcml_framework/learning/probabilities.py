"""The probability that a pair is similar, fitted on pairs that the metric has not seen.

A metric parts its own training pairs better than new ones, so probabilities that are fitted on
those are too sure, and from a hundred pairs often worse than a coin's.
"""

from dataclasses import replace

import numpy as np

from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.metric.decision import fit_decision, pair_statistics
from kcml_framework.metric.metric import Metric
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.held_out import MappedFolds
from kcml_framework.support.laplace import typical_distance
from kcml_framework.support.types import Mask, Matrix, Vector


def with_probabilities(metric: Metric, X: Matrix, given: Given, folds: MappedFolds) -> Metric:
    """Return the metric with the probabilities of the folds' test pairs, and its own threshold."""
    decision = metric.decision
    if decision is None or decision.rule == "raw":
        return metric
    unit = typical_distance(metric.transform(X))

    def held_out(fold: Fold, mapped: Matrix) -> tuple[Vector, Mask, Vector]:
        tested = type(given)(given.tested(fold), len(X)).completed(mapped)
        pairs, similar, weights = tested.constraints.labelled_pairs()

        def lengths(part: str) -> Vector:
            if part == "original":
                return np.sqrt(squared_distances(X * metric.scaling, pairs))
            # Each fold's metric has a unit of distance of its own.
            return np.sqrt(squared_distances(mapped, pairs)) * unit / typical_distance(mapped)

        return pair_statistics(decision.rule, lengths), similar, weights

    parts = [held_out(fold, mapped) for fold, mapped in folds.items()]
    fitted = fit_decision(decision.rule, *map(np.concatenate, zip(*parts, strict=True)))
    return replace(metric, decision=replace(fitted, threshold=decision.threshold))
