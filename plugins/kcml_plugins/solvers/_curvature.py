"""Models of the objective's curvature, from which L-BFGS gets its preconditioner.

S and K are as ``_preconditioners`` defines them. Each space gets the model that it can afford:
matrices in the full space, their diagonals for weights, and at a low rank the diagonal of S.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from kcml_framework.extend import Problem, eigenvalues_of, namespace
from kcml_framework.model.moving import moved
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.support.array_api import (
    from_tensor,
    identity_like,
    inner,
    is_tensor,
    like,
    norm,
)
from kcml_framework.support.arrays import blocks, pair_differences, positive_or, varying_columns
from kcml_framework.support.linalg import eigh, positive_part, psd_factor, svd, symmetric_part
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Matrix, Vector
from kcml_plugins.solvers._preconditioners import (
    FLAT,
    FactorPreconditioner,
    Preconditioner,
    ScaledPreconditioner,
    TwoSidedPreconditioner,
    whitening,
)
from kcml_plugins.solvers._smooth_penalty import SmoothPenalty
from kcml_plugins.spaces.cosine import CosineSpace

# Finite differences of the penalty use this step, relative to M.
FINITE_STEP = 1e-3
# A penalty that allows a singular M is measured over this share of the mean eigenvalue instead.
_SECANT_STEP = 0.3
# Fourth moments are summed over this many pairs at a time. Along two directions in which no pair
# differs at once, they are taken to be this share of a Gaussian's.
_BLOCK_PAIRS = 4096
_LEAST_KURTOSIS = 0.1


def curvature_of(
    problem: Problem, operator: ConstraintOperator, penalty: SmoothPenalty
) -> "CurvatureModel":
    """Return the model that the problem's space can afford."""
    kind: type[CurvatureModel] = (
        WeightCurvature if len(problem.space.shape) == 1 else MatrixCurvature
    )
    if hasattr(problem.space, "scatters"):
        kind = CosineCurvature
    elif problem.nonconvex and problem.constrained:
        kind = ScalarCurvature
    elif not problem.space.linear:
        kind = LowRankCurvature
    return kind(problem, operator, penalty)


class CurvatureModel(ABC):
    """An estimate of the Hessian about one point. :meth:`measure` makes it anew."""

    def __init__(
        self, problem: Problem, operator: ConstraintOperator, penalty: SmoothPenalty
    ) -> None:
        self._problem = problem
        self._space = problem.space
        self._operator = operator
        self._geometry = operator.geometry
        self._penalty = penalty

    @property
    def needs_measuring(self) -> bool:
        """Whether :meth:`measure` has anything to measure."""
        return True

    @abstractmethod
    def measure(self, M: Matrix, weights: Vector, softness: float) -> None:
        """Estimate S from the pairs' weights, smooth the penalty to suit it, and find K."""

    @abstractmethod
    def preconditioner(self, M: Matrix, gradient: Matrix) -> Preconditioner:
        """Return coordinates about M in which the Hessian is near the identity."""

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

    def initial_shapes(self) -> list[Matrix]:
        """Return candidates for the initial M. The solver chooses one, and its scale."""
        return [moved(self._space.identity(), self._operator.send)]

    def into_cone(self, M: Matrix) -> Matrix:
        """Return a PSD matrix near M that has the same rows of zeros."""
        return self._space.projected(M)

    def _set_smoothing(self, diagonal: Vector, weights: Vector, softness: float) -> None:
        """Make a kink as stiff as the loss is along the features to which M gives most weight.

        By a plain mean, the column in the largest unit would hold all the others still.
        """
        shares = abs(weights) + (not weights.any())
        self._penalty.step = softness / (float(diagonal @ shares / shares.sum()) ** 2 or 1.0)


class _LinearCurvature(CurvatureModel):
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
        return back(change), -inner(slope, change) - inner(change, change) / 2

    def linear_gain(self, M: Matrix, gradient: Matrix) -> float:
        point, slope, _ = self._whitened(self._S, M, gradient)
        if not self._problem.constrained:
            return norm(slope) * norm(point)
        downhill = positive_part(-symmetric_part(slope))
        return norm(downhill) * norm(point) + abs(inner(slope, point))

    def _spreads(self) -> Matrix:
        """Return S, were all pairs to weigh 1."""
        ones = moved(np.ones(self._operator.n_pairs), self._operator.send)
        return self._operator.space.pull_back(self._geometry, ones, None)


