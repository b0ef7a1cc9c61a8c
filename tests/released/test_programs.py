"""Programs written against the documented extension points of the last release.

Every override has exactly the released arguments, so the core cannot start to pass it more. These
stand for code that other people have written: when one fails, mend KCML and not the program, unless
the changelog gives the upgrade step.
"""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from kcml_framework import (
    Learner,
    Loss,
    Method,
    Metric,
    MetricLearner,
    MetricLearnerCV,
    Miner,
    Recipe,
    Regularizer,
    Solution,
    Solver,
    Triplets,
    hookimpl,
    register,
    unregister,
)
from kcml_framework.extend import Answer, Monitor, Problem, parameters, positive_part
from kcml_framework.solving.solve import solve
from kcml_framework.testing import check_loss, check_miner, check_regularizer
from kcml_plugins.losses import Hinge, SquaredHinge
from kcml_plugins.methods import TripletSVM
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius

y = np.arange(24) % 3
X = np.random.RandomState(0).randn(24, 3) + np.outer(y, [2, 0, 0])
# Row i + 3 is of row i's class, and row i + 1 is not.
TRIPLETS = np.arange(21)[:, None] + [0, 3, 1]
EXACT = {"scale": None, "tol": 1e-8}


class NextRows(Miner):
    def mine(self, X, y, random):
        rows = []
        for anchor in range(len(X)):
            later = np.arange(anchor + 1, len(X))
            near, far = later[y[later] == y[anchor]], later[y[later] != y[anchor]]
            if len(near) and len(far):
                rows.append([anchor, near[0], far[0]])
        return Triplets(rows)


class Shortfall(Loss):
    def __init__(self, weight=1.0):
        self.weight = weight

    def value(self, scores, targets):
        return self.weight * np.maximum(targets - scores, 0.0) ** 2

    def derivative(self, scores, targets):
        return -2 * self.weight * np.maximum(targets - scores, 0.0)


class NearPrecision(Regularizer):
    """Half the squared distance from the inverse covariance of the data."""

    def __init__(self, centre=0.0):
        self.centre = centre

    def bind(self, data):
        return NearPrecision(np.linalg.inv(np.cov(data.X.T)))

    def value(self, M):
        return float(np.sum((M - self.centre) ** 2) / 2)

    def gradient(self, M):
        return M - self.centre


class ProjectedGradient(Solver):
    def refusal(self, problem):
        smooth = problem.regularizer.offers("gradient") and problem.constrained
        return None if smooth and not problem.operator.n_biases else "it needs smooth triplets"

    def solve(self, problem, start, tol, max_iter):
        monitor, operator = Monitor(problem, tol, max_iter), problem.operator
        M = np.eye(problem.n_features) if start is None else start.M
        step = 1 / (1 + 2 * problem.costs @ operator.squared_norms)
        while not monitor.done:
            scores = operator.scores(M)
            multipliers = problem.multipliers(scores)
            monitor.observe(M, np.zeros(0), multipliers, scores)
            slope = problem.regularizer.gradient(M) - operator.adjoint(multipliers)
            M = positive_part(M - step * slope)
            monitor.n_iter += 1
        return monitor.answer()


@parameters
class Whitening(Learner):
    """Invert the scatter of the similar pairs."""

    ridge: float = 0.5

    def make_miner(self):
        return NearestDoublets(2, 2)

    def optimise(self, task, start):
        first, second = task.constraints.similar_pairs().T
        z = task.X[first] - task.X[second]
        M = np.linalg.inv(z.T @ z + self.ridge * np.eye(z.shape[1]))
        return Solution(M, 0.0, None, 0.0, None, True, "closed_form", 1)


@parameters
class Weighted(Method):
    weight: float = 1.0

    def recipe(self):
        return Recipe("frobenius", Shortfall(self.weight), NextRows(), "constrain", 1.0)


def optimum(C):
    """Solve the squared hinge on the fixed triplets with built-in parts alone."""
    return solve(Problem(X, Triplets(TRIPLETS), Frobenius(), SquaredHinge(), C), tol=1e-8)


def test_a_learner_gets_fitting_cloning_and_saving(tmp_path):
    learner = clone(Whitening(2.0, scale=None)).fit(X, y)
    pairs = NearestDoublets(2, 2).mine(X, y, np.random.RandomState(0))
    z = np.subtract(*X[pairs.indices[pairs.similar].T])
    learner.metric_.save(tmp_path / "model.npz")
    loaded = Metric.load(tmp_path / "model.npz")
    expected = np.linalg.inv(z.T @ z + 2 * np.eye(3))
    np.testing.assert_allclose(loaded.get_mahalanobis_matrix(), expected, atol=1e-12)
    np.testing.assert_allclose(learner.transform(X), X @ learner.components_.T)
    assert loaded.provenance["parameters"]["ridge"] == 2.0
    assert (learner.solution_.solver, learner.n_iter_, learner.scale_) == ("closed_form", 1, None)


