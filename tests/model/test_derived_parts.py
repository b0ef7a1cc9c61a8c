"""What the core derives for a part that gives little, and does with one that is not convex."""

import cvxpy as cp
import numpy as np
import pytest

from cases import reference_doublets, reference_triplets, small_wine
from kcml_framework import (
    FeasibleSet,
    Loss,
    MetricLearner,
    Reducer,
    Regularizer,
    SpectralRegularizer,
)
from kcml_framework.extend import ListLoss, Problem
from kcml_framework.model.splitting import Splitting
from kcml_framework.model.summed import SummedLoss
from kcml_framework.registry import resolve
from kcml_framework.solving.solve import solve
from kcml_framework.testing import check_loss, check_reducer, check_regularizer
from kcml_plugins.losses import Hinge, Ramp
from kcml_plugins.reducers import LogSumExp, Max
from kcml_plugins.regularizers import CappedTrace, Frobenius, Trace, TraceBall
from reference_model import frobenius, optimum

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
(X, Y), TRIPLETS = small_wine(), reference_triplets()


class Bare(Loss):
    """A registered loss, less all but its value and its derivative."""

    def __init__(self, name="hinge"):
        self.name = name

    def value(self, scores, targets):
        return resolve("loss", self.name).value(scores, targets)

    def derivative(self, scores, targets):
        return resolve("loss", self.name).derivative(scores, targets)


NAMES = ["hinge", "squared_hinge", "huber_hinge", "logistic", "exponential", "logdet_slack"]


@pytest.mark.parametrize("name", NAMES)
def test_a_conjugate_by_bisection_is_just_above_the_written_one(name):
    slopes, targets = np.tile([-3, -1 + 1e-9, -0.7, -0.01, 0, 0.2], 2), np.repeat([0.5, -2.0], 6)
    exact = resolve("loss", name).conjugate(slopes, targets)
    for slope, target, value in zip(slopes, targets, exact, strict=True):
        summed = SummedLoss(Bare(name), np.array([target]), np.ones(1), None)
        found = summed.conjugate(np.array([-slope]))
        assert found >= value - 1e-12
        assert found == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("reducer", ["sum", "top_share"])
@pytest.mark.parametrize("name", NAMES)
def test_a_loss_of_two_methods_has_a_proven_gap(name, reducer):
    given = reference_doublets("itml_bounds") if name == "logdet_slack" else reference_doublets()
    learner = MetricLearner(loss=Bare(name), reducer=reducer, C=1, scale=None, tol=1e-5)
    solution = learner.fit_constraints(X, given).solution_
    assert solution.gap <= 1e-5
    best = optimum(X, given, frobenius, name, reducer, 1.0)
    assert solution.objective == pytest.approx(best, rel=2e-5)


@pytest.mark.exhaustive
def test_a_loss_that_wrongly_passes_for_convex_gets_no_gap():
    assert MetricLearner(loss=Bare("ramp"), tol=0.05).fit(X, Y).solution_.gap is None


class Ball(Regularizer):
    """tr M <= radius as a first attempt has it: an exact test, and a prox that ignores the cone."""

    def __init__(self, radius=1.0):
        self.radius = radius

    def value(self, M):
        return 0.0 if np.trace(M) <= self.radius else np.inf

    def prox(self, M, step):
        return M - max(np.trace(M) - self.radius, 0) / len(M) * np.eye(len(M))


class HalfSpace(FeasibleSet):
    def project(self, M):
        return Ball().prox(M, 1.0)


@pytest.mark.parametrize("structure", ["full", "diagonal"])
@pytest.mark.parametrize("part", [Ball(), HalfSpace(), Ball() + Frobenius(0.0)], ids=repr)
def test_a_set_without_a_bound_ends_inside_and_at_the_optimum(part, structure):
    learner = MetricLearner(part, scale=None, structure=structure, tol=1e-4)
    solution = learner.fit_constraints(X, TRIPLETS).solution_
    best = optimum(
        X, TRIPLETS, lambda M: [cp.trace(M) <= 1], "hinge", "sum", 1, structure != "full"
    )
    assert solution.converged
    assert solution.gap is None
    assert np.trace(solution.M) <= 1 + 1e-9
    assert np.linalg.eigvalsh(solution.M)[0] >= -1e-9
    assert solution.objective == pytest.approx(best, rel=1e-4)


class Cubes(SpectralRegularizer):
    def function(self, eigenvalues):
        return np.abs(eigenvalues) ** 3

    def derivative(self, eigenvalues):
        return 3 * eigenvalues * np.abs(eigenvalues)


class Excess(SpectralRegularizer):
    def function(self, eigenvalues):
        return 5 * np.maximum(eigenvalues - 0.2, 0.0)

    def derivative(self, eigenvalues):
        return 5.0 * (eigenvalues > 0.2)


