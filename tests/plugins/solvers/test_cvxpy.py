import cvxpy as cp
import numpy as np
import pytest

from cases import small_wine
from kcml_framework import MetricLearner, Regularizer


class PlainFrobenius(Regularizer):
    def value(self, M):
        return float(np.sum(M**2) / 2)

    def expression(self, M):
        return cp.sum_squares(M) / 2


@pytest.mark.parametrize("psd", ["constrain", "project"])
def test_an_expression_may_square_the_matrix_as_it_is_given(psd):
    settings = {"psd": psd, "C": 0.05, "scale": None, "tol": 1e-8}
    found = MetricLearner(PlainFrobenius(), solver="cvxpy", **settings).fit(*small_wine())
    proven = MetricLearner("frobenius", **settings).fit(*small_wine())
    assert found.solution_.objective == pytest.approx(proven.solution_.objective, rel=1e-6)
