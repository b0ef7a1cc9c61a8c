"""MMC, SDML, LSML, SCML, LFDA and Covariance, against their definitions written out here."""

import re

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from cases import all_distances, blobs, reference_doublets, reference_triplets, small_wine
from kcml_framework import Doublets, MetricLearner, NoGainWarning, Quadruplets, UnboundedError
from kcml_plugins.losses import RootHinge
from kcml_plugins.methods import LFDA, LSML, MMC, SCML, SDML, Covariance
from kcml_plugins.regularizers import L1

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")

X, Y = small_wine()
PAIRS, TRIPLETS = reference_doublets(), reference_triplets()
PAIRS.weights = 1.0 + np.arange(len(PAIRS)) % 3
_random = np.random.RandomState(0)
QUADRUPLETS = Quadruplets(_random.permutation(240).reshape(-1, 4) % 60, _random.rand(60) + 0.5)
PRIOR, BASIS = np.cov(_random.randn(5, 20)), _random.randn(12, 5)


def variable(structure):
    free = cp.Variable(5) if structure == "diagonal" else cp.Variable((5, 5), symmetric=True)
    return cp.diag(free) if structure == "diagonal" else free


def squares(M, ends):
    z = X[ends[:, 0]] - X[ends[:, 1]]
    return cp.sum(cp.multiply(z @ M, z), axis=1)


def divergence(M):
    return cp.trace(np.linalg.inv(PRIOR) @ M) - cp.log_det(M) + np.linalg.slogdet(PRIOR)[1] - 5


def assert_reaches(learner, constraints, objective, conditions=()):
    optimum = cp.Problem(cp.Minimize(objective), list(conditions)).solve(solver="CLARABEL")
    for solver in ("auto", "cvxpy"):
        learner.set_params(scale=None, tol=1e-5, solver=solver).fit_constraints(X, constraints)
        solution = learner.solution_
        assert solution.objective == pytest.approx(optimum, rel=1e-4)
        assert solution.gap <= 1e-5
    with pytest.warns(ConvergenceWarning):
        early = learner.set_params(solver="auto", tol=1e-12, max_iter=2)
        early = early.fit_constraints(X, constraints).solution_
    assert early.objective - early.gap * abs(early.objective) <= optimum + 1e-6 * abs(optimum)


@pytest.mark.parametrize("structure", ["full", "diagonal"])
def test_mmc_matches_cvxpy(structure):
    M, near, far = variable(structure), PAIRS[PAIRS.similar], PAIRS[~PAIRS.similar]
    spread = cp.log(far.weights @ cp.sqrt(squares(M, far.indices)))
    objective = near.weights @ squares(M, near.indices) - 3 * spread
    assert_reaches(MMC(C=3.0, structure=structure), PAIRS, objective, [M >> 0])


@pytest.mark.parametrize("structure", ["full", "diagonal"])
def test_sdml_matches_cvxpy(structure):
    M = variable(structure)
    objective = divergence(M) + 0.1 * cp.sum(cp.abs(cp.multiply(M, 1 - np.eye(5))))
    objective -= 1e-3 * (PAIRS.signs * PAIRS.weights) @ squares(M, PAIRS.indices)
    assert_reaches(SDML(PRIOR, 0.1, C=1e-3, relative=False, structure=structure), PAIRS, objective)


@pytest.mark.parametrize("structure", ["full", "diagonal"])
def test_lsml_matches_cvxpy(structure):
    M, ends, shares = variable(structure), QUADRUPLETS.indices, QUADRUPLETS.weights
    near, reach = squares(M, ends[:, :2]), cp.Variable(60)
    means = cp.hstack([cp.geo_mean(cp.hstack([near[k], reach[k]])) for k in range(60)])
    objective = divergence(M) + 5 * shares / shares.sum() @ (near + reach - 2 * means)
    learner = LSML(PRIOR, C=5.0, structure=structure)
    assert_reaches(learner, QUADRUPLETS, objective, [reach <= squares(M, ends[:, 2:])])
    near, far = learner.pair_distance(X[ends[:, :2]]), learner.pair_distance(X[ends[:, 2:]])
    M.variables()[0].value = (
        np.diag(learner.solution_.M) if structure == "diagonal" else learner.solution_.M
    )
    expected = divergence(M).value + 5 * np.average((near - far).clip(0) ** 2, weights=shares)
    assert learner.solution_.objective == pytest.approx(expected)


@pytest.mark.parametrize("sparsity", [1e-5, 1e-2])
def test_scml_matches_cvxpy_and_is_made_of_its_basis(sparsity):
    units, w = BASIS / np.linalg.norm(BASIS, axis=1, keepdims=True), cp.Variable(12, nonneg=True)
    M, ends = units.T @ cp.diag(w) @ units, TRIPLETS.indices
    losses = cp.pos(1 + squares(M, ends[:, :2]) - squares(M, ends[:, ::2]))
    learner = SCML(basis=BASIS, sparsity=sparsity)
    assert_reaches(learner, TRIPLETS, sparsity * cp.sum(w) + cp.sum(losses) / len(ends))
    learner.set_params(tol=1e-7, max_iter=20_000).fit_constraints(X, TRIPLETS)
    np.testing.assert_allclose(learner.get_mahalanobis_matrix(), M.value, atol=2e-3)


