"""The sweep of dual coordinate descent over pairs that differ in few features.

A step reads and changes only the entries of M that its pairs meet.
"""

import numpy as np

from kcml_framework.compute.sparse_pairs import add_sparse_outer, sparse_distance
from kcml_framework.extend import Indices, Matrix, Problem, Vector, kernel
from kcml_framework.support.arrays import blocks
from kcml_framework.support.types import Mask
from kcml_plugins.solvers._sweep import StepSettings, Sweeper, SweepState, step

# M is added to its running mean this many times in a sweep, or less often if that would cost more
# than the visits.
_SAMPLES = 32
# An entry of M costs this many floating-point operations to meet, and a pair this many to fetch.
_ENTRY_WORK = 64
_PAIR_WORK = 4000


class SparseSweeper(Sweeper):
    """Visits constraints one at a time, on one thread."""

    def __init__(self, problem: Problem, X: Matrix, table: Matrix) -> None:
        operator = problem.operator
        differences = operator.geometry.sparse_differences
        assert differences is not None
        spans = differences.starts[np.stack([operator.terms, operator.terms + 1], axis=2)]
        _, features, values = differences
        self._facts = (features, values, spans, operator.coefficients, table)
        entries = np.mean(np.diff(differences.starts) ** 2)
        self.step_work = int(
            operator.terms.size / len(spans) * (_ENTRY_WORK * entries + _PAIR_WORK)
        )

    def sweep(
        self, M: Matrix, order: Indices, settings: StepSettings, state: SweepState
    ) -> tuple[Mask, Matrix, Vector]:
        kept = np.empty(len(order), bool)
        bias_sum = np.zeros(len(state.bias))
        M_sum = np.zeros(M.shape)
        length = max(len(order) // _SAMPLES, _ENTRY_WORK * M.size // self.step_work) + 1
        stretches = blocks(len(order), length)
        for block in stretches:
            _sweep(self._facts, M, settings, state, order[block], kept[block])
            M_sum += M
            bias_sum += state.bias + settings.penalty * state.imbalance
        M[:], M_sum = (np.tril(each) + np.tril(each, -1).T for each in (M, M_sum))
        return kept, M_sum / len(stretches), bias_sum / len(stretches)


@kernel
def _sweep(
    data: tuple[Indices, Vector, Indices, Matrix, Matrix],
    M: Matrix,
    settings: StepSettings,
    state: SweepState,
    order: Indices,
    kept: Mask,
) -> None:
    """Keep only M's lower triangle up to date."""
    features, values, spans, coefficients, table = data
    for place, constraint in enumerate(order):
        score = 0.0
        for term in range(spans.shape[1]):
            at = slice(spans[constraint, term, 0], spans[constraint, term, 1])
            score += coefficients[constraint, term] * sparse_distance(M, features[at], values[at])
        gain, kept[place] = step(settings, state, table, constraint, constraint, score)
        if gain == 0:
            continue
        for term in range(spans.shape[1]):
            at = slice(spans[constraint, term, 0], spans[constraint, term, 1])
            add_sparse_outer(M, features[at], values[at], gain * coefficients[constraint, term])
