"""Optima that were found independently, from the published equations, by Clarabel and SCS."""

import pytest

from cases import REFERENCE, fit_reference

SVMS = ("doublet_svm", "triplet_svm")
CASES = [(name, solver) for name in REFERENCE["objective"] for solver in ("auto", "cvxpy")]
CASES += [(name, s) for name in SVMS for s in ("dual_cd", "libsvm", "lbfgs", "interior_point")]
CASES += [
    (name, solver)
    for name in ("pcml", "frobmetric", "seaml", "lmnn", "trace+squared_hinge")
    for solver in ("factored", "interior_point")
]


@pytest.mark.parametrize(("name", "solver"), CASES)
def test_the_optimum_is_reached(name, solver):
    solution = fit_reference(name, solver=solver, tol=1e-6).solution_
    assert solution.objective == pytest.approx(REFERENCE["objective"][name], rel=2e-6)
    assert solution.converged
    assert (solution.gap is None) == (name == "ldml")
    assert solution.solver == solver or (solver == "auto" and solution.solver != "cvxpy")
