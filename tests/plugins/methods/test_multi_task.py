import cvxpy as cp
import numpy as np
import pytest

from cases import small_wine
from kcml_framework import Metric
from kcml_plugins.methods import DoubletSVM, MultiTaskMetric
from kcml_plugins.miners import NearestDoublets

X, Y = small_wine()
TASKS = np.array(["a", "b"])[np.arange(len(Y)) % 2]


def solve_directly(mu):
    """Return the optimum and M₀, from the formulas. An infinite mu pools the tasks."""
    # The optimum is symmetric by itself. Told so, cvxpy 1.9.0 and earlier get sum_squares wrong.
    shared = cp.Variable((5, 5))
    total = cp.sum_squares(shared) / 2
    for task in "ab":
        rows, M = X[task == TASKS], shared
        pairs = NearestDoublets().mine(rows, Y[task == TASKS], None)
        if np.isfinite(mu):
            own = cp.Variable((5, 5))
            total, M = total + mu / 2 * cp.sum_squares(own), shared + own
        z = rows[pairs.indices[:, 0]] - rows[pairs.indices[:, 1]]
        scores = cp.multiply(pairs.signs, cp.sum(cp.multiply(z @ M, z), axis=1) + cp.Variable())
        total += cp.sum(cp.pos(1 - scores))
    return cp.Problem(cp.Minimize(total)).solve("CLARABEL"), shared.value


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "interior_point", "cvxpy"])
def test_it_matches_the_problem_written_out_for_cvxpy(solver):
    optimum, shared = solve_directly(3.0)
    solution = (
        MultiTaskMetric(mu=3.0, scale=None, tol=1e-8, solver=solver).fit(X, Y, TASKS).solution_
    )
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    np.testing.assert_allclose(solution.M, shared, atol=2e-3)
    assert solution.bias.shape == (2,)


def test_a_large_mu_gives_one_pooled_metric():
    fitted = MultiTaskMetric(mu=1e7, scale=None, tol=1e-9).fit(X, Y, TASKS)
    for M in fitted.task_matrices_.values():
        np.testing.assert_allclose(M, solve_directly(np.inf)[1], atol=1e-3)


def test_a_small_mu_gives_separate_metrics():
    fitted = MultiTaskMetric(mu=1e-6, C=1e-6, scale=None, tol=1e-9).fit(X, Y, TASKS)
    for task in "ab":
        alone = DoubletSVM(scale=None, tol=1e-9).fit(X[task == TASKS], Y[task == TASKS])
        np.testing.assert_allclose(
            fitted.metric_for(task).get_mahalanobis_matrix(),
            alone.get_mahalanobis_matrix(),
            atol=1e-3,
        )


def test_rows_are_mapped_by_their_task_and_unseen_tasks_by_the_shared_metric(tmp_path):
    fitted = MultiTaskMetric().fit(X, Y, TASKS)
    fitted.metric_for("b").save(tmp_path / "b.npz")
    mapped = fitted.transform(X[:2], ["b", "new"])
    np.testing.assert_allclose(mapped[:1], Metric.load(tmp_path / "b.npz").transform(X[:1]))
    np.testing.assert_allclose(mapped[1:], X[1:2] @ fitted.components_.T)
    assert not np.allclose(fitted.transform(X, "b"), fitted.transform(X))


def test_units_constant_columns_and_width_do_not_matter():
    expected = MultiTaskMetric(tol=1e-9, scale="global").fit_transform(X, Y, TASKS)
    wide = np.column_stack([X * 1e10, np.full((len(X), 70), 0.1)])
    mapped = MultiTaskMetric(tol=1e-9, scale="global").fit_transform(wide, Y, TASKS)
    own = TASKS == "a"
    np.testing.assert_allclose(
        mapped[own] @ mapped[own].T, expected[own] @ expected[own].T, atol=1e-2
    )


@pytest.mark.parametrize(
    ("settings", "tasks", "message"),
    [
        ({}, TASKS[1:], "a task for each row"),
        ({}, np.where(Y == 0, "only zeros", "rest"), "Task 'only zeros'"),
        ({"mu": 0}, TASKS, "`mu` must be"),
    ],
)
def test_bad_input_is_refused(settings, tasks, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskMetric(**settings).fit(X, Y, tasks)
