"""Large float32 input stays float32, and gives the answer of its float64 copy."""

import tracemalloc

import numpy as np
import pytest

from kcml_framework import Euclidean, knn_error, map_at_r
from kcml_framework.compute.backends import NativeBackend
from kcml_framework.support import arrays
from kcml_plugins import methods

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
RANDOM = np.random.RandomState(0)
Y = np.arange(400) % 4
X = (50 + RANDOM.randn(4, 12)[Y] + RANDOM.randn(400, 12)).astype(np.float32)
LEARNERS = [
    *(getattr(methods, name)() for name in ("TripletSVM", "PCML", "LMNN", "ITML", "MCML", "KLR")),
    *(getattr(methods, name)() for name in ("RCA", "KISSME", "LFDA", "Covariance", "LSML")),
    methods.ITML(prior="covariance"),
    methods.TripletSVM(structure="diagonal"),
    Euclidean(n_components=3),
]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_ENTRIES", 1000)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_the_metric_is_that_of_the_same_numbers_in_float64(learner):
    assert learner._prepare(X, Y).X.dtype == np.float32
    narrow, wide = (
        learner.fit(rows, Y).get_mahalanobis_matrix() for rows in (X, X.astype(np.float64))
    )
    np.testing.assert_allclose(narrow, wide, rtol=0, atol=1e-4 * np.abs(wide).max())


@pytest.mark.usefixtures("small_blocks")
def test_scores_are_those_of_the_same_numbers_in_float64():
    wide = X.astype(np.float64)
    assert map_at_r(X, Y) == map_at_r(wide, Y)
    assert knn_error(X[50:], Y[50:], X[:50], Y[:50]) == knn_error(wide[50:], Y[50:], X[:50], Y[:50])


def test_the_products_are_exact_from_float32_rows_and_near_when_rough():
    pairs, weights, L = RANDOM.randint(400, size=(900, 2)), RANDOM.randn(900), RANDOM.randn(5, 12)
    rows = X - np.float32(50)
    z, exact = np.subtract(*rows[pairs.T], dtype=np.float64), NativeBackend().geometry(rows, pairs)
    for geometry, error in ((exact, 1e-10), (exact.rough(rows), 1e-2)):
        np.testing.assert_allclose(geometry.distances(L.T @ L), ((z @ L.T) ** 2).sum(1), atol=error)
        np.testing.assert_allclose(geometry.scatter(weights), z.T * weights @ z, atol=error)


@pytest.mark.parametrize("learner", [methods.TripletSVM(C=0.01, tol=0.1), methods.RCA()], ids=str)
@pytest.mark.sampled
def test_a_fit_holds_less_than_from_float64(learner):
    y = np.arange(4000) % 10
    rows = (RANDOM.randn(10, 256)[y] + RANDOM.randn(4000, 256)).astype(np.float32)
    peaks = []
    for given in (rows[:1500], rows, rows.astype(np.float64)):
        tracemalloc.start()
        learner.set_params(n_jobs=1).fit(given, y[: len(given)])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[2] - 0.9 * rows.nbytes
