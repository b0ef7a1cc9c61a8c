"""Diagonal and low-rank metrics, kept directions, and warm starts."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.decomposition import PCA

from cases import MAHALANOBIS, blobs, reference_triplets, small_wine
from kcml_framework import Metric, MetricLearner, knn_error
from kcml_framework.learning.low_rank import starting_points
from kcml_framework.supervision.classes import Classes
from kcml_plugins.methods import (
    ITML,
    LMNN,
    MCML,
    NCA,
    PCML,
    DoubletSVM,
    MultiTaskMetric,
    TripletSVM,
)


@pytest.mark.filterwarnings("ignore:The constraints are separable")
@pytest.mark.parametrize("name", MAHALANOBIS)
def test_a_diagonal_metric_weighs_the_features_and_survives_its_file(name, tmp_path):
    X, y = blobs()
    learner = MAHALANOBIS[name](structure="diagonal").fit(X, y)
    M = learner.get_mahalanobis_matrix()
    assert np.array_equal(M, np.diag(np.diag(M)))
    assert (np.diag(M) * X.var(axis=0)).argmax() == 0
    np.testing.assert_allclose(learner.transform(X), X * np.sqrt(np.diag(M)))
    np.testing.assert_allclose(learner.transform(X), X @ learner.components_.T)
    learner.metric_.save(tmp_path / "model.npz")
    assert np.array_equal(Metric.load(tmp_path / "model.npz").transform(X), learner.transform(X))


@pytest.mark.parametrize("method", [TripletSVM, DoubletSVM, LMNN, ITML, MCML])
@pytest.mark.parametrize(
    "settings", [{"structure": "diagonal"}, {"structure": "low_rank", "n_components": 2}]
)
@pytest.mark.sampled
def test_no_square_matrix_is_formed(method, settings):
    y = np.arange(12) % 2
    X = np.random.RandomState(0).randn(12, 6000) + y[:, None]
    method(**settings).fit(X[:, :20], y)
    tracemalloc.start()
    learner = method(**settings, **({"n_pairs": 40} if method is ITML else {})).fit(X, y)
    learner.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 4


def test_a_factor_of_enough_rows_reaches_the_convex_optimum():
    X, triplets = small_wine()[0], reference_triplets()
    learner = MetricLearner(loss="squared_hinge", scale=None, tol=1e-7)
    whole = learner.fit_constraints(X, triplets).solution_
    low = (
        learner.set_params(structure="low_rank", n_components=5)
        .fit_constraints(X, triplets)
        .solution_
    )
    assert low.objective == pytest.approx(whole.objective, rel=1e-5)
    assert (low.gap, low.convex) == (None, False)


def test_the_kept_directions_are_optimised_and_the_solution_is_still_the_whole_one():
    X, triplets = small_wine()[0], reference_triplets()
    whole = MetricLearner(scale=None).fit_constraints(X, triplets)
    kept = MetricLearner(scale=None, n_components=1).fit_constraints(X, triplets)
    assert np.array_equal(kept.solution_.M, whole.solution_.M)
    problem = whole.make_problem(whole._prepare_constraints(X, triplets))
    truncated = whole.components_[:1].T @ whole.components_[:1]
    reached = problem.objective(kept.get_mahalanobis_matrix())
    assert reached == pytest.approx(kept.low_rank_solution_.objective)
    assert reached < 0.99 * problem.objective(truncated)


@pytest.mark.parametrize("method", [TripletSVM, LMNN, NCA])
@pytest.mark.sampled
def test_two_dimensions_serve_held_out_digits_no_worse_than_pca(method):
    X, y = load_digits(return_X_y=True)
    order = np.random.RandomState(0).permutation(len(y))
    train, test = order[:200], order[200:]
    errors = []
    for model in (method(n_components=2), PCA(2)):
        mapped = model.fit(X[train], y[train]).transform(X)
        errors.append(knn_error(mapped[train], y[train], mapped[test], y[test], 3))
    assert errors[0] <= errors[1]


def test_a_low_rank_needs_its_rank():
    with pytest.raises(ValueError, match="Give it as `n_components`"):
        TripletSVM(structure="low_rank").fit(*blobs())
    with pytest.raises(ValueError, match="no fixed rank"):
        MultiTaskMetric(structure="low_rank", n_components=2).fit(*blobs())


@pytest.mark.parametrize(
    "learner",
    [
        TripletSVM(),
        PCML(),
        LMNN(),
        ITML(),
        MultiTaskMetric(),
        MCML(),
        TripletSVM(structure="diagonal"),
        MCML(structure="low_rank", n_components=2),
    ],
    ids=repr,
)
def test_a_warm_start_on_the_same_rows_begins_at_the_last_optimum(learner):
    X, y = small_wine()
    learner = clone(learner).set_params(warm_start=True, tol=1e-5)
    cold = learner.fit(X, y).solution_
    warm = learner.fit(X, y).solution_
    assert warm.objective == pytest.approx(cold.objective, rel=1e-4)
    assert warm.history[0].objective < cold.history[0].objective


@pytest.mark.parametrize("method", [TripletSVM, PCML, LMNN, MCML])
def test_a_warm_start_on_other_rows_ends_at_their_optimum(method):
    X, y = small_wine()
    learner = method(warm_start=True, tol=1e-5).fit(X[1:], y[1:])
    warm, cold = learner.fit(X, y).solution_, method(tol=1e-5).fit(X, y).solution_
    assert warm.objective == pytest.approx(cold.objective, rel=1e-4)
    with pytest.raises(ValueError, match="the last fit had 5 features"):
        learner.fit(X[:, :3], y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", [TripletSVM, PCML, LMNN, MCML])
def test_a_warm_start_on_other_rows_is_ahead_after_one_iteration(method):
    # Among few constraints, even a cold start's first iteration all but ends the fit.
    X, y = (array[:400] for array in load_breast_cancer(return_X_y=True))
    learner = method(warm_start=True).fit(X[1:], y[1:]).set_params(max_iter=1)
    warm, cold = learner.fit(X, y).solution_, method(max_iter=1).fit(X, y).solution_
    best = method().fit(X, y).solution_.objective
    assert warm.objective - best < (cold.objective - best) / 2


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("structure", ["full", "low_rank"])
@pytest.mark.parametrize("method", [LMNN, TripletSVM, MCML])
@pytest.mark.sampled
def test_a_fit_at_a_low_rank_is_no_worse_than_its_best_start(method, structure):
    """Thirty overlapping classes, whose targets in 16 dimensions say little of any two."""
    random = np.random.RandomState(0)
    y = np.arange(450) % 30
    X = random.randn(30, 16)[y] * np.geomspace(1.5, 0.3, 16) + random.randn(450, 16)
    learner = method(n_components=2, structure=structure).fit(X, y)
    task = learner._prepare(X, y)
    best = max(task.rate(start).value for start in starting_points(task, 2))
    assert Classes(y).rate(learner.transform(X)).value >= best
