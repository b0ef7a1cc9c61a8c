"""What a fit says of itself: its gap, its warnings and their advice."""

import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from cases import blobs, reference_triplets, small_wine
from kcml_framework import (
    Doublets,
    MetricLearner,
    MetricLearnerCV,
    SmallClassWarning,
    Triplets,
    compare,
)
from kcml_framework.solving.run import choose_solver
from kcml_framework.support.linalg import svd
from kcml_plugins.losses import Logistic
from kcml_plugins.methods import ITML, LMNN, TripletSVM


def test_a_steep_loss_does_not_hide_an_error_under_the_gaps_floor():
    X, y = blobs()
    X[:, 0] += 3 * y
    solution = MetricLearner(loss="exponential", margin=50).fit(X, y).solution_
    assert solution.objective == pytest.approx(2939, rel=1.5e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stall_far_from_an_optimum_of_zero_is_not_called_converged():
    X = np.array(
        [
            [41.957, -0.0930214, 3.92734, -0.0316453],
            [27.9362, -0.00922015, -0.381584, 0.0127069],
            [24.2322, 0.0711614, 5.10856, -0.00116569],
            [-5.57493, -0.0471419, 0.852243, -0.0589517],
            [-23.2081, -0.0103976, -6.32625, 0.0764052],
            [8.48947, -0.0184834, -0.440047, -0.0268358],
        ]
    )
    triplets = Triplets([[1, 1, 2], [3, 3, 2], [4, 0, 1], [2, 0, 1], [5, 5, 0], [3, 1, 4]])
    learner = MetricLearner(
        "l1", "squared_hinge", C=1e4, margin=100, psd="project", scale=None, max_iter=2000
    )
    assert (
        clone(learner).set_params(solver="cvxpy").fit_constraints(X, triplets).solution_.objective
        < 1e-3
    )
    solution = learner.fit_constraints(X, triplets).solution_
    assert solution.objective < 0.1 or not solution.converged


def test_a_solver_can_be_chosen_for_constraints_that_are_not_listed():
    learner = LMNN()
    problem = learner.make_problem(learner._prepare(*blobs()))
    assert type(choose_solver(problem)).__name__ == "Factored"


def test_a_loss_that_turns_to_nan_is_named_with_the_iteration():
    class Failing(Logistic):
        calls = 0

        def value(self, scores, targets):
            self.calls += 1
            return super().value(scores, targets) * (np.nan if self.calls > 40 else 1)

    with pytest.raises(ValueError, match=r"Failing.*NaN.*after iteration [1-9]\d* of 'factored'"):
        MetricLearner(loss=Failing(), tol=1e-9).fit(*small_wine())


def test_cvxpy_does_not_advise_more_iterations():
    with pytest.warns(ConvergenceWarning, match="ignores `max_iter`") as caught:
        TripletSVM(solver="cvxpy", tol=1e-300).fit(*small_wine())
    assert "Raise `max_iter`" not in str(caught[0].message)


def test_the_advice_for_a_metric_of_zero_works():
    X = small_wine()[0]
    rows = np.arange(10)
    X = np.concatenate([X[:10], X[:10] + 3 * X[10:20], X[:10] + X[10:20]])
    with pytest.warns(UserWarning, match="M = 0.*no `C` does.*ITML"):
        MetricLearner().fit_constraints(X, Triplets(np.column_stack([rows, rows + 10, rows + 20])))
    pairs = Doublets(np.column_stack([np.tile(rows, 2), np.arange(10, 30)]), np.arange(20) < 10)
    assert ITML().fit_constraints(X, pairs).metric_.rank == 5


def test_a_warning_points_at_the_users_line():
    X, y = blobs()
    for fit in (TripletSVM().fit, make_pipeline(TripletSVM()).fit):
        with pytest.warns(SmallClassWarning) as caught:
            fit(X[8:], y[8:])
        assert caught[0].filename == __file__


def test_comparing_in_threads_touches_no_warning_filter():
    X, y = blobs()
    compare(["triplet_svm"], X, y)
    before = list(warnings.filters)
    jobs = [
        lambda: compare(["triplet_svm"], X[7:], y[7:]),
        lambda: MetricLearnerCV(Cs=[1], cv=2).fit(X, y),
    ]
    with ThreadPoolExecutor(4) as pool:
        tables = [job.result() for job in [pool.submit(job) for job in jobs * 2]][::2]
    with joblib.parallel_config(backend="threading"):
        tables.append(compare(["triplet_svm"], X[7:], y[7:], n_jobs=3))
    assert all("too few rows" in table.loc["triplet_svm", "warning"] for table in tables)
    assert [
        entry for entry in warnings.filters if entry not in before and entry[2] is Warning
    ] == []
    with pytest.warns(SmallClassWarning):
        TripletSVM().fit(X[8:], y[8:])


@pytest.mark.skipif(os.name == "nt", reason="needs a signal for one thread")
def test_ctrl_c_does_not_wait_for_a_large_decomposition(monkeypatch):
    released, finished = threading.Event(), threading.Event()

    def deaf(*arguments, **settings):
        # Like LAPACK, it goes on whatever the signal.
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            released.wait(60)
        finally:
            finished.set()

    monkeypatch.setattr(np.linalg, "svd", deaf)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            svd(np.zeros((1000, 1000)))
        assert not finished.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, handler)


def test_the_distance_function_takes_sparse_rows():
    X = small_wine()[0]
    distance = TripletSVM().fit_constraints(X, reference_triplets()).get_metric()
    assert distance(*map(sparse.csr_matrix, X[:2])) == distance(X[0], X[1]) > 0
