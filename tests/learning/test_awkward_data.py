"""Data that is valid but awkward, for every method and solver."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from cases import all_distances, blobs
from kcml_framework import Doublets, MetricLearner, SmallClassWarning, Triplets
from kcml_framework.model.certificate import is_separable
from kcml_framework.model.space import Point
from kcml_framework.solving.solve import solve
from kcml_plugins.methods import LMNN, MCML, Covariance, DoubletSVM, TripletSVM
from kcml_plugins.regularizers import L1, Frobenius

X, y = blobs()
PAIRS = np.array([[0, 1], [2, 3], [10, 11], [0, 10], [5, 25], [12, 22]])
SIMILAR = y[PAIRS[:, 0]] == y[PAIRS[:, 1]]
TRIPLETS = np.array([[0, 1, 10], [2, 3, 12], [10, 11, 25], [20, 21, 14]])
# LDML has no minimum on separable pairs, and rightly says so.
may_be_separable = pytest.mark.filterwarnings("ignore:The constraints are separable")


def assert_usable(fitted, rows):
    M = fitted.get_mahalanobis_matrix()
    assert M.dtype == np.float64
    assert np.isfinite(M).all()
    values = np.linalg.eigvalsh(M)
    assert values[-1] > 0
    assert values[0] >= -1e-12 * values[-1]
    assert all_distances(fitted.transform(rows)).max() > 1e-3


def neighbors(rows):
    return np.argsort(all_distances(rows), axis=1)[:, :4]


def table(n_rows, seed):
    random, labels = np.random.RandomState(seed), np.arange(n_rows) % 3
    rows = random.randn(n_rows, 4)
    rows[:, 0] += 3 * labels
    rows[:, 1] += 2 * (labels == 1)
    return rows, labels


def accuracy(fitted, train, labels, test, truth):
    knn = KNeighborsClassifier(3).fit(fitted.transform(train), labels)
    return knn.score(fitted.transform(test), truth)


def takes_triplets(learner):
    return not isinstance(learner._prepare(X, y).constraints, Doublets)


def test_units_and_offsets_do_not_change_the_neighbours(learner):
    expected = neighbors(learner.fit_transform(X, y))
    for rows in (X * 1e-10, X * 1e10, X + 1e6):
        np.testing.assert_array_equal(neighbors(learner.fit_transform(rows, y)), expected)


def test_a_huge_noise_column_costs_little_accuracy(method):
    rows, labels = table(690, 1)
    clean = scale(rows[:, :3])
    rows[:, 3] *= 1e6
    without, noisy = (
        accuracy(method().fit(Z[:90], labels[:90]), Z[:90], labels[:90], Z[90:], labels[90:])
        for Z in (clean, rows)
    )
    assert noisy >= without - 0.04 > 0.8


@pytest.mark.parametrize("column", [0, 3])
def test_one_wild_cell_costs_little_accuracy_and_is_reported(method, column):
    (rows, labels), held_out = table(90, 1), table(600, 2)
    without = accuracy(method().fit(rows, labels), rows, labels, *held_out)
    rows[7, column] = 999999
    with pytest.warns(UserWarning, match=f"999999 at row 7, column {column}"):
        fitted = method().fit(rows, labels)
    assert accuracy(fitted, rows, labels, *held_out) >= without - 0.04 > 0.8
    assert rows[7, column] == 999999


@pytest.mark.parametrize("setting", ["auto", "standard", "global", None])
def test_a_column_that_was_constant_changes_no_distance(method, setting, assert_near):
    rows = np.column_stack([X, np.full(30, 0.1)])
    fitted = method(scale=setting).fit(rows, y)
    later = rows.copy()
    later[::2, -1] = 0.2
    assert_near(all_distances(fitted.transform(later)), all_distances(fitted.transform(rows)))


def test_a_nearly_constant_column_is_reported_if_scaling_blows_it_up(method):
    rows = np.column_stack([X, 0.1 + 1e-9 * np.random.RandomState(1).randn(30)])
    with pytest.warns(UserWarning, match=r"Columns \[4\] are nearly constant"):
        method(scale="standard").fit(rows, y)


def test_small_classes_get_one_warning_that_names_them(learner):
    labels = np.array(["a", "b", "c"], object)[y]
    labels[[0, 29]] = "lone", "single"
    with pytest.warns(SmallClassWarning, match="'lone', 'single'") as caught:
        learner.fit(X, labels)
    assert len(caught) == 1
    assert_usable(learner, X)


@pytest.mark.parametrize("eager", [TripletSVM(12, 25), DoubletSVM(12, 25), LMNN(12)])
def test_asking_for_more_neighbours_than_exist_uses_those_there_are(eager, assert_near):
    most = {"n_similar": 9, "n_dissimilar": 20, "n_neighbors": 9}
    exact = clone(eager).set_params(**{k: v for k, v in most.items() if hasattr(eager, k)})
    with pytest.warns(SmallClassWarning, match=r"\[0, 1, 2\]"):
        eager.fit(X, y)
    with warnings.catch_warnings(action="error", category=SmallClassWarning):
        assert_near(eager.components_, exact.fit(X, y).components_)


AWKWARD = {
    "repeated rows": (np.vstack([X, X[::2]]), np.append(y, y[::2])),
    "repeats with other labels": (np.vstack([X, X[::5]]), np.append(y, (y[::5] + 1) % 3)),
    "dependent columns": (np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2], np.ones(30)]), y),
    "a column equal to the label": (np.column_stack([X, y]), y),
    "more columns than rows": (np.hstack([X, np.random.RandomState(1).randn(30, 30)])[::3], y[::3]),
    "one column": (X[:, :1], y),
}


@may_be_separable
@pytest.mark.filterwarnings("ignore::kcml_framework.SmallClassWarning")
@pytest.mark.parametrize("case", AWKWARD)
def test_degenerate_data_gives_a_usable_metric(learner, case):
    rows, labels = AWKWARD[case]
    assert_usable(learner.fit(rows, labels), rows)


@may_be_separable
def test_classes_far_apart_give_a_metric_that_keeps_them_apart(learner):
    if isinstance(learner, Covariance):
        pytest.skip("It sees no classes, and whitens the distance between them away.")
    if learner.normalize:
        pytest.skip("The middle class lies round the centre, where a cosine cannot tell it.")
    rows = X + 100.0 * np.eye(4)[0] * y[:, None]
    assert_usable(learner.fit(rows, y), rows)
    np.testing.assert_array_equal(y[neighbors(learner.transform(rows))[:, 1]], y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("shape", "size"),
    [({"structure": "diagonal"}, 1e-322), ({"structure": "low_rank", "n_components": 2}, 1e-161)],
)
def test_a_solve_goes_on_from_an_M_that_has_all_but_vanished(shape, size):
    learner = MetricLearner(L1() + Frobenius(), "squared_hinge", **shape)
    problem = learner.make_problem(learner._prepare(X, y))
    M = size * problem.space.identity()
    assert solve(problem, "factored", Point(problem.space, M)).objective <= problem.objective(M)


def test_lists_are_not_separated_by_an_M_that_rounding_left_below_zero():
    learner = MCML(structure="diagonal")
    problem = learner.make_problem(learner._prepare(X[:, :1], y)).sample()
    M = np.array([-1e-20])
    assert not is_separable(problem, M, problem.operator.scores(M))


@may_be_separable
def test_a_pair_marked_both_ways_gives_a_usable_metric(solving_learner):
    if takes_triplets(solving_learner):
        constraints = Triplets(np.vstack([TRIPLETS, TRIPLETS[0, [0, 2, 1]]]))
    else:
        constraints = Doublets(np.vstack([PAIRS, PAIRS[3]]), np.append(SIMILAR, True))
    assert_usable(solving_learner.fit_constraints(X, constraints), X)


@may_be_separable
def test_fewer_constraints_than_features_can_be_fitted(solving_learner):
    few = Triplets(TRIPLETS[:1]) if takes_triplets(solving_learner) else None
    solving_learner.fit_constraints(X, few or Doublets(PAIRS[[0, 4]], [1, -1]))
    assert_usable(solving_learner, X)


@may_be_separable
def test_weights_equal_repeating_and_dropping_constraints(solving_learner, assert_near):
    if takes_triplets(solving_learner):
        # Enough of them that no M satisfies all, which would leave LMNN many optima.
        triplets, weights = (np.arange(30)[:, None] + [0, 1, 11]) % 30, np.resize([2, 0, 1, 1], 30)
        weighted, repeated = Triplets(triplets, weights), Triplets(triplets.repeat(weights, axis=0))
    else:
        pairs = np.vstack([np.random.RandomState(3).permutation(30).reshape(-1, 2), PAIRS])
        pairs = np.vstack([pairs, np.column_stack([np.arange(29), np.arange(1, 30)])])
        similar, weights = y[pairs[:, 0]] == y[pairs[:, 1]], np.resize([2, 0, 1, 1], len(pairs))
        rows = np.repeat(np.arange(len(pairs)), weights)
        weighted, repeated = (
            Doublets(pairs, similar, weights=weights),
            Doublets(pairs[rows], similar[rows]),
        )
    one, other = (
        clone(solving_learner).set_params(tol=1e-6).fit_constraints(X, constraints)
        for constraints in (weighted, repeated)
    )
    assert_near(one.metric_.scaling, other.metric_.scaling)
    assert one.solution_.objective == pytest.approx(other.solution_.objective, rel=1e-5)
    assert_near(one.get_mahalanobis_matrix(), other.get_mahalanobis_matrix(), 1e-2)


def test_zero_length_doublets_stay_in_and_act_on_the_bias():
    pairs = np.vstack([PAIRS, np.full((20, 2), 7)])
    constraints = Doublets(pairs, np.append(SIMILAR, np.zeros(20, bool)))
    solution = DoubletSVM(tol=1e-6).fit_constraints(X, constraints).solution_
    assert solution.n_inert == 0
    # Twenty dissimilar pairs at distance zero outvote the rest, and only the bias can meet them.
    assert solution.bias == pytest.approx(1.0, abs=1e-3)


def test_a_constraint_that_no_matrix_affects_is_counted_and_keeps_its_loss():
    learner = TripletSVM(C=2.0, scale=None, tol=1e-7)
    without = learner.fit_constraints(X, Triplets(TRIPLETS)).solution_
    inert = learner.fit_constraints(X, Triplets(np.vstack([TRIPLETS, [0, 5, 5]]))).solution_
    assert (without.n_inert, inert.n_inert) == (0, 1)
    assert inert.objective == pytest.approx(without.objective + 2.0, rel=1e-6)
