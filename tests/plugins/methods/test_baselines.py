import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, rel_entr, softmax
from sklearn.neighbors import KNeighborsRegressor, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline

from cases import all_distances, blobs, small_wine
from kcml_plugins.methods import MCML, MLKR, NCA


def chances(X, M):
    return softmax(-all_distances(X, M) - np.diag(np.full(len(X), 1e300)), axis=1)


def test_nca_counts_the_expected_errors_and_does_as_well_as_scikit_learns():
    X, y = small_wine()
    solution = NCA(scale=None).fit(X, y).solution_
    L = NeighborhoodComponentsAnalysis(init="identity").fit(X, y).components_
    ours, theirs = ((chances(X, M) * (y[:, None] != y)).sum() for M in (solution.M, L.T @ L))
    assert solution.objective == pytest.approx(ours)
    assert ours <= theirs + 0.01
    assert not solution.convex
    assert not solution.sampled


@pytest.mark.filterwarnings("ignore::kcml_framework.SmallClassWarning")
def test_nca_with_a_floor_and_a_prior_has_that_objective():
    X, y = small_wine()
    y = np.append(y[:-1], 3)
    solution = NCA(scale=None, floor=0.05, prior="identity", C=2.0).fit(X, y).solution_
    M = solution.M
    losses = -np.log(0.05 + 0.95 * (chances(X, M) * (y[:, None] == y)).sum(axis=1))
    divergence = np.trace(M) - np.linalg.slogdet(M)[1] - 5
    assert solution.objective == pytest.approx(divergence + 2 * losses.sum())


@pytest.mark.parametrize("column", [0, 1])
def test_nca_keeps_to_the_basin_of_its_init(column):
    # Either column parts the classes, so each is a local minimum of rank 1.
    y = np.arange(40) % 2
    X = (y[:, None] + 0.05 * np.random.RandomState(0).randn(40, 2)) * [10, 1000]
    init = np.eye(2)[[column]] / [1, 100]
    L = NCA(init=init, n_components=1, structure="low_rank").fit(X, y).components_[0] * [1, 100]
    assert abs(L[column]) > 10 * abs(L[1 - column])


@pytest.mark.parametrize("init", ["identity", "pca", "lda"])
@pytest.mark.parametrize("structure", ["full", "low_rank", "diagonal"])
def test_nca_takes_each_named_init(init, structure):
    X, y = blobs()
    L = NCA(init=init, structure=structure, n_components=1).fit(X, y).components_[0]
    assert np.abs(L).argmax() == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init": "pac"}, "Did you mean 'pca'"),
        ({"init": np.eye(3)}, "each of the 4"),
        ({"floor": 1}, "between 0 and 1"),
        ({"n_candidates": 2}, "at least 6"),
    ],
)
def test_nca_refuses_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        NCA(**settings).fit(*blobs())


def test_mlkr_minimises_the_error_of_kernel_regression_in_any_unit():
    X = np.random.RandomState(0).randn(120, 4)
    y = np.sin(2 * X[:, 0])
    solution = MLKR(scale=None, prior=None).fit(X, 1e6 * y + 5).solution_
    errors = [np.sum((chances(X, M) @ y - y) ** 2) / y.var() for M in (solution.M, np.eye(4))]
    assert solution.objective == pytest.approx(errors[0])
    assert errors[0] < errors[1] / 20


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_candidates": 24},
        {"structure": "diagonal"},
        {"structure": "low_rank", "n_components": 2},
    ],
)
def test_mlkr_improves_held_out_regression(settings):
    X = np.random.RandomState(0).randn(500, 8)
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    plain = KNeighborsRegressor(5).fit(X[:300], y[:300]).score(X[300:], y[300:])
    learned = make_pipeline(MLKR(**settings), KNeighborsRegressor(5)).fit(X[:300], y[:300])
    assert plain < 0.7 < 0.9 < learned.score(X[300:], y[300:])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b"] * 15, "must be a number"),
        ([2.5] * 30, "one value"),
        ([np.nan] + [1.0] * 29, "row 0"),
    ],
)
def test_mlkr_refuses_what_is_no_target(y, message):
    with pytest.raises(ValueError, match=message):
        MLKR().fit(blobs()[0], y)


def test_near_candidates_come_close_to_the_optimum_over_all_and_say_so():
    random = np.random.RandomState(0)
    y = random.randint(4, size=400)
    X = random.randn(400, 4) + y[:, None] * [1.5, 0, 0, 0]
    whole, sampled = (MCML(scale=None, n_candidates=n).fit(X, y).solution_ for n in (None, 48))
    same = (y[:, None] == y) & ~np.eye(400, dtype=bool)
    aims = same / same.sum(axis=1, keepdims=True)
    reached = rel_entr(aims, chances(X, sampled.M)).sum()
    assert whole.objective <= reached <= 1.02 * whole.objective
    assert sampled.objective == pytest.approx(reached, rel=0.1)
    assert sampled.sampled
    assert "sampled=True" in repr(sampled)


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
