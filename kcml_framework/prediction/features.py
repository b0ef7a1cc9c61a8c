"""A predictor's features, scaled alike, and the metrics that are learned on parts of its rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from kcml_framework.learning.scaling import feature_scaling
from kcml_framework.learning.transformer import metric_of
from kcml_framework.metric.metric import Metric
from kcml_framework.prediction.known import KnownRows
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import rated_rows
from kcml_framework.support.arrays import by_blocks, evenly_spaced, positive_or
from kcml_framework.support.laplace import typical_distance
from kcml_framework.support.linalg import psd_factor, svd
from kcml_framework.support.messages import muted
from kcml_framework.support.types import Indices, Matrix
from kcml_framework.tables.derived import MOST_BENT
from kcml_framework.tables.encoding import Encoding

#: The parts of a metric. The last is the weights and the directions, learned together.
START = "starting distance"
WEIGHTS = "weights"
DIRECTIONS = "directions"
BOTH = "both"
# The scales of more rows than this are taken from a sample of them.
_SCALING_ROWS = 8000


def method_for(part: str) -> Any:
    """Return the method that learns a part."""
    purpose = "predictor_directions" if part == DIRECTIONS else "predictor_weights"
    return resolve("method", preset(purpose)[0]).set_params(scale=None)


class Features:
    """The known rows' features, scaled so that each of the table's columns counts about alike."""

    def __init__(self, X: Matrix, encoding: Encoding, known: KnownRows) -> None:
        self.X = X
        self.known = known
        owners = encoding.owners
        #: The fits that failed, and why.
        self.failures: list[str] = []
        #: Which features are not ramps.
        self.plain = encoding.plain
        roles = np.array([column.role for column in encoding.features])[owners]
        # Very many numbers and nothing else may share a unit, as an embedding's do.
        unit = self.plain.all() and (roles == "number").all() and len(roles) > MOST_BENT
        # The scaling's advice is for those who can choose another.
        with muted():
            scale = "auto" if unit else "mixed"
            plain = X[:, self.plain]
            scaling = feature_scaling(
                plain, scale, lambda each: known.supervision.rate(each.apply(plain))
            )
        factors = np.ones(len(roles))
        self._mean = X.mean(axis=0)
        factors[self.plain] = scaling.factors
        factors = np.where(np.isin(roles, ("category", "text")), factors > 0, factors)
        self._scaling = replace(scaling, factors=factors[self.plain])
        variances = evenly_spaced(X, _SCALING_ROWS).var(axis=0) * ~self.plain
        spreads = np.sqrt(np.bincount(owners, variances))[owners]
        self._factors = np.divide(factors, spreads, out=factors, where=~self.plain & (spreads > 0))

    def factor(self, part: str, rows: Indices) -> Matrix:
        """Learn a part on these rows: a factor L of M or, for a diagonal M, a vector of roots."""
        L = self.plain * 1.0
        used = self.plain | (part != DIRECTIONS)
        if part != START:
            method = method_for(part)
            if part == BOTH:
                method.set_params(full_features=np.flatnonzero(self.plain))
            metric = self.learned(method, self._scaled(rows, used), rows)
            if metric and len(metric.components):
                L = np.zeros((metric.n_outputs, len(used)))
                L[:, used] = metric.linear_map()
            elif metric:
                L[used] = np.sqrt(metric.scaled_diagonal()) * metric.scaling
        sample = self.metric([L]).transform(self.X[rated_rows(len(self.X))])
        return L / typical_distance(sample)

    def learned(self, learner: Any, X: Matrix, rows: Indices) -> Metric | None:
        """Fit a copy of the learner on these rows, or return None if they are too few for it."""
        if learner is None or len(np.unique(self.known.y[rows])) < 2:
            return None
        try:
            with muted():
                return metric_of(self.known.supervision.among(rows).fit(clone(learner), X))
        except ValueError as error:
            self.failures.append(f"{type(learner).__name__} ({error})")
            return None

    def metric(self, factors: Sequence[Matrix]) -> Metric:
        """Return the metric whose squared distance is the mean of these factors' own."""
        scales = self._factors
        mean = self._mean
        weights = sum((L**2 for L in factors if L.ndim == 1), np.zeros(len(scales))) / len(factors)
        full = [L for L in factors if L.ndim == 2]
        if not full:
            none = np.zeros((0, len(scales)))
            return Metric(none, scales, mean, outside=weights * (scales > 0), span=none)
        L = np.vstack(full) / np.sqrt(len(factors))
        few = 2 * len(L) < len(scales)
        if few and weights.any():
            # With the weights as its scaling, M is the identity outside a few directions.
            roots = np.sqrt(weights)
            _, sizes, span = svd(L / positive_or(roots, np.inf))
            components = np.hypot(1, sizes)[:, None] * span * roots * scales
            return Metric(components, roots * scales, mean, 1.0, span)
        if weights.any() or (len(full) > 1 and not few):
            L = psd_factor(L.T @ L + np.diag(weights))[::-1]
        return Metric(L * scales, scales, mean)

    def _scaled(self, rows: Indices, used: Any) -> Matrix:
        """Return these rows and features, with wild cells clipped. Many are held in float32."""
        dtype = np.float32 if len(rows) > _SCALING_ROWS else np.float64
        scaled = by_blocks(lambda block: (block - self._mean) * self._factors, self.X, dtype)
        scaled[:, self.plain] = self._scaling.apply(self.X[:, self.plain])
        return scaled[rows] if used.all() else scaled[np.ix_(rows, used)]
