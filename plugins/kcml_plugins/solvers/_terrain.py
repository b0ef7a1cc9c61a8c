"""What a round of L-BFGS needs to know of the curvature, in the form that M's space can afford.

S and K are as ``_charts`` defines them: matrices in the full space, their diagonals in the diagonal
one, and at a low rank a sketch of S with one number for K.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from kcml_framework.extend import (
    CosineSpace,
    Mask,
    Matrix,
    Problem,
    Vector,
    eigh,
    positive_part,
    psd_factor,
    svd,
    symmetric_part,
)
from kcml_plugins.solvers._charts import (
    FLAT,
    Chart,
    FactorChart,
    LowRankChart,
    PartialWhitening,
    PlainChart,
    ProductChart,
    RootChart,
    SymmetricChart,
    WeightChart,
    whitening,
)
from kcml_plugins.solvers._smoothing import SmoothPenalty

# Finite differences of the penalty use this step, relative to M.
_NUDGE = 1e-3
# The sketch of S has as many rows as the factor, and at least this many.
_SKETCH_ROWS = 64


class Terrain(ABC):
    """The curvature about one point. :meth:`survey` measures it anew."""

    def __init__(self, problem: Problem, penalty: SmoothPenalty) -> None:
        self._problem, self._penalty = problem, penalty
        self._geometry = problem.operator.geometry

    @property
    def surveys(self) -> bool:
        """Whether :meth:`survey` has anything to measure."""
        return True

    @abstractmethod
    def survey(self, M: Matrix, weights: Vector, softness: float) -> None:
        """Measure S from the pairs' weights, round the penalty's kinks to suit it, and find K."""

    @abstractmethod
    def chart(self, M: Matrix, gradient: Matrix) -> Chart:
        """Return coordinates about M."""

    def projected_step(self, M: Matrix, gradient: Matrix) -> tuple[Matrix, float] | None:
        """Return the change of a Newton-like step projected on the cone, and its predicted gain.

        Unlike a step on the factor, it can raise the rank; it is zero only at the optimum.
        """
        return None

    def linear_gain(self, M: Matrix, gradient: Matrix) -> float:
        """Return what a move as long as M would gain, were the objective linear; 0 if not convex.

        By convexity no such move gains more. Lengths are those of the pairs' whitened coordinates.
        """
        return 0.0

    def shapes(self) -> list[Matrix]:
        """Return the M of which a multiple makes a good start."""
        return [self._problem.space.identity()]

    def into_cone(self, M: Matrix) -> Matrix:
        """Return a PSD matrix near M that has the same rows of zeros."""
        return self._problem.space.projected(M)

    def _round_kinks(self, diagonal: Vector, softness: float) -> None:
        self._penalty.step = softness / (float(np.mean(diagonal)) ** 2 or 1.0)


class _Convex(Terrain):
    """A space in which M is linear, so that a step can be taken in M itself."""

    _S: Matrix
    _K: Matrix

    @abstractmethod
    def _whitened(
        self, by: Matrix, M: Matrix, gradient: Matrix
    ) -> tuple[Matrix, Matrix, Callable[[Matrix], Matrix]]:
        """Return M and the gradient in coordinates that whiten ``by``, and the way back."""

    def projected_step(self, M: Matrix, gradient: Matrix) -> tuple[Matrix, float] | None:
        if not self._problem.constrained:
            return None
        point, slope, back = self._whitened(self._K + self._S, M, gradient)
        change = positive_part(symmetric_part(point - slope)) - point
        return back(change), float(-np.vdot(slope, change) - np.vdot(change, change) / 2)

    def linear_gain(self, M: Matrix, gradient: Matrix) -> float:
        point, slope, _ = self._whitened(self._S, M, gradient)
        if not self._problem.constrained:
            return float(np.linalg.norm(slope) * np.linalg.norm(point))
        downhill = positive_part(-symmetric_part(slope))
        return float(np.linalg.norm(downhill) * np.linalg.norm(point) + abs(np.vdot(slope, point)))


class _Full(_Convex):
    def survey(self, M: Matrix, weights: Vector, softness: float) -> None:
        self._S, identity = self._geometry.scatter(weights), np.eye(len(M))
        if quadratic := self._problem.quadratic:
            self._K = identity * float(np.sqrt(quadratic.curvature))
            return
        # The Hessian applied to the identity is K².
        sizes = np.abs(np.linalg.eigvalsh(M))
        nudge = _NUDGE * max(sizes.min(), 1e-12 * sizes.max()) or _NUDGE**2
        smooth = np.diag(self._penalty.smooth_change(M, nudge * identity)) / nudge
        self._round_kinks(np.diag(self._S) + np.sqrt(np.maximum(smooth, 0.0)), softness)
        square = self._penalty.gradient_change(M, nudge * identity) / nudge
        _, roots, directions = svd(psd_factor(square))
        self._K = directions.T * roots @ directions

    def chart(self, M: Matrix, gradient: Matrix) -> Chart:
        if self._problem.constrained:
            return FactorChart(M, self._K, self._S, gradient)
        return SymmetricChart(M, self._K, self._S)

    def shapes(self) -> list[Matrix]:
        whiten, _ = whitening(self._geometry.scatter(np.ones(self._problem.operator.n_pairs)))
        return [np.eye(len(whiten)), whiten @ whiten.T]

    def into_cone(self, M: Matrix) -> Matrix:
        return np.asarray(M - min(np.linalg.eigvalsh(M)[0], 0.0) * np.diag(M.any(axis=0)))

    def _whitened(
        self, by: Matrix, M: Matrix, gradient: Matrix
    ) -> tuple[Matrix, Matrix, Callable[[Matrix], Matrix]]:
        whiten, inverse = whitening(by)
        return (
            inverse @ M @ inverse.T,
            whiten.T @ gradient @ whiten,
            lambda change: symmetric_part(whiten @ change @ whiten.T),
        )


class _Diagonal(_Convex):
    def survey(self, M: Vector, weights: Vector, softness: float) -> None:
        self._S = self._problem.space.pull_back(self._geometry, weights, M)
        self._round_kinks(self._S, softness)
        nudges = _NUDGE * _positive(np.abs(M))
        self._K = np.sqrt(np.maximum(self._penalty.gradient_change(M, nudges) / nudges, 0.0))

    def chart(self, M: Vector, gradient: Vector) -> Chart:
        sizes = _positive(self._K + self._S)
        return RootChart(M, sizes, gradient) if self._problem.constrained else WeightChart(M, sizes)

    def shapes(self) -> list[Vector]:
        ones = np.ones(self._problem.operator.n_pairs)
        spreads = self._problem.space.pull_back(self._geometry, ones, None)
        return [np.ones(len(spreads)), 1 / _positive(spreads)]

    def _whitened(
        self, by: Vector, M: Vector, gradient: Vector
    ) -> tuple[Vector, Vector, Callable[[Vector], Vector]]:
        sizes = _positive(by)
        return M * sizes, gradient / sizes, lambda change: change / sizes


class _LowRank(Terrain):
    _whiten: PartialWhitening | None = None

    def survey(self, M: Matrix, weights: Vector, softness: float) -> None:
        K, (rank, size) = self._penalty_root(M), M.shape
        sizes = np.sqrt(_positive(self._geometry.diagonal_scatter(weights) + K))
        # Nyström's approximation. Probing along the last round's directions sharpens them.
        if self._whiten is None:
            count = min(max(rank, _SKETCH_ROWS), size)
            probes = np.linalg.qr(np.random.default_rng(0).normal(size=(size, count)))[0].T
        else:
            probes = self._whiten.directions
        images = (
            self._geometry.factor_scatter(probes / sizes, weights) + K * probes / sizes
        ) / sizes
        values, vectors = eigh(symmetric_part(images @ probes.T))
        _, roots, directions = svd((vectors / np.sqrt(np.maximum(values, FLAT))).T @ images)
        roots = np.where(roots**2 > FLAT, roots, max(roots[0], 1.0))
        self._whiten = PartialWhitening(sizes, directions, roots, float(roots.min()))

    def chart(self, M: Matrix, gradient: Matrix) -> Chart:
        assert self._whiten is not None
        return LowRankChart(M, self._whiten, gradient, self._varying)

    @cached_property
    def _varying(self) -> Mask:
        return np.asarray(self._problem.X.max(axis=0) > self._problem.X.min(axis=0))

    def _penalty_root(self, L: Matrix) -> float:
        """Return K, from the penalty's second difference along M itself."""
        step, space = np.sqrt(_NUDGE), self._problem.space
        less, same, more = (
            self._problem.penalty(space.scaled(L, 1 + k * step)) for k in (-1, 0, 1)
        )
        square = (less - 2 * same + more) / step**2 / (np.sum((L @ L.T) ** 2) or 1.0)
        return float(np.sqrt(square)) if 0 < square < np.inf else 0.0


