"""Dual coordinate descent among some thousands of constraints, through their Gram matrix.

A step then updates every constraint's violation, so the next can be taken where it gains most. It
also goes past the best point along its coordinate. Together these need about an eighth of the steps
that a random order does. M is put together only at the end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kcml_framework.extend import Indices, Matrix, Problem, Vector, kernel
from kcml_framework.support.arrays import blocks
from kcml_framework.support.memory import memory_shortfall
from kcml_framework.support.threads import parallel_map, parallel_run
from kcml_plugins.solvers._sweep import StepSettings, SweepState

# A step is this multiple of the best one. Any below 2 raises the dual.
_RELAXATION = 1.6
# The matrix begins with at most this many bytes, and has room for this share more of constraints.
_MOST_BYTES = 2**28
_SPARE_SHARE = 0.05
# It is formed in squares of this many constraints, which stay in the second-level cache.
_BLOCK = 256
# Its products run at this multiple of a sweep's speed. Besides those, an entry costs this many of a
# sweep's floating-point operations to form, and this many to meet in a step.
_PRODUCT_SPEED = 2.5
_FORMING_WORK = 100
_STEP_WORK = 40
# A solve takes about this many steps for each constraint.
_USUAL_PASSES = 5
# The last bits of a gain are replaced by its constraint's place, so that one maximum finds both.
_PLACE_MASK = 2**14 - 1


class _Block(NamedTuple):
    """Some members: their places, their distinct pairs' differences, and their rows of ``G``."""

    span: slice
    Z: Matrix
    G: sparse.csr_array

    def scores(self, M: Matrix) -> Vector:
        return self.G @ np.einsum("pf,pf->p", self.Z @ M, self.Z)

    def adjoint(self, multipliers: Vector) -> Matrix:
        return self.Z.T * (multipliers[self.span] @ self.G) @ self.Z


