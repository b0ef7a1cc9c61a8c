"""Data wider than it is long is solved in its span, with the result of the full problem."""

import numpy as np
import pytest

from cases import RECIPES, all_distances
from kcml_framework import Euclidean, Metric, MetricLearner
from kcml_framework.solving.solve import solve
from kcml_plugins.methods import ITML, TripletSVM
from kcml_plugins.regularizers import Frobenius, LogDet, Trace

y = np.arange(9) % 2
X = (np.random.RandomState(0).randn(9, 12) + y[:, None]) * np.linspace(1, 3, 12)
NEW = np.random.RandomState(1).randn(6, 12)
# LDML and MMC have no minimum on wide data, whose pairs are always separable, and SCML draws other
# directions in other coordinates.
LEARNERS = {name: RECIPES[name]() for name in RECIPES if name not in ("ldml", "mmc", "scml")} | {
    "identity prior": MetricLearner(Frobenius(prior="identity")),
    "logdet and trace": MetricLearner(LogDet() + Trace(), "squared_hinge"),
    "covariance prior": ITML("covariance"),
    "matrix prior": ITML(np.diag(np.linspace(1, 2, 12))),
}


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.sampled
def test_the_span_gives_the_result_of_the_full_space(name, assert_near, tmp_path):
    learner = LEARNERS[name].set_params(scale="standard", tol=1e-7).fit(X, y)
    task = learner._prepare(X, y)
    full = solve(learner.make_problem(task), tol=1e-7)
    assert learner.solution_.objective == pytest.approx(full.objective, rel=1e-5)
    values, vectors = np.linalg.eigh(full.M[:12, :12])  # Multi-task adds a block for its task.
    root = task.scaling.factors[:, None] * vectors * np.sqrt(values.clip(0))
    M = learner.get_mahalanobis_matrix()
    # A linear regularizer leaves the minimiser open, so only its value can be compared.
    if name != "lmnn":
        assert_near(M, root @ root.T, 5e-3)
    learner.metric_.save(tmp_path / "wide.npz")
    expected = all_distances(NEW, M)
    for metric in (learner, Metric.load(tmp_path / "wide.npz")):
        assert_near(all_distances(metric.transform(NEW)), expected)
        assert_near(metric.pair_distance(NEW.reshape(3, 2, 12)) ** 2, np.diag(expected, 1)[::2])


def test_the_problem_and_the_output_shrink_to_the_span():
    fitted = TripletSVM().fit(X, y)
    assert fitted.solution_.M.shape == (8, 8)
    assert fitted.components_.shape == (8, 12)
    assert len(fitted.get_feature_names_out()) == 8


def test_itml_is_the_prior_outside_the_span(assert_near):
    fitted = ITML(scale=None).fit(X, y)
    outside = np.linalg.svd(X - X[0])[2][8:]
    assert fitted.solution_.M.shape == (8, 8)
    assert_near(outside @ fitted.get_mahalanobis_matrix(), outside)
    assert fitted.transform(NEW).shape == (6, len(fitted.get_feature_names_out()))


@pytest.mark.parametrize("n_components", [2, 11])
@pytest.mark.parametrize("kind", [TripletSVM, ITML])
def test_there_are_as_many_components_as_asked_for(kind, n_components, assert_near):
    fitted = kind(n_components=n_components).fit(X, y)
    assert fitted.components_.shape == (n_components, 12)
    assert_near(fitted.transform(NEW), NEW @ fitted.components_.T)


def test_euclidean_distance_stays_euclidean(assert_near):
    assert_near(all_distances(Euclidean(scale=None).fit(X, y).transform(NEW)), all_distances(NEW))