def excess(M):
    above = cp.Variable(M.shape, PSD=True)
    return [5 * cp.trace(above), above >> M - 0.2 * np.eye(M.shape[0])]


@pytest.mark.parametrize(
    ("part", "penalty", "structure"),
    [
        (Cubes(), lambda M: cp.sum(cp.power(cp.diag(M), 3)), "diagonal"),
        (Excess(), excess, "full"),
        (Excess(), excess, "diagonal"),
        (Excess() + Frobenius(), lambda M: [*excess(M), frobenius(M)], "full"),
    ],
)
def test_a_function_of_the_eigenvalues_is_all_that_a_proof_needs(part, penalty, structure):
    check_regularizer(part)
    learner = MetricLearner(part, scale=None, structure=structure, tol=1e-5)
    solution = learner.fit_constraints(X, TRIPLETS).solution_
    best = optimum(X, TRIPLETS, penalty, "hinge", "sum", 1, structure != "full")
    assert solution.gap <= 1e-5
    assert solution.objective == pytest.approx(best, rel=2e-5)


@pytest.mark.parametrize("reducer", ["sum", "log_sum_exp"])
@pytest.mark.parametrize(
    ("parts", "relative"),
    [
        ((Frobenius(), Ramp(1.5)), (Frobenius(), Hinge())),
        ((CappedTrace(0.1, 0.5), Hinge()), (Trace(0.5), Hinge())),
        ((2 * CappedTrace(0.1) + Frobenius(), Ramp()), (Trace(2.0) + Frobenius(), Hinge())),
    ],
    ids=repr,
)
def test_a_part_that_is_not_convex_ends_at_a_local_minimum_below_its_start(
    parts, relative, reducer
):
    settings = {"reducer": resolve("reducer", reducer), "C": 1 if reducer == "sum" else 200}
    problem = Problem(X, TRIPLETS, *parts, **settings)
    start, solution = solve(Problem(X, TRIPLETS, *relative, **settings)), solve(problem)
    assert (solution.convex, solution.gap, solution.converged) == (False, None, True)
    assert solution.objective < problem.objective(start.M)
    L, random = solution.point.factor(), np.random.RandomState(0)
    near = (L + 0.003 * random.randn(*L.shape) for _ in range(200))
    assert min(problem.objective(each.T @ each) for each in near) > solution.objective * (1 - 1e-3)


class Concave(Regularizer):
    convex = False

    def value(self, M):
        return float(np.linalg.slogdet(np.eye(len(M)) + M @ M)[1])

    def gradient(self, M):
        return 2 * np.linalg.solve(np.eye(len(M)) + M @ M, M)


def test_a_regularizer_that_is_not_convex_is_called_so():
    check_regularizer(Concave())
    solution = MetricLearner(Concave() + 0.1 * Frobenius()).fit(X, Y).solution_
    assert (solution.convex, solution.gap) == (False, None)


class Centred(Bare):
    def value(self, scores, targets):
        return super().value(scores, targets) / len(scores)

    def derivative(self, scores, targets):
        return super().derivative(scores, targets) / len(scores)


class WorstRival(ListLoss):
    def value(self, scores, targets):
        return scores.max(axis=1) - (targets * scores).sum(axis=1)

    def derivative(self, scores, targets):
        return (scores == scores.max(axis=1, keepdims=True)) - targets


class BareMax(Reducer):
    value, gradient = Max.value, Max.gradient


class Unweighted(LogSumExp):
    def _terms(self, losses, weights):
        return super()._terms(losses, 1.0)


@pytest.mark.parametrize(
    ("check", "part", "fault"),
    [
        (check_loss, Centred(), "not elementwise"),
        (check_loss, WorstRival(), "must be smooth"),
        (check_reducer, BareMax(), "need a prox"),
        (check_reducer, Unweighted(), "weight of 2"),
    ],
)
def test_the_checks_reject_what_would_never_converge(check, part, fault):
    with pytest.raises(AssertionError, match=fault):
        check(part)


def test_the_checks_accept_a_sampled_kink_and_a_small_set():
    check_loss(Ramp(cap=2.0))
    for part in (TraceBall(1e-3), Ball(0.01), HalfSpace(), 0.5 * TraceBall() + Frobenius()):
        check_regularizer(part)


def test_a_share_that_rounding_puts_outside_its_domain_proves_nothing():
    class OnTheEdge(Excess):
        factors = iter([1.0, 0.0])

        def dual_bound(self, H, psd):
            return next(self.factors), 0.0

    splitting, H = Splitting(OnTheEdge() + Frobenius(), 3, "constrain"), np.eye(3)
    assert not list(splitting.bounds(H, np.array([H, 0 * H])))
