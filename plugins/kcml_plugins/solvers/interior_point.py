"""A primal-dual interior-point method, for few dimensions and bad conditioning.

It takes a regularizer of Frobenius and linear terms with a hinge-like loss. Each iteration solves
one Newton system in the d(d+1)/2 entries of M, by Mehrotra's predictor and corrector, with
Nesterov–Todd scaling of the PSD cone. A few dozen iterations suffice whatever the features' scales
and C. It stops when the proven gap is within ``tol``.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from kcml_framework.extend import (
    Answer,
    Matrix,
    Monitor,
    Problem,
    Solver,
    Vector,
    blocks,
    memory_shortfall,
    parallel_map,
    symmetric_part,
    thread_count,
)
from kcml_plugins.solvers import _needs

USUAL_ITERATIONS = 30
_MOST_ITERATIONS = 150
# The fraction of the way to the boundary that a step goes.
_STEP_FRACTION = 0.98
# Beyond this, the constraints' barrier would drown out that of the PSD cone.
_MOST_MEAN_COPIES = 10
_BLOCK_ENTRIES = 2**20
# Ridges tried, relative to the diagonal, when rounding spoils the Newton matrix.
_RIDGES = (1e-15, 1e-13, 1e-10, 1e-7)
# Beyond this many unknowns one factorisation takes seconds, and Ctrl-C would go unheard.
_MOST_UNKNOWNS = 5100
_MOST_WEIGHTS = 1000
# The decompositions that scale the cone cost about this many times d³.
_CONE_WORK = 60


class InteriorPoint(Solver):
    """Newton steps on all entries of M: slow in many dimensions, but indifferent to scaling."""

    structures = ("full", "diagonal")

    def refusal(self, problem: Problem) -> str | None:
        if problem.quadratic is None:
            return f"it needs Frobenius or linear terms, and got {problem.regularizer!r}"
        if not problem.quadratic.curvature and not (
            problem.constrained and problem.quadratic.linear.any()
        ):
            return "it needs a Frobenius term, or a linear one with psd='constrain'"
        unknowns = _count_unknowns(problem)
        if unknowns > _MOST_UNKNOWNS or problem.n_features > _MOST_WEIGHTS:
            return (
                f"it handles up to 100 dimensions, or {_MOST_WEIGHTS:,} for a diagonal M, and got "
                f"{problem.n_features}"
            )
        held = 8 * unknowns**2 * (5 + 2 * thread_count())
        return _needs.box(problem) or memory_shortfall(held, "its Newton matrix")

    def priority(self, problem: Problem) -> float:
        return 15.0

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        monitor = Monitor(problem, tol, max_iter)
        minimise(monitor)
        return monitor.answer()


def estimated_work(problem: Problem) -> float:
    """Estimate the floating-point operations of a whole solve."""
    unknowns = _count_unknowns(problem)
    per_constraint = unknowns**2 + 100 * unknowns + 5000
    fixed = unknowns**3 / 3 + _CONE_WORK * problem.n_features**3 + 4e7
    return USUAL_ITERATIONS * (len(problem.costs) * per_constraint + fixed)


def minimise(monitor: Monitor) -> None:
    """Follow the central path until the monitor is satisfied or rounding stops the steps."""
    path = _Path(monitor.problem)
    for _ in range(_MOST_ITERATIONS):
        try:
            with np.errstate(over="raise", divide="raise", invalid="raise"):
                path.step()
        except (np.linalg.LinAlgError, FloatingPointError):
            return
        monitor.n_iter += 1
        monitor.observe(path.held(path.M), path.bias, path.rooms[0], path.scores)
        if monitor.done:
            return


def _count_unknowns(problem: Problem) -> int:
    return problem.space.n_unknowns


class _Direction(NamedTuple):
    M: Matrix
    bias: Vector
    rooms: Matrix
    prices: Matrix
    #: The changes of M and of its dual matrix in the cone's scaled coordinates; empty if it is off.
    cone: tuple[Matrix, ...]


class _Path:
    """The iterate. ``rooms`` holds α and, if it is bounded, its distance from the upper bound;
    ``prices`` holds the multipliers of those two inequalities; S is the multiplier of ``M ⪰ 0``."""

    def __init__(self, problem: Problem) -> None:
        assert problem.quadratic is not None
        self._problem, self._operator, self._quadratic = (
            problem,
            problem.operator,
            problem.quadratic,
        )
        upper, curvature = problem.loss.box()
        self._stiffness = curvature / problem.costs
        self._sides = np.array([[1.0], [-1.0]] if np.isfinite(upper) else [[1.0]])
        # Weighting the barrier makes a constraint of weight 2 follow the same path as two copies.
        costs = problem.costs
        self._copies = costs / max(costs.min(), costs.mean() / _MOST_MEAN_COPIES)
        self._diagonal = problem.space.structure == "diagonal"
        size = problem.n_features
        self._rows, self._columns = (
            np.diag_indices(size) if self._diagonal else np.triu_indices(size)
        )
        self._counts = np.where(self._rows == self._columns, 1.0, 2.0)
        unit = float(np.abs(problem.targets).mean()) or 1.0
        dual = problem.costs * (upper / 2 if np.isfinite(upper) else unit)
        self.rooms = np.tile(dual, (len(self._sides), 1))
        self._prices = np.full(self.rooms.shape, unit)
        self.bias = np.zeros(self._operator.n_biases)
        self.M: Matrix = np.zeros((problem.n_features,) * 2)
        self._S: Matrix = np.zeros_like(self.M)
        if problem.constrained:
            spreads = self._operator.geometry.diagonal_scatter(self._operator.pair_weights(dual))
            spreads = spreads + np.abs(
                np.diag(self._whole(self._quadratic.gradient(self.held(self.M))))
            )
            spreads = np.where(spreads > 0, spreads, spreads.max() or 1.0)
            self.M, self._S = np.diag(unit * dual.sum() / len(spreads) / spreads), np.diag(spreads)
        self.scores = self._operator.scores(self.held(self.M), self.bias)

    def held(self, M: Matrix) -> Matrix:
        """Return a matrix as the problem's space holds it."""
        return np.diag(M).copy() if self._diagonal else M

    def _whole(self, M: Matrix) -> Matrix:
        return np.diag(M) if self._diagonal else M

    def step(self) -> None:
        """Take one predictor–corrector step."""
        self._scale_cone()
        self._weights = 1 / (self._stiffness + (self._prices / self.rooms).sum(axis=0))
        self._factorise()
        cone_products = np.diag(self._levels**2)
        predictor = self._direction(-self.rooms * self._prices, -cone_products)
        now, then = (
            self._mean_product(predictor, 0),
            self._mean_product(predictor, self._length(predictor)),
        )
        goal = now * (then / now) ** 3
        if predictor.cone:
            cone_products = cone_products + symmetric_part(predictor.cone[0] @ predictor.cone[1])
        direction = self._direction(
            goal * self._copies - self.rooms * self._prices - predictor.rooms * predictor.prices,
            goal * np.eye(len(cone_products)) - cone_products,
        )
        length = self._length(direction, _STEP_FRACTION)
        self.M = self.M + length * direction.M
        self.bias = self.bias + length * direction.bias
        self.rooms = self.rooms + length * direction.rooms
        self._prices = self._prices + length * direction.prices
        if direction.cone:
            self._S = symmetric_part(
                self._S + length * self._root.T @ direction.cone[1] @ self._root
            )
        self.scores = self._operator.scores(self.held(self.M), self.bias)

    def _scale_cone(self) -> None:
        """Find coordinates in which M and S are the same diagonal matrix, of ``levels``."""
        self._levels: Vector = np.zeros(0)
        if self._problem.constrained:
            dual_root = np.linalg.cholesky(self._S)
            rotation, self._levels, _ = np.linalg.svd(dual_root.T @ np.linalg.cholesky(self.M))
            self._root = (dual_root @ rotation / np.sqrt(self._levels)).T

    def _factorise(self) -> None:
        operator, unknowns = self._operator, len(self._counts)

        def share(block: slice) -> Matrix:
            biases = operator.groups[block, None] == np.arange(operator.n_biases)
            rows = np.hstack([operator.features(block), biases * operator.signs[block, None]])
            rows *= np.sqrt(self._weights[block, None])
            return np.asarray(rows.T @ rows)

        pieces = blocks(len(self._weights), max(_BLOCK_ENTRIES // unknowns, 512))
        matrix = np.zeros((unknowns + operator.n_biases,) * 2)
        for batch in blocks(len(pieces), thread_count()):
            for piece in parallel_map(share, pieces[batch]):
                matrix += piece
        own = matrix[:unknowns, :unknowns]
        own[np.diag_indices(unknowns)] += self._quadratic.curvature * self._counts
        if len(self._levels):
            W = self._root.T @ self._root
            first, second = W[self._rows], W[self._columns]
            cone = first[:, self._rows] * second[:, self._columns]
            cone += first[:, self._columns] * second[:, self._rows]
            own += cone * self._counts * (self._counts[:, None] / 2)
        diagonal = np.diag(matrix).copy()
        for ridge in _RIDGES:
            np.fill_diagonal(matrix, diagonal * (1 + ridge))
            try:
                self._factors = cho_factor(matrix, check_finite=False)
                return
            except np.linalg.LinAlgError:
                continue
        raise np.linalg.LinAlgError

    def _direction(self, changes: Matrix, cone_changes: Matrix) -> _Direction:
        """Solve for the step that changes the complementary products by these amounts."""
        operator, dual, levels = self._operator, self.rooms[0], self._levels
        forces = self._problem.targets - self.scores - self._stiffness * dual
        forces += (self._sides * (self._prices + changes / self.rooms)).sum(axis=0)
        trial = dual + self._weights * forces
        residual = self._S + self._whole(
            operator.adjoint(trial) - self._quadratic.gradient(self.held(self.M))
        )
        if len(levels):
            total = 2 * cone_changes / (levels + levels[:, None])
            residual += self._root.T @ total @ self._root
        right = np.append(
            residual[self._rows, self._columns] * self._counts, operator.bias_adjoint(trial)
        )
        entries, bias = np.split(cho_solve(self._factors, right), [len(self._counts)])
        M = np.zeros_like(self.M)
        M[self._rows, self._columns] = M[self._columns, self._rows] = entries
        rooms = self._sides * (self._weights * (forces - operator.scores(self.held(M), bias)))
        cone: tuple[Matrix, ...] = ()
        if len(levels):
            scaled = symmetric_part(self._root @ M @ self._root.T)
            cone = (scaled, total - scaled)
        return _Direction(M, bias, rooms, (changes - self._prices * rooms) / self.rooms, cone)

    def _length(self, direction: _Direction, fraction: float = 1.0) -> float:
        roots = np.sqrt(self._levels)
        falls = [-(direction.rooms / self.rooms).min(), -(direction.prices / self._prices).min()]
        falls += [-np.linalg.eigvalsh(part / roots / roots[:, None])[0] for part in direction.cone]
        return float(fraction / max(*falls, fraction))

    def _mean_product(self, direction: _Direction, length: float) -> float:
        rooms, prices = (
            self.rooms + length * direction.rooms,
            self._prices + length * direction.prices,
        )
        total = np.vdot(rooms, prices)
        if direction.cone:
            total += np.vdot(*(np.diag(self._levels) + length * part for part in direction.cone))
        return float(total / (len(rooms) * self._copies.sum() + len(self._levels)))