class Greedy:
    """Holds the Gram matrix of its ``members``. X and ``table`` are a sweeper's."""

    def __init__(
        self, problem: Problem, X: Matrix, table: Matrix, settings: StepSettings, dtype: DTypeLike
    ) -> None:
        self._problem = problem
        self._X = X
        self._table = table
        self._settings = settings
        self._dtype = np.dtype(dtype)
        self._make_room(0)
        #: Arithmetic done so far, in a sweep's floating-point operations.
        self.work = 0.0

    def _make_room(self, count: int) -> None:
        self._gram = np.empty((count, count), self._dtype)
        self._blocks: list[_Block] = []
        self.members: Indices = np.zeros(0, np.int64)

    def admit(self, active: Indices, budget: float) -> bool:
        """Make these constraints members, if there is room or a new start costs within budget."""
        new = active[~np.isin(active, self.members)]
        if len(self.members) + len(new) > len(self._gram):
            self._make_room(0)
            if not self._pays(active, budget):
                return False
            self._make_room(min(int((1 + _SPARE_SHARE) * len(active)), len(self._table)))
            new = active
        first = len(self.members)
        known = len(self._blocks)
        # The constraints of one anchor share their pairs.
        anchors = self._problem.constraints.indices[new, 0]
        self.members = np.append(self.members, new[np.argsort(anchors, kind="stable")])
        spans = (slice(first + at.start, first + at.stop) for at in blocks(len(new), _BLOCK))
        self._blocks += map(self._block, spans)
        parallel_run(self._fill, range(known, len(self._blocks))[::-1])
        self.work += self._forming_work(self.members) * len(new) / len(self.members)
        return True

    def _pays(self, active: Indices, budget: float) -> bool:
        entries = len(active) ** 2
        n_bytes = entries * self._dtype.itemsize
        return (
            n_bytes <= _MOST_BYTES
            and self._forming_work(active) + _USUAL_PASSES * _STEP_WORK * entries <= budget
            and not memory_shortfall(2 * n_bytes, "The Gram matrix")
        )

    def _forming_work(self, chosen: Indices) -> float:
        n_pairs = len(np.unique(self._problem.operator.terms[chosen]))
        size = self._X.shape[1]
        products = n_pairs * size * (n_pairs + 4 * size)
        return float(products / _PRODUCT_SPEED + _FORMING_WORK * len(chosen) ** 2)

    def _block(self, span: slice) -> _Block:
        operator = self._problem.operator
        chosen = self.members[span]
        numbers, slots = np.unique(operator.terms[chosen].ravel(), return_inverse=True)
        first, second = operator.pairs[numbers].T
        signs = operator.coefficients[chosen].ravel().astype(self._dtype)
        G = sparse.csr_array(
            (signs, slots, np.arange(0, len(slots) + 1, len(slots) // len(chosen)))
        )
        return _Block(span, np.subtract(self._X[first], self._X[second], dtype=self._dtype), G)

    def _fill(self, number: int) -> None:
        """Set one block against itself and the earlier ones."""
        own = self._blocks[number]
        settings = self._settings
        _, _, norms, signs, groups = self._table[self.members].T
        reaching = settings.reach * own.G
        for other in self._blocks[: number + 1]:
            products = other.Z @ own.Z.T
            square = reaching @ (other.G @ np.square(products, out=products)).T
            if other is own:
                # A triplet's two terms may all but cancel, and the table's norms are exact.
                np.fill_diagonal(square, norms[own.span])
            if settings.penalty:
                shared = groups[own.span, None] == groups[other.span]
                square += np.outer(settings.penalty * signs[own.span], signs[other.span]) * shared
            self._gram[own.span, other.span], self._gram[other.span, own.span] = square, square.T

    def descend(self, M: Matrix, state: SweepState, goal: float, most_steps: int) -> int:
        """Step until the members' gap is within ``goal``, and update M. Return how many steps."""
        members = self.members
        settings = self._settings
        dual, bias, imbalance, totals = state
        targets, costs, norms, signs, groups = self._table[members].T
        groups = groups.astype(np.int64)
        old = dual[members]
        penalty = settings.penalty
        stiffness = settings.curvature / costs
        limits = settings.upper * costs
        tiny = np.sqrt(np.finfo(M.dtype).tiny)
        bits = np.empty(len(members), f"i{M.itemsize}")
        roots = np.sqrt(np.maximum(np.diag(self._gram)[: len(members)] + stiffness, tiny))
        scores = np.concatenate(list(parallel_map(lambda block: block.scores(M), self._blocks)))
        forces = targets - scores - signs * (bias + penalty * imbalance)[groups] - stiffness * old
        forces = forces.astype(M.dtype)
        new = old.copy()
        n_steps = 0
        while not n_steps or (totals[0] > goal and n_steps < most_steps):
            before = new.copy()
            n_steps = n_steps + len(members)
            _steps(self._gram, (roots, stiffness, limits), new, forces, bits)
            imbalance += np.bincount(groups, signs * (new - before), len(bias))
            bias += penalty * imbalance
            forces -= penalty * signs * imbalance[groups]
            moves = np.clip(forces / np.maximum(stiffness, tiny), -new, limits - new)
            violations = (forces / np.sqrt(norms + settings.floor))[moves != 0]
            gap = moves @ (forces - stiffness * moves / 2)
            totals[:] = gap, violations @ violations, len(violations)
        dual[members] = new
        amounts = (settings.reach * (new - old) * (norms > 0)).astype(M.dtype)
        for change in parallel_map(lambda block: block.adjoint(amounts), self._blocks):
            M += change
        self.work += _STEP_WORK * len(members) * n_steps
        return n_steps


@kernel
def _steps(
    gram: Matrix, facts: tuple[Vector, Vector, Vector], dual: Vector, forces: Vector, bits: Indices
) -> None:
    """Take as many steps as there are multipliers, each on the one that gains most.

    ``bits`` is room for their gains, as integers of the Gram matrix's width.
    """
    roots, stiffness, limits = facts
    number = gram.dtype.type
    # Moves are measured in units that give every multiplier a curvature of 1.
    low = (-dual * roots).astype(number)
    high = ((limits - dual) * roots).astype(number)
    inverses = (1 / roots).astype(number)
    gains = bits.view(number)
    best = 0
    change = number(0)
    mask = bits.dtype.type(_PLACE_MASK)
    for _ in range(len(dual)):
        row = gram[best]
        most = bits.dtype.type(0)
        for place in range(len(dual)):
            force = forces[place] = forces[place] - change * row[place]
            free = force * inverses[place]
            move = min(max(free, low[place]), high[place])
            gains[place] = move * (free + free - move)
        for place in range(len(dual)):
            most = max(most, bits.dtype.type(bits[place] & ~mask | place))
        if most <= mask:
            return
        best = int(most & mask)
        new = dual[best] + _RELAXATION * forces[best] / roots[best] ** 2
        new = min(max(new, 0.0), limits[best])
        change = number(new - dual[best])
        dual[best] = new
        low[best] = -new * roots[best]
        high[best] = (limits[best] - new) * roots[best]
        forces[best] -= stiffness[best] * change
    for place in range(len(dual)):
        forces[place] -= change * gram[best, place]
