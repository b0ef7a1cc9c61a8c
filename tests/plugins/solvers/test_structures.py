"""Diagonal problems and the softmax, against programs that are written out here for cvxpy."""

import functools

import cvxpy as cp
import numpy as np
import pytest

from cases import all_distances, reference_doublets, reference_triplets, small_wine
from kcml_framework import Lists, MetricLearner, UnboundedError, UnsupportedError
from kcml_framework.extend import Problem
from kcml_framework.model.space import LowRankSpace
from kcml_framework.registry import resolve
from kcml_plugins.losses import Hinge, Softmax
from kcml_plugins.regularizers import L21, Frobenius, LogDet, Pull

pytestmark = pytest.mark.usefixtures("either_size")

X, Y = small_wine()
TRIPLETS = reference_triplets()
_random = np.random.RandomState(0)
_rows = (np.arange(60)[:, None] + np.array([0, 1, 2, 20, 25, 40])) % 60
LISTS = Lists(_rows, (Y[_rows[:, 1:]] == Y[:, None]) + np.eye(1, 5), weights=1 + np.arange(60) % 2)
PRIOR = np.cov(_random.randn(5, 20))
# The sets and the spectral regularizers have a reference of their own.
PLAIN = ("none", "frobenius", "trace", "pull", "logdet", "l1", "l21", "laplacian")
PARTS = {name: name for name in PLAIN} | {
    "frobenius to a matrix": Frobenius(prior=PRIOR),
    "logdet to a matrix": LogDet(2.0, prior=PRIOR),
    "frobenius + pull": Frobenius(prior="identity") + Pull(0.1),
    "logdet + l21": LogDet() + L21(),
}


def distances(M, first, second):
    z = X[first] - X[second]
    return cp.sum(cp.multiply(z @ M, z), axis=1)


def penalty(name, M, log_det, constraints):
    near = np.unique(constraints.similar_pairs(), axis=0)
    graph = np.argsort(all_distances(X) + 1e9 * np.eye(60), axis=1, kind="stable")[:, :5]
    pull, logdet = cp.sum(distances(M, *near.T)), cp.trace(M) - log_det - 5
    l21 = cp.sum(cp.norm(M, 2, axis=1))
    return {
        "none": 0,
        "frobenius": cp.sum_squares(M) / 2,
        "trace": cp.trace(M),
        "pull": pull,
        "logdet": logdet,
        "l1": cp.sum(cp.abs(cp.multiply(M, 1 - np.eye(5)))),
        "l21": l21,
        "laplacian": cp.sum(distances(M, np.repeat(np.arange(60), 5), graph.ravel())),
        "frobenius to a matrix": cp.sum_squares(M - PRIOR) / 2,
        "logdet to a matrix": 2
        * (cp.trace(np.linalg.inv(PRIOR) @ M) - log_det + np.linalg.slogdet(PRIOR)[1] - 5),
        "frobenius + pull": cp.sum_squares(M - np.eye(5)) / 2 + 0.1 * pull,
        "logdet + l21": logdet + l21,
    }[name]


@functools.cache
def optimum(name, loss, structure, psd):
    free = cp.Variable(5) if structure == "diagonal" else cp.Variable((5, 5))
    M = cp.diag(free) if structure == "diagonal" else (free + free.T) / 2
    log_det = cp.sum(cp.log(free)) if structure == "diagonal" else cp.log_det(M)
    if loss == "softmax":
        scores = -cp.vstack([distances(M, _rows[:, 0], column) for column in _rows[:, 1:].T]).T
        losses = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(LISTS.values, scores), axis=1)
        total = penalty(name, M, log_det, LISTS) + LISTS.weights @ losses
    else:
        anchor, near, far = TRIPLETS.indices.T
        shortfalls = 1 - distances(M, anchor, far) + distances(M, anchor, near)
        total = penalty(name, M, log_det, TRIPLETS) + cp.sum(
            (cp.pos if loss == "hinge" else cp.logistic)(shortfalls)
        )
    return cp.Problem(cp.Minimize(total), [M >> 0] * (psd == "constrain")).solve(solver="CLARABEL")


