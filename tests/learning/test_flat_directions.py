"""Columns and directions in which the training rows vary little, or not at all."""

from dataclasses import replace

import numpy as np
import pytest

from cases import METHODS, all_distances, blobs, small_wine
from kcml_framework import Euclidean, Learner, MetricLearnerCV, Solution
from kcml_plugins import methods
from kcml_plugins.methods import ITML, LMNN, TripletSVM
from kcml_plugins.miners import NearestDoublets


def with_faint_column(informative):
    random = np.random.RandomState(0)
    y = np.arange(300) % 3
    X = random.randn(300, 5) * [1, 1, 100, 10, 1e-8]
    X[:, 4 if informative else 0] += y * (4e-8 if informative else 4)
    return X, y


@pytest.mark.filterwarnings("ignore:Columns .* nearly constant")
@pytest.mark.parametrize(
    "learner", [TripletSVM(), Euclidean(), MetricLearnerCV(["triplet_svm"], Cs=[1], cv=2)], ids=repr
)
def test_a_dead_column_is_not_blown_up_but_a_tiny_measurement_counts(learner):
    X, y = with_faint_column(informative=False)
    mapped = learner.fit(X, y).transform(X)
    assert np.abs(learner.transform(X + np.eye(5)[4] * 1e-5) - mapped).max() < 1e-3 * mapped.std()
    X, y = with_faint_column(informative=True)
    mapped = learner.fit(X, y).transform(X)
    assert np.abs(learner.transform(X + np.eye(5)[4] * 4e-8) - mapped).max() > 0.3 * mapped.std()


def test_standardising_a_dead_column_warns():
    with pytest.warns(UserWarning, match=r"Columns \[4\] are nearly constant"):
        TripletSVM(scale="standard").fit(*with_faint_column(informative=False))


# A prior, or shrinkage, gives such a direction a weight on purpose, and a diagonal M cannot help
# it.
NEAR_IDENTITY = ("itml", "sdml", "lsml", "prior_svm", "rca", "kissme", "gmml", "ard")
NEAR_IDENTITY += ("supcon", "multi_similarity")


@pytest.mark.filterwarnings("ignore:The constraints are separable")
@pytest.mark.parametrize("name", [name for name in METHODS if name not in NEAR_IDENTITY])
def test_a_direction_in_which_no_row_varies_has_no_weight(name):
    X, y = blobs()
    learner = METHODS[name](scale="standard").fit(np.column_stack([X, 250 * X[:, 0]]), y)
    along, across = (np.linalg.norm(learner.components_ @ [1, 0, 0, 0, k]) for k in (250, -250))
    assert across < 1e-5 * along


@pytest.mark.parametrize("prior", ["identity", "covariance"])
def test_such_a_direction_keeps_no_more_than_an_ordinary_prior_weight(prior):
    X, y = blobs()
    learner = ITML(prior=prior, scale="standard").fit(np.column_stack([X, 250 * X[:, 0]]), y)
    along, across = (np.linalg.norm(learner.components_ @ [1, 0, 0, 0, k]) for k in (250, -250))
    assert across < 3 * along


@pytest.mark.parametrize("size", np.geomspace(1e-5, 1e-3, 7))
def test_a_nearly_dependent_column_gives_a_finite_metric_and_a_true_gap(size):
    X, y = blobs()
    X[:, 0] -= 2 * y
    hidden = y + 0.1 * np.random.RandomState(0).randn(30)
    learner = LMNN(scale=None).fit(np.column_stack([X, X.sum(axis=1) + size * hidden]), y)
    assert np.isfinite(learner.components_).all()
    # This linear change of columns leaves the optimum as it is, given the same targets.
    plain = LMNN(scale=None, tol=1e-7)
    task = plain._prepare(np.column_stack([X, X.sum(axis=1) + size * hidden]), y)
    optimum = plain.optimise(replace(task, X=np.column_stack([X, hidden])), None).objective
    solution = learner.solution_
    assert solution.objective * (1 - solution.gap) <= optimum * (1 + 1e-6)
    assert optimum * (1 - 1e-6) <= solution.objective <= optimum * 1.002


@pytest.mark.parametrize("learner", [ITML(), ITML(n_components=3), TripletSVM(), LMNN()], ids=repr)
def test_components_is_the_whole_map_on_wide_data(learner):
    random = np.random.RandomState(0)
    learner.fit(random.randn(12, 20), np.arange(12) % 2)
    new = random.randn(5, 20)
    np.testing.assert_allclose(new @ learner.components_.T, learner.transform(new), atol=1e-10)


def test_an_outside_learner_is_not_rotated_unless_it_asks():
    class Weights(Learner):
        def make_miner(self):
            return NearestDoublets()

        def optimise(self, task, start):
            M = np.diag(np.arange(1.0, 1 + task.X.shape[1]))
            return Solution(M, 0.0, None, 0.0, None, True, "weights", 1)

    learner = Weights(scale=None).fit(np.random.RandomState(0).randn(29, 30), np.arange(29) % 2)
    np.testing.assert_allclose(
        learner.get_mahalanobis_matrix(), np.diag(np.arange(1, 31)), atol=1e-9
    )


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize(
    "learner",
    [
        methods.NCA(),
        methods.NCA(init="lda"),
        methods.NCA(structure="diagonal"),
        methods.NCA(n_components=2),
        methods.MLKR(init="lda"),
        methods.LMNN(n_components=2),
        methods.LSML(structure="low_rank", n_components=2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("data", [blobs, small_wine])
def test_a_constant_column_leads_to_no_other_local_minimum(learner, data):
    X, y = data()
    without, beside = (
        all_distances(learner.fit_transform(rows, y)) for rows in (X, np.insert(X, 1, 0.1, axis=1))
    )
    np.testing.assert_allclose(beside, without, atol=1e-3 * without.max())
