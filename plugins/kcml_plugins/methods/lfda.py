"""Local Fisher discriminant analysis."""

from dataclasses import KW_ONLY, replace
from typing import Annotated

import numpy as np

from kcml_framework.extend import (
    Matrix,
    Point,
    Solution,
    Task,
    Vector,
    parameters,
    squared_distances,
    tolerances,
)
from kcml_framework.metric.metric import Metric
from kcml_framework.model.space import FullSpace
from kcml_framework.support.arrays import (
    blocks,
    fix_signs,
    mean_row,
    members_of,
    positive_or,
    squared_lengths,
    varying_columns,
)
from kcml_framework.support.checks import Count, one_of
from kcml_framework.support.linalg import eigh
from kcml_framework.support.threads import parallel_map
from kcml_plugins.methods._scatter import Shrunk, ShrunkMethod

# A block of affinities stays in the second-level cache.
_BLOCK_ENTRIES = 2**17
# The least share of a direction's variance that is taken to lie within the classes, so that one
# which parts them perfectly gets a large weight and a finite one.
_LEAST_WITHIN = 1e-9


@parameters
class LFDA(ShrunkMethod):
    """Fisher's discriminant, in which only near classmates are drawn together.

    So a class may have several clusters, and there may be more directions than classes. Two
    classmates have the affinity ``exp(-distance² / (σ σ'))``, where σ is a row's distance to its
    ``n_neighbors``-th nearest classmate. The directions v solve ``S_b v = λ S_w v``, for the
    scatters between and within the classes under those affinities.

    Parameters
    ----------
    shrinkage : "auto" or float from 0 to 1
        The share of S_w that is replaced by the multiple of the identity with the same trace.
        ``"auto"`` takes whichever of 0, 0.1, 0.3, 0.6 and 0.9 serves the labels best or, under
        ``scale=None``, the published 0.
    n_neighbors : int
        The neighbour that sets each row's σ; in a smaller class, the farthest.
    embedding : {"weighted", "orthonormalized", "plain"}
        The rows of the map are ``√λ v``, the directions made orthonormal in turn, or v itself.
    n_components : int, optional
        How many directions to keep, from the largest λ.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The whole linear map L, from the largest λ: ``transform(X)`` is ``X @ L.T``, before any
        normalising.

    References
    ----------
    Sugiyama, "Dimensionality Reduction of Multimodal Labeled Data by Local Fisher Discriminant
    Analysis", 2007.
    """

    _: KW_ONLY
    n_neighbors: Count = 7
    embedding: Annotated[str, one_of("weighted", "orthonormalized", "plain")] = "weighted"

    def takes(self) -> tuple[str, ...]:
        return ("classes",)

    def factor(self, task: Task) -> Matrix:
        if self.scale is None and self.shrinkage == "auto":
            self.shrinkage_ = 0.0
            return self.shrunk(task)[1](0.0)[0]
        return super().factor(task)

    def _always_in_span(self) -> bool:
        return True

    def shrunk(self, task: Task) -> tuple[float, Shrunk]:
        FullSpace(task.X.shape[1]).require_memory("LFDA")
        within, between = self._scatters(task)
        varying = varying_columns(task.X)
        level = np.trace(within) / max(varying.sum(), 1) * np.diag(varying)

        def solved(share: float) -> tuple[Matrix, float]:
            values, rows = _directions(between, (1 - share) * within + share * level)
            values = values[: self.n_components]
            rows = rows[: self.n_components]
            if self.embedding == "orthonormalized":
                rows = np.linalg.qr(rows.T)[0].T * rows.any(axis=1, keepdims=True)
            return rows * np.sqrt(values[:, None]) if self.embedding == "weighted" else rows, 0.0

        return 0.0, solved

    def make_metric(self, task: Task, point: Point, solution: Solution) -> Metric:
        metric = super().make_metric(task, point, solution)
        if point is not solution.point:
            return metric
        # The same distances, with the directions in the order of λ.
        rows = task.expand(point.values)
        rows = np.pad(fix_signs(rows), ((0, len(metric.components) - len(rows)), (0, 0)))
        return replace(metric, components=rows * task.scaling.factors)

    def _scatters(self, task: Task) -> tuple[Matrix, Matrix]:
        y = task.labels(self)
        X = task.X[: len(y)]
        sizes = np.bincount(y)
        near = task.backend.class_neighbors(X, y, min(self.n_neighbors, sizes.max() - 1), 0)[0]
        rows = np.arange(len(y))
        last = np.minimum(sizes[y] - 1, near.shape[1]) - 1
        partners = np.where(last >= 0, near[rows, last], rows)
        reaches = np.sqrt(squared_distances(X, np.column_stack([rows, partners])))
        mean = mean_row(X)
        within, between = np.zeros((2, X.shape[1], X.shape[1]))
        for members in members_of(y):
            middle = mean_row(X[members])
            count = len(members)
            own = X[members] - middle
            offset = middle - mean
            local = _local_scatter(own, reaches[members])
            within += local / count
            between += count * np.outer(offset, offset)
            between += (1 - count / len(y)) * (own.T @ own - local / count)
        return within, between


def _local_scatter(X: Matrix, reaches: Vector) -> Matrix:
    """Return ``Σ affinity z zᵀ`` over the unordered pairs of these rows."""
    # A row with σ = 0 has an affinity only with its copies, which add nothing.
    X = X[reaches > 0]
    inverses = 1 / reaches[reaches > 0]
    norms = squared_lengths(X)

    def share(block: slice) -> Matrix:
        exponents = np.minimum(2 * X[block] @ X.T - norms - norms[block, None], 0.0)
        affinities = np.exp(exponents * inverses * inverses[block, None])
        return X[block].T @ (affinities.sum(axis=1)[:, None] * X[block] - affinities @ X)

    parts = parallel_map(share, blocks(len(X), _BLOCK_ENTRIES // max(len(X), 1)))
    return sum(parts, np.zeros((X.shape[1],) * 2))


def _directions(between: Matrix, within: Matrix) -> tuple[Vector, Matrix]:
    """Return each λ, largest first, and rows v with ``v @ within @ v = 1``; zeros fill them up."""
    total = between + within
    sizes = np.sqrt(positive_or(np.diag(total), np.inf))
    values, vectors = eigh(total / sizes / sizes[:, None])
    varying = values > tolerances.ZERO_EIGENVALUE
    whiten = vectors[:, varying] / np.sqrt(values[varying]) / sizes[:, None]
    shares, rotation = eigh(whiten.T @ within @ whiten)
    shares, lacking = shares.clip(_LEAST_WITHIN, 1.0), len(total) - len(shares)
    rows = (whiten @ rotation / np.sqrt(shares)).T
    return np.pad(1 / shares - 1, (0, lacking)), np.pad(rows, ((0, lacking), (0, 0)))
