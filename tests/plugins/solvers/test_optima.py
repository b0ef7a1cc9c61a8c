"""Optima that were found independently, from the published equations, by Clarabel and SCS."""

import pytest

from cases import REFERENCE, blobs, fit_reference
from kcml_framework import UnsupportedError, registered
from kcml_plugins.methods import TripletSVM
from kcml_plugins.solvers import _quasi_newton, dual_cd, interior_point

pytestmark = pytest.mark.usefixtures("either_size")

SVMS = ("doublet_svm", "triplet_svm")
PSD_SVMS = ("pcml", "frobmetric", "seaml")
PROJECTED = (*SVMS, "ldml", "klr")
ALL = tuple(REFERENCE["objective"])
#: Written out, so that a solver which comes to refuse a problem fails a test.
ACCEPTS = {
    "auto": ALL,
    "cvxpy": ALL,
    "libsvm": SVMS,
    "dual_cd": (
        *SVMS,
        *PSD_SVMS,
        *(name for name in ALL if name.startswith("frobenius+") and "hinge" in name),
    ),
    "lbfgs": PROJECTED,
    "factored": tuple(name for name in ALL if name not in PROJECTED),
    "interior_point": (
        *SVMS,
        *PSD_SVMS,
        *("lmnn", "klr", "ldml"),
        *(name for name in ALL if name.startswith(("frobenius+", "trace+")) and "hinge" in name),
    ),
}
ALGORITHMS = {
    "dual_cd": (dual_cd._Descent, "run_round"),
    "lbfgs": (_quasi_newton, "minimise"),
    "interior_point": (interior_point, "minimise"),
}


@pytest.mark.parametrize("solver", ["auto", *registered("solver")])
@pytest.mark.parametrize("name", ALL)
def test_the_optimum_is_reached_by_each_solver_alone(name, solver, monkeypatch):
    if name not in ACCEPTS[solver]:
        with pytest.raises(UnsupportedError):
            fit_reference(name, solver=solver)
        return
    for other, (home, function) in ALGORITHMS.items():
        if solver != "auto" and other != solver.replace("factored", "lbfgs"):
            monkeypatch.setattr(home, function, lambda *_, other=other, **__: pytest.fail(other))
    solution = fit_reference(name, solver=solver, tol=1e-6).solution_
    assert solution.objective == pytest.approx(REFERENCE["objective"][name], rel=2e-6)
    assert solution.converged
    assert (solution.gap is None) == (name == "ldml")
    assert solution.solvers == (solver,) or (solver == "auto" and "cvxpy" not in solution.solvers)


def test_the_solution_records_who_took_over():
    X, y = blobs()
    solution = TripletSVM(scale=None, C=1e4).fit(X * [1e3, 1, 1e-2, 1], y).solution_
    assert solution.solvers[:2] == ("dual_cd", "interior_point")
    assert all(stage.n_iter > 0 for stage in solution.stages)
    assert sum(stage.n_iter for stage in solution.stages) == solution.n_iter
    assert "interior_point" in repr(solution)
