"""Greedy steps through the Gram matrix of the constraints that dual coordinate descent keeps."""

import tracemalloc

import numpy as np
import pytest

from kcml_framework.extend import Problem, Triplets
from kcml_framework.solving.solve import solve
from kcml_plugins.losses import Hinge, HuberHinge, SquaredHinge
from kcml_plugins.miners import NearestDoublets, NearestTriplets
from kcml_plugins.regularizers import Frobenius
from kcml_plugins.solvers import _greedy, dual_cd

RANDOM = np.random.RandomState(0)
LABELS = np.arange(500) % 4
X = (RANDOM.randn(4, 40)[LABELS] / 3 + RANDOM.randn(500, 40)) / 7


def mined(miner, loss, regularizer=None):
    constraints = miner.mine(X, LABELS, np.random.RandomState(0))
    return Problem(X, constraints, regularizer or Frobenius(), loss, psd="project")


@pytest.fixture
def sizes(monkeypatch):
    """The number of members in each greedy round."""
    seen, descend = [], _greedy.Greedy.descend

    def watched(self, *arguments):
        seen.append(len(self.members))
        return descend(self, *arguments)

    monkeypatch.setattr(_greedy.Greedy, "descend", watched)
    monkeypatch.setattr(_greedy, "_BLOCK", 64)
    monkeypatch.setattr(dual_cd, "_SWEEPS_SAVED", 1e6)
    return seen


@pytest.mark.parametrize("tol", [1e-4, 1e-8])
@pytest.mark.parametrize("loss", [Hinge(), SquaredHinge(), HuberHinge()], ids=str)
@pytest.mark.parametrize("miner", [NearestDoublets(), NearestTriplets()], ids=str)
def test_greedy_steps_reach_the_optimum_of_sweeps(miner, loss, tol, sizes, monkeypatch):
    problem = mined(miner, loss, 2.5 * Frobenius())
    greedy = solve(problem, "dual_cd", tol=tol)
    assert min(sizes) > 2 * _greedy._BLOCK
    monkeypatch.setattr(_greedy, "_MOST_BYTES", 0)
    swept = solve(problem, "dual_cd", tol=tol)
    assert max(greedy.gap, swept.gap) <= tol
    assert greedy.objective == pytest.approx(swept.objective, rel=tol)


def test_constraints_that_come_into_play_later_are_admitted(sizes, monkeypatch):
    problem = mined(NearestTriplets(), Hinge())
    greedy = solve(problem, "dual_cd", tol=1e-9)
    assert greedy.converged and sizes[0] < sizes[-1] < len(problem.costs)
    monkeypatch.setattr(_greedy, "_MOST_BYTES", 0)
    assert greedy.n_iter < solve(problem, "dual_cd", tol=1e-9).n_iter / 2


def test_without_memory_for_the_gram_matrix_the_sweeps_go_on(sizes, monkeypatch):
    problem = mined(NearestTriplets(), Hinge())
    monkeypatch.setenv("KCML_MEMORY_LIMIT_GB", "0.002")
    assert solve(problem, "dual_cd").converged and not sizes


def test_a_triplet_that_no_metric_can_change_ends_at_its_bound(sizes, monkeypatch):
    monkeypatch.setattr(dual_cd, "_FEW_CONSTRAINTS", 10)
    rows = np.array([[0.0, 0], [1, 0], [1, 0], [0, 2]])
    problem = Problem(rows, Triplets([[0, 1, 2], [0, 1, 3]]), Frobenius(), Hinge(), psd="project")
    solution = solve(problem, "dual_cd", tol=1e-10)
    # The second triplet's A is diag(-1, 4), and M is the least multiple of it that scores 1.
    np.testing.assert_allclose(solution.M, np.diag([-1, 4]) / 17, atol=1e-9)
    np.testing.assert_allclose(solution.dual, [1, 1 / 17], atol=1e-9)
    assert set(sizes) == {2}


def test_float32_rows_are_not_widened_whole_for_steps_in_float64():
    rows = np.random.default_rng(0).standard_normal((100_000, 20), np.float32)
    triplets = Triplets(np.arange(90).reshape(-1, 3))
    wide, narrow = (
        Problem(each, triplets, Frobenius(), Hinge(), psd="project")
        for each in (rows.astype(np.float64), rows)
    )
    expected = solve(wide, "dual_cd", tol=1e-9)
    solve(narrow, "dual_cd")  # This compiles the kernels.
    tracemalloc.start()
    found = solve(narrow, "dual_cd", tol=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows.nbytes
    np.testing.assert_allclose(found.M, expected.M, atol=1e-9)
