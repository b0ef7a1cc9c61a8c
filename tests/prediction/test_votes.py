"""The votes against scikit-learn's kernel ridge regression, and against refitting without a row."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from kcml_framework.prediction import cells, votes
from kcml_framework.prediction.known import KnownRows


def rows(count=80, seed=0):
    random = np.random.RandomState(seed)
    X = random.randn(count, 3)
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * random.randn(count), random.rand(count) + 0.5


def voting(kind, X, y, weights=None, groups=None, layout=None):
    known = KnownRows.of(X, y, np.ones(len(y)) if weights is None else weights, groups=groups)
    return votes.VOTES[kind](X[known.rows], known, layout or cells.Layout()), known


def ridge_regression(vote, X, y, weights, queries, ridge):
    kernel = lambda rows: np.exp(-cdist(rows, X) / (4 * vote.unit))  # noqa: E731
    model = KernelRidge(ridge, kernel="precomputed").fit(kernel(X), y - vote.known.mean, weights)
    return model.predict(kernel(queries)) + vote.known.mean


def test_the_kernel_vote_is_weighted_kernel_ridge_regression():
    (X, y, weights), queries = rows(), rows(seed=1)[0]
    vote, _ = voting("kernel", X, y, weights)
    expected = ridge_regression(vote, X, y, weights / weights.mean(), queries, 0.1)
    np.testing.assert_allclose(vote.scores(queries, (0.1,))[0][:, 0], expected, atol=1e-9)


def test_a_row_is_left_out_with_its_copies():
    X, y, weights = rows()
    X[1], y[1] = X[0], y[0] + 1
    vote, known = voting("kernel", X, y, weights)
    found = vote.left_out(known.places[[0, 1, 7]], [0.1])[0][:, 0]
    weights = weights * 79 / weights.sum()
    for score, gone in zip(found, ([0, 1], [0, 1], [7]), strict=True):
        rest = np.delete(np.arange(80), gone)
        assert score == pytest.approx(
            ridge_regression(vote, X[rest], y[rest], weights[rest], X[gone], 0.1)[0], abs=1e-4
        )


def test_of_a_pattern_only_one_row_is_left_out():
    X, y, _ = rows()
    X = X[np.arange(80) % 16]
    vote, known = voting("kernel", X, y)
    expected = ridge_regression(vote, X[1:], y[1:], np.full(79, 16 / 80), X[:1], 0.3)
    np.testing.assert_allclose(vote.left_out(known.places[:1], [0.3])[0][0], expected, atol=1e-4)


def test_the_neighbour_vote_is_the_weighted_mean_of_the_nearest():
    X, y, weights = rows()
    vote, known = voting("neighbors", X, y, weights)
    order = np.argsort(cdist(X, X), axis=1)
    for near, scores in (
        (order[:, :5], vote.scores(X, (5,))[0]),
        (order[:, 1:6], vote.left_out(known.places, [5])[0]),
    ):
        np.testing.assert_allclose(scores[:, 0], np.average(y[near], axis=1, weights=weights[near]))


def test_cells_agree_with_one_model_and_stay_small(monkeypatch):
    (X, y, _), queries = rows(900), rows(seed=1)[0]
    vote, known = voting("kernel", X, y)
    whole = vote.scores(queries, (0.1,))[0], vote.left_out(known.places, [0.1])[0]
    monkeypatch.setattr(cells, "MOST_CASES", 300)
    vote, _ = voting("kernel", X, y, layout=cells.Layout(70, 200, 8))
    assert max(len(vote._cells.members(cell)) for cell in range(900 // 70)) < 300
    for parted, one in zip(
        (vote.scores(queries, (0.1,))[0], vote.left_out(known.places, [0.1])[0]), whole, strict=True
    ):
        assert 0 < np.sqrt(np.mean((parted - one) ** 2)) < 0.05 * y.std()


@pytest.mark.parametrize("kind", votes.VOTES)
def test_a_row_is_left_out_with_its_group(kind):
    X, y, _ = rows()
    groups = np.arange(80) // 8
    vote, known = voting(kind, X, y, groups=groups)
    rest = voting(kind, X[8:], y[8:])[0]
    found = vote.left_out(known.places[:8], (5,))
    np.testing.assert_allclose(found, rest.scores(X[:8], (5,)), atol=1e-9)


@pytest.mark.parametrize(("weights", "gone"), [([3, 5], 1 / 3), ([3.5, 5], 1.0)])
def test_whole_weights_of_rows_that_never_repeat_are_counts(weights, gone):
    known = KnownRows.of(np.zeros((2, 1)), np.arange(2), np.array(weights, float))
    assert known.single[0] == pytest.approx(gone)
