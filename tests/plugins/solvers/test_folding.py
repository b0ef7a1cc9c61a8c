"""LMNN with more violated triplets than are listed, against brute force over all of them."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from kcml_framework import MetricLearner
from kcml_framework.compute.neighbors.search import class_neighbors
from kcml_framework.extend import DiagonalSpace, Point, Triplets
from kcml_framework.model.space import FullSpace
from kcml_framework.solving import folding, pool, working_set
from kcml_plugins.methods import LMNN
from kcml_plugins.miners.impostors import ImpostorTriplets


def heavy_tails(n_rows=330, copies=False):
    random = np.random.default_rng(0)
    y = random.choice(4, n_rows, p=[0.6, 0.3, 0.09, 0.01])
    X = np.exp(1.5 * (random.normal(size=(4, 3))[y] + random.normal(size=(n_rows, 3))))
    rows = random.integers(n_rows // 2, size=n_rows) if copies else np.arange(n_rows)
    return X[rows], y[rows]


def every_triplet(X, y):
    targets = class_neighbors(X, y, 3, 0)[0]
    anchors, slots, impostors = np.nonzero((targets >= 0)[:, :, None] & (y[:, None] != y)[:, None])
    return targets, np.column_stack([anchors, targets[anchors, slots], impostors])


def matrices(X, triplets):
    near, far = (X[triplets[:, 0]] - X[triplets[:, end]] for end in (1, 2))
    return far[:, :, None] * far[:, None] - near[:, :, None] * near[:, None]


@pytest.fixture
def censuses(monkeypatch):
    """Make small problems fold, and record the seed of each census."""
    seeds, census = [], ImpostorTriplets.census
    monkeypatch.setattr(folding, "_AT_LEAST", 1500)
    monkeypatch.setattr(folding, "_PER_ROOT", 1)
    monkeypatch.setattr(pool, "_AT_LEAST", 3000)
    monkeypatch.setattr(
        ImpostorTriplets, "census", lambda *given: seeds.append(given[-1]) or census(*given)
    )
    return seeds


def test_a_census_that_rounding_would_spoil_is_refused():
    X, y = heavy_tails()[0], np.arange(330) % 2
    X += 1e7 * (np.arange(330) % 3)[:, None]
    triplets = ImpostorTriplets(every_triplet(X, y)[0], y).merged(X)
    with pytest.raises(ValueError, match="lost in rounding"):
        triplets.census(X, Point(FullSpace(3), np.eye(3)), 1.0, 500, None)


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("weights", [[0.3, 0.1, 0.0], [0.3, -0.01, 0.2]])
@pytest.mark.parametrize("space", [FullSpace(3), DiagonalSpace(3)])
def test_a_census_sums_exactly_the_violated_triplets(space, weights, seed, copies):
    X, y = heavy_tails(copies=copies)
    targets, triplets = every_triplet(X, y)
    M, full = np.diag(weights), isinstance(space, FullSpace)
    point = Point(space, M if full else np.array(weights))
    census = ImpostorTriplets(targets, y).merged(X).census(X, point, 1.0, 500, seed)
    A = matrices(X, triplets)
    violated = np.tensordot(A, M) < 1
    H = A[violated].sum(axis=0)
    assert census.weight == violated.sum()
    np.testing.assert_allclose(census.H, H if full else np.diag(H), atol=1e-9 * abs(H).max())
    listed = census.listed.indices
    assert len(np.unique(listed, axis=0)) == len(listed)
    # Triplets that tie for the last place are all left out.
    assert 0 <= (500 if seed is None else 600) - len(listed) <= 10 * copies
    assert (y[listed[:, 0]] != y[listed[:, 2]]).all()
    assert (census.violated == (np.tensordot(matrices(X, listed), M) < 1)).all()


def test_a_sample_s_weights_stand_for_the_violated_triplets():
    X, y = heavy_tails()
    (targets, triplets), M = every_triplet(X, y), np.eye(3) / 5

    def pull(triplets, weights):
        A = matrices(X, triplets)
        return np.sum(weights * np.linalg.norm(A, axis=(1, 2)), where=np.tensordot(A, M) < 1)

    lazy, point = ImpostorTriplets(targets, y), Point(FullSpace(3), M)
    samples = [lazy.census(X, point, 1.0, 4000, seed).listed for seed in range(12)]
    estimates = [pull(each.indices, each.weights) for each in samples]
    assert np.mean(estimates) == pytest.approx(pull(triplets, 1.0), rel=0.03)


def test_an_even_draw_has_every_anchor_and_the_weight_of_all():
    X, y = heavy_tails()
    targets, triplets = every_triplet(X, y)
    drawn = ImpostorTriplets(targets, y).find(X, np.eye(3), np.inf, 3000, 0)
    assert set(map(tuple, drawn.indices)) <= set(map(tuple, triplets))
    assert set(drawn.indices[:, 0]) == set(triplets[:, 0])
    assert drawn.weights.sum() == pytest.approx(len(triplets), rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "copies"),
    [
        ({}, False),
        ({}, True),
        ({"structure": "diagonal"}, False),
        ({"solver": "interior_point", "C": 3.0, "margin": 2.0}, False),
        ({"regularizer": "frobenius", "psd": "project", "C": 0.01}, False),
    ],
)
def test_a_folded_fit_reaches_and_proves_the_optimum_over_all_triplets(settings, copies, censuses):
    X, y = heavy_tails(copies=copies)
    parts = {"regularizer": "pull", "psd": "constrain", "scale": None} | settings
    solution = MetricLearner(miner="impostors", **parts).fit(X, y).solution_
    assert censuses and solution.converged
    triplets = every_triplet(X, y)[1]
    whole = MetricLearner(**parts | {"solver": "interior_point", "tol": 1e-6})
    optimum = whole.fit_constraints(X, Triplets(triplets)).solution_.objective
    assert solution.objective * (1 - solution.gap) <= optimum
    assert optimum * (1 - 1e-6) <= solution.objective <= optimum * (1 + 1.001e-3)


def far_tails(seed, n_rows=330):
    """Log-normal or Cauchy columns, a few rows of which outweigh all the others."""
    random = np.random.default_rng(seed)
    width = random.choice([2, 3, 5])
    y = random.choice(4, n_rows, p=[0.6, 0.3, 0.09, 0.01])
    centres = random.normal(size=(4, width))[y]
    if seed % 3 == 2:
        return centres + random.standard_cauchy(centres.shape), y
    return np.exp((1.5 + seed % 3) * (centres + random.normal(size=centres.shape))), y


# On these tables a round's model has no minimum, or has it among triplets that are not listed.
@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning", "ignore:Some labels look wrong")
@pytest.mark.parametrize("seed", [34, 58, 88, 94, 227, 248, 671, 1126, 1317, 1444])
def test_a_folded_fit_recovers_from_a_step_that_runs_away(seed, censuses):
    solution = LMNN(**({"scale": None} if seed % 2 else {})).fit(*far_tails(seed)).solution_
    assert censuses and solution.converged


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("max_iter", [1, 8])
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_an_unfinished_fit_on_far_tails_costs_less_than_no_metric(seed, max_iter):
    X, y = far_tails(seed)
    with pytest.warns(ConvergenceWarning):
        solution = LMNN(scale=None, clean=False, max_iter=max_iter).fit(X, y).solution_
    assert solution.objective < len(every_triplet(X, y)[1])


def test_a_fit_folds_if_the_violated_triplets_show_only_in_the_working_set(censuses, monkeypatch):
    X, y = heavy_tails()
    expected = LMNN().fit(X, y).solution_.objective
    approach, calls = working_set.approach, []

    def misled(*given, **named):
        answer, working, violated = approach(*given, **named)
        calls.append(named)
        return answer, working, violated if named else 0.0

    monkeypatch.setattr(working_set, "approach", misled)
    censuses.clear()
    solution = LMNN().fit(X, y).solution_
    assert calls == [{}, {"to_fold": True}] and censuses and solution.converged
    assert solution.objective == pytest.approx(expected, rel=1e-3)


def test_a_folded_fit_is_the_same_on_any_number_of_threads(censuses):
    one, two = (LMNN(n_jobs=count).fit(*heavy_tails()).solution_ for count in (1, 2))
    assert censuses
    np.testing.assert_array_equal(one.M, two.M)


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("max_iter", [5, 70])
def test_an_unfinished_fit_gives_its_best_m_and_that_m_s_true_objective(max_iter, folds, request):
    seeds = request.getfixturevalue("censuses") if folds else []
    X, y = heavy_tails()
    with pytest.warns(ConvergenceWarning):
        solution = LMNN(scale=None, max_iter=max_iter, tol=1e-7).fit(X, y).solution_
    assert bool(seeds) == folds
    triplets = every_triplet(X, y)[1]
    near = np.subtract(*X[np.unique(triplets[:, :2], axis=0).T])
    losses = np.maximum(1 - np.tensordot(matrices(X, triplets), solution.M), 0)
    assert solution.objective == pytest.approx(np.sum(near @ solution.M * near) + losses.sum())
    assert solution.objective == min(step.objective for step in solution.history)
