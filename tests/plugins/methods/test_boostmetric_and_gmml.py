"""BoostMetric and GMML are the published formulas."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_wine

from cases import reference_doublets, reference_triplets, small_wine
from kcml_framework import UnboundedError
from kcml_plugins.methods import GMML, BoostMetric
from reference_model import optimum

X, _ = small_wine()


def test_boostmetric_minimises_its_objective():
    triplets = reference_triplets()
    learner = BoostMetric(trace_weight=0.1, max_trace=0.02, scale=None, tol=1e-6)
    solution = learner.fit_constraints(X, triplets).solution_
    # The reference has a margin of 1, which adds 1 to the logarithm.
    best = optimum(
        X, triplets, lambda M: [0.1 * cp.trace(M), cp.trace(M) <= 0.1], "linear", "log_sum_exp", 1
    )
    assert solution.objective == pytest.approx(best - 1, rel=1e-5)


def test_boostmetric_has_a_minimum_by_default_where_the_published_one_has_none():
    wine = load_wine(return_X_y=True)
    assert BoostMetric().fit(*wine).solution_.gap <= 1e-3
    with pytest.raises(UnboundedError):
        BoostMetric(max_trace=None).fit(*wine)


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
def test_gmml_solves_its_riccati_equation_and_its_geodesic_ends_at_the_two_scatters():
    pairs = reference_doublets()
    differences = np.subtract(*X[pairs.indices.T])
    S, D = (z.T @ z / len(z) for z in (differences[pairs.similar], differences[~pairs.similar]))
    start, M, end = (
        GMML(0.0, t=t, scale=None).fit_constraints(X, pairs).get_mahalanobis_matrix()
        for t in (0, 0.5, 1)
    )
    np.testing.assert_allclose(M @ S @ M, D, atol=1e-10)
    np.testing.assert_allclose([start, end], [np.linalg.inv(S), D], atol=1e-10)
