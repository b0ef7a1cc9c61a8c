"""Algorithms that minimise a problem."""

from kcml_plugins.solvers.cvxpy import Cvxpy
from kcml_plugins.solvers.dual_cd import DualCD
from kcml_plugins.solvers.interior_point import InteriorPoint
from kcml_plugins.solvers.lbfgs import LBFGS, Factored
from kcml_plugins.solvers.libsvm import LibSVM

__all__ = ["LBFGS", "Cvxpy", "DualCD", "Factored", "InteriorPoint", "LibSVM"]