class _Local(Terrain):
    """For a rugged problem. Whitened steps would leap along directions in which few pairs
    differ, to a far minimum that fits the training rows alone; plain ones stay near the start."""

    @property
    def surveys(self) -> bool:
        return bool(self._penalty.kinked)

    def survey(self, M: Matrix, weights: Vector, softness: float) -> None:
        self._round_kinks(self._geometry.diagonal_scatter(weights), softness)

    def chart(self, M: Matrix, gradient: Matrix) -> Chart:
        space = self._problem.space
        root = np.sqrt(space.projected(M)) if M.ndim == 1 else space.factor(M)
        return PlainChart(root, space, gradient)


class _Cosine(_Local):
    """For cosines of mapped rows. The penalty holds L near its start, so steps may be whitened."""

    def chart(self, M: Matrix, gradient: Matrix) -> Chart:
        problem, space = self._problem, self._problem.space
        assert isinstance(space, CosineSpace)
        A, B = space.scatters(problem.X, M)
        stiffness = (
            np.vdot(self._penalty.gradient_change(M, _NUDGE * M), M) / np.vdot(M, M) / _NUDGE
        )
        # Until a list is decided, a softmax's curvature is the variance of its scores.
        weight = float(problem.costs.sum()) / space.temperature**2
        return ProductChart(M, weight * A, B, max(float(stiffness), FLAT))


def terrain_of(problem: Problem, penalty: SmoothPenalty) -> Terrain:
    """Return the terrain of the problem's space."""
    if isinstance(problem.space, CosineSpace):
        return _Cosine(problem, penalty)
    if problem.constrained and problem.rugged:
        return _Local(problem, penalty)
    kinds: dict[str, Callable[[Problem, SmoothPenalty], Terrain]] = {
        "full": _Full,
        "diagonal": _Diagonal,
        "basis": _Diagonal,
        "low_rank": _LowRank,
    }
    return kinds[problem.space.structure](problem, penalty)


def _positive(sizes: Vector) -> Vector:
    """Give a feature in which no pair differs the largest size, so that it stays where it is."""
    return np.where(sizes > 0, sizes, max(sizes.max(), 0.0) or 1.0)
