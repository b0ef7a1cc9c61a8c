"""The ways of working that only many dimensions, many constraints or heavy tails bring out."""

import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from cases import all_distances, small_wine
from kcml_framework.extend import Problem
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.solving.solve import solve
from kcml_plugins.losses import Hinge, Logistic
from kcml_plugins.methods import KLR, LDML, LMNN, PCML, DoubletSVM, FrobMetric, TripletSVM
from kcml_plugins.miners import NearestDoublets, NearestTriplets
from kcml_plugins.regularizers import Frobenius
from kcml_plugins.solvers import _descent, _newton, _tiled_sweep

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")


def clusters(n_rows, n_features):
    random, y = np.random.RandomState(0), np.arange(n_rows) % 4
    centres = random.randn(4, n_features) * np.sqrt(6 / n_features)
    return centres[y] + random.randn(n_rows, n_features), y


@pytest.mark.parametrize(
    ("method", "tol"), [(DoubletSVM, 1e-3), (TripletSVM, 1e-3), (TripletSVM, 5e-5), (PCML, 1e-3)]
)
@pytest.mark.sampled
def test_tiles_reach_the_optimum_of_another_solver_whatever_the_threads(method, tol):
    X, y = clusters(270, _tiled_sweep.FEWEST_FEATURES + 11)
    one, three = (method(solver="dual_cd", tol=tol, n_jobs=n).fit(X, y).solution_ for n in (1, 3))
    np.testing.assert_array_equal(one.M, three.M)
    assert one.gap <= tol
    other = method(solver="factored" if method is PCML else "lbfgs", tol=tol).fit(X, y).solution_
    assert one.objective == pytest.approx(other.objective, rel=tol)


@pytest.mark.parametrize("loss", [Hinge(), Logistic()], ids=str)
@pytest.mark.parametrize("miner", [NearestDoublets(3, 3), NearestTriplets()], ids=str)
@pytest.mark.parametrize("psd", ["constrain", "project"])
@pytest.mark.sampled
def test_newton_steps_from_a_sample_reach_the_same_optimum(loss, miner, psd, monkeypatch):
    X, y = clusters(1000, 14)
    X = np.exp(X) / 10
    problem = Problem(X, miner.mine(X, y, np.random.RandomState(0)), Frobenius(), loss, psd=psd)
    assert _newton.sample_size(problem) < len(problem.costs) / 3
    sampled = solve(problem, "interior_point", tol=1e-6)
    monkeypatch.setattr(_newton, "_FEWEST_UNKNOWNS", np.inf)
    whole = solve(problem, "interior_point", tol=1e-6)
    assert max(sampled.gap, whole.gap) <= 1e-6
    assert sampled.objective == pytest.approx(whole.objective, rel=1e-6)


@pytest.mark.filterwarnings("ignore:.*deviations")
@pytest.mark.parametrize("method", [DoubletSVM, TripletSVM, PCML, FrobMetric, KLR, LDML])
@pytest.mark.parametrize("kind", ["log-normal", "cauchy", "zero-inflated"])
def test_heavy_tails_converge_in_few_iterations(method, kind):
    X, y = clusters(1500, 8)
    random = np.random.RandomState(1)
    X = {
        "log-normal": np.exp(2 * X),
        "cauchy": X + random.standard_cauchy(X.shape),
        "zero-inflated": np.exp(X) * (random.rand(*X.shape) < np.linspace(0.05, 1, 8)),
    }[kind]
    assert method(max_iter=500).fit(X, y).solution_.converged


@pytest.mark.filterwarnings("ignore:.*deviations")
@pytest.mark.parametrize(("method", "max_iter"), [(DoubletSVM, 200), (TripletSVM, 40)])
def test_a_few_huge_constraints_do_not_hold_coordinate_descent_back(method, max_iter):
    X, y = clusters(800, 40)
    learner = method(solver="dual_cd", scale="global", max_iter=max_iter)
    assert learner.fit(np.exp(2 * X), y).solution_.converged


@pytest.mark.filterwarnings("ignore:.*deviations")
def test_newton_steps_go_on_while_steep_constraints_hold_the_proof_back():
    X, y = clusters(16_000, 10)
    solution = DoubletSVM(solver="interior_point", tol=1e-4).fit(np.exp(3 * X), y).solution_
    assert solution.gap <= 1e-4


def copies(n_rows):
    random = np.random.RandomState(0)
    distinct = random.randint(12, size=n_rows)
    y = np.where(random.rand(n_rows) < 0.1, random.randint(3, size=n_rows), distinct % 3)
    return random.randn(12, 4)[distinct], y


