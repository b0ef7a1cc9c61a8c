"""Losses in the cosine space, against their formulas over all pairs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from cases import search
from kcml_framework import (
    Metric,
    MetricLearner,
    MetricLearnerCV,
    PairClassifier,
    SpaceFactory,
    Triplets,
    UnsupportedError,
    hookimpl,
    map_at_r,
    register,
    search_scores,
    unregister,
)
from kcml_framework.evaluation import candidates
from kcml_framework.evaluation.grids import with_settings
from kcml_framework.model.space import DiagonalSpace
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.bounds import PercentileBounds
from kcml_plugins.methods import MultiSimilarity, SearchAdapter, SupCon
from kcml_plugins.miners import BroadLists, NearestTriplets, NeighborLists
from kcml_plugins.regularizers import L21, Frobenius, Laplacian, Trace
from kcml_plugins.spaces import Cosine

pytestmark = pytest.mark.filterwarnings("error")


def embeddings(count, seed=0, size=8):
    """Return unit rows of six classes, which differ in the first half of the columns."""
    y, centres = np.arange(count) % 6, np.random.RandomState(7).randn(6, size)
    meaningful = np.arange(size) < size // 2
    noise = np.random.RandomState(seed).randn(count, size) * np.where(meaningful, 0.4, 1.5)
    return unit_rows(0.5 + centres[y] * meaningful + noise), y


X, y = embeddings(120)
NEW, NEW_Y = embeddings(120, seed=1)


def supcon(cosines, mates, others):
    logs = logsumexp(cosines / 0.1, b=mates | others, axis=1)
    return np.sum(logs - (cosines / 0.1 * mates).sum(axis=1) / mates.sum(axis=1))


def multi_similarity(cosines, mates, others):
    low = np.log1p((np.exp(-2 * (cosines - 0.5)) * mates).sum(axis=1)) / 2
    return np.sum(low + np.log1p((np.exp(40 * (cosines - 0.5)) * others).sum(axis=1)) / 40)


def objective(formula, L, rows, labels, C):
    mapped, same = unit_rows(rows @ L.T), labels[:, None] == labels
    loss = formula(mapped @ mapped.T, same & ~np.eye(len(rows), dtype=bool), ~same)
    return np.sum((L - np.eye(len(L))) ** 2) / 2 + C * loss


def slope_along(function, L, direction, step=1e-5):
    return (function(L + step * direction) - function(L - step * direction)) / (2 * step)


@pytest.mark.parametrize(("count", "error"), [(1024, 1e-5), (1025, 0.02)])
@pytest.mark.parametrize(
    ("method", "formula"), [(SupCon, supcon), (MultiSimilarity, multi_similarity)]
)
def test_the_objective_and_its_gradient_are_those_over_all_pairs(method, formula, count, error):
    rows, labels = embeddings(count)
    learner = method(C=0.03, scale=None).fit(rows, labels)
    L, centred = learner.components_, rows - learner.metric_.centre

    def exact(W):
        return objective(formula, W, centred, labels, learner.C)

    assert learner.solution_.sampled == (count > 1024)
    assert learner.solution_.objective == pytest.approx(exact(L), rel=error)
    problem, start = learner.make_problem(learner._prepare(rows, labels)).sample(), np.eye(8)
    pull = problem.operator.adjoint(problem.multipliers(problem.operator.scores(start)), start)
    expected = slope_along(exact, start, L - start)
    assert -np.vdot(pull, L - start) == pytest.approx(expected, rel=max(error, 1e-4))


@pytest.mark.parametrize(
    "parts",
    [
        {"loss": "softmax", "miner": BroadLists(24)},
        {"loss": "multi_similarity", "miner": BroadLists(24), "n_components": 3},
        {"loss": "neighbor_error", "regularizer": "logdet"},
        {"loss": "softmax", "miner": "nearest_triplets", "regularizer": Frobenius() + L21(0.1)},
        {"loss": "squared_hinge", "regularizer": Frobenius() + 0.1 * Trace()},
        {"loss": "logistic", "miner": "random_quadruplets", "reducer": "log_sum_exp"},
        {"loss": "logistic", "miner": "nearest_doublets", "bounds": (2, 6), "C": 0.1},
        {"loss": "logistic", "miner": "random_doublets"},
        {"loss": "hinge", "regularizer": Frobenius(prior="identity") + Laplacian(0.01)},
    ],
    ids=str,
)
def test_a_composition_has_the_gradient_of_its_objective_and_gains(parts):
    learner = MetricLearner(space="cosine", **parts).fit(X, y)
    assert map_at_r(learner.transform(NEW), NEW_Y) > map_at_r(NEW, NEW_Y) + 0.15
    assert_allclose(np.linalg.norm(learner.transform(NEW), axis=1), 1)
    problem = learner.make_problem(learner._prepare(X, y)).sample()
    L = problem.space.start() + 0.1 * np.random.RandomState(0).randn(*problem.space.shape)
    pull = problem.operator.adjoint(problem.multipliers(problem.operator.scores(L)), L)
    gradient = problem.regularizer.gradient(L) - pull
    size = np.linalg.norm(gradient)
    assert slope_along(problem.objective, L, gradient / size, 1e-3) == pytest.approx(size, rel=5e-3)


def test_the_metric_of_a_scaled_fit_gives_the_cosines_that_were_solved_for(tmp_path):
    units = 10.0 ** np.arange(8)
    rows = np.column_stack([(X + 3) * units, np.full(len(X), 5.0)])
    learner = SupCon(C=0.03, scale="standard").fit(rows, y)
    learner.metric_.save(tmp_path / "model.npz")
    L, (W, b) = learner.solution_.point.values, learner.metric_.to_affine()
    for mapped in (
        Metric.load(tmp_path / "model.npz").transform(rows),
        pickle.loads(pickle.dumps(learner)).transform(rows),
        unit_rows(rows @ W.T + b),
    ):
        same = y[:, None] == y
        loss = supcon(mapped @ mapped.T, same & ~np.eye(len(y), dtype=bool), ~same)
        expected = np.sum((L - np.eye(9)) ** 2) / 2 + learner.C * loss
        assert learner.solution_.objective == pytest.approx(expected, rel=1e-5)


def test_given_triplets_have_the_hinge_of_their_cosines():
    indices = np.c_[:100, 6:106, 1:101]
    learner = MetricLearner(space=Cosine(0.2), scale=None).fit_constraints(X, Triplets(indices))
    anchor, near, far = learner.transform(X)[indices.T]
    losses = np.maximum(1 - (anchor * (near - far)).sum(axis=1) / 0.2, 0)
    expected = np.sum((learner.components_ - np.eye(8)) ** 2) / 2 + losses.sum()
    assert learner.solution_.objective == pytest.approx(expected, rel=1e-4)


def test_pairs_get_a_threshold_on_the_unit_rows():
    indices = np.r_[np.c_[:100, 6:106], np.c_[:100, 1:101]]
    similar = np.repeat([1, -1], 100)
    model = PairClassifier(MetricLearner(loss="logistic", space="cosine")).fit(X[indices], similar)
    distances = np.linalg.norm(np.subtract(*model.metric_.transform(X)[indices.T]), axis=1)
    best = max(np.mean((distances <= each) == (similar > 0)) for each in distances)
    assert np.mean(model.predict(X[indices]) == similar) == pytest.approx(best)
    assert_allclose(model.pair_distance(X[indices]), distances)


def test_a_numeric_target_is_given_its_own_lists():
    angles = np.arctan2(X[:, 0], X[:, 1] + 1)
    learner = MetricLearner(loss="regression_error", space="cosine").fit(X, angles)
    assert isinstance(learner.make_miner(), NeighborLists)
    weights = np.diag(learner.get_mahalanobis_matrix() / np.outer(*[learner.metric_.scaling] * 2))
    assert weights.argmax() == 0


def test_the_search_adapter_is_this_composition():
    (Q, D), new = search(300), search(300, seed=1)
    settings = {"miner": "match_lists", "C": 0.1, "tol": 0.15, "scale": None}
    composed = MetricLearner(loss="softmax", space=Cosine(0.06), **settings).fit_search(Q, D)
    expected = SearchAdapter().fit(Q, D).get_mahalanobis_matrix()
    assert_allclose(composed.get_mahalanobis_matrix(), expected, atol=1e-10)
    other = MetricLearner(loss="multi_similarity", miner="match_lists", space="cosine")
    mapped = map(other.fit_search(Q, D).transform, new)
    assert search_scores(*mapped).ndcg > search_scores(*new).ndcg + 0.3


def test_without_a_space_a_list_loss_keeps_its_triplets_and_a_grid_reaches_the_miner():
    assert isinstance(MetricLearner(loss="softmax").make_miner(), NearestTriplets)
    assert with_settings(MetricLearner(), {"miner__n_similar": 5}).make_miner().n_similar == 5
    learner = MetricLearner(loss="softmax", space="cosine")
    changed = with_settings(learner, {"miner__n_candidates": 48, "space__temperature": 0.2})
    assert repr([changed.miner, changed.space]) == repr([BroadLists(48), Cosine(0.2)])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"space": None, "loss": "multi_similarity"}, 'on cosines. Use `space="cosine"`'),
        ({"space": Cosine(0.1), "loss": "multi_similarity"}, "Leave `temperature` out"),
        ({"loss": "multi_similarity", "miner": "nearest_doublets"}, "needs Lists"),
        ({"loss": "root_hinge"}, "takes roots"),
        ({"miner": "impostors"}, "by a Mahalanobis distance"),
        ({"regularizer": "trace"}, "only shrinks the map"),
        ({"regularizer": "l1"}, "only shrinks the map"),
        ({"regularizer": "trace_ball"}, "none of a low-rank factor"),
        ({"miner": "nearest_doublets", "bounds": PercentileBounds()}, "as two numbers"),
        ({"psd": "project"}, "nothing to project"),
        ({"structure": "diagonal"}, "a shape of its own"),
        ({"warm_start": True}, "`warm_start=False`"),
        ({"solver": "dual_cd"}, "Solvers that can: 'factored'"),
    ],
    ids=str,
)
def test_what_does_not_go_together_is_refused_with_the_reason(settings, reason):
    with pytest.raises(UnsupportedError, match=reason):
        MetricLearner(**{"space": "cosine"} | settings).fit(X, y)


class Weights(SpaceFactory):
    makes = DiagonalSpace

    def make(self, X, supervision, loss, n_components):
        return DiagonalSpace(X.shape[1])


class WeightsPlugin:
    @hookimpl
    def kcml_spaces(self):
        return {"weights": Weights}


def test_a_plugin_registers_a_space():
    register(WeightsPlugin)
    try:
        learner = MetricLearner(space="weights").fit(X, y)
    finally:
        unregister(WeightsPlugin)
    assert_allclose(
        learner.transform(X), MetricLearner(structure="diagonal").fit(X, y).transform(X)
    )


def test_the_tuner_tries_cosines_on_embeddings_alone(monkeypatch):
    monkeypatch.setattr(candidates, "preset", lambda purpose: ["supcon", "multi_similarity"])
    rows, labels = embeddings(120, size=64)

    def tuned(rows, **settings):
        tuner = MetricLearnerCV(cv=2, scoring="map_at_r", **settings).fit(rows, labels)
        return tuner, set(tuner.cv_results_["param_method"]) & {"supcon", "multi_similarity"}

    assert len(tuned(rows * (np.arange(64) != 5))[1]) == 2
    assert not tuned(np.eye(64)[np.arange(120) % 64])[1]
    assert not tuned(rows, try_cosine=False)[1]
    assert not tuned(rows * np.arange(1, 121)[:, None])[1]
    tuner = tuned(rows, methods=[MetricLearner(loss="softmax", space="cosine")])[0]
    assert tuner.best_score_ > tuner.baseline_score_
    assert_allclose(np.linalg.norm(tuner.transform(rows), axis=1), 1)
