"""The compiled inner loop of dual coordinate descent.

Steps are taken one constraint at a time, but a batch's work on M is done as matrix products: its
distances are computed at once, each step corrects the later ones through the batch's Gram matrix,
and M is updated at the end. The iterates are those of plain coordinate descent.
"""

import numpy as np

from kcml_framework.extend import Indices, Mask, Matrix, Vector, kernel

# Pairs in a batch: enough for an efficient product, and few enough for the Gram matrix to be cheap.
_FEWEST_PAIRS = 16
_MOST_PAIRS = 96
# M is added to its running mean about this many times in a call.
_SAMPLES = 32


@kernel
def sweep(
    data: tuple[Matrix, Indices, Matrix, Matrix],
    state: tuple[Matrix, Vector, Vector, Vector],
    settings: tuple[float, float, float, float, float],
    order: Indices,
    kept: Mask,
    sums: tuple[Matrix, Vector, Vector],
) -> None:
    """Take one step on each constraint in ``order``, and mark in ``kept`` those still in play.

    ``sums`` gathers M, the bias, and four totals: the gap seen, the squared violations, how many
    violations there were, and how many times M was added.
    """
    X, ends, coefficients, table = data
    M, dual, bias, imbalance = state
    upper, curvature, reach, penalty, margin = settings
    M_sum, bias_sum, totals = sums
    n_features, n_terms = X.shape[1], ends.shape[1]
    size = max(min(max(n_features // 24 * 8, _FEWEST_PAIRS), _MOST_PAIRS) // n_terms, 1)
    differences = np.zeros((size * n_terms, n_features), X.dtype)
    products, weighted = np.empty_like(differences), np.empty_like(differences)
    gram = np.empty((len(differences), len(differences)), X.dtype)
    change = np.empty_like(M)
    distances, facts = np.empty(len(differences)), np.empty((size, table.shape[1] + 1))
    signs = np.empty(len(differences))
    others = np.empty_like(differences)
    period = max(len(order) // (size * _SAMPLES), 1)
    gap = squares = n_violations = 0.0
    for start in range(0, len(order), size):
        count = min(size, len(order) - start)
        for place in range(count):
            constraint = order[start + place]
            for column in range(table.shape[1]):
                facts[place, column] = table[constraint, column]
            facts[place, -1] = dual[constraint]
            for term in range(n_terms):
                pair = place * n_terms + term
                first, second = ends[constraint, term, 0], ends[constraint, term, 1]
                signs[pair] = coefficients[constraint, term]
                for feature in range(n_features):
                    difference = X[first, feature] - X[second, feature]
                    differences[pair, feature] = others[pair, feature] = difference
        np.dot(differences, M, products)
        np.dot(differences, others.T, gram)
        for pair in range(count * n_terms):
            distance = X.dtype.type(0)
            for feature in range(n_features):
                distance += differences[pair, feature] * products[pair, feature]
            distances[pair] = distance
        n_moved = 0
        for place in range(count):
            target, cost, norm = facts[place, 0], facts[place, 1], facts[place, 2]
            sign, group, old = facts[place, 3], int(facts[place, 4]), facts[place, 5]
            shortfall = target - sign * (bias[group] + penalty * imbalance[group])
            for pair in range(place * n_terms, (place + 1) * n_terms):
                shortfall -= signs[pair] * distances[pair]
            stiffness = curvature / cost
            force = shortfall - stiffness * old
            limit = upper * cost
            resting = (old == 0 and force <= 0) or (old == limit and force >= 0)
            kept[start + place] = not resting or abs(force) <= margin
            if resting or force == 0:
                continue
            best = min(max(old + force / stiffness, 0.0), limit)
            gap += (best - old) * (force - stiffness * (best - old) / 2)
            squares += force**2
            n_violations += 1
            new = min(max(old + force / (norm + stiffness + penalty), 0.0), limit)
            dual[order[start + place]] = new
            imbalance[group] += sign * (new - old)
            for pair in range(place * n_terms, (place + 1) * n_terms):
                amount = reach * (new - old) * signs[pair] if norm > 0 else 0.0
                for later in range(len(distances)):
                    distances[later] += amount * gram[pair, later] ** 2
                narrow = X.dtype.type(amount)
                for feature in range(n_features):
                    others[n_moved, feature] = differences[pair, feature]
                    weighted[n_moved, feature] = narrow * differences[pair, feature]
                n_moved += 1
        if n_moved:
            np.dot(weighted[:n_moved].T, others[:n_moved], change)
            _add(M.ravel(), change.ravel())
        if (len(order) - 1 - start) // size % period == 0:
            _add(M_sum.ravel(), M.ravel())
            bias_sum += bias + penalty * imbalance
            totals[3] += 1
    totals[0] += gap
    totals[1] += squares
    totals[2] += n_violations


@kernel
def _add(total: Vector, values: Vector) -> None:
    for index in range(len(total)):
        total[index] += values[index]
