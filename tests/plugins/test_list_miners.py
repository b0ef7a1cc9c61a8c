"""A sampled list stands for the whole one."""

import numpy as np
import pytest

from cases import all_distances
from kcml_plugins.miners import ClassLists, NeighborLists

Y = np.random.RandomState(0).permutation(np.repeat([0, 1, 2, 3, 4], [1, 2, 4, 13, 40]))
X = np.random.RandomState(1).randn(60, 3)
DRAWS = 400


@pytest.mark.parametrize(
    ("miner", "y"), [(ClassLists(12), Y), (ClassLists(54), Y), (NeighborLists(12), X[:, 0])]
)
@pytest.mark.sampled
def test_every_other_row_counts_once_on_average_and_the_nearest_always(miner, y):
    mined, totals = miner.mine(X, y, np.random.RandomState(0)), np.zeros((60, 60))
    for seed in range(DRAWS):
        lists = mined.near(X, seed)
        np.add.at(totals, (lists.indices[:, :1], lists.indices[:, 1:]), lists.counts / DRAWS)
    anchors = lists.indices[:, 0]
    assert len(anchors) == (59 if y is Y else 60)
    assert not np.diag(totals).any()
    np.testing.assert_allclose(totals[anchors].sum(axis=1), 59)
    # A row that stands for c rows is drawn once in c times, so its count has the variance c - 1.
    misses, variance = (totals + np.eye(60))[anchors] - 1, (lists.counts.max() - 1) / DRAWS + 1e-12
    assert np.mean(misses**2) <= 1.1 * variance
    assert np.abs(misses).max() <= 5 * np.sqrt(variance)
    assert np.abs(misses.mean(axis=0)).max() <= 4 * np.sqrt(variance / len(anchors))
    nearest = (all_distances(X) + 1e9 * np.eye(60)).argmin(axis=1)
    np.testing.assert_allclose(totals[anchors, nearest[anchors]], 1)
