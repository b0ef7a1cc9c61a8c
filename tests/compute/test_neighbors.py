import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cases import DEVICE
from kcml_framework.compute import small
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.neighbors import bound, kernels
from kcml_framework.compute.neighbors.radius import close_pairs
from kcml_framework.compute.neighbors.search import class_neighbors, nearest_neighbors
from kcml_framework.support.threads import threads

DEVICES = [None, pytest.param(DEVICE, marks=pytest.mark.extras)]


@pytest.fixture(autouse=True)
def float16_everywhere(monkeypatch):
    monkeypatch.setattr("kcml_framework.compute.neighbors.device._SLOW_IN_FLOAT16", ())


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
    elif kind == "heavy tails":
        X = random.standard_cauchy(X.shape)
    elif kind == "tiny":
        X *= 1e-60
    elif kind == "all but zero":
        X *= 1e-156
    elif kind == "small classes":
        y = random.randint(700, size=1400)
    elif kind == "copies":
        X = X[random.randint(20, size=1400)]
    return X, y


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "kind",
    ["plain", "ties", "far clusters", "outlier", "heavy tails", "tiny", "small classes", "copies"],
)
def test_class_neighbors_are_exact(kind, device):
    X, y = make_rows(kind)
    distances, same = cdist(X, X, "sqeuclidean"), y[:, None] == y
    similar, dissimilar = backend_for(device).class_neighbors(X, y, 3, 4)
    np.testing.assert_array_equal(
        similar, brute_force(distances, same & ~np.eye(1400, dtype=bool), 3)
    )
    np.testing.assert_array_equal(dissimilar, brute_force(distances, ~same, 4))


@pytest.mark.parametrize("n_jobs", [1, 3, 8])
def test_neither_threads_nor_a_common_factor_reorder_ties(n_jobs):
    X, y = make_rows("ties")
    with threads(n_jobs):
        found = class_neighbors(X * 0.1 + 0.7, y, 2, 2)
    np.testing.assert_array_equal(found, class_neighbors(X, y, 2, 2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["plain", "ties", "far clusters", "heavy tails", "all but zero"])
def test_queries_find_their_nearest_rows(kind, device):
    X, _ = make_rows(kind)
    rows = np.arange(0, 1400, 3)
    allowed = rows[:, None] != np.arange(1400)
    found = backend_for(device).nearest_neighbors(X[rows], X, 5, excluded=rows)
    np.testing.assert_array_equal(found, brute_force(cdist(X[rows], X, "sqeuclidean"), allowed, 5))


@pytest.mark.parametrize("device", DEVICES)
def test_a_count_may_be_a_numpy_integer(device):
    X, y = make_rows("plain")
    found = backend_for(device).class_neighbors(X, y, *np.array([2, 2]))
    np.testing.assert_array_equal(found, class_neighbors(X, y, 2, 2))


@pytest.mark.parametrize("device", DEVICES)
def test_too_few_rows_are_marked(device):
    found = backend_for(device).nearest_neighbors(np.zeros((1, 1)), np.array([[2.0], [1.0]]), 3)
    assert found.tolist() == [[1, 0, -1]]


def test_no_queries_have_no_neighbours():
    X, _ = make_rows("plain")
    assert nearest_neighbors(X[:0], X, 3).shape == (0, 3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("last_sign", [1.0, -1.0])
def test_close_pairs_miss_nothing_and_add_only_rounding(last_sign, device):
    X, y = make_rows("plain")
    signs, radii = np.append(np.ones(6), last_sign), np.random.RandomState(1).rand(1400) * 12
    distances = cdist(X[:, :6], X[:, :6], "sqeuclidean") + last_sign * (X[:, 6:] - X[:, 6]) ** 2
    pairs = backend_for(device).close_pairs(X, y, radii, np.inf, signs)
    assert backend_for(device).close_pairs(X, y, radii, len(pairs) - 1, signs) is None
    found = np.zeros(distances.shape, int)
    np.add.at(found, tuple(pairs.T), 1)
    differ = y[:, None] != y
    assert (found >= (differ & (distances <= radii[:, None]))).all()
    assert (found <= (differ & (distances <= radii[:, None] + 1e-3))).all()


@pytest.fixture
def widths(monkeypatch):
    """Let small searches try the principal bound, and record the width of each one's heads."""
    seen, of = [], kernels.Tile.of
    monkeypatch.setattr(bound, "_FEWEST_PAIRS", 0)
    monkeypatch.setattr(
        kernels.Tile, "of", lambda screen: seen.append(screen.heads.shape[1]) or of(screen)
    )
    return seen


def wide_rows(kind):
    """Rows of 200 features that spread mostly along seven directions."""
    (X, y), random = make_rows(kind), np.random.RandomState(1)
    if kind == "ties":
        return X[:, random.randint(7, size=200)], y
    return X @ random.randn(7, 200) + 0.05 * abs(X).min(axis=1)[:, None] * random.randn(
        1400, 200
    ), y


@pytest.mark.parametrize("kind", ["plain", "ties", "far clusters", "outlier", "tiny"])
def test_the_principal_bound_changes_no_neighbour(kind, widths, monkeypatch):
    # The bound must be true also where it is too weak to be chosen.
    monkeypatch.setattr(bound, "_WORTHWHILE", np.inf)
    X, y = wide_rows(kind)
    distances, same, rows = cdist(X, X, "sqeuclidean"), y[:, None] == y, np.arange(1400)
    others = rows[:, None] != rows
    if kind == "outlier":  # To that row all others are equally far, but for rounding.
        rows = rows[rows != 5]
    similar, dissimilar = class_neighbors(X, y, 3, 4)
    np.testing.assert_array_equal(similar[rows], brute_force(distances, same & others, 3)[rows])
    np.testing.assert_array_equal(dissimilar[rows], brute_force(distances, ~same, 4)[rows])
    assert max(widths) < 200
    found = nearest_neighbors(X[rows], X, 5, excluded=rows)
    np.testing.assert_array_equal(found, brute_force(distances, others, 5)[rows])
    radii = np.sort(distances)[:, 9]
    close = np.zeros(distances.shape, bool)
    close[tuple(close_pairs(X, y, radii, np.inf).T)] = True
    assert (close >= (~same & (distances <= radii[:, None]))).all()


def test_the_principal_bound_is_used_only_where_it_is_tight(widths):
    X, y = wide_rows("plain")
    class_neighbors(X, y, 2, 2)
    assert set(widths) == {16}
    class_neighbors(np.random.RandomState(0).randn(*X.shape), y, 2, 2)
    assert widths[-1] == 200


@pytest.mark.parametrize("kind", ["plain", "ties", "small classes", "copies"])
def test_a_small_search_finds_what_the_compiled_one_does(kind, monkeypatch):
    X, y = (each[:200] for each in make_rows(kind))
    found = []
    for most in (2**16, 0):
        monkeypatch.setattr(small, "MOST_ENTRIES", most)
        nearest = nearest_neighbors(X, X, 201, np.arange(200))
        found.append(np.hstack([*class_neighbors(X * 0.1, y, 3, 4), nearest]))
    np.testing.assert_array_equal(*found)
