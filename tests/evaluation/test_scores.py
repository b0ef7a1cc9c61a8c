"""The scores, against brute force and scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from kcml_framework import equal_error_rate, knn_error, map_at_r, pair_roc_auc, recall_at_k


def sample(seed, n_rows, tied=False):
    random = np.random.RandomState(seed)
    y = random.randint(4, size=n_rows)
    X = random.randn(n_rows, 3) + y[:, None] * 0.7
    return (X.round() if tied else X), y


def hit_lists(X, y, gallery=None, labels=None):
    """For each query with something to find, whether each row, nearest first, is of its class."""
    own = gallery is None
    gallery, labels = (X, y) if own else (gallery, labels)
    for query, order in enumerate(cdist(X, gallery).argsort(axis=1, kind="stable")):
        hits = [labels[row] == y[query] for row in order if not (own and row == query)]
        if any(hits):
            yield hits


@pytest.mark.parametrize("k", [1, 3, 7])
def test_knn_error_equals_scikit_learns_where_no_vote_can_tie(k):
    (X, y), (test, truth) = sample(0, 80), sample(1, 50)
    y, truth = np.where(y < 2, "low", "high"), np.where(truth < 2, "low", "high")
    expected = 1 - KNeighborsClassifier(k).fit(X, y).score(test, truth)
    assert knn_error(X, y, test, truth, k) == pytest.approx(expected)


def test_a_tied_vote_goes_to_the_tied_class_with_the_nearest_row():
    X, y = np.arange(1.0, 6.0)[:, None], ["lone", "z", "a", "a", "z"]
    for k, winner in [(1, "lone"), (2, "lone"), (4, "a"), (5, "z"), (99, "z")]:
        assert knn_error(X, y, [[0.0]], [winner], k) == 0


def test_a_class_that_training_lacks_counts_as_an_error():
    assert knn_error([[0], [9]], ["a", "c"], [[1], [8]], ["a", "b"]) == 0.5


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("with_gallery", [False, True])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_retrieval_scores_equal_brute_force(tied, with_gallery, offset):
    (X, y), (rows, labels) = sample(0, 60, tied), sample(1, 45, tied)
    X, y[0] = X + offset, 99
    gallery = (rows + offset, labels) if with_gallery else ()
    lists = list(hit_lists(X, y, *gallery))
    precisions = [
        sum(np.mean(hits[: rank + 1]) for rank in range(sum(hits)) if hits[rank]) / sum(hits)
        for hits in lists
    ]
    assert map_at_r(X, y, *gallery) == pytest.approx(np.mean(precisions))
    for k in (1, 4, 100):
        expected = np.mean([any(hits[:k]) for hits in lists])
        assert recall_at_k(X, y, k, *gallery) == pytest.approx(expected)


def test_roc_auc_is_the_chance_that_a_similar_pair_is_closer():
    similar = np.arange(50) % 3 == 0
    distances = np.random.RandomState(0).randint(6, size=50) + 2 * ~similar
    outcomes = np.sign(distances[~similar] - distances[similar, None])
    assert pair_roc_auc(distances, similar) == pytest.approx((outcomes.mean() + 1) / 2)


def test_the_equal_error_rate_is_where_the_two_errors_meet():
    similar = np.arange(200) % 2 == 0
    distances = np.random.RandomState(0).rand(200) + 0.4 * ~similar
    # With as many pairs of each kind, accepting half of all makes the two errors equal.
    rejected = distances[similar] > np.median(distances)
    assert equal_error_rate(distances, similar) == pytest.approx(rejected.mean())
    for values, rate in [([1, 2, 3, 4], 0), ([4, 3, 2, 1], 1), ([1, 1, 1, 1], 0.5)]:
        assert equal_error_rate(values, [1, 1, -1, -1]) == rate


def test_input_that_cannot_be_scored_is_refused():
    X, y = sample(0, 10)
    for score, arguments, message in [
        (knn_error, (X, y, X[:, :2], y), "2 columns"),
        (knn_error, (X, y, X, y.astype(str)), "No class"),
        (knn_error, (X, y, X, y, 0), "`k` must be"),
        (map_at_r, (X, np.arange(10)), "nothing to retrieve"),
        (map_at_r, (X, y, X), "gallery_labels"),
        (recall_at_k, (X, y, 1, None, y), "gallery_labels"),
        (pair_roc_auc, ([1, 2], [1, 1]), "one class"),
        (pair_roc_auc, ([1, np.nan], [1, -1]), "NaN"),
        (equal_error_rate, ([1, 2], [1, 0]), "Pair labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            score(*arguments)


def test_map_at_r_is_the_same_over_many_blocks_of_tied_rows():
    X, y = sample(2, 1100, tied=True)
    hits = np.array(list(hit_lists(X, y)))
    ranks = np.arange(1, len(X))
    counts = hits.sum(axis=1, keepdims=True)
    precisions = hits * (ranks <= counts) * hits.cumsum(axis=1) / ranks / counts
    assert map_at_r(X, y) == pytest.approx(precisions.sum(axis=1).mean())