@pytest.mark.filterwarnings("ignore:The fit ended at M = 0")
@pytest.mark.parametrize("psd", ["constrain", "project"])
@pytest.mark.parametrize(
    ("loss", "structure"),
    [("hinge", "diagonal"), ("logistic", "diagonal"), ("softmax", "diagonal"), ("softmax", "full")],
)
@pytest.mark.parametrize("name", PARTS)
def test_the_optimum_is_that_of_cvxpy(name, loss, structure, psd):
    learner = MetricLearner(PARTS[name], loss, psd=psd, structure=structure, scale=None, tol=1e-5)
    constraints, expected = (
        LISTS if loss == "softmax" else TRIPLETS,
        optimum(name, loss, structure, psd),
    )
    if np.isinf(expected):
        with pytest.raises(UnboundedError):
            learner.fit_constraints(X, constraints)
        return
    for solver in ("auto", "cvxpy"):
        solution = learner.set_params(solver=solver).fit_constraints(X, constraints).solution_
        assert solution.objective == pytest.approx(expected, rel=1e-4)
        if solution.gap is not None:
            assert solution.objective * (1 - solution.gap) <= expected * (1 + 1e-6)
    if psd == "constrain":
        assert (solution.gap is None) == (name == "none")


@pytest.mark.parametrize("solver", ["factored", "lbfgs", "interior_point"])
def test_each_solver_alone_proves_a_diagonal_optimum(solver):
    psd = "project" if solver == "lbfgs" else "constrain"
    learner = MetricLearner(psd=psd, structure="diagonal", solver=solver, scale=None, tol=1e-6)
    solution = learner.fit_constraints(X, TRIPLETS).solution_
    assert solution.objective == pytest.approx(optimum("frobenius", "hinge", "diagonal", psd), 2e-6)
    assert solution.gap <= 1e-6
    assert solution.solvers == (solver,)


@pytest.mark.parametrize(
    ("settings", "constraints", "reason"),
    [
        ({"structure": "diagonal", "solver": "dual_cd"}, TRIPLETS, "needs `structure='full'"),
        (
            {"structure": "low_rank", "n_components": 2, "solver": "cvxpy"},
            TRIPLETS,
            "got 'low_rank'",
        ),
        ({"loss": "softmax", "solver": "interior_point"}, LISTS, "sees whole lists"),
        ({"loss": "neighbor_error", "solver": "cvxpy"}, LISTS, "needs a convex loss"),
        ({"loss": "softmax"}, reference_doublets(), "needs Lists or listed Triplets"),
        ({"loss": "regression_error"}, LISTS, "needs TargetLists"),
        ({"loss": "hinge"}, LISTS, "lists need a list loss"),
    ],
)
def test_a_refusal_gives_the_true_reason(settings, constraints, reason):
    with pytest.raises(UnsupportedError, match=reason):
        MetricLearner(**settings).fit_constraints(X, constraints)


@pytest.mark.parametrize("name", [name for name in PARTS if "+ l21" not in name])
def test_a_penalty_on_a_factor_is_the_penalty_of_its_square(name):
    # LogDet's form at a low rank is the usual one only where the factor is square.
    rank, part = 5 if "logdet" in name else 2, resolve("regularizer", PARTS[name])
    L, D = np.random.RandomState(1).randn(2, rank, 5)
    low = Problem(X, TRIPLETS, part, Hinge(), space=LowRankSpace(5, rank)).regularizer
    assert low.value(L) == pytest.approx(Problem(X, TRIPLETS, part, Hinge()).penalty(L.T @ L))
    slope = (low.value(L + 1e-6 * D) - low.value(L - 1e-6 * D)) / 2e-6
    assert np.vdot(low.gradient(L), D) == pytest.approx(slope, rel=1e-5, abs=1e-7)


def test_a_count_stands_for_that_many_copies_of_a_candidate():
    copied = Lists(_rows[:, [0, 1, 1, 3, 3, 3]], np.tile([1, 1, 0, 0, 0], (60, 1)))
    counted = Lists(_rows[:, [0, 1, 3]], np.tile([1, 0], (60, 1)), np.tile([2, 3], (60, 1)))
    learner = MetricLearner(loss=Softmax(), scale=None, tol=1e-8)
    expected = learner.fit_constraints(X, copied).solution_.objective
    for solver in ("auto", "cvxpy"):
        solution = learner.set_params(solver=solver, tol=1e-6).fit_constraints(X, counted).solution_
        assert solution.objective == pytest.approx(expected, rel=2e-6)
        assert solution.gap <= 1e-6
