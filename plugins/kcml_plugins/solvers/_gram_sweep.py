"""The sweep of dual coordinate descent over few pairs, through the Gram matrix of them all.

A step then changes the distances, and M is put together only at the end. That needs one short
compiled loop, so that the first fit of a small table does not wait for the others.
"""

import numpy as np

from kcml_framework.extend import Indices, Mask, Matrix, Problem, Vector, blocks, kernel
from kcml_plugins.solvers._sweep import StepSettings, Sweeper, SweepState, step

#: Up to this many pairs, a step through the Gram matrix costs about as much as one on M.
MOST_PAIRS = 800
# M is added to its running mean this many times in a sweep.
_SAMPLES = 8


class GramSweeper(Sweeper):
    """Visits constraints in float64, with the squared inner product of every two pairs at hand."""

    def __init__(self, problem: Problem, X: Matrix, table: Matrix) -> None:
        super().__init__(problem, X, table)
        self._operator, self._table = problem.operator, table
        self._Z = problem.operator.differences()
        self._couplings = (self._Z @ self._Z.T) ** 2

    def sweep(
        self, M: Matrix, order: Indices, settings: StepSettings, state: SweepState
    ) -> tuple[Mask, Matrix, Vector]:
        Z, operator, kept = self._Z, self._operator, np.empty(len(order), bool)
        distances, slots = np.einsum("pf,pf->p", Z @ M, Z), operator.terms[order]
        amounts, biases = [], []
        for block in blocks(len(order), -(-len(order) // _SAMPLES)):
            facts = (order[block], slots[block], operator.coefficients, self._table)
            amounts.append(
                coupled_steps(settings, state, facts, self._couplings, distances, kept[block], 1)
            )
            biases.append(state.bias + settings.penalty * state.imbalance)
        so_far = np.cumsum(amounts, axis=0)
        mean = M + Z.T * so_far.mean(axis=0) @ Z
        M += Z.T * so_far[-1] @ Z
        return kept, mean, np.mean(biases, axis=0)


@kernel
def coupled_steps(
    settings: StepSettings,
    state: SweepState,
    facts: tuple[Indices, Indices, Matrix, Matrix],
    couplings: Matrix,
    distances: Vector,
    kept: Mask,
    repeats: int,
) -> Vector:
    """Step on a batch's constraints. Return how much of each pair's outer product M gains."""
    (order, slots, coefficients, table), (dual, bias, imbalance, totals) = facts, state
    amounts = np.zeros(len(distances))
    for repeat in range(repeats):
        for place, constraint in enumerate(order):
            target, cost, norm = table[constraint, 0], table[constraint, 1], table[constraint, 2]
            sign, group, old = table[constraint, 3], int(table[constraint, 4]), dual[constraint]
            score = sign * (bias[group] + settings.penalty * imbalance[group])
            for term in range(slots.shape[1]):
                score += coefficients[constraint, term] * distances[slots[place, term]]
            new, in_play, share, violation = step(settings, (target, cost, norm), old, score)
            kept[place] = in_play or (repeat > 0 and kept[place])
            if violation == 0:
                continue
            if repeat == 0:
                totals[0] += share
                totals[1] += violation**2
                totals[2] += 1
            dual[constraint] = new
            imbalance[group] += sign * (new - old)
            for term in range(slots.shape[1] if norm > 0 else 0):
                slot = slots[place, term]
                amount = settings.reach * (new - old) * coefficients[constraint, term]
                amounts[slot] += amount
                for other in range(len(distances)):
                    distances[other] += amount * couplings[slot, other]
    return amounts
