"""The reported gap must bound the distance to the optimum, however early the solver stopped."""

import warnings

import numpy as np
import pytest

from cases import REFERENCE, reference_doublets, small_wine
from kcml_framework import Doublets, Solver, Triplets
from kcml_framework.extend import Answer, Problem, Quadratic
from kcml_framework.model.certificate import lower_bound
from kcml_framework.registry import resolve
from kcml_framework.solving.solve import solve
from kcml_plugins.losses import Hinge
from kcml_plugins.methods import LMNN
from kcml_plugins.regularizers import L1, Frobenius, LogDet, Pull, Trace

COMPOSITIONS = [
    (Frobenius(), "hinge", "project"),
    (Frobenius(), "hinge", "constrain"),
    (Frobenius(2.0, "identity") + Pull(0.1), "huber_hinge", "constrain"),
    (Frobenius(prior="covariance"), "squared_hinge", "project"),
    (Frobenius(), "logistic", "project"),
    (Pull(), "hinge", "constrain"),
    (Trace(), "exponential", "constrain"),
    (LogDet(), "hinge", "constrain"),
    (L1(), "hinge", "constrain"),
    (L1(0.3), "logistic", "project"),
    (LogDet() + L1(), "hinge", "constrain"),
    (Frobenius() + L1(), "squared_hinge", "project"),
    (resolve("regularizer", "l21"), "hinge", "constrain"),
    (resolve("regularizer", "l21"), "squared_hinge", "project"),
]


def random_problem(seed, regularizer, loss, psd):
    random = np.random.RandomState(seed)
    X = random.randn(40, 4) * 10 ** random.uniform(-0.7, 0.3, 4)
    rows = random.randint(40, size=(120, 3))
    weights = random.uniform(0.2, 3, 120)
    gaps = np.abs(X[rows[:, :1], 0] - X[rows[:, 1:], 0]) + 0.3 * random.rand(120, 2)
    if seed % 2:
        # Few similar pairs, so that multipliers start far from balanced.
        constraints = Doublets(
            rows[:, :2], gaps[:, 0] < np.quantile(gaps[:, 0], 0.2), None, weights
        )
    else:
        constraints = Triplets(
            np.where(gaps[:, :1] < gaps[:, 1:], rows, rows[:, [0, 2, 1]]), weights
        )
    C = 10 ** random.uniform(-0.5, 1.5)
    return Problem(X, constraints, regularizer, resolve("loss", loss), C, psd=psd)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("composition", COMPOSITIONS, ids=str)
def test_the_gap_bounds_the_distance_to_the_optimum(composition, seed):
    problem = random_problem(seed, *composition)
    optimum = solve(problem, "cvxpy", tol=1e-5).objective
    for max_iter in (1, 4, 20, 20_000):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            solution = solve(problem, tol=1e-3, max_iter=max_iter)
        assert solution.objective * (1 - solution.gap) <= optimum * (1 + 1e-9)
        assert solution.objective >= optimum * (1 - 1e-5)
        assert solution.converged == (solution.gap <= 1e-3)
    assert solution.converged


class Boastful(Solver):
    def refusal(self, problem):
        return None

    def solve(self, problem, start, tol, max_iter):
        # Unbalanced multipliers: taken at face value, they would prove more than is true.
        dual = np.where(problem.operator.signs < 0, 1.0, 0.9)
        return Answer(np.eye(problem.n_features), np.array([-1.0]), dual, stationary=True)


def test_the_core_takes_nothing_a_solver_says_on_trust():
    X, pairs = small_wine()[0], reference_doublets()
    with pytest.warns(UserWarning) as caught:
        solution = solve(Problem(X, pairs, Frobenius(), Hinge(), psd="project"), Boastful())
    assert "proven gap" in str(caught[0].message)
    distances = ((X[pairs.indices[:, 0]] - X[pairs.indices[:, 1]]) ** 2).sum(axis=1)
    assert solution.objective == pytest.approx(
        2.5 + np.maximum(1 - pairs.signs * (distances - 1), 0).sum()
    )
    assert not solution.converged
    assert solution.dual @ pairs.signs == pytest.approx(0, abs=1e-12)
    assert solution.objective * (1 - solution.gap) <= REFERENCE["objective"]["doublet_svm"]


class WrongBound(Frobenius):
    def dual_bound(self, H, psd):
        return 1.0, -1e3


def test_a_bound_above_the_objective_is_blamed_on_the_part():
    problem = Problem(small_wine()[0], reference_doublets(), WrongBound(), Hinge())
    with pytest.raises(ValueError, match=r"WrongBound\(\).dual_bound"):
        solve(problem)


def test_tiny_multipliers_prove_nothing_where_only_dissimilar_pairs_differ():
    # The near pair agrees in the second column, so weight there is free and the optimum is 0.
    X = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    problem = Problem(X, Triplets([[0, 1, 2]]), Pull(), Hinge())
    assert lower_bound(problem, np.array([1e-8])).value < 1e-13


def test_columns_that_depend_on_each_other_up_to_rounding_leave_the_gap_provable():
    X, y = small_wine()
    rounded = np.column_stack([X, X[:, :3].mean(axis=1).round(6), X[:, 0] - X[:, 4]])
    assert LMNN(scale=None).fit(rounded, y).solution_.gap <= 1e-3


@pytest.mark.parametrize(
    ("prior", "slopes"), [(0.0, [-1e9, 2.0]), (1e9, [0.0, 1.0]), (1.0, [-3.0, 5.0])]
)
def test_a_quadratics_conjugate_over_psd_matrices_is_exact_beside_huge_entries(prior, slopes):
    form = Quadratic(1.0, prior * np.eye(2), np.zeros((2, 2)))
    best = np.maximum(prior + np.array(slopes), 0)
    expected = best @ slopes - np.sum((best - prior) ** 2) / 2
    assert form.dual_bound(np.diag(slopes), True) == pytest.approx((1.0, expected), rel=1e-12)
