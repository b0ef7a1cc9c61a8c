"""The compiled loops behind a ``ConstraintOperator``. The arguments are its attributes."""

import numpy as np

from kcml_framework.compute.jit import kernel
from kcml_framework.compute.native_geometry import inner_products
from kcml_framework.compute.small import is_small
from kcml_framework.support.arrays import blocks
from kcml_framework.support.threads import parallel_run
from kcml_framework.support.types import Indices, Matrix, Vector

_ENTRIES_PER_TASK = 2**19


def squared_norms(X: Matrix, pairs: Indices, terms: Indices, coefficients: Matrix) -> Vector:
    """Return ``‖A_k‖²`` for each constraint."""
    if is_small(len(terms) * X.shape[1]):
        ends = [(pairs[each], signs) for each, signs in zip(terms.T, coefficients.T, strict=True)]
        parts = (a * b * inner_products(X, one, two) ** 2 for one, a in ends for two, b in ends)
        return np.maximum(sum(parts), np.zeros(len(terms)))
    norms = np.empty(len(terms))
    parallel_run(
        lambda block: _norms_kernel(X, pairs, terms[block], coefficients[block], norms[block]),
        blocks(len(norms), _ENTRIES_PER_TASK // X.shape[1]),
    )
    return norms


def distinct_pairs(ends: Indices, n_rows: int) -> tuple[Indices, Indices]:
    """Return the distinct pairs, by their lower row, and each given pair's place among them."""
    keys, places = np.unique(
        np.minimum(*ends.T) * n_rows + np.maximum(*ends.T), return_inverse=True
    )
    return np.column_stack(np.divmod(keys, n_rows)), places


@kernel
def _norms_kernel(
    X: Matrix, pairs: Indices, terms: Indices, coefficients: Matrix, norms: Vector
) -> None:
    for constraint in range(len(terms)):
        total = 0.0
        for term in range(terms.shape[1]):
            first = X[pairs[terms[constraint, term], 0]]
            second = X[pairs[terms[constraint, term], 1]]
            for other in range(term + 1):
                pair = terms[constraint, other]
                third = X[pairs[pair, 0]]
                fourth = X[pairs[pair, 1]]
                product = 0.0
                for feature in range(len(first)):
                    product += (np.float64(first[feature]) - second[feature]) * (
                        np.float64(third[feature]) - fourth[feature]
                    )
                weight = coefficients[constraint, term] * coefficients[constraint, other]
                total += (1 if other == term else 2) * weight * product**2
        norms[constraint] = max(total, 0.0)


@kernel
def triangle_features(X: Matrix, pairs: Indices, terms: Indices, coefficients: Matrix) -> Matrix:
    """Return, for each constraint, the row whose product with M's upper triangle is its score."""
    size = X.shape[1]
    features = np.zeros((len(terms), size * (size + 1) // 2))
    difference = np.empty(size)
    for constraint in range(len(terms)):
        for term in range(terms.shape[1]):
            pair = terms[constraint, term]
            for feature in range(size):
                difference[feature] = (
                    np.float64(X[pairs[pair, 0], feature]) - X[pairs[pair, 1], feature]
                )
            place = 0
            for row in range(size):
                weight = coefficients[constraint, term] * difference[row]
                entries = features[constraint, place : place + size - row]
                rest = difference[row:]
                entries[0] += weight * rest[0]
                for column in range(1, size - row):
                    entries[column] += 2 * weight * rest[column]
                place += size - row
    return features
