import numpy as np
import pytest

from cases import REFERENCE, all_distances, small_wine
from kcml_framework import Doublets
from kcml_framework.extend import Binding
from kcml_plugins.bounds import AdaptiveBounds, PercentileBounds
from kcml_plugins.miners import (
    Impostors,
    MixedTriplets,
    NearestDoublets,
    NearestTriplets,
    RandomDoublets,
)

X, Y = small_wine()


def mine(miner, X=X, y=Y):
    return miner.mine(X, y, np.random.RandomState(0))


def test_the_nearest_miners_give_the_constraints_on_record():
    pairs = mine(NearestDoublets())
    assert (pairs.indices.tolist(), pairs.similar.tolist()) == (
        REFERENCE["pairs"],
        REFERENCE["similar"],
    )
    assert mine(NearestTriplets()).indices.tolist() == REFERENCE["triplets"]


def test_random_doublets_cover_all_pairs_evenly():
    y = np.array([0, 1, 0, 2, 1, 0, 3])
    pairs = mine(RandomDoublets(80_000), np.zeros((7, 1)), y)
    counts, same = np.zeros((7, 7)), y[:, None] == y
    np.add.at(counts, tuple(pairs.indices.T), 1)
    np.testing.assert_array_equal(pairs.similar, same[tuple(pairs.indices.T)])
    similar = same & ~np.eye(7, dtype=bool)
    expected = 40_000 * (similar / similar.sum() + ~same / (~same).sum())
    np.testing.assert_allclose(counts, expected, rtol=0.12)


def test_mixed_triplets_join_distinct_classmates_with_the_nearest_others():
    anchors, near, far = mine(MixedTriplets(5, 1)).indices.T
    assert (Y[anchors] == Y[near]).all() and (anchors != near).all()
    assert len(set(zip(anchors, near, strict=True))) == 5 * len(X)
    np.testing.assert_array_equal(
        far, np.where(Y[:, None] != Y, all_distances(X), np.inf).argmin(1)[anchors]
    )


def test_a_sample_of_impostors_weighs_as_much_as_all_of_them():
    random = np.random.RandomState(0)
    rows, y = random.randn(600, 3), random.randint(3, size=600)
    lazy = mine(Impostors(), rows, y)
    whole, sample = (lazy.find(rows, np.eye(3), 1.0, size, 0) for size in (10**7, 5000))
    assert (whole.weights == 1).all()
    assert len(sample) < len(whole) / 5
    assert sample.weights.sum() == pytest.approx(len(whole), rel=0.1)


def test_percentile_bounds_are_of_squared_distances_under_the_prior():
    prior = np.diag([1.0, 2, 3, 4, 5])
    data = Binding(X, Doublets([[0, 1], [0, 50]], [True, False]))
    bounds = PercentileBounds(prior=prior)(data, np.random.RandomState(0))
    distances = all_distances(X, prior)
    ranks = [(distances[distances > 0] < bound).mean() for bound in bounds]
    np.testing.assert_allclose(ranks, [0.05, 0.95], atol=0.01)


def test_adaptive_bounds_follow_their_formulas():
    rows = np.sqrt([[0.0], [2.0], [4.0], [8.0]])
    data = Binding(rows, Doublets([[0, 1], [0, 2], [0, 3]], [True, False, False]))
    # The largest D is 8 and the ceiling 4, so D is halved inside the rule, whose exponent is 1.
    np.testing.assert_allclose(
        AdaptiveBounds(ceiling=4)(data, None), [1.5, 2 * (2 + 2), 2 * (4 + 1)]
    )
    np.testing.assert_allclose(AdaptiveBounds(np.sqrt, np.square)(data, None), [2**0.5, 16, 64])
