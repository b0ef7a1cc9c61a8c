"""Scaled rows with their constraints, and the way back from a solution to a metric."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.learning.scaling import Scaling, global_factor
from kcml_framework.metric.decision import DecisionRule, fit_decision, pair_statistics
from kcml_framework.metric.metric import Metric, ordered
from kcml_framework.model.constraints import Constraints, Doublets, Unlisted
from kcml_framework.model.space import DiagonalSpace, FullSpace, Point, Space, dense, point_of
from kcml_framework.model.span import Span
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.given import Given
from kcml_framework.support.arrays import (
    centred,
    fix_signs,
    mapped_rows,
    positive_or,
    unit_rows,
)
from kcml_framework.support.linalg import svd
from kcml_framework.support.types import Indices, Matrix, Vector


@dataclass(frozen=True, eq=False)
class Task:
    """Everything of a fit that does not depend on C, so that many fits can share it."""

    #: The rows, in the coordinates to solve in.
    X: Matrix
    constraints: Constraints | Unlisted
    #: Class numbers of the first ``len(y)`` rows, if the constraints were mined.
    y: Indices | None
    scaling: Scaling
    #: The mean row, in the user's units.
    mean: Vector
    #: If X is in the span of its rows, the orthonormal directions along which its columns lie.
    basis: Matrix | None = None
    #: The multiple of the identity that M is outside the basis, and the penalty paid there.
    outside: float = 0.0
    outside_penalty: float = 0.0
    backend: Backend = field(default_factory=backend_for)
    #: What is known about the rows of X; by default, the constraints.
    supervision: Supervision = None  # type: ignore[assignment]
    #: All the rows in the user's units, and what is known about them, to judge the result by.
    given: tuple[Matrix, Supervision] | None = None
    #: Whether the metric is to have a threshold for pairs, where the constraints allow one.
    decides: bool = True
    #: The user's numbers of the rows that were left out of X, because their labels are in doubt.
    doubtful: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        if self.supervision is None:
            vars(self)["supervision"] = Given(self.constraints.fixed, len(self.X))

    def labels(self, learner: object) -> Indices:
        """Return the class numbers, for a learner that cannot do without them."""
        if self.y is None:
            raise ValueError(
                f"{type(learner).__name__} learns from class labels, not from pairs or triplets. "
                f"Use `fit(X, y)`, or a method such as {advised('pairs')}."
            )
        return self.y

    def without(self, rows: Indices, doubtful: Indices) -> "Task":
        """Leave rows out of a task that is not mined yet. The user numbers them ``doubtful``."""
        if not len(rows):
            return self
        kept = np.delete(np.arange(len(self.X)), rows)
        supervision = self.supervision.among(kept)
        X = self.backend.derived(lambda rows: rows[kept], self.X)
        return replace(self, X=X, supervision=supervision, doubtful=doubtful)

    def with_constraints(self, constraints: Constraints | Unlisted, y: Indices | None) -> "Task":
        """Give the task its constraints, and rescale X by the global factor that they set."""
        factor = global_factor(self.X, constraints.fixed) if self.scaling.kind else 1.0
        if factor != 1:
            self.backend.derived(lambda rows: rows.__imul__(factor), self.X)
        scaling = replace(self.scaling, factors=self.scaling.factors * factor)
        return replace(self, constraints=constraints, y=y, scaling=scaling)

    def rate(self, point: Point) -> Rating:
        """Rate how well an M serves the supervision."""
        return self.supervision.rate(point.map(self.X), self.backend)

    def mapped(self, point: Point, n_components: int | None, normalize: bool) -> Matrix:
        """Return the rows as the metric of this M would map them, up to a rotation and a shift."""
        kept = point if n_components is None else point.truncated(self.X, n_components)
        rows = kept.map(self.X)
        return unit_rows(centred(rows)) if normalize else rows

    def in_span(self, multiple: float, penalty: float, space: type[Space] = FullSpace) -> "Task":
        """Return the task in the span of its rows, if that kind of space can solve there.

        Outside the span M is this ``multiple`` of the identity, at ``penalty`` for each dimension.
        """
        basis = None if self.basis is not None else space.span_basis(self.X)
        if basis is None:
            return self
        X = Span(basis).coordinates(self.X)
        penalty = penalty * (self.X.shape[1] - len(basis))
        return replace(self, X=X, basis=basis, outside=multiple, outside_penalty=penalty)

    def expand(self, rows: Matrix) -> Matrix:
        """Bring rows from these coordinates to those of the scaled features."""
        return rows if self.basis is None else rows @ self.basis

    def reported(self, point: Point) -> Point:
        """Return the point whose ``matrix`` is over the scaled features, unless they are wide."""
        if self.basis is None or self.wide:
            return point
        return replace(point, span=Span(self.basis, self.outside))

    @property
    def wide(self) -> bool:
        """Whether the user's data has more features than rows."""
        return len(self.mean) > len(self.X)

    @property
    def _inverse_factors(self) -> Vector:
        factors = self.scaling.factors
        return 1 / positive_or(factors, np.inf)

    def point(self, metric: Metric) -> Point:
        """Bring a metric in the user's units into these coordinates."""
        inverse = self._inverse_factors
        if self.basis is None and not len(metric.components):
            weights = metric.scaled_diagonal() * (metric.scaling * inverse) ** 2
            return Point(DiagonalSpace(len(inverse)), weights)
        if self.basis is None:
            return Point.of_factor(metric.linear_map() * inverse)
        return Point.of_factor(metric.transform(self.basis * inverse, normalize=False).T)

    def metric(
        self,
        M: Matrix | Point,
        n_components: int | None = None,
        rule: DecisionRule = "distance",
        *,
        normalize: bool = False,
    ) -> Metric:
        """Project and truncate M, set a threshold, and return to the user's units."""
        point = point_of(M)
        factors = self.scaling.factors
        if not point.space.quadratic:
            fields = point.space.metric_fields()
            fields["centre"] = self.scaling.centre + fields["centre"] * self._inverse_factors
            # The space keeps the rows that it maps, so a copy maps them.
            return self._with_decision(
                Metric(point.values * factors, factors, **fields),
                rule,
                lambda: copy.deepcopy(point).map(self.X),
            )
        if n_components is not None:
            point = point.truncated(self.X, n_components)
        rows, weights = point.space.split(point.values)
        metric = Metric(rows, factors, self.mean, normalize=normalize)
        if weights is not None:
            metric = replace(metric, outside=weights * (factors > 0), span=rows)
        else:
            metric = self._with_rows(metric, rows, n_components)
        negative = None
        if rule == "raw":
            negative = dense(point.space.factors(point.values)[1])
            negative = negative[negative.any(axis=1)]
            metric = replace(metric, negative=self.expand(negative) * factors)
        mapped = partial(self.mapped, point, None, normalize)
        return self._with_decision(metric, rule, mapped, negative)

    def _with_decision(
        self,
        metric: Metric,
        rule: DecisionRule,
        mapped: Callable[[], Matrix],
        negative: Matrix | None = None,
    ) -> Metric:
        """Set a threshold. Projection and truncation move the distances from the solver's bias."""
        pairs = self.constraints
        if not (self.decides and isinstance(pairs, Doublets) and np.ptp(pairs.signs)):
            return metric

        def lengths(part: str) -> Vector:
            rows = mapped() if part == "learned" else self.X
            if part == "negative":
                assert negative is not None
                rows = np.pad(mapped_rows(self.X, negative), ((0, 0), (0, 1)))
            return np.sqrt(squared_distances(rows, pairs.indices))

        decision = fit_decision(rule, pair_statistics(rule, lengths), pairs.similar, pairs.weights)
        return replace(metric, decision=decision)

    def _with_rows(self, metric: Metric, rows: Matrix, n_components: int | None) -> Metric:
        factors = self.scaling.factors
        # A prior keeps its weight on a constant feature, which must not use up a component.
        rows = rows * (factors > 0) if self.basis is None else rows
        if self.outside and n_components is None:
            _, lengths, directions = svd(rows)
            span = fix_signs(self.expand(directions))
            components = lengths[:, None] * span * factors
            return replace(metric, components=components, outside=self.outside, span=span)
        rows = ordered(rows)
        # A direction in which the rows never vary has no weight, but keeps its place in the output.
        lacking = 0 if self.wide or len(rows) < self.X.shape[1] else len(factors) - len(rows)
        lacking = lacking if n_components is None else n_components - len(rows)
        rows = np.pad(fix_signs(self.expand(rows)), ((0, lacking), (0, 0)))
        return replace(metric, components=rows * factors)