def test_sdml_without_a_minimum_gives_a_weight_that_has_one():
    rows, y = load_iris(return_X_y=True)
    with pytest.raises(UnboundedError, match=r"no minimum at `C=0\.5") as caught:
        SDML(C=0.5, relative=False, scale=None).fit(rows, y)
    limit, advised = map(
        float, re.findall(r"below (\S+) has one; try `C=(\S+)`\.$", str(caught.value))[0]
    )
    assert SDML(C=advised, relative=False, scale=None).fit(rows, y).solution_.converged
    with pytest.raises(UnboundedError):
        SDML(sparsity=0, C=1.05 * limit, relative=False, scale=None).fit(rows, y)


def test_sdml_makes_exact_zeros():
    M = SDML(sparsity=0.1).fit(*load_wine(return_X_y=True)).solution_.M
    assert 13 < np.count_nonzero(M) < 100


def test_mmc_says_when_only_dissimilar_pairs_differ_in_a_direction():
    rows, y = blobs()
    with pytest.warns(ConvergenceWarning, match="separable"):
        M = MMC().fit(np.column_stack([rows, y]), y).get_mahalanobis_matrix()
    assert M[4, 4] > 1e4 * M[0, 0]
    with pytest.raises(ValueError, match="needs similar pairs"):
        MMC().fit_constraints(rows, Doublets([[0, 10]], [-1]))


def test_tied_values_and_equal_rows_leave_the_gap_provable():
    rows, y = load_iris(return_X_y=True)
    rows, y = np.vstack([rows, rows[::5]]), np.append(y, (y[::5] + 1) % 3)
    for learner in (MMC(structure="diagonal"), MMC(), LSML(structure="diagonal"), LSML()):
        assert learner.fit(rows.round(), y).solution_.gap <= 1e-3


def test_l1_says_when_a_diagonal_parts_the_constraints():
    rows, y = blobs()
    with pytest.warns(ConvergenceWarning, match="separable"):
        MetricLearner(L1(), "logistic").fit(rows + 100.0 * np.eye(4)[0] * y[:, None], y)


def fisher(rows, y, k):
    """Return λ and v, from the weight of every pair."""
    distances, same, n = all_distances(rows), y[:, None] == y, len(y)
    sizes = same.sum(axis=1)
    ranked = np.sort(np.where(same, distances, np.inf), axis=1)
    reaches = np.sqrt(ranked[np.arange(n), np.minimum(k, sizes - 1)])
    affinities = np.exp(-distances / np.outer(reaches, reaches))
    z = rows[:, None] - rows
    within = np.einsum("ij,ija,ijb->ab", same * affinities / sizes, z, z) / 2
    weights = np.where(same, affinities * (1 / n - 1 / sizes), 1 / n)
    values, vectors = eigh(np.einsum("ij,ija,ijb->ab", weights, z, z) / 2, within)
    return values[::-1], vectors.T[::-1]


@pytest.mark.parametrize("rank", [None, 2])
@pytest.mark.parametrize("embedding", ["weighted", "orthonormalized", "plain"])
def test_lfda_is_its_definition_in_any_order_of_the_rows(embedding, rank):
    # The last class has four rows, which is fewer than the neighbours asked for.
    rows, y = (each[:134] for each in load_wine(return_X_y=True))
    values, L = fisher(rows, y, 7)
    L = {"weighted": L * np.sqrt(values[:, None]), "plain": L}.get(
        embedding, np.linalg.qr(L.T)[0].T
    )
    for order in (np.arange(134), np.random.RandomState(0).permutation(134)):
        learner = LFDA(embedding=embedding, n_components=rank, scale=None)
        found = learner.fit(rows[order], y[order]).components_
        signs = np.sign((found * L[:rank]).sum(axis=1, keepdims=True))
        np.testing.assert_allclose(found * signs, L[:rank], rtol=1e-6, atol=1e-9)


def test_covariance_is_the_pseudo_inverse_whatever_y_is():
    rows, y = load_wine(return_X_y=True)
    dependent = np.column_stack([X, X[:, 0] - X[:, 1]])
    for table, labels in [
        (rows, None),
        (rows, y),
        (rows, rows[:, 0]),
        (dependent, None),
        (X[:4], None),
    ]:
        M = Covariance(scale=None).fit(table, labels).get_mahalanobis_matrix()
        np.testing.assert_allclose(M, np.linalg.pinv(np.cov(table.T), 1e-12), rtol=1e-6, atol=1e-10)


def test_covariance_warns_if_labels_show_that_it_does_harm():
    random, y = np.random.RandomState(0), np.arange(200) % 2
    with pytest.warns(NoGainWarning):
        Covariance().fit(y[:, None] + 0.3 * random.randn(200, 40), y)


def test_the_slopes_of_a_near_tie_prove_a_bound():
    loss, far = RootHinge(), np.random.RandomState(0).rand(1000) + 0.5
    scores = -np.column_stack([far, far * (1 + np.logspace(-12, -3, 1000))])
    assert not loss.conjugate(loss.derivative(scores, scores), scores).any()
