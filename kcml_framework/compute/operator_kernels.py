"""The compiled loops behind a ``ConstraintOperator``. The arguments are its attributes."""

import numpy as np

from kcml_framework.compute.jit import kernel
from kcml_framework.support.types import Indices, Matrix


def distinct_pairs(ends: Indices, n_rows: int) -> tuple[Indices, Indices]:
    """Return the distinct pairs, by their lower row, and each given pair's place among them."""
    keys, places = np.unique(
        np.minimum(*ends.T) * n_rows + np.maximum(*ends.T), return_inverse=True
    )
    return np.column_stack(np.divmod(keys, n_rows)), places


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
