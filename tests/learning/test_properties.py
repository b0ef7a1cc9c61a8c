"""Invariants, on generated data."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cases import MAHALANOBIS, all_distances
from kcml_framework import Doublets, Metric, Triplets
from kcml_framework.model.operator import ConstraintOperator

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)
randoms = st.integers(0, 2**31).map(np.random.RandomState)
recipes = st.sampled_from(sorted(MAHALANOBIS)).map(MAHALANOBIS.get)
scales = st.sampled_from(["auto", "standard", "global"])
# Random labels may be separable, or may leave nothing to learn.
pytestmark = pytest.mark.filterwarnings(
    "ignore:The constraints are separable", "ignore:The fit ended at M = 0"
)


@st.composite
def tables(draw):
    random, n_rows, n_features = draw(randoms), draw(st.integers(12, 24)), draw(st.integers(1, 14))
    y = np.arange(n_rows) % draw(st.integers(2, 3))
    X = random.randn(n_rows, n_features) + y[:, None] * random.randn(n_features)
    return X * 10 ** random.uniform(-1, 1, n_features), y


@seeded
@given(recipes, scales, tables())
def test_the_matrix_is_psd_and_gives_the_distances_of_transform(recipe, scale, table):
    fitted = recipe(scale=scale).fit(*table)
    M, X = fitted.get_mahalanobis_matrix(), table[0]
    np.testing.assert_allclose(M, M.T, atol=1e-12 * np.abs(M).max())
    assert np.linalg.eigvalsh(M)[0] >= -1e-12 * np.abs(M).max()
    expected = all_distances(X, M)
    np.testing.assert_allclose(
        all_distances(fitted.transform(X)), expected, atol=1e-9 * expected.max()
    )


@seeded
@given(recipes, scales, tables(), st.integers(-200, 200))
def test_rescaling_the_data_rescales_the_factor(recipe, scale, table, power):
    # A power of two changes no rounding, so even a solver's path must be the same.
    (X, y), unit = table, 2.0**power
    plain, rescaled = (recipe(scale=scale).fit(rows, y) for rows in (X, X * unit))
    np.testing.assert_array_equal(rescaled.components_ * unit, plain.components_)


@seeded
@given(randoms, st.integers(1, 8), st.integers(1, 8), st.integers(0, 8))
def test_the_factor_gives_back_the_matrix_entry_by_entry(random, size, rank, orders):
    root = random.randn(rank, size) * 10 ** random.uniform(-orders, orders, size)
    M, sizes = root.T @ root, np.linalg.norm(root, axis=0)
    L = Metric.from_matrix(M).components
    assert np.abs((L.T @ L - M) / np.outer(sizes, sizes)).max() < 1e-10


@pytest.mark.parametrize("M", [1e-12 * np.array([[2, 1], [1, 2]]), np.diag([1.0, -1e-16])])
def test_a_tiny_or_barely_indefinite_matrix_keeps_its_relative_accuracy(M, assert_near):
    L = Metric.from_matrix(M).components
    assert_near(L.T @ L, M, 1e-14)


@seeded
@given(randoms, st.integers(1, 40), st.integers(1, 6), st.booleans())
def test_the_adjoint_identity_holds(random, count, n_features, triplets):
    X, rows = random.randn(9, n_features), random.randint(9, size=(count, 3))
    M, multipliers = random.randn(n_features, n_features), random.randn(count)
    M, similar = M + M.T, random.rand(count) < 0.5
    distances = all_distances(X, M)
    near, far = distances[rows[:, 0], rows[:, 1]], distances[rows[:, 0], rows[:, 2]]
    constraints = Triplets(rows) if triplets else Doublets(rows[:, :2], similar)
    scores = far - near if triplets else np.where(similar, -near, near)
    operator = ConstraintOperator(X, constraints)
    np.testing.assert_allclose(operator.scores(M), scores, atol=1e-10)
    assert np.vdot(operator.adjoint(multipliers), M) == pytest.approx(multipliers @ scores)


@seeded
@given(recipes, tables(), st.booleans())
def test_saving_and_loading_changes_no_output(recipe, table, normalize):
    fitted = recipe(normalize=normalize).fit(*table)
    with tempfile.TemporaryDirectory() as folder:
        fitted.metric_.save(Path(folder, "model.npz"))
        loaded = Metric.load(Path(folder, "model.npz"))
    np.testing.assert_array_equal(loaded.transform(table[0] + 1), fitted.transform(table[0] + 1))
    assert loaded.decision == fitted.metric_.decision
    assert loaded.provenance == fitted.metric_.provenance