def test_lmnn_counts_every_copy_of_a_row():
    X, y = copies(300)
    learner = LMNN(scale=None, tol=1e-5)
    targets = learner._prepare(X, y).constraints.targets
    solution = learner.fit(X, y).solution_
    distances = all_distances(X, solution.M)
    near = np.take_along_axis(distances, targets, axis=1)
    losses = (1 + near[:, :, None] - distances[:, None]).clip(0) * (y[:, None] != y)[:, None]
    assert solution.objective == pytest.approx(near.sum() + losses.sum(), rel=1e-9)
    assert solution.gap <= 1e-5


def peak_bytes(learner, X, y):
    learner.fit(X[:200], y[:200])
    tracemalloc.start()
    learner.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_copies_of_a_row_share_their_triplets():
    # Listed one by one, the violated triplets of 20,000 such rows would number about 15 million.
    assert peak_bytes(LMNN(scale=None), *copies(20_000)) < 15e6 * 8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_unfinished_lmnn_does_not_list_all_that_it_violates():
    X, y = clusters(1000, 10)
    for learner in (LMNN(max_iter=5), LMNN()):  # Loading compiled code takes memory too.
        learner.fit(X, y)
    assert peak_bytes(LMNN(max_iter=5), X, y) <= peak_bytes(LMNN(), X, y)


@pytest.mark.parametrize("solver", ["auto", "dual_cd", "lbfgs", "interior_point"])
@pytest.mark.sampled
def test_a_solver_that_makes_no_progress_stops_and_says_why(solver):
    learner = KLR if solver == "lbfgs" else TripletSVM
    X, y = small_wine()
    X = X * np.geomspace(1, 1e6, X.shape[1])
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        fitted = learner(solver=solver, scale=None, tol=1e-17, max_iter=10**6).fit(X, y)
    assert fitted.n_iter_ < 10**5


def test_float32_steps_reach_the_optimum_of_float64_ones(monkeypatch):
    X, y = clusters(3000, 12)
    exact, in_float32, evaluate = LDML().fit(X, y).solution_, [], ConstraintOperator.adjoint
    monkeypatch.setattr("kcml_plugins.solvers._handover.FLOAT32_WORK", 0)
    monkeypatch.setattr(
        ConstraintOperator,
        "adjoint",
        lambda site, *point: (
            in_float32.append(site.X.dtype == np.float32) or evaluate(site, *point)
        ),
    )
    rough = LDML(solver="lbfgs", tol=1e-4).fit(X, y).solution_
    assert rough.converged
    assert rough.objective == pytest.approx(exact.objective, rel=1e-4)
    assert any(in_float32)


def test_the_compact_memory_is_bfgs_over_the_latest_moves_that_curve_upwards():
    random = np.random.RandomState(0)
    root, gradient = random.randn(8, 8), random.randn(8)
    memory, kept = _descent._Memory(gradient, 3), []
    np.testing.assert_array_equal(memory.downhill(gradient), -gradient)
    for move in random.randn(7, 8) * np.logspace(0, -6, 7)[:, None]:
        change = root.T @ root @ move
        memory.add(move, change)
        memory.add(move, -change)
        memory.add(1e-155 * move, 1e-155 * change)
        kept = [*kept[-2:], (move, change)]
        inverse = np.eye(8) * (move @ change) / (change @ change)
        for s, y in kept:
            across = np.eye(8) - np.outer(s, y) / (s @ y)
            inverse = across @ inverse @ across.T + np.outer(s, s) / (s @ y)
        np.testing.assert_allclose(memory.downhill(gradient), -inverse @ gradient, rtol=1e-9)


@pytest.mark.parametrize(("float32", "n_searches"), [(True, 1), (False, 5)])
def test_a_float32_descent_ends_at_its_first_line_search_that_fails(float32, n_searches):
    calls = []

    def cliff(position):
        # The slope never flattens before the domain ends, so no step meets Wolfe's conditions.
        calls.append(position)
        reach = 1 + (len(calls) - 1) // _descent._MOST_TRIALS
        inside = position[0] < reach - 0.5
        return _descent.Sample(position, -position[0], -np.ones(1), None) if inside else None

    start = _descent.Sample(np.zeros(1), 0.0, -np.ones(1), None)
    assert _descent.descend(cliff, start, 5, float32=float32).n_steps == n_searches
    assert len(calls) == n_searches * _descent._MOST_TRIALS


@pytest.mark.filterwarnings("ignore:.*deviations")
def test_heavy_tails_under_the_psd_constraint_go_to_a_factor_early():
    X, y = clusters(2000, 110)
    X += np.random.RandomState(1).standard_cauchy(X.shape)
    solution = PCML(max_iter=2000).fit(X, y).solution_
    assert solution.converged
    assert solution.solvers == ("dual_cd", "factored")
    assert solution.stages[0].n_iter < 60
