"""Newton's equations in the entries of M and the biases, for the interior-point method.

Forming their matrix is nearly all the work. Where constraints far outnumber the unknowns, it is
formed from a sample, drawn in proportion to each one's influence, and only guides conjugate
gradients on the true equations.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from kcml_framework.extend import Indices, Matrix, Problem, Vector
from kcml_framework.support.arrays import blocks, positive_or
from kcml_framework.support.threads import parallel_map, thread_count

_BLOCK_ENTRIES = 2**17
# Ridges tried, relative to the diagonal, when rounding spoils the matrix.
_RIDGES = (1e-15, 1e-13, 1e-10, 1e-7)
# A sample has this many constraints for each unknown, and is drawn if the matrix costs this many
# times as much without it.
_SAMPLE_SHARE = 12
_SAVING = 3
# With fewer unknowns, the matrix costs no more than a few steps of conjugate gradients.
_FEWEST_UNKNOWNS = 100
_MOST_STEPS = 12
# Earlier probes of the leverages fade by this factor at each step.
_MEMORY = 0.7
_FIRST_PROBES = 3


def sample_size(problem: Problem) -> int:
    """Return the number of constraints that the matrix is formed from."""
    unknowns = problem.space.n_unknowns
    count = len(problem.costs)
    worthwhile = unknowns >= _FEWEST_UNKNOWNS and count >= _SAVING * _SAMPLE_SHARE * unknowns
    return _SAMPLE_SHARE * unknowns if worthwhile else count


class NewtonSystem:
    """Solves for the step, given each constraint's curvature and the cone's ``D ↦ W D W``."""

    def __init__(self, problem: Problem) -> None:
        assert problem.quadratic is not None
        self._operator = problem.operator
        self._stiffness = problem.quadratic.curvature
        self._size = problem.n_features
        self._diagonal = problem.space.structure == "diagonal"
        indices = np.diag_indices if self._diagonal else np.triu_indices
        self._rows, self._columns = indices(self._size)
        self._counts = np.where(self._rows == self._columns, 1.0, 2.0)
        self._n_drawn = sample_size(problem)
        self._random = np.random.default_rng(0)
        # Estimates of aᵀ H⁻¹ a for each constraint's row a, up to a common factor.
        self._leverages: Any = None

    def held(self, M: Matrix) -> Matrix:
        """Return a matrix as the problem's space holds it."""
        return np.diag(M).copy() if self._diagonal else M

    def whole(self, M: Matrix) -> Matrix:
        """Undo :meth:`held`."""
        return np.diag(M) if self._diagonal else M

    def packed(self, force: Matrix, multipliers: Vector) -> Vector:
        """Return the force on the unknowns, of these multipliers and of a further one on M."""
        force = force + self.whole(self._operator.adjoint(multipliers))
        entries = force[self._rows, self._columns] * self._counts
        return np.append(entries, self._operator.bias_adjoint(multipliers))

    def unpacked(self, step: Vector) -> tuple[Matrix, Vector]:
        """Return a step's change of M, and of the biases."""
        entries, bias = np.split(step, [len(self._counts)])
        change = np.zeros((self._size,) * 2)
        change[self._rows, self._columns] = change[self._columns, self._rows] = entries
        return change, bias

    def solve(
        self, curvatures: Vector, W: Any, force: Vector, accuracy: float
    ) -> tuple[Vector, Vector]:
        """Return the step, and the change that it makes to the scores."""
        if self._n_drawn < len(curvatures):
            if self._leverages is None:
                sizes = self._operator.squared_norms
                self._probe(self._sampled(curvatures, sizes + np.median(sizes), W), _FIRST_PROBES)
            factors = self._sampled(curvatures, self._leverages, W)
            if found := self._refined(factors, curvatures, W, force, accuracy):
                self._probe(factors, 1)
                return found
            self._n_drawn *= 2
        factors = self._factorised(np.arange(len(curvatures)), curvatures, W)
        step = cho_solve(factors, force, check_finite=False)
        return step, self._scores(step)

    def _scores(self, step: Vector) -> Vector:
        change, bias = self.unpacked(step)
        return self._operator.scores(self.held(change), bias)

    def _probe(self, factors: Any, count: int) -> None:
        """Improve the leverages by the scores of random steps whose covariance is H⁻¹."""
        noises = self._random.normal(size=(count, len(factors[0])))
        steps = (solve_triangular(factors[0], noise, check_finite=False) for noise in noises)
        earlier = 0 if self._leverages is None else _MEMORY * self._leverages
        self._leverages = sum(self._scores(step) ** 2 for step in steps) + earlier

    def _sampled(self, curvatures: Vector, leverages: Vector, W: Matrix | None) -> Any:
        chances = curvatures * leverages
        for _ in range(3):
            chances = np.minimum(chances * (self._n_drawn / (chances.sum() or 1.0)), 1.0)
        drawn = np.flatnonzero(self._random.random(len(chances)) < chances)
        return self._factorised(drawn, curvatures[drawn] / chances[drawn], W)

    def _refined(
        self, factors: Any, curvatures: Vector, W: Matrix | None, force: Vector, accuracy: float
    ) -> tuple[Vector, Vector] | None:
        """Run conjugate gradients; return None if the sample was too poor a guide."""
        step = np.zeros(len(force))
        changes = np.zeros(len(curvatures))
        left = force.copy()
        direction = cho_solve(factors, left, check_finite=False)
        first = error = float(left @ direction)
        for _ in range(_MOST_STEPS):
            moves = self._scores(direction)
            change = self.unpacked(direction)[0]
            own = self._stiffness * change + (0 if W is None else W @ change @ W)
            image = self.packed(own, curvatures * moves)
            length = error / (direction @ image)
            step = step + length * direction
            changes = changes + length * moves
            left -= length * image
            guide = cho_solve(factors, left, check_finite=False)
            last = error
            error = float(left @ guide)
            if error <= accuracy**2 * first:
                return step, changes
            direction = guide + error / last * direction
        return None

    def _factorised(self, chosen: Indices, curvatures: Vector, W: Matrix | None) -> Any:
        operator = self._operator
        unknowns = len(self._counts)

        def share(block: slice) -> Matrix:
            numbers = chosen[block]
            rows = operator.features(numbers)
            if operator.n_biases:
                rows = np.hstack([rows, operator.bias_features(numbers)])
            rows *= np.sqrt(curvatures[block, None])
            return rows.T @ rows

        pieces = blocks(len(chosen), max(_BLOCK_ENTRIES // unknowns, min(2 * unknowns, 2048)))
        matrix = np.zeros((unknowns + operator.n_biases,) * 2)
        for batch in blocks(len(pieces), max(thread_count(), _BLOCK_ENTRIES * 32 // matrix.size)):
            for piece in parallel_map(share, pieces[batch]):
                matrix += piece
        own = matrix[:unknowns, :unknowns]
        own[np.diag_indices(unknowns)] += self._stiffness * self._counts
        if W is not None:
            first = W[self._rows]
            second = W[self._columns]
            cone = first[:, self._rows] * second[:, self._columns]
            cone += first[:, self._columns] * second[:, self._rows]
            own += cone * self._counts * (self._counts[:, None] / 2)
        # An entry that nothing depends on stays where it is.
        diagonal = positive_or(np.diag(matrix), 1.0)
        for ridge in _RIDGES:
            np.fill_diagonal(matrix, diagonal * (1 + ridge))
            with suppress(np.linalg.LinAlgError):
                return cho_factor(matrix, check_finite=False)
        raise np.linalg.LinAlgError
