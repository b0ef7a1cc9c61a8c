import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from cases import all_distances, blobs, small_wine
from kcml_plugins.methods import MCML, NCA


def test_nca_is_scikit_learns():
    X, y = small_wine()
    ours = NCA(scale=None).fit(X, y)
    L = NeighborhoodComponentsAnalysis(init="identity", max_iter=20_000).fit(X, y).components_
    np.testing.assert_allclose(ours.get_mahalanobis_matrix(), L.T @ L, rtol=1e-4, atol=1e-4)
    assert not ours.solution_.convex


def test_mcml_reaches_the_optimum_that_cvxpy_finds():
    X, y = blobs()
    M, total = cp.Variable((4, 4), PSD=True), 0
    for row in range(30):
        others = np.arange(30) != row
        z = X[others] - X[row]
        distances = cp.sum(cp.multiply(z @ M, z), axis=1)
        total += cp.sum(distances[y[others] == y[row]]) / 9 + cp.log_sum_exp(-distances) - np.log(9)
    optimum = cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL")
    assert MCML(scale=None, tol=1e-7).fit(X, y).solution_.objective == pytest.approx(
        optimum, rel=1e-6
    )


def test_mcml_sums_the_divergence_over_many_blocks():
    random = np.random.RandomState(0)
    y = random.randint(3, size=700)
    X = random.randn(700, 3) + y[:, None]
    solution = MCML(scale=None).fit(X, y).solution_
    logits = -all_distances(X, solution.M) - np.diag(np.full(700, 1e300))
    same = (y[:, None] == y) & ~np.eye(700, dtype=bool)
    log_chances = np.where(same, logits - logsumexp(logits, axis=1, keepdims=True), 0.0)
    divergence = -(log_chances.sum(axis=1) / same.sum(axis=1) + np.log(same.sum(axis=1))).sum()
    assert solution.objective == pytest.approx(divergence, rel=1e-9)
