"""The rules of scaling: which is chosen, what it does, and what it leaves alone."""

import warnings

import numpy as np
import pytest
from scipy.stats.mstats import winsorize

from cases import all_distances, blobs
from kcml_framework import Doublets, Euclidean, MetricLearner, MetricLearnerCV, Triplets
from kcml_framework.support.linalg import psd_factor
from kcml_plugins.methods import ITML, SEAML, DoubletSVM, TripletSVM
from kcml_plugins.regularizers import Frobenius

X, y = blobs()
UNITS = np.array([100.0, 1.0, 0.01, 5.0])
PAIRS = np.random.RandomState(0).permutation(np.argwhere(np.tri(30, k=-1)))[:61]
SIMILAR = y[PAIRS[:, 0]] == y[PAIRS[:, 1]]
TRIPLETS = np.array([[a, a + 1, (a + 13) % 30] for a in range(29) if y[a] == y[a + 1]])


def lengths(rows, pairs):
    return ((rows[pairs[:, 0]] - rows[pairs[:, 1]]) ** 2).sum(axis=1)


def choices(rows):
    """What auto takes from labels, from doublets and from triplets."""
    given = (Doublets(PAIRS, SIMILAR), Triplets(TRIPLETS))
    scales = {TripletSVM()._prepare_constraints(rows, each).scaling.kind for each in given}
    return scales | {TripletSVM().fit(rows, y).scale_}


def test_auto_standardises_when_large_columns_are_noise():
    assert choices(X * [1, 1e3, 1e3, 1e3]) == {"standard"}


def test_auto_keeps_the_units_when_small_columns_are_noise():
    noise = 1e-3 * np.random.RandomState(1).randn(30, 20)
    assert choices(np.column_stack([X[:, 0] + 3 * y, noise])) == {"global"}


@pytest.mark.parametrize(("ratio", "expected"), [(5, "global"), (50, "standard")])
def test_on_a_tie_auto_goes_by_how_alike_the_spreads_are(ratio, expected):
    assert choices((X[:, 1:3] + 100 * y[:, None]) * [1, ratio]) == {expected}


def test_no_scaling_leaves_the_distances_as_given():
    task = TripletSVM(scale=None)._prepare(X * UNITS, y)
    np.testing.assert_allclose(all_distances(task.X), all_distances(X * UNITS))


@pytest.mark.parametrize("scale", ["global", "standard"])
def test_the_median_nonzero_distance_of_the_pairs_becomes_one(scale):
    rows, weights = X * UNITS, np.arange(61) % 4
    pairs = np.vstack([PAIRS, np.full((70, 2), 3)])
    doublets = Doublets(
        pairs, np.append(SIMILAR, [True] * 70), weights=np.append(weights, [1] * 70)
    )
    factors = DoubletSVM(scale=scale).fit_constraints(rows, doublets).metric_.scaling
    assert np.median(lengths(rows * factors, PAIRS).repeat(weights)) == pytest.approx(1)
    assert (np.ptp(factors) == 0) == (scale == "global")


def test_every_method_scales_by_the_pairs_that_it_mined(method):
    task = method()._prepare(X * UNITS, y)
    pairs = getattr(task.constraints, "fixed", task.constraints).terms()[0].reshape(-1, 2)
    assert np.median(lengths(X * UNITS * task.scaling.factors, pairs)) == pytest.approx(1)


def test_standard_divides_by_the_winsorised_deviation_or_else_the_plain_one():
    rows = np.random.RandomState(0).standard_t(2, (300, 4)) * UNITS
    rows[:, 2] = np.arange(300) == 17
    rows[:, 3] = np.where(np.arange(300) % 2, 0.1 + 0.2, 0.3)
    spreads = [*(winsorize(column, (0.01, 0.01)).std() for column in rows.T[:2]), rows[:, 2].std()]
    factors = Euclidean(scale="standard").fit(rows, np.arange(300) % 3).metric_.scaling
    np.testing.assert_allclose(factors[:3] * spreads, factors[0] * spreads[0])
    assert factors[3] == 0


