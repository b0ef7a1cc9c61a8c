import warnings

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.svm import SVC

from cases import REFERENCE, reference_doublets, reference_triplets, small_wine
from kcml_framework import Loss, MetricLearner, NoGainWarning, Regularizer
from kcml_plugins.methods import (
    LDML,
    LMNN,
    PCML,
    SDML,
    BoostMetric,
    DoubletSVM,
    FrobMetric,
    TripletSVM,
)
from kcml_plugins.regularizers import L1, L21, Trace

pytestmark = pytest.mark.usefixtures("either_size")


@pytest.mark.parametrize("method", [DoubletSVM, TripletSVM, PCML, FrobMetric, LMNN])
@pytest.mark.parametrize("settings", [{"scale": None, "C": 100}, {"C": 1e4}], ids=str)
def test_bad_scaling_and_large_c_still_converge(method, settings):
    X, y = load_breast_cancer(return_X_y=True)
    assert method(**settings).fit(X[:300, :20], y[:300]).solution_.gap <= 1e-3


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("structure", ["full", "diagonal"])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_a_bound_on_the_trace_holds_no_column_still_for_its_unit(load, structure):
    X, y = load(return_X_y=True)
    learner = BoostMetric(scale=None, structure=structure, max_iter=1500)
    assert learner.fit(X[:300, :20], y[:300]).solution_.gap <= 1e-3


@pytest.mark.filterwarnings("ignore:Some labels look wrong", "ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("method", [BoostMetric, SDML])
@pytest.mark.parametrize("seed", range(4))
def test_a_kinked_regularizer_converges_on_very_heavy_tails(method, seed):
    random = np.random.default_rng(seed)
    y = np.arange(300) % 2
    X = np.exp(2.5 * (random.normal(size=(2, 20))[y] + random.normal(size=(300, 20))))
    assert method(max_iter=1000).fit(X, y).solution_.gap <= 1e-3


def test_bad_scaling_converges_in_too_many_dimensions_for_newton():
    random = np.random.RandomState(0)
    y = np.arange(130) % 2
    X = (random.randn(130, 104) + 0.3 * y[:, None]) * np.geomspace(1, 100, 104)
    assert TripletSVM(scale="global", C=100).fit(X, y).solution_.gap <= 1e-3


def test_coordinate_descent_agrees_with_libsvm_in_many_dimensions():
    X, y = load_digits(return_X_y=True)
    learner = DoubletSVM(tol=1e-4)
    task = learner._prepare(X[:500], y[:500])
    pairs = task.constraints
    z = task.X[pairs.indices[:, 0]] - task.X[pairs.indices[:, 1]]
    svm = SVC(kernel="poly", degree=2, gamma=1, tol=1e-6).fit(z, pairs.signs)
    M = (z[svm.support_].T * svm.dual_coef_[0]) @ z[svm.support_]
    optimum = (M**2).sum() / 2 + np.maximum(1 - pairs.signs * svm.decision_function(z), 0).sum()
    assert learner._fit_task(task).solution_.objective == pytest.approx(optimum, rel=1e-4)


def test_a_warm_start_saves_iterations():
    learner = TripletSVM()
    task = learner._prepare(*load_digits(return_X_y=True))
    cold = learner._fit_task(task).solution_
    assert learner.optimise(task, cold).n_iter < cold.n_iter / 2


class PlainLogistic(Loss):
    def value(self, scores, targets):
        return np.log1p(np.exp(targets - scores))

    def derivative(self, scores, targets):
        return -1 / (1 + np.exp(scores - targets))


class PlainHinge(Loss):
    def value(self, scores, targets):
        return np.maximum(targets - scores, 0)

    def derivative(self, scores, targets):
        return -1.0 * (scores < targets)


class HingeWithProx(PlainHinge):
    def prox(self, scores, targets, steps):
        return scores + np.clip(targets - scores, 0, steps)


class PlainFrobenius(Regularizer):
    def value(self, M):
        return (M**2).sum() / 2

    def gradient(self, M):
        return M


class FrobeniusByProx(Regularizer):
    def value(self, M):
        return (M**2).sum() / 2

    def prox(self, M, step):
        return M / (1 + step)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("klr", MetricLearner("frobenius", PlainLogistic(), psd="project", margin=0.0)),
        ("doublet_svm", MetricLearner("frobenius", PlainHinge(), psd="project")),
        ("pcml", MetricLearner("frobenius", HingeWithProx())),
        ("pcml", MetricLearner(PlainFrobenius(), "hinge")),
        ("doublet_svm", MetricLearner(FrobeniusByProx(), "hinge", psd="project")),
    ],
    ids=str,
)
def test_the_least_that_a_plugin_can_give_reaches_the_optimum(name, learner):
    learner.set_params(scale=None, tol=1e-5).fit_constraints(small_wine()[0], reference_doublets())
    assert learner.solution_.objective == pytest.approx(REFERENCE["objective"][name], rel=1e-5)
    # A loss needs no more for a proof, but a regularizer does.
    assert (learner.solution_.gap is None) == (not isinstance(learner.regularizer, str))
    assert learner.solution_.converged


def test_l21_switches_noise_features_off_exactly():
    X, y = small_wine()
    noisy = np.column_stack([X, np.random.RandomState(0).randn(len(X), 5)])
    native, reference = (
        np.abs(MetricLearner(L21(20.0), solver=solver, tol=1e-7).fit(noisy, y).solution_.M).max(1)
        for solver in ("auto", "cvxpy")
    )
    np.testing.assert_array_equal(native == 0, reference < 1e-7)
    assert native[:5].any() and not native[5:].any()


def test_a_heavy_l1_leaves_a_diagonal_matrix():
    M = MetricLearner(L1(1e3)).fit_constraints(small_wine()[0], reference_triplets()).solution_.M
    assert np.diag(M).any()
    np.testing.assert_array_equal(M, np.diag(np.diag(M)))


def test_trace_lowers_the_rank():
    X, y = load_wine(return_X_y=True)
    values = [
        np.linalg.eigvalsh(MetricLearner(Trace(weight), tol=1e-6).fit(X, y).solution_.M)
        for weight in (0.3, 10.0)
    ]
    light, heavy = ((each > 1e-3 * each[-1]).sum() for each in values)
    assert heavy < light


@pytest.mark.parametrize("size", [0.1, 0.03, 1e-2, 1e-3])
def test_interior_point_grows_m_along_a_difference_of_columns_that_nearly_agree(size):
    random, y = np.random.RandomState(0), np.arange(30) % 3
    X, hidden = random.randn(30, 4), y + 0.1 * random.randn(30)
    rows = np.column_stack([X, X.sum(axis=1) + size * hidden])
    assert LMNN(scale=None, solver="interior_point").fit(rows, y).solution_.gap <= 1e-3


def test_ldml_settles_beside_rare_categories_in_few_steps():
    random = np.random.default_rng(0)
    category = np.minimum(random.geometric(0.3, 4000), 18)
    X = np.column_stack([random.normal(size=(4000, 3)), category[:, None] == np.arange(1, 19)])
    y = X[:, 0] + np.sin(category) + random.normal(size=4000) > 0
    with warnings.catch_warnings(action="ignore", category=NoGainWarning):
        quick = LDML(solver="lbfgs", max_iter=200).fit(X, y).solution_
        exact = LDML(solver="interior_point", tol=1e-5).fit(X, y).solution_
    assert quick.converged
    assert quick.objective == pytest.approx(exact.objective, rel=1e-3)
