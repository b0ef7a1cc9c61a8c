"""RCA and KISSME against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import ledoit_wolf_shrinkage, shrunk_covariance

from kcml_framework import Doublets, Triplets
from kcml_plugins.methods import KISSME, RCA

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")


def data(width):
    random, y = np.random.RandomState(0), np.arange(40) % 4
    X = random.randn(40, width) @ random.randn(width, width) + 2 * random.randn(4, width)[y]
    pairs = random.randint(40, size=(300, 2))
    return X, y, Doublets(pairs, y[pairs[:, 0]] == y[pairs[:, 1]], weights=random.rand(300))


def scatter(X, pairs, chosen):
    differences = X[pairs.indices[chosen, 0]] - X[pairs.indices[chosen, 1]]
    return (differences.T * pairs.weights[chosen]) @ differences / pairs.weights[chosen].sum()


def residuals(X, y):
    return X - np.array([X[y == label].mean(axis=0) for label in y])


def inverse(C, shrinkage):
    return np.linalg.inv(shrunk_covariance(C, shrinkage))


# Sixty columns are more than the rows, so that the fit works in their span.
CASES = pytest.mark.parametrize(("width", "shrinkage"), [(5, 0), (5, 0.3), (60, 0.3)])


@CASES
def test_rca_inverts_the_scatter_within_classes_or_half_that_of_similar_pairs(width, shrinkage):
    (X, y, pairs), learner = data(width), RCA(shrinkage, scale=None)
    expected = inverse(np.cov(residuals(X, y).T, bias=True), shrinkage)
    assert_allclose(learner.fit(X, y).get_mahalanobis_matrix(), expected, atol=1e-9)
    expected = inverse(scatter(X, pairs, pairs.similar) / 2, shrinkage)
    for given in (pairs, pairs[pairs.similar]):
        M = learner.fit_constraints(X, given).get_mahalanobis_matrix()
        assert_allclose(M, expected, atol=1e-9)


@CASES
def test_kissme_is_the_positive_part_of_a_difference_of_inverses(width, shrinkage):
    X, _, pairs = data(width)
    near, far = (scatter(X, pairs, kind) for kind in (pairs.similar, ~pairs.similar))
    values, vectors = np.linalg.eigh(inverse(near, shrinkage) - inverse(far, shrinkage))
    assert values[0] < 0 or (width, shrinkage) == (5, 0.3)
    M = KISSME(shrinkage, scale=None).fit_constraints(X, pairs).get_mahalanobis_matrix()
    assert_allclose(M, vectors * np.maximum(values, 0) @ vectors.T, atol=1e-9)


def test_a_triplet_is_a_similar_pair_and_a_dissimilar_one():
    X, indices = data(5)[0], np.arange(30)[:, None] + [0, 4, 1]
    pairs = Doublets(np.vstack([indices[:, :2], indices[:, ::2]]), np.arange(60) < 30)
    first, second = (
        KISSME(0.1, scale=None).fit_constraints(X, each) for each in (Triplets(indices), pairs)
    )
    assert_allclose(first.get_mahalanobis_matrix(), second.get_mahalanobis_matrix(), atol=1e-12)


def test_auto_shrinks_no_less_than_ledoit_and_wolf_and_more_where_that_helps():
    random, y = np.random.RandomState(0), np.arange(400) % 2
    # Only full whitening finds these classes...
    X = random.randn(400, 1) + 0.02 * random.randn(400, 3) + np.outer(y, [0.07, 0, 0])
    estimate = ledoit_wolf_shrinkage(residuals(X, y), assume_centered=True)
    assert RCA(scale=None).fit(X, y).shrinkage_ == pytest.approx(estimate)
    # ...and here it would drown the rings in faint columns of noise.
    X = np.column_stack([(1 + y) * random.choice([-1, 1], 400), 0.01 * random.randn(400, 20)])
    assert RCA(scale=None).fit(X, y).shrinkage_ == 0.9


@pytest.mark.parametrize("shrinkage", [-0.1, 1.5, "ledoit", None, np.nan])
def test_a_bad_shrinkage_is_refused(shrinkage):
    with pytest.raises(ValueError, match="shrinkage must be"):
        RCA(shrinkage).fit(*data(5)[:2])


def test_dissimilar_pairs_alone_are_refused():
    X, _, pairs = data(5)
    with pytest.raises(ValueError, match="RCA needs similar pairs"):
        RCA().fit_constraints(X, pairs[~pairs.similar])
