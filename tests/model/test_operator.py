import numpy as np
import pytest

from cases import DEVICE
from kcml_framework import Doublets, Triplets, doublet_kernel, triplet_kernel
from kcml_framework.compute.choice import backend_for
from kcml_framework.model.operator import ConstraintOperator

pytestmark = pytest.mark.usefixtures("either_size")

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(40, 5)
ROWS = RANDOM.randint(40, size=(90, 3))
SIMILAR = RANDOM.rand(90) < 0.5


def scatters(first, second):
    differences = X[first] - X[second]
    return differences[:, :, None] * differences[:, None, :]


NEAR, FAR = scatters(ROWS[:, 0], ROWS[:, 1]), scatters(ROWS[:, 0], ROWS[:, 2])
CASES = {
    "doublets": (Doublets(ROWS[:, :2], SIMILAR), np.where(SIMILAR, -1, 1)[:, None, None] * NEAR),
    "triplets": (Triplets(ROWS), FAR - NEAR),
    "few triplets": (Triplets(ROWS[:3]), (FAR - NEAR)[:3]),
}


@pytest.mark.parametrize("device", [None, pytest.param(DEVICE, marks=pytest.mark.extras)])
@pytest.mark.parametrize("case", CASES)
def test_the_operator_equals_a_matrix_for_each_constraint(case, device):
    constraints, A = CASES[case]
    L, weights = np.random.RandomState(1).randn(5, 5), np.linspace(-1, 2, len(A))
    M = L.T @ L
    operator = ConstraintOperator(X, constraints, backend=backend_for(device))
    for scores in (
        operator.scores(M),
        operator.factor_scores(L),
        operator.features() @ M[np.triu_indices(5)],
    ):
        np.testing.assert_allclose(scores, (A * M).sum(axis=(1, 2)), atol=1e-11)
    np.testing.assert_allclose(operator.adjoint(weights), np.tensordot(weights, A, 1), atol=1e-11)
    np.testing.assert_allclose(operator.squared_norms, (A * A).sum(axis=(1, 2)), atol=1e-11)


def test_the_kernels_are_inner_products_of_those_matrices():
    np.testing.assert_allclose(doublet_kernel(X[ROWS[:, :2]]), np.einsum("aij,bij->ab", NEAR, NEAR))
    T = FAR - NEAR
    np.testing.assert_allclose(
        triplet_kernel(X[ROWS], X[ROWS[:7]]), np.einsum("aij,bij->ab", T, T[:7]), atol=1e-11
    )


def test_a_kernel_refuses_tuples_of_the_wrong_kind():
    with pytest.raises(ValueError, match=r"shape \(N, 2, d\)"):
        doublet_kernel(X[ROWS])
