"""Scaled rows with their constraints, and the way back from a solution to a metric."""

from dataclasses import dataclass, replace

import numpy as np

from kcml_framework.learning.decision import Rule, fit_decision
from kcml_framework.learning.metric import Metric, fix_signs, ordered_factor, relative_change
from kcml_framework.learning.scaling import Scaling
from kcml_framework.model.constraints import Constraints, Doublets, LazyConstraints
from kcml_framework.model.geometry import squared_distances
from kcml_framework.support.arrays import Indices, Matrix, Vector
from kcml_framework.support.memory import require_memory

# Singular values of the rows below this fraction of the largest are rounding.
_RANK_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class Task:
    """Everything of a fit that does not depend on C, so that many fits can share it."""

    #: The rows, in the coordinates to solve in.
    X: Matrix
    constraints: Constraints | LazyConstraints
    #: Class numbers of the first ``len(y)`` rows, if the constraints were mined.
    y: Indices | None
    scaling: Scaling
    #: The mean row, in the user's units.
    mean: Vector
    #: For wide data, the orthonormal rows along which the columns of X lie.
    basis: Matrix | None = None
    #: The multiple of the identity that M is outside the basis, and the penalty paid there.
    outside: float = 0.0
    outside_penalty: float = 0.0

    def labels(self, learner: object) -> Indices:
        """Return the class numbers, for a learner that cannot do without them."""
        if self.y is None:
            raise ValueError(
                f"{type(learner).__name__} learns from class labels, not from pairs or triplets. "
                "Use fit(X, y), or a method such as DoubletSVM."
            )
        return self.y

    def in_span(self, multiple: float, penalty: float) -> "Task":
        """Return the task in the span of its rows; each dimension left out costs ``penalty``."""
        require_memory(
            32 * self.X.size,
            f"Finding the span of {len(self.X):,} rows of {self.X.shape[1]:,} features",
            "Use fewer dimensions, for example with PCA.",
        )
        _, sizes, directions = np.linalg.svd(self.X - self.X[0], full_matrices=False)
        basis = fix_signs(directions[: max(int((sizes > _RANK_TOLERANCE * sizes[0]).sum()), 1)])
        # Equal rows must stay exactly equal, which a matrix product does not promise.
        _, first, copies = np.unique(
            np.ascontiguousarray(self.X).view(f"V{self.X[0].nbytes}").ravel(),
            return_index=True,
            return_inverse=True,
        )
        return replace(
            self,
            X=(self.X[first] @ basis.T)[copies],
            basis=basis,
            outside=multiple,
            outside_penalty=penalty * (self.X.shape[1] - len(basis)),
        )

    def metric(self, M: Matrix, n_components: int | None = None, rule: Rule = "distance") -> Metric:
        """Project and truncate M, set a threshold, and return to the user's units."""
        if self.basis is None:
            # A prior keeps its weight on a constant feature, which must not use up a component.
            varying = self.scaling.factors > 0
            M = M * np.outer(varying, varying)
        factor, directions = ordered_factor(M)
        factor = factor[:n_components]
        rows, span, outside = factor, None, 0.0
        if self.basis is not None:
            rows = factor @ self.basis
            if n_components is None and self.outside:
                span, outside = fix_signs(directions @ self.basis), self.outside
            elif n_components is not None:
                rows = np.pad(rows, ((0, n_components - len(rows)), (0, 0)))
        rows = fix_signs(rows)
        if span is not None:
            rows = np.linalg.norm(rows, axis=1, keepdims=True) * span
        factors = self.scaling.factors
        metric = Metric(rows * factors, factors, self.mean, outside, span)
        pairs = self.constraints
        if not isinstance(pairs, Doublets) or pairs.similar.all() or not pairs.similar.any():
            return metric
        # Projection and truncation move the distances, so the solver's bias no longer fits.
        statistics = np.sqrt(squared_distances(self.X @ factor.T, pairs.indices))
        if rule == "change":
            original = np.sqrt(squared_distances(self.X, pairs.indices))
            statistics = relative_change(statistics, original)
        return replace(
            metric, decision=fit_decision(rule, statistics, pairs.similar, pairs.weights)
        )