def test_standard_makes_each_columns_unit_irrelevant(method, assert_near):
    # A gap of 0.1 % does not fix the distances to 1 %.
    learner = method(scale="standard", **{"tol": 1e-5} if method is SEAML else {})
    plain, converted = (learner.fit_transform(Z, y) for Z in (X, X * UNITS))
    assert_near(all_distances(converted), all_distances(plain), 1e-2)


def test_a_wild_cell_is_kept_without_scaling():
    rows = X.copy()
    rows[4, 1] = 1e6
    with warnings.catch_warnings(action="error"):
        task = TripletSVM(scale=None)._prepare(rows, y)
    assert np.ptp(task.X[:, 1]) == pytest.approx(np.ptp(rows[:, 1]))


def test_a_wild_cell_is_moved_to_the_edge_and_does_not_shift_the_centre():
    rows, mended = X.copy(), X.copy()
    rows[4, 1], mended[4, 1] = 1e6, np.delete(X[:, 1], 4).max()
    with pytest.warns(UserWarning, match="row 4, column 1"):
        fitted = TripletSVM(normalize=True).fit(rows, y)
    expected = TripletSVM(normalize=True).fit(mended, y)
    np.testing.assert_allclose(fitted.transform(X), expected.transform(X), atol=1e-9)


def test_the_rare_values_of_a_column_of_zeros_are_not_wild_but_a_code_among_them_is():
    random = np.random.RandomState(0)
    rows, labels = random.randn(1000, 3) * 50, np.arange(1000) % 2
    rows[:, 2] = 0
    rows[:11, 2] = [1, 20, 40, 60, 80, 100, 150, 200, 250, 255, 255]
    with warnings.catch_warnings(action="error"):
        TripletSVM(scale="global")._prepare(rows, labels)
    rows[10, 2] = 999999
    with pytest.warns(UserWarning, match="^1 of `X`'s values .* row 10, column 2"):
        TripletSVM(scale="global")._prepare(rows, labels)


def test_a_prior_matrix_is_in_the_users_units(assert_near):
    prior = np.linalg.inv(np.cov((X * UNITS).T))
    for learner in (ITML(prior), MetricLearner(Frobenius(prior=prior))):
        learner.set_params(C=1e-9, scale="standard").fit(X * UNITS, y)
        M = learner.get_mahalanobis_matrix()
        assert_near(M * np.outer(UNITS, UNITS), prior * np.outer(UNITS, UNITS), 1e-4)


def test_a_named_prior_is_in_the_scaled_space(assert_near):
    fitted = ITML(C=1e-9, scale="standard").fit(X * UNITS, y)
    factors = fitted.metric_.scaling
    assert_near(fitted.get_mahalanobis_matrix() / np.outer(factors, factors), np.eye(4), 1e-4)


def test_bounds_are_learned_distances_and_are_not_rescaled():
    pairs = np.array([[0, 1], [0, 25]])
    doublets = Doublets(pairs, [1, -1], bounds=[2.0, 50.0])
    fitted = DoubletSVM(C=1e4, tol=1e-8).fit_constraints(X * 1e3, doublets)
    scaled = X * 1e3 * fitted.metric_.scaling
    assert all_distances(scaled, fitted.solution_.M)[0, 25] == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize("n_components", [None, 2])
def test_projection_truncation_order_and_signs_are_in_the_scaled_space(
    recipe, n_components, assert_near
):
    # At its own small C, SEAML does no better than the discriminant, which is then kept instead.
    settings = {"C": 1.0} if recipe.__name__ == "SEAML" else {}
    fitted = recipe(scale="standard", n_components=n_components, **settings).fit(X * UNITS, y)
    kept = (fitted.low_rank_solution_ or fitted.solution_).M
    if n_components and not fitted.low_rank_solution_:
        # A plain truncation keeps the directions along which the mapped rows vary most.
        root = psd_factor(kept)
        root = (
            np.linalg.eigh(np.cov(root @ (X * UNITS * fitted.metric_.scaling).T))[1][:, -2:].T
            @ root
        )
        kept = root.T @ root
    values, vectors = np.linalg.eigh(kept)
    expected = (vectors * np.sqrt(values.clip(0))).T[::-1][:n_components]
    expected *= np.sign([row[np.abs(row).argmax()] or 1 for row in expected])[:, None]
    assert_near(fitted.components_ / fitted.metric_.scaling, expected, 1e-6)