def test_a_learner_fits_wide_data_in_the_span_of_its_rows_only_if_it_asks():
    class Asking(Whitening):
        def outside_span(self):
            return 0.0, 0.0

    wide = np.random.RandomState(1).randn(len(y), 40)
    whole, spanned = Whitening().fit(wide, y), Asking().fit(wide, y)
    assert (whole.solution_.M.shape, spanned.solution_.M.shape) == ((40, 40), (23, 23))
    pairs = wide.reshape(12, 2, 40)
    np.testing.assert_allclose(whole.pair_distance(pairs), spanned.pair_distance(pairs))


def test_a_recipe_of_outside_parts_reaches_the_optimum():
    check_miner(NextRows())
    check_loss(Shortfall())
    learner = Weighted(weight=3.0, C=0.1, **EXACT).fit(X, y)
    assert learner.solution_.objective == pytest.approx(optimum(0.3).objective, rel=1e-6)


def test_an_outside_method_can_be_tuned():
    tuned = MetricLearnerCV([Weighted()], Cs=[0.01, 1.0]).fit(X, y)
    tried = {(each["method"], each.get("C")) for each in tuned.cv_results_["params"]}
    assert {("Weighted", 0.01), ("Weighted", 1.0)} <= tried
    assert np.isfinite(tuned.cv_results_["mean_test_score"]).all()


def test_registered_parts_are_found_by_name():
    class Plugin:
        @hookimpl
        def kcml_losses(self):
            return {"shortfall": Shortfall}

        @hookimpl
        def kcml_miners(self):
            return {"next_rows": NextRows}

    register(Plugin)
    try:
        learner = MetricLearner("frobenius", "shortfall", "next_rows", **EXACT).fit(X, y)
    finally:
        unregister(Plugin)
    assert learner.solution_.objective == pytest.approx(optimum(1.0).objective, rel=1e-6)


def test_a_regularizer_is_bound_to_the_data():
    check_regularizer(NearPrecision())
    learner = MetricLearner(NearPrecision(), "squared_hinge", C=1e-9, **EXACT).fit(X, y)
    expected = np.linalg.inv(np.cov(X.T))
    np.testing.assert_allclose(learner.get_mahalanobis_matrix(), expected, atol=1e-4)


def test_a_solver_that_uses_the_monitor_gets_a_proven_gap():
    learner = MetricLearner(
        "frobenius", "squared_hinge", NextRows(), C=0.01, solver=ProjectedGradient(), **EXACT
    )
    solution = learner.fit(X, y).solution_
    assert (solution.solver, solution.converged) == ("ProjectedGradient", True)
    assert solution.gap <= 1e-8
    assert solution.objective == pytest.approx(optimum(0.01).objective, rel=1e-6)
    assert solution.history[-1].objective == pytest.approx(solution.objective)


def test_a_solver_need_give_only_the_matrix():
    best = optimum(1.0)

    class Oracle(Solver):
        def refusal(self, problem):
            return None

        def solve(self, problem, start, tol, max_iter):
            return Answer(best.M, stationary=True)

    problem = Problem(X, Triplets(TRIPLETS), Frobenius(), Shortfall())
    assert solve(problem, Oracle()).objective == pytest.approx(best.objective)


def test_a_fit_goes_through_the_hooks_that_a_subclass_overrides():
    class Staged(TripletSVM):
        def make_miner(self):
            return NextRows()

        def make_problem(self, task):
            return Problem(task.X, task.constraints[:10], Frobenius(), Hinge(), 2 * self.C)

        def optimise(self, task, start):
            return replace(super().optimise(task, start), solver="staged")

        def make_metric(self, task, point, solution):
            return task.metric(4 * solution.M)

    learner = Staged(**EXACT).fit(X, y)
    expected = solve(Problem(X, Triplets(TRIPLETS[:10]), Frobenius(), Hinge(), 2.0), tol=1e-8)
    assert learner.solution_.solver == "staged"
    np.testing.assert_allclose(learner.get_mahalanobis_matrix(), 4 * expected.M, atol=2e-3)


def test_a_problem_and_a_monitor_keep_their_attributes():
    problem = Problem(X, Triplets(TRIPLETS), Frobenius(), Hinge(), 2.0, 0.5, "project", offset=3.0)
    assert (problem.C, problem.margin, problem.psd, problem.offset) == (2.0, 0.5, "project", 3.0)
    assert (problem.n_features, problem.n_inert, problem.lazy) == (3, 0, None)
    assert (type(problem.regularizer), type(problem.loss)) == (Frobenius, Hinge)
    np.testing.assert_array_equal(problem.X, X)
    np.testing.assert_array_equal(problem.constraints.indices, TRIPLETS)
    np.testing.assert_array_equal([problem.costs, problem.targets], [[2.0] * 21, [0.5] * 21])
    monitor = Monitor(problem, 0.1, 7)
    assert (monitor.problem, monitor.tol, monitor.max_iter, monitor.n_iter) == (problem, 0.1, 7, 0)
    assert (monitor.objective, monitor.bound, monitor.tried) == (np.inf, None, set())
    monitor.stationary = True
    assert monitor.done
    assert monitor.answer().stationary
