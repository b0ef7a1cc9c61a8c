"""A plugin brings a space and a kind of supervision, with nothing but ``extend``."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

from kcml_framework import MetricLearnerCV, UnsupportedError, compare
from kcml_framework.compute.neighbors.search import nearest_neighbors
from kcml_framework.extend import (
    Method,
    Miner,
    Rating,
    Recipe,
    Space,
    Supervision,
    Triplets,
    make_folds,
    parameters,
)


class TwinSpace(Space):
    """Diagonal matrices in which each two adjacent features share a weight."""

    structure = "twins"

    @property
    def shape(self):
        return (self.n_features // 2,)

    def identity(self):
        return np.ones(self.shape)

    def distances(self, geometry, M):
        return geometry.diagonal_distances(M.repeat(2))

    def pull_back(self, geometry, weights, M):
        return geometry.diagonal_scatter(weights).reshape(-1, 2).sum(axis=1)

    def projected(self, M):
        return np.maximum(M, 0.0)

    def factors(self, M):
        return tuple(np.diag(np.sqrt(self.projected(side)).repeat(2)) for side in (M, -M))

    def from_factors(self, L, N):
        return ((L * L).sum(axis=0) - (N * N).sum(axis=0)).reshape(-1, 2).mean(axis=1)


class Hours(Supervision):
    """The hour of each row, on a clock where 23 is next to 0."""

    kind, measure, scorings, predicts = "hours", "share within an hour", ("on_time",), False

    def __init__(self, hours):
        self.hours, self.n_rows = hours, len(hours)

    @property
    def size(self):
        return self.n_rows

    def apart(self, first, second):
        return np.abs((self.hours[first] - self.hours[second] + 12) % 24 - 12)

    def rate(self, X, backend=None):
        rows = np.arange(len(X))
        return Rating.of(self.apart(rows, nearest_neighbors(X, X, 1, rows)[:, 0]) < 1)

    def residuals(self, X):
        return np.diff(X[np.argsort(self.hours)], axis=0)

    def pairs(self, random):
        order = np.argsort(self.hours)
        return Triplets(np.column_stack([np.roll(order, by) for by in (0, 1, len(order) // 6)]))

    def folds(self, cv, X, groups, random, scoring=""):
        return make_folds(cv, X, self.hours, groups, random, stratify=False)

    def among(self, rows):
        return Hours(self.hours[rows])

    def held_out(self, X, fold, ks):
        nearest = fold.train[nearest_neighbors(X[fold.test], X[fold.train], 1)[:, 0]]
        return [Rating.of(self.apart(fold.test, nearest) < 1)] * len(ks)


class ClockMiner(Miner):
    takes = "hours"

    def mine(self, X, y, random):
        return y.pairs(random)


@parameters
class ClockMetric(Method):
    """Learn a weight for each two features from the hour of each row."""

    regularizer: str = "trace"

    def recipe(self):
        return Recipe(self.regularizer, "hinge", ClockMiner(), space=TwinSpace)


RANDOM = np.random.RandomState(0)
HOURS = Hours(RANDOM.uniform(0, 24, 120))
ANGLES = HOURS.hours * np.pi / 12
X = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), RANDOM.randn(120, 4)])


def test_the_fit_is_the_optimum_of_an_independent_model():
    solution = ClockMetric(scale=None, tol=1e-6).fit(X, HOURS).solution_
    anchor, near, far = X[HOURS.pairs(None).indices.T]
    gains = ((anchor - far) ** 2 - (anchor - near) ** 2).reshape(-1, 3, 2).sum(axis=2)
    weights = cp.Variable(3, nonneg=True)
    best = cp.Problem(
        cp.Minimize(2 * cp.sum(weights) + cp.sum(cp.pos(1 - gains @ weights)))
    ).solve()
    assert solution.gap <= 1e-6
    assert solution.objective == pytest.approx(best, rel=1e-5)
    np.testing.assert_allclose(solution.M, np.diag(weights.value.repeat(2)), atol=1e-2)


def test_the_fitted_learner_survives_a_pickle():
    learner = ClockMetric().fit(X, HOURS)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(learner)).transform(X), learner.transform(X)
    )


def test_the_tuner_and_compare_score_it_by_its_own_measure():
    tuner = MetricLearnerCV([ClockMetric()]).fit(X, HOURS)
    assert tuner.best_params_["method"] == "ClockMetric"
    assert tuner.best_score_ > 0.9 > 0.5 > tuner.baseline_score_
    errors = compare({"clock": ClockMetric()}, X, HOURS)["error"]
    assert errors["clock"] < 0.1 < 0.5 < errors["euclidean"]


def test_what_does_not_go_with_them_is_refused_by_name():
    with pytest.raises(ValueError, match="learns from hours"):
        ClockMetric().fit(X, np.arange(120) % 2)
    with pytest.raises(UnsupportedError, match="twins"):
        ClockMetric(solver="cvxpy").fit(X, HOURS)