@pytest.mark.parametrize("kind", [ITML, Euclidean])
def test_a_constant_column_takes_none_of_the_kept_components(kind):
    rows = np.column_stack([np.ones(30), X[:, :2], np.ones(30)])
    assert np.linalg.matrix_rank(kind(n_components=2).fit(rows, y).components_) == 2


def test_normalize_centres_and_scales_to_unit_length(method):
    if method().normalize:
        pytest.skip("It learns a cosine, and so has no choice.")
    plain = method().fit(X + 50, y)
    expected = plain.transform(X + 50) - plain.transform(X + 50).mean(axis=0)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(plain.transform(X + 50, normalize=True), expected, atol=1e-10)
    normalised = method(normalize=True).fit(X + 50, y)
    np.testing.assert_allclose(normalised.metric_.transform(X + 50), expected, atol=1e-10)
    np.testing.assert_array_equal(normalised.transform(X, normalize=False), plain.transform(X))
    assert not normalised.transform(normalised.metric_.centre[None]).any()


def test_a_rare_category_with_filled_gaps_is_not_wild():
    random, labels = np.random.RandomState(0), np.arange(2000) % 2
    rare = np.select([np.arange(2000) < 3, np.arange(2000) < 60], [1.0, 0.0015])
    rows = np.column_stack([random.randn(2000) + labels, rare])
    with warnings.catch_warnings(action="error"):
        factors = Euclidean(scale="standard").fit(rows, labels).metric_.scaling
    assert factors[0] / factors[1] == pytest.approx(rare.std() / rows[:, 0].std(), rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_weak_pairs_still_keep_the_units_that_serve_them_better(seed):
    # As with principal scores, standardising would drown the one large column in the small one.
    random, y = np.random.RandomState(seed), np.arange(600) % 2
    X = np.column_stack([40 * y + 20 * random.randn(600), random.randn(600)])
    pairs = random.permutation(600).reshape(-1, 2)
    similar = (y[pairs[:, 0]] == y[pairs[:, 1]]) ^ (random.rand(300) < 0.15)
    assert DoubletSVM().fit_constraints(X, Doublets(pairs, similar)).scale_ == "global"


def table_with_a_rare_category():
    random, y = np.random.RandomState(0), np.arange(400) % 2
    flags = (random.rand(400, 30) < 0.02) * 1.0
    flags[:3, 0] = 0.02  # Gaps, filled with the category's share.
    return np.column_stack([random.randn(400) + 3 * y, 1000 * random.randn(400), flags]), y


def test_mixed_standardises_measurements_and_leaves_indicators_alone():
    X, y = table_with_a_rare_category()
    mixed, standard = (
        TripletSVM(scale=each).fit(X, y).metric_.scaling for each in ("mixed", "standard")
    )
    np.testing.assert_allclose(mixed[2:], mixed[2])
    np.testing.assert_allclose(mixed[:2] / mixed[2], 1 / X[:, :2].std(axis=0), rtol=0.05)
    assert standard[2:].min() / standard[0] > 5


def test_auto_and_the_tuner_consider_mixed_only_where_there_are_both_kinds():
    X, y = table_with_a_rare_category()
    assert TripletSVM().fit(X, y).scale_ == "mixed"
    assert MetricLearnerCV(["rca"], cv=2).fit(X, y).best_params_["scale"] == "mixed"
    assert TripletSVM().fit(X[:, :2], y).scale_ == "standard"
