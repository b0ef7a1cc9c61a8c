import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kcml_framework import class_neighbors, close_pairs, nearest_neighbors, resources

DEVICES = [None, pytest.param("cpu", marks=pytest.mark.extras)]


def brute_force(distances, allowed, k):
    masked = np.where(allowed, distances, np.inf)
    order = np.argsort(masked, axis=1, kind="stable")[:, :k]
    return np.where(np.isinf(np.take_along_axis(masked, order, axis=1)), -1, order)


def make_rows(kind):
    random = np.random.RandomState(0)
    X, y = random.randn(1400, 7), random.randint(4, size=1400)
    if kind == "ties":
        X = random.randint(3, size=X.shape).astype(float)
    elif kind == "far clusters":
        X += 1e5 * random.randint(2, size=(1400, 1))
    elif kind == "outlier":
        X[5, 2] = 1e25
    elif kind == "tiny":
        X *= 1e-60
    elif kind == "small classes":
        y = random.randint(700, size=1400)
    elif kind == "copies":
        X = X[random.randint(20, size=1400)]
    return X, y


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "kind", ["plain", "ties", "far clusters", "outlier", "tiny", "small classes", "copies"]
)
def test_class_neighbors_are_exact(kind, device):
    X, y = make_rows(kind)
    distances, same = cdist(X, X, "sqeuclidean"), y[:, None] == y
    with resources(device=device):
        similar, dissimilar = class_neighbors(X, y, 3, 4)
    np.testing.assert_array_equal(
        similar, brute_force(distances, same & ~np.eye(1400, dtype=bool), 3)
    )
    np.testing.assert_array_equal(dissimilar, brute_force(distances, ~same, 4))


@pytest.mark.parametrize("n_jobs", [1, 3, 8])
def test_neither_threads_nor_a_common_factor_reorder_ties(n_jobs):
    X, y = make_rows("ties")
    with resources(n_jobs):
        found = class_neighbors(X * 0.1 + 0.7, y, 2, 2)
    np.testing.assert_array_equal(found, class_neighbors(X, y, 2, 2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["plain", "ties", "far clusters"])
def test_queries_find_their_nearest_rows(kind, device):
    X, _ = make_rows(kind)
    rows = np.arange(0, 1400, 3)
    allowed = rows[:, None] != np.arange(1400)
    with resources(device=device):
        found = nearest_neighbors(X[rows], X, 5, excluded=rows)
    np.testing.assert_array_equal(found, brute_force(cdist(X[rows], X, "sqeuclidean"), allowed, 5))


@pytest.mark.parametrize("device", DEVICES)
def test_too_few_rows_are_marked(device):
    with resources(device=device):
        found = nearest_neighbors(np.zeros((1, 1)), np.array([[2.0], [1.0]]), 3)
    assert found.tolist() == [[1, 0, -1]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("last_sign", [1.0, -1.0])
def test_close_pairs_miss_nothing_and_add_only_rounding(last_sign, device):
    X, y = make_rows("plain")
    signs, radii = np.append(np.ones(6), last_sign), np.random.RandomState(1).rand(1400) * 12
    distances = cdist(X[:, :6], X[:, :6], "sqeuclidean") + last_sign * (X[:, 6:] - X[:, 6]) ** 2
    with resources(device=device):
        pairs = close_pairs(X, y, radii, np.inf, signs)
        assert close_pairs(X, y, radii, len(pairs) - 1, signs) is None
    found = np.zeros(distances.shape, int)
    np.add.at(found, tuple(pairs.T), 1)
    differ = y[:, None] != y
    assert (found >= (differ & (distances <= radii[:, None]))).all()
    assert (found <= (differ & (distances <= radii[:, None] + 1e-3))).all()
