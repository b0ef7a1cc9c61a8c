import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from kcml_framework.extend import positive_part
from kcml_framework.support.linalg import is_psd, psd_factor
from kcml_framework.support.threads import thread_count, threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_resources_nest_and_give_blas_its_threads_back():
    before = blas_threads()
    with threads(3):
        with threads():
            assert thread_count() == 3
        with threads(1):
            assert thread_count() == 1
        assert thread_count() == 3
    assert blas_threads() == before


def test_a_badly_scaled_matrix_is_factored_entry_by_entry():
    root = np.random.RandomState(0).randn(6, 4) * [1e-9, 1.0, 1e9, 0.0]
    L = psd_factor(root.T @ root)
    np.testing.assert_allclose(L.T @ L, root.T @ root, rtol=1e-12)


@pytest.mark.parametrize(
    "M", [[[1, 1e-7], [1e-7, 1e-30]], [[0, 1e-12], [1e-12, 0]], [[1, 2], [2, 1]]]
)
def test_an_indefinite_matrix_is_factored_as_its_positive_part(M):
    M = np.array(M, float)
    L = psd_factor(M)
    np.testing.assert_allclose(L.T @ L, positive_part(M), atol=1e-14 * np.abs(M).max())


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_the_library_loads_no_heavy_dependency():
    code = """
import sys, sklearn.metrics
before = set(sys.modules)
import kcml_framework, kcml_plugins.hooks
heavy = {"cvxpy", "numba", "click", "rich", "pandas", "matplotlib"}
print(sorted(heavy & set(sys.modules) - before))
"""
    assert run_python(code) == "[]"


def test_kernels_run_where_no_cache_can_be_written():
    code = """
import numpy as np
from numba.core import caching
from kcml_framework.compute import native_geometry as geometry
from kcml_framework.compute import small
caching.CacheImpl._locator_classes, small.MOST_ENTRIES = [], 0
print(geometry.squared_distances(np.array([[0.0], [3.0]]), np.array([[0, 1]])))
print(type(geometry._products_kernel._compiled._cache).__name__)
"""
    assert run_python(code).split() == ["[9.]", "NullCache"]


@pytest.mark.parametrize("scale", [1.0, 1e-12])
@pytest.mark.parametrize(("correlation", "expected"), [(0.5, True), (1.0, True), (1.000001, False)])
def test_a_matrix_is_judged_psd_in_its_own_units(correlation, expected, scale):
    M = np.array([[1, correlation, 0], [correlation, 1, 0], [0, 0, 0]])
    units = np.array([1.0, scale, 1.0])
    assert is_psd(M * units * units[:, None]) == expected
