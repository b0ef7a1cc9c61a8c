"""Choosing a solver."""

import pytest

from cases import blobs, reference_triplets, small_wine
from kcml_framework import Regularizer, hookimpl, register
from kcml_framework.extend import Problem
from kcml_framework.registry import resolve
from kcml_framework.solving.run import choose_solver
from kcml_plugins.losses import Hinge
from kcml_plugins.methods import TripletSVM
from kcml_plugins.regularizers import LogDet
from kcml_plugins.solvers import DualCD


def problem_with(regularizer):
    return Problem(small_wine()[0], reference_triplets(), regularizer, Hinge())


def register_outside_solver(rating):
    class Outside(DualCD):
        def priority(self, problem):
            return rating

    class Plugin:
        @hookimpl
        def kcml_solvers(self):
            return {"outside": Outside}

    register(Plugin())


@pytest.mark.parametrize(
    ("rating", "winner"), [(100.0, "outside"), (1.0, "dual_cd"), (None, "dual_cd")]
)
def test_an_outside_solver_wins_auto_by_its_priority(rating, winner):
    register_outside_solver(rating)
    assert TripletSVM().fit(*blobs()).solution_.solver == winner


def test_auto_passes_over_a_favourite_that_refuses():
    register_outside_solver(100.0)
    assert type(choose_solver(problem_with(LogDet()))) is type(resolve("solver", "factored"))


def test_a_refusal_gives_the_reason_and_the_solvers_that_fit():
    with pytest.raises(ValueError) as caught:
        choose_solver(problem_with(LogDet()), "dual_cd")
    reason, listed = str(caught.value).split(" Solvers that can: ")
    assert "needs a Frobenius regularizer, and got LogDet()" in reason
    assert listed == "'factored', 'cvxpy'."


def test_auto_never_falls_back_on_cvxpy_but_names_it():
    class OnlyExpression(Regularizer):
        def value(self, M):
            return M[0, 0]

        def expression(self, M):
            return M[0, 0]

    with pytest.raises(ValueError, match=r"found no solver.*when named: 'cvxpy'\."):
        choose_solver(problem_with(OnlyExpression()))