class MatrixCurvature(_LinearCurvature):
    """S and K as d × d matrices."""

    def measure(self, M: Matrix, weights: Vector, softness: float) -> None:
        self._S = self._geometry.scatter(weights)
        self._weights = weights
        identity = identity_like(M)
        if quadratic := self._problem.quadratic:
            self._K = identity * float(np.sqrt(quadratic.curvature))
            return
        # The Hessian applied to the identity is K².
        sizes = np.abs(eigenvalues_of(M))
        nudge = FINITE_STEP * float(max(sizes.min(), 1e-12 * sizes.max())) or FINITE_STEP**2
        if self._problem.constrained and np.isfinite(self._problem.penalty(np.zeros(M.shape))):
            # Such a penalty lets eigenvalues vanish, and its curvature at a tiny one misleads.
            nudge = max(nudge, _SECANT_STEP * float(sizes.mean()))
        smooth = self._penalty.smooth_change(M, nudge * identity).diagonal() / nudge
        diagonal = self._S.diagonal() + smooth.clip(min=0.0) ** 0.5
        self._set_smoothing(diagonal, M.diagonal(), softness)
        square = self._penalty.gradient_change(M, nudge * identity) / nudge
        _, roots, directions = svd(psd_factor(square))
        self._K = directions.T * roots @ directions

    def preconditioner(self, M: Matrix, gradient: Matrix) -> Preconditioner:
        if self._problem.constrained:
            return FactorPreconditioner(M, self._K, self._S, gradient)
        basis, curvatures = self._diagonalised() if self._K.any() else self._fourth_moments()
        return TwoSidedPreconditioner(M, basis, basis, curvatures)

    def _diagonalised(self) -> tuple[Matrix, Matrix]:
        """Return the basis in which both K and S are diagonal, and each entry's curvature there."""
        whiten, _ = whitening(self._K + self._S)
        shares, rotation = eigh(whiten.T @ self._K @ whiten)
        shares = shares.clip(0.0, 1.0)[:, None]
        return whiten @ rotation, shares * shares.T + (1 - shares) * (1 - shares.T)

    def _fourth_moments(self) -> tuple[Matrix, Matrix]:
        """Return a whitening basis, and the loss's true curvature along each entry of M there.

        ``S D S`` holds for Gaussian differences. Along a rare category the curvature is far higher,
        and with no regularizer nothing hides that. The axes of kurtosis bring such directions out.
        """
        whiten = whitening(self._S)[0]
        weights = self._weights
        lengths = self._geometry.distances(whiten @ whiten.T)
        basis = whiten @ eigh(whiten.T @ self._geometry.scatter(weights * lengths) @ whiten)[1]

        def share(block: slice) -> Matrix:
            differences = pair_differences(self._rows, self._operator.pairs[block])
            squares = (differences @ basis) ** 2 * weights[block, None] ** 0.5
            return squares.T @ squares

        mapping = map if is_tensor(weights) else parallel_map
        moments = sum(mapping(share, blocks(len(weights), _BLOCK_PAIRS)), 0 * self._S)
        kurtosis = moments * weights.sum() / (1 + identity_like(moments))
        return basis, kurtosis.clip(min=_LEAST_KURTOSIS)

    @cached_property
    def _rows(self) -> Matrix:
        return (
            self._problem.backend.rows(self._problem.X) if self._operator.send else self._problem.X
        )

    def initial_shapes(self) -> list[Matrix]:
        whiten, _ = whitening(self._spreads())
        return [identity_like(whiten), whiten @ whiten.T]

    def into_cone(self, M: Matrix) -> Matrix:
        return M - min(eigenvalues_of(M)[0], 0.0) * np.diag(M.any(axis=0))

    def _whitened(
        self, by: Matrix, M: Matrix, gradient: Matrix
    ) -> tuple[Matrix, Matrix, Callable[[Matrix], Matrix]]:
        whiten, inverse = whitening(by)
        return (
            inverse @ M @ inverse.T,
            whiten.T @ gradient @ whiten,
            lambda change: symmetric_part(whiten @ change @ whiten.T),
        )


