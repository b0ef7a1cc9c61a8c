"""Pairs that differ in few features take other products and another sweep, to the same end."""

import numpy as np
import pytest

from kcml_framework import Triplets
from kcml_framework.compute import backends
from kcml_framework.model.operator import ConstraintOperator
from kcml_plugins.methods import KLR, LSML, PCML, DoubletSVM, TripletSVM

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setattr("kcml_framework.compute.small.MOST_ENTRIES", 0)
    monkeypatch.setattr("kcml_plugins.solvers.dual_cd._FEW_CONSTRAINTS", 0)


def one_hot_table(n_rows=240):
    """Return a number and three categories of 20 levels, with some rows repeated."""
    random = np.random.RandomState(0)
    levels, number = random.randint(20, size=(n_rows, 3)), random.randn(n_rows)
    X = np.column_stack([np.eye(20)[levels].reshape(n_rows, -1), number])
    X[-10:] = X[:10]
    return X, (levels[:, 0] % 2 + number / 2 > 0.5).astype(int)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rank", [3, 61])
def test_the_products_equal_their_definitions(dtype, rank):
    random, X = np.random.RandomState(1), (one_hot_table()[0] * 1.7 - 3).astype(dtype)
    rows = np.vstack([random.randint(len(X), size=(200, 3)), [0, 230, 1]])
    operator = ConstraintOperator(X, Triplets(rows))
    assert operator.geometry.sparse_differences
    near, far = (np.subtract(X[rows[:, 0]], X[rows[:, end]], dtype=float) for end in (1, 2))
    A = np.einsum("ki,kj->kij", far, far) - np.einsum("ki,kj->kij", near, near)
    L, M, weights = random.randn(rank, 61), random.randn(61, 61), random.randn(len(rows))
    M, weights[::3] = M + M.T, 0
    np.testing.assert_allclose(operator.scores(M), np.tensordot(A, M), atol=1e-10)
    np.testing.assert_allclose(operator.factor_scores(L), np.tensordot(A, L.T @ L), atol=1e-9)
    np.testing.assert_allclose(operator.adjoint(weights), np.tensordot(weights, A, 1), atol=1e-10)


def test_pairs_that_differ_everywhere_keep_the_dense_products():
    X = np.random.RandomState(0).randn(30, 61)
    operator = ConstraintOperator(X, Triplets(np.arange(30).reshape(-1, 3)))
    assert operator.geometry.sparse_differences is None


@pytest.mark.parametrize(
    "learner",
    [
        DoubletSVM(solver="dual_cd"),
        TripletSVM(solver="dual_cd"),
        PCML(solver="dual_cd"),
        KLR(),
        LSML(),
    ],
    ids=str,
)
def test_a_fit_ends_at_the_optimum_of_the_dense_products(learner, monkeypatch):
    (X, y), answers = one_hot_table(), []
    differ_sparsely = backends.differ_sparsely
    monkeypatch.setattr(
        backends,
        "differ_sparsely",
        lambda *given: answers.append(differ_sparsely(*given)) or answers[-1],
    )
    one, three = (learner.set_params(n_jobs=n).fit(X, y).solution_ for n in (1, 3))
    assert answers
    assert all(answers)
    assert one.converged
    np.testing.assert_array_equal(one.M, three.M)
    monkeypatch.setattr(backends, "differ_sparsely", lambda *given: False)
    assert one.objective == pytest.approx(learner.fit(X, y).solution_.objective, rel=learner.tol)
