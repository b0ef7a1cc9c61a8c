"""Every regularizer, loss on one score, kind of constraint and PSD mode: solved, or refused."""

import numpy as np
import pytest
from scipy.optimize import linprog

from cases import reference_doublets, reference_triplets, small_wine
from kcml_framework import ListLoss, UnboundedError, registered
from kcml_framework.extend import Problem
from kcml_framework.registry import resolve
from kcml_framework.solving.solve import solve
from kcml_plugins.regularizers import L1, L21, Frobenius, LogDet, Pull, Trace

X = small_wine()[0][:, :4]
KINDS = {
    "doublets": reference_doublets()[::2],
    "bounded": reference_doublets("seaml_bounds")[::2],
    "triplets": reference_triplets()[::2],
}


def falls_for_ever(problem):
    """Decide by a linear program whether a linear penalty outruns the loss along some ray."""
    operator, quadratic = problem.operator, problem.quadratic
    assert quadratic.curvature == 0 and not problem.constrained
    # The loss's slope as a score falls without limit.
    slope = -problem.loss.derivative(problem.targets - 100.0, problem.targets)
    limits = np.where(slope <= 1 + 1e-9, problem.costs * slope, np.inf)
    if problem.loss.refusal(KINDS["triplets"]):
        limits = np.where(problem.targets < 0, -problem.costs / problem.targets, np.inf)
    penalty = (quadratic.linear * (2 - np.eye(4)))[np.triu_indices(4)]
    # It is bounded exactly when some multipliers within those limits balance the penalty.
    rows, sides = np.vstack([operator.features().T, operator.signs]), np.append(penalty, 0.0)
    ranges = np.column_stack([0 * limits, limits])
    return linprog(np.zeros(len(limits)), A_eq=rows, b_eq=sides, bounds=ranges).status == 2


def check_against_cvxpy(problem):
    try:
        native = solve(problem, tol=1e-5)
    except UnboundedError:
        assert falls_for_ever(problem)
        with pytest.raises(UnboundedError, match="no minimum"):
            solve(problem, "cvxpy")
        return
    assert native.solver != "cvxpy"
    assert native.converged
    assert native.objective == pytest.approx(solve(problem, "cvxpy", tol=1e-5).objective, rel=2e-5)


@pytest.mark.filterwarnings("ignore:The fit ended at M = 0")
@pytest.mark.parametrize("psd", ["constrain", "project"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "loss",
    [
        name
        for name, entry in registered("loss").items()
        # The linear loss is unbounded with most regularizers, and is tested with SDML.
        if not issubclass(entry.part, ListLoss) and entry.part.convex and name != "linear"
    ],
)
@pytest.mark.parametrize(
    "regularizer", [name for name, entry in registered("regularizer").items() if entry.part.convex]
)
def test_each_composition_matches_cvxpy(regularizer, loss, kind, psd):
    parts = resolve("regularizer", regularizer), resolve("loss", loss)
    if psd == "project" and parts[0].is_set():
        with pytest.raises(ValueError, match="could move it out"):
            Problem(X, KINDS[kind], *parts, psd=psd)
    elif loss == "logdet_slack" and kind != "bounded":
        with pytest.raises(ValueError, match="needs doublets with bounds"):
            Problem(X, KINDS[kind], *parts, psd=psd)
    else:
        check_against_cvxpy(Problem(X, KINDS[kind], *parts, psd=psd))


@pytest.mark.parametrize("psd", ["constrain", "project"])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize(
    "regularizer",
    [
        Frobenius(0.5) + Frobenius(2.0, "identity") + Trace(0.3),
        Frobenius() + L1(2.0),
        LogDet() + L1(2.0),
        L1() + L21(0.5),
        LogDet(2.0, np.diag([1.0, 2.0, 0.5, 3.0])) + Pull(0.1),
    ],
    ids=repr,
)
def test_sums_match_cvxpy(regularizer, loss, psd):
    check_against_cvxpy(
        Problem(X, KINDS["doublets"], regularizer, resolve("loss", loss), 2.0, 0.5, psd)
    )


@pytest.mark.filterwarnings("ignore:The fit ended at M = 0")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("regularizer", "loss"),
    [
        *((name, "ramp") for name in registered("regularizer")),
        *(("capped_trace", name) for name in ("hinge", "squared_hinge", "logistic")),
    ],
)
def test_each_composition_that_is_not_convex_settles_no_higher_than_its_start(
    regularizer, loss, kind
):
    problem = Problem(X, KINDS[kind], resolve("regularizer", regularizer), resolve("loss", loss))
    start, solution = solve(problem.convex_relative()), solve(problem)
    bias = np.resize(start.bias, problem.operator.n_biases)
    assert solution.converged
    assert solution.objective <= problem.objective(start.M, bias) * (1 + 1e-9)
