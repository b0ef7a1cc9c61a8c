"""A job that cannot fit is refused before it allocates."""

import numpy as np
import pytest
from scipy import sparse

from kcml_framework import Metric, MetricLearner, TooLargeError
from kcml_plugins.methods import TripletSVM


def noise(n_rows, n_features):
    return np.random.RandomState(0).randn(n_rows, n_features), np.arange(n_rows) % 2


@pytest.fixture(autouse=True)
def ten_megabytes(monkeypatch):
    monkeypatch.setenv("KCML_MEMORY_LIMIT_GB", "0.01")


@pytest.mark.parametrize("shape", [(10_000, 50), (600, 600)])
def test_too_much_data_is_refused_with_the_size_and_the_way_out(method, shape):
    with pytest.raises(TooLargeError, match=r"about [\d.]+ GB, and 0.01 GB is available\. \w+"):
        method().fit(*noise(*shape))


def test_a_sparse_matrix_too_large_to_make_dense_is_refused(method):
    with pytest.raises(TooLargeError, match="TruncatedSVD"):
        method().fit(sparse.eye_array(100_000, format="csr"), np.arange(100_000) % 2)


def test_too_many_constraints_are_refused():
    with pytest.raises(TooLargeError, match="fewer neighbours"):
        TripletSVM(30, 30).fit(*noise(300, 3))


def test_wide_data_is_refused_only_if_it_cannot_be_solved_in_its_span():
    X, y = noise(20, 3000)
    assert TripletSVM().fit(X, y).transform(X).shape == (20, 19)
    with pytest.raises(TooLargeError, match=r"3,000 × 3,000.*fewer dimensions"):
        MetricLearner("l1").fit(X, y)


@pytest.mark.parametrize("solver", ["cvxpy", "libsvm", "interior_point"])
def test_a_solver_refuses_a_problem_too_large_for_it_and_names_another(solver):
    with pytest.raises(ValueError, match=r"needs about [\d.,]+ GB.*Solvers that can: 'dual_cd'"):
        TripletSVM(solver=solver).fit(*noise(300, 40))


def test_a_matrix_too_large_to_form_is_refused():
    metric = Metric(np.ones((1, 5000)), np.ones(5000), np.zeros(5000))
    with pytest.raises(TooLargeError, match="Use transform"):
        metric.get_mahalanobis_matrix()