class WeightCurvature(_LinearCurvature):
    """S and K as one number for each weight."""

    def measure(self, M: Vector, weights: Vector, softness: float) -> None:
        self._S = self._operator.space.pull_back(self._geometry, weights, M)
        self._set_smoothing(self._S, M, softness)
        nudges = _positive(FINITE_STEP * abs(M))
        self._K = (self._penalty.gradient_change(M, nudges) / nudges).clip(min=0.0) ** 0.5

    def preconditioner(self, M: Vector, gradient: Vector) -> Preconditioner:
        sizes = _positive(self._K + self._S)
        if not self._problem.constrained:
            return ScaledPreconditioner(M, False, 1 / sizes)
        curvatures = 4 * M * sizes + 2 * abs(gradient) / sizes
        squares = sizes * (curvatures + (1e-12 * curvatures.max() or 1.0))
        return ScaledPreconditioner(M.clip(min=0.0) ** 0.5, True, squares**-0.5)

    def initial_shapes(self) -> list[Vector]:
        spreads = self._spreads()
        return [namespace(spreads).ones_like(spreads), 1 / _positive(spreads)]

    def _whitened(
        self, by: Vector, M: Vector, gradient: Vector
    ) -> tuple[Vector, Vector, Callable[[Vector], Vector]]:
        sizes = _positive(by)
        return M * sizes, gradient / sizes, lambda change: change / sizes


class LowRankCurvature(CurvatureModel):
    """Each feature in the unit of its own spread. To whiten as well saves few steps."""

    def measure(self, M: Matrix, weights: Vector, softness: float) -> None:
        self._units = (
            like(self._freedom, M) / _positive(self._geometry.diagonal_scatter(weights)) ** 0.5
        )

    def preconditioner(self, M: Matrix, gradient: Matrix) -> Preconditioner:
        return ScaledPreconditioner.cautious(M, False, gradient, self._units)

    @cached_property
    def _freedom(self) -> Vector:
        """Next to nothing for a constant feature, in which a row could grow at no loss."""
        return np.where(varying_columns(self._problem.X), 1.0, FLAT**2)


class ScalarCurvature(CurvatureModel):
    """No whitening, for a loss that is not convex.

    Whitening lengthens the steps along directions in which few pairs differ, and so reaches distant
    minima that overfit. Unwhitened steps stay near the start.
    """

    @property
    def needs_measuring(self) -> bool:
        return bool(self._penalty.kinked)

    def measure(self, M: Matrix, weights: Vector, softness: float) -> None:
        diagonal = self._geometry.diagonal_scatter(weights)
        self._set_smoothing(diagonal, diagonal**0, softness)

    def preconditioner(self, M: Matrix, gradient: Matrix) -> Preconditioner:
        space = self._space
        root = positive_part(M) ** 0.5 if M.ndim == 1 else space.factor(M)
        return ScaledPreconditioner.cautious(root, space.linear, gradient)


class CosineCurvature(ScalarCurvature):
    """The penalty holds L near its start, so steps may be whitened in spite of the cosines."""

    _space: CosineSpace

    def measure(self, M: Matrix, weights: Vector, softness: float) -> None:
        """Measure nothing: every penalty on a factor has a gradient."""

    def preconditioner(self, M: Matrix, gradient: Matrix) -> Preconditioner:
        L = from_tensor(M)
        A, B = self._space.scatters(self._problem.X, L)
        change = self._penalty.gradient_change(M, FINITE_STEP * M)
        stiffness = inner(change, M) / inner(M, M) / FINITE_STEP
        sides = [like(self._loss_trace(L) * A, M), like(B, M)]
        (left, outputs), (right, inputs) = (map if is_tensor(M) else parallel_map)(eigh, sides)
        # The Hessian is about D ↦ A D B + stiffness D, and its products are in float32 anyway.
        xp = namespace(M)
        curvatures = (left[:, None] * right).clip(min=0.0) + max(stiffness, FLAT)
        return TwoSidedPreconditioner(
            M,
            xp.asarray(outputs, dtype=xp.float32),
            xp.asarray(inputs, dtype=xp.float32),
            curvatures,
        )

    def _loss_trace(self, M: Matrix) -> float:
        """Estimate the trace of the summed loss's Hessian in the cosines."""
        problem = self._problem
        if not problem.loss.takes_cosines:
            # That of a softmax is near 1 for each list, while no candidate dominates it.
            return float(problem.costs.sum()) / self._space.temperature**2
        scores = problem.operator.scores(M)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(scores))
        change = problem.multipliers(scores) - problem.multipliers(scores + FINITE_STEP * signs)
        return abs(float(signs @ change)) / FINITE_STEP


def _positive(sizes: Vector) -> Vector:
    """Replace each zero by the largest size, so that a feature that never differs stays put."""
    return positive_or(sizes, max(sizes.max(), 0.0) or 1.0)
