"""The compiled inner loop of dual coordinate descent.

Steps are taken one constraint at a time, but a batch's work on M is done as matrix products: its
distances are computed at once, each step corrects the later ones through the batch's Gram matrix,
and M is updated at the end. The iterates are those of plain coordinate descent.
"""

from typing import NamedTuple

import numpy as np

from kcml_framework.extend import Indices, Matrix, Problem, Vector, kernel
from kcml_framework.support.arrays import blocks
from kcml_framework.support.types import Mask

# Pairs in a batch: enough for an efficient product, and few enough for the Gram matrix to be cheap.
_FEWEST_PAIRS = 16
_MOST_PAIRS = 96
# M is added to its running mean about this many times in a call.
_SAMPLES = 32
# Arithmetic between two returns to Python, where Ctrl-C can interrupt.
_WORK_PER_CALL = 4e9


class StepSettings(NamedTuple):
    """What a step needs besides the distances."""

    #: The loss's box, 1 / the regularizer's curvature, and the weight on ``(Σ α h)²``.
    upper: float
    curvature: float
    reach: float
    penalty: float
    #: A violation is measured as a distance in M: over the root of its constraint's squared norm
    #: plus ``floor``. A constraint is dropped if it is inside its bound by more than ``margin``.
    floor: float
    margin: float


class SweepState(NamedTuple):
    """What steps change besides M."""

    dual: Vector
    bias: Vector
    imbalance: Vector
    #: The gap seen, the squared violations, and how many violations there were.
    totals: Vector


class Sweeper:
    """Visits constraints on one thread, which is fastest while M fits in the nearest caches.

    ``table`` holds each constraint's target, cost, squared norm, and the sign and number of its
    bias.
    """

    def __init__(self, problem: Problem, X: Matrix, table: Matrix) -> None:
        terms = problem.operator.terms
        self._data = (X, problem.operator.pairs[terms], problem.operator.coefficients, table)
        #: The floating-point operations of one visit.
        self.step_work = terms.size // len(terms) * (4 * X.shape[1] ** 2 + 4000)

    def order(self, active: Indices, random: np.random.Generator) -> Indices:
        """Return the constraints in a new order to visit them in."""
        return random.permutation(active)

    def sweep(
        self, M: Matrix, order: Indices, settings: StepSettings, state: SweepState
    ) -> tuple[Mask, Matrix, Vector]:
        """Step on each constraint. Return which are still active, and the mean M and bias."""
        kept = np.empty(len(order), bool)
        sums = (np.zeros(M.shape), np.zeros(len(state.bias)))
        count = sum(
            _sweep(self._data, M, settings, state, order[block], kept[block], sums)
            for block in blocks(len(order), int(_WORK_PER_CALL / self.step_work))
        )
        return kept, sums[0] / count, sums[1] / count


@kernel
def step(
    settings: StepSettings,
    state: SweepState,
    table: Matrix,
    row: int,
    constraint: int,
    score: float,
) -> tuple[float, bool]:
    """Maximise the dual in one multiplier, given its row of a table and its score without bias.

    Return the multiple of the constraint's matrix that M gains, and whether it is still active.
    """
    cost = table[row, 1]
    norm = table[row, 2]
    sign = table[row, 3]
    group = int(table[row, 4])
    old = state.dual[constraint]
    score += sign * (state.bias[group] + settings.penalty * state.imbalance[group])
    stiffness = settings.curvature / cost
    limit = settings.upper * cost
    force = table[row, 0] - score - stiffness * old
    violation = force / np.sqrt(norm + settings.floor)
    if (old == 0 and force <= 0) or (old == limit and force >= 0) or force == 0:
        return 0.0, abs(violation) <= settings.margin
    best = min(max(old + force / stiffness, 0.0), limit)
    new = min(max(old + force / (norm + stiffness + settings.penalty), 0.0), limit)
    state.totals[0] += (best - old) * (force - stiffness * (best - old) / 2)
    state.totals[1] += violation**2
    state.totals[2] += 1
    state.dual[constraint] = new
    state.imbalance[group] += sign * (new - old)
    return settings.reach * (new - old) * (norm > 0), True


@kernel
def _sweep(
    data: tuple[Matrix, Indices, Matrix, Matrix],
    M: Matrix,
    settings: StepSettings,
    state: SweepState,
    order: Indices,
    kept: Mask,
    sums: tuple[Matrix, Vector],
) -> int:
    """Return how many times M and the bias were added to ``sums``."""
    X, ends, coefficients, table = data
    M_sum, bias_sum = sums
    n_features = X.shape[1]
    n_terms = ends.shape[1]
    number = M.dtype.type
    size = max(min(max(n_features // 24 * 8, _FEWEST_PAIRS), _MOST_PAIRS) // n_terms, 1)
    differences = np.zeros((size * n_terms, n_features), M.dtype)
    products = np.empty_like(differences)
    weighted = np.empty_like(differences)
    gram = np.empty((len(differences), len(differences)), M.dtype)
    change = np.empty_like(M)
    distances = np.empty(len(differences))
    facts = np.empty((size, table.shape[1]))
    signs = np.empty(len(differences))
    others = np.empty_like(differences)
    period = max(len(order) // (size * _SAMPLES), 1)
    n_sums = 0
    for start in range(0, len(order), size):
        count = min(size, len(order) - start)
        for place in range(count):
            constraint = order[start + place]
            for column in range(table.shape[1]):
                facts[place, column] = table[constraint, column]
            for term in range(n_terms):
                pair = place * n_terms + term
                first = ends[constraint, term, 0]
                second = ends[constraint, term, 1]
                signs[pair] = coefficients[constraint, term]
                for feature in range(n_features):
                    difference = number(X[first, feature]) - number(X[second, feature])
                    differences[pair, feature] = others[pair, feature] = difference
        np.dot(differences, M, products)
        np.dot(differences, others.T, gram)
        for pair in range(count * n_terms):
            distance = number(0)
            for feature in range(n_features):
                distance += differences[pair, feature] * products[pair, feature]
            distances[pair] = distance
        n_moved = 0
        for place in range(count):
            own = range(place * n_terms, (place + 1) * n_terms)
            score = 0.0
            for pair in own:
                score += signs[pair] * distances[pair]
            at = start + place
            gain, kept[at] = step(settings, state, facts, place, order[at], score)
            if gain == 0:
                continue
            for pair in own:
                amount = gain * signs[pair]
                for later in range(len(distances)):
                    distances[later] += amount * gram[pair, later] ** 2
                narrow = number(amount)
                for feature in range(n_features):
                    others[n_moved, feature] = differences[pair, feature]
                    weighted[n_moved, feature] = narrow * differences[pair, feature]
                n_moved += 1
        if n_moved:
            np.dot(weighted[:n_moved].T, others[:n_moved], change)
            add(M.ravel(), change.ravel())
        if (len(order) - 1 - start) // size % period == 0:
            add(M_sum.ravel(), M.ravel())
            bias_sum += state.bias + settings.penalty * state.imbalance
            n_sums += 1
    return n_sums


@kernel
def add(total: Vector, values: Vector) -> None:
    """Add in place, without the temporary array that ``+=`` would make in a kernel."""
    for index in range(len(total)):
        total[index] += values[index]
