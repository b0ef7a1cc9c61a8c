"""Where a search adapter starts, and how its output is turned."""

import numpy as np
from scipy.special import softmax

from kcml_framework.extend import Matrix, Rating, Vector
from kcml_framework.metric.metric import Metric
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import (
    evenly_spaced,
    fix_signs,
    positive_or,
    unit_rows,
)
from kcml_framework.support.linalg import eigh, svd

# Cross-products are found from about this many evenly spaced rows.
_SAMPLE_ROWS = 50_000
# Two encoders are told apart on at most this many matches, each of which searches the others.
_TESTED_MATCHES = 1000
# The leading 128 columns are turned to suit these widths, in a few steps on batches of matches.
_TURNED = 128
_NESTED_WIDTHS = (32, 64)
_STEPS = 30
_BATCH = 512
_RATE = 8.0


def procrustes(queries: Matrix, documents: Matrix) -> tuple[Matrix, Vector]:
    """Return the orthogonal map that brings centred queries nearest to their centred matches.

    Also return the queries' centre.
    """
    centre = queries.mean(axis=0)
    left, _, right = svd((documents - documents.mean(axis=0)).T @ (queries - centre))
    return left @ right, centre


def are_unaligned(queries: Matrix, documents: Matrix) -> bool:
    """Say whether matched rows look like two encoders' work.

    They do if a rotation that is fitted on half of them clearly more than doubles the mean
    reciprocal rank of the others.
    """
    if len(queries) < 4:
        return False
    rotation, centre = procrustes(queries[::2], documents[::2])
    asked, rows = (each[1::2][:_TESTED_MATCHES] for each in (queries, documents))

    def rating(mapped: Matrix, factor: float) -> Rating:
        cosines = mapped @ unit_rows(rows).T
        return Rating.of(factor / (cosines >= cosines.diagonal()[:, None]).sum(axis=1))

    return rating((asked - centre) @ rotation.T, 1.0).beats(rating(asked, 2.0))


def matched_rows(X: Matrix, matches: Matches) -> tuple[Matrix, Matrix]:
    """Return the query and the document of a sample of the matches, in float64."""
    pairs = evenly_spaced(matches.constraints.indices, _SAMPLE_ROWS)
    return np.asarray(X[pairs[:, 0]], np.float64), np.asarray(X[pairs[:, 1]], np.float64)


def nested(metric: Metric, queries: Matrix, documents: Matrix, temperature: float) -> Matrix:
    """Return the metric's factor, turned so that its leading columns search well by themselves.

    They start as the directions in which matches agree most. No cosine changes.
    """
    queries = metric.transform(queries)
    documents = metric.transform(documents)
    product = queries.T @ documents
    rotation = fix_signs(eigh(product + product.T)[1].T[::-1])
    if len(queries) >= _BATCH and len(rotation) > _NESTED_WIDTHS[0]:
        leading = rotation[:_TURNED]
        rotation[:_TURNED] = (
            _refined(queries @ leading.T, documents @ leading.T, temperature) @ leading
        )
    return rotation @ metric.components


def _refined(queries: Matrix, documents: Matrix, temperature: float) -> Matrix:
    """Descend the in-batch softmax loss of a few leading widths, over rotations.

    A few strong directions would outweigh the others in a narrow cosine, and this spreads them.
    """
    identity = np.eye(queries.shape[1])
    random = np.random.default_rng(0)
    rotation: Matrix = identity
    for _ in range(_STEPS):
        batch = random.choice(len(queries), _BATCH, replace=False)
        gradient = 0 * identity
        sides = [(each[batch] @ rotation.T).astype(np.float32) for each in (queries, documents)]
        for width in (each for each in _NESTED_WIDTHS if each < len(identity)):
            asked, found = units = [unit_rows(each[:, :width]) for each in sides]
            slopes = softmax(asked @ found.T / temperature, axis=1)
            slopes[np.diag_indices(_BATCH)] -= 1
            for rows, own, pull in zip(
                sides, units, (slopes @ found, slopes.T @ asked), strict=True
            ):
                # A change along a row itself is undone by the scaling to unit length.
                pull -= own * (pull * own).sum(axis=1, keepdims=True)
                lengths = np.linalg.norm(rows[:, :width], axis=1, keepdims=True)
                gradient[:width] += (pull / positive_or(lengths, 1.0)).T @ rows
        # Cayley's transform of a skew matrix is a rotation.
        skew = _RATE * (gradient - gradient.T) / _BATCH
        rotation = np.linalg.solve(identity + skew, (identity - skew) @ rotation)
    return rotation
