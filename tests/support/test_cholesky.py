import numpy as np
import pytest
from numpy.testing import assert_allclose

from kcml_framework.support.linalg import cholesky, cholesky_inverse


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("order", "CF")
def test_the_factor_and_the_inverse_are_numpys(dtype, error, order):
    rows = np.random.RandomState(0).randn(30, 7)
    A = rows.T @ rows
    factor = cholesky(A.astype(dtype, order))
    assert_allclose(np.tril(factor), np.linalg.cholesky(A), atol=error)
    assert_allclose(cholesky_inverse(factor), np.tril(np.linalg.inv(A)), atol=error)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        cholesky(np.array([[1.0, 2.0], [2.0, 1.0]]))
