"""A linear loss, which L-BFGS solves on two pairs a feature, against the sum over all pairs."""

import numpy as np
import pytest

from kcml_framework import MetricLearner
from kcml_framework.extend import Doublets
from kcml_plugins.solvers import lbfgs


@pytest.mark.parametrize("structure", ["full", "diagonal"])
@pytest.mark.parametrize("regularizer", ["frobenius", "logdet"])
@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
def test_the_shorter_problem_has_the_optimum_of_all_pairs(regularizer, structure, monkeypatch):
    random = np.random.default_rng(0)
    y = np.arange(80) % 2
    X = random.normal(size=(80, 4)) + y[:, None] * [2, 1, 0, 0]
    pairs = random.permutation(np.column_stack(np.triu_indices(80, 1)))[:300]
    doublets = Doublets(pairs, np.equal(*y[pairs.T]), weights=random.uniform(0.5, 2, 300))
    learner = MetricLearner(
        regularizer=regularizer,
        loss="linear",
        bounds=(1, 3),
        structure=structure,
        psd="constrain",
        solver="factored",
        C=2e-4,
        scale=None,
        tol=1e-7,
    )
    condensed, sizes = lbfgs._condensed, []

    def recorded(problem):
        sizes.append(len(problem.constraints))
        return condensed(problem)

    monkeypatch.setattr(lbfgs, "_condensed", recorded)
    short = learner.fit_constraints(X, doublets).solution_
    monkeypatch.setattr(lbfgs, "_condensed", lambda problem: None)
    whole = learner.fit_constraints(X, doublets).solution_
    assert sizes == [300, 8] and short.converged and short.gap <= 1e-7
    assert short.objective == pytest.approx(whole.objective, rel=2e-7)
    np.testing.assert_allclose(short.M, whole.M, atol=1e-3 * np.abs(whole.M).max())
    np.testing.assert_allclose(short.dual, whole.dual)
