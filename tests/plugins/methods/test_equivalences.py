"""What the paper shows to be the same thing."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, NuSVC
from sklearn.tree import DecisionTreeClassifier

from cases import all_distances, reference_doublets, reference_triplets, small_wine
from kcml_framework import MetricLearner, doublet_kernel, triplet_kernel
from kcml_plugins import regularizers
from kcml_plugins.methods import LDML, LMNN, DoubletSVM, KernelClassifierMetric, TripletSVM

pytestmark = pytest.mark.usefixtures("either_size")

X, Y = small_wine()
PAIRS, TRIPLETS = reference_doublets(), reference_triplets()
# scikit-learn spells L1 as l1_ratio=1 from 1.8, where its default for that became a number.
L1 = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}
SPARSE_KLR = LogisticRegression(solver="liblinear", C=0.1, max_iter=10_000, **L1)


def test_ldml_is_kernel_logistic_regression_without_a_regularizer():
    ldml = LDML(scale=None, tol=1e-10).fit_constraints(X, PAIRS).solution_
    # The kernel has rank 15, so these features span all that KLR can express.
    values, vectors = np.linalg.eigh(doublet_kernel(X[PAIRS.indices]))
    features = vectors[:, -15:] * np.sqrt(values[-15:])
    klr = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(features, PAIRS.signs)
    distances = all_distances(X, ldml.M)[tuple(PAIRS.indices.T)]
    np.testing.assert_allclose(distances + ldml.bias, klr.decision_function(features), atol=1e-4)


@pytest.mark.parametrize(("method", "miner"), [(DoubletSVM, "doublets"), (TripletSVM, "triplets")])
def test_an_svc_on_the_kernel_is_the_svm_method(method, miner):
    bridge = KernelClassifierMetric(SVC(C=2.0, tol=1e-7), f"nearest_{miner}").fit(X, Y)
    direct = method(C=2.0, tol=1e-10).fit(X, Y)
    np.testing.assert_allclose(
        bridge.get_mahalanobis_matrix(), direct.get_mahalanobis_matrix(), atol=1e-4
    )


@pytest.mark.parametrize("classifier", [SVC(), NuSVC(nu=0.7), KernelRidge(), SPARSE_KLR], ids=repr)
@pytest.mark.parametrize("constraints", [PAIRS, TRIPLETS], ids=repr)
def test_the_kernel_expansion_and_m_decide_alike_on_new_points(classifier, constraints):
    bridge = KernelClassifierMetric(classifier, scale=None).fit_constraints(X, constraints)
    fitted, M = bridge.classifier_, bridge.solution_.M
    decide = getattr(fitted, "decision_function", fitted.predict)
    new = np.random.RandomState(0).randn(20, constraints.indices.shape[1], 5)
    z = new[:, :1] - new[:, 1:]
    distances = np.einsum("nti,ij,ntj->nt", z, M, z)
    if constraints is PAIRS:
        expansion, scores = (
            decide(doublet_kernel(new, X[PAIRS.indices])),
            distances[:, 0] + bridge.solution_.bias,
        )
    else:
        K = triplet_kernel(new, X[TRIPLETS.indices])
        expansion = decide(np.hstack([K, -K])) - decide(np.zeros((1, 2 * K.shape[1])))
        scores = distances[:, 1] - distances[:, 0]
    assert np.abs(M).max() > 1e-3
    np.testing.assert_allclose(scores, expansion, atol=1e-8)


def test_l1_logistic_regression_uses_few_doublets():
    dual = KernelClassifierMetric(SPARSE_KLR).fit_constraints(X, PAIRS).solution_.dual
    assert 0 < np.count_nonzero(dual) < len(PAIRS) / 5


def test_a_classifier_that_is_not_linear_in_the_kernel_is_refused():
    with pytest.raises(ValueError, match="not linear in the kernel"):
        KernelClassifierMetric(DecisionTreeClassifier()).fit(X, Y)


def every_triplet(X, y, M, loss):
    """Return the summed distance to the three targets, and the loss over all triplets."""
    same = (y[:, None] == y) & ~np.eye(len(y), dtype=bool)
    targets = np.argsort(np.where(same, all_distances(X), np.inf), axis=1, kind="stable")[:, :3]
    distances = all_distances(X, M)
    near = np.take_along_axis(distances, targets, axis=1)
    losses = loss(1 + near[:, :, None] - distances[:, None, :]) * (y[:, None] != y)[:, None, :]
    return near.sum(), losses.sum()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [1, 25, 20_000])
def test_lmnn_reports_the_sum_over_all_triplets(max_iter):
    X, y = load_digits(return_X_y=True)
    X, y = X[:400, 18:28], y[:400]
    solution = LMNN(C=0.5, scale=None, max_iter=max_iter).fit(X, y).solution_
    pull, push = every_triplet(X, y, solution.M, lambda u: np.maximum(u, 0))
    assert solution.objective == pytest.approx(pull + 0.5 * push, rel=1e-9)
    assert solution.converged == (max_iter == 20_000)


@pytest.mark.parametrize("psd", ["constrain", "project"])
@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize(
    ("name", "loss"),
    [("hinge", lambda u: np.maximum(u, 0)), ("logistic", lambda u: np.logaddexp(0, u))],
)
def test_the_lazy_loop_serves_other_compositions(name, loss, solver, psd):
    learner = MetricLearner("frobenius", name, "impostors", psd=psd, solver=solver, scale=None)
    solution = learner.fit(X[::2], Y[::2]).solution_
    push = every_triplet(X[::2], Y[::2], solution.M, loss)[1]
    assert solution.objective == pytest.approx((solution.M**2).sum() / 2 + push, rel=1e-9)
    assert solution.gap <= 1e-3


def test_the_lazy_loop_needs_no_gap():
    class UnprovenL1(regularizers.L1):
        def dual_bound(self, H, psd):
            return None

    native, reference = (
        MetricLearner(UnprovenL1(), "squared_hinge", "impostors", solver=solver, tol=1e-5)
        .fit(X, Y)
        .solution_
        for solver in ("auto", "cvxpy")
    )
    assert native.gap is None and native.converged
    assert native.objective == pytest.approx(reference.objective, rel=1e-5)
