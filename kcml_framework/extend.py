"""What a plugin is written with.

A plugin is a subclass of :class:`Loss`, :class:`Regularizer`, :class:`Miner`, :class:`Solver` or
:class:`Method`, and a function marked with ``hookimpl`` that returns it under a name.
"""

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.jit import kernel
from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.hooks import hookimpl
from kcml_framework.learning.learner import Candidate, ClosedForm, Learner
from kcml_framework.learning.method import Method, Recipe
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.task import Task
from kcml_framework.model.constraints import (
    Constraints,
    Doublets,
    LazyConstraints,
    Miner,
    Quadruplets,
    Triplets,
    Unlisted,
)
from kcml_framework.model.feasible import FeasibleSet
from kcml_framework.model.lists import LazyLists, Lists, PairLists, TargetLists
from kcml_framework.model.loss import Box, BoxLoss, ListLoss, Loss
from kcml_framework.model.part import Part
from kcml_framework.model.problem import Problem
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.reducer import Reducer
from kcml_framework.model.regularizer import Binding, QuadraticRegularizer, Regularizer
from kcml_framework.model.restriction import DiagonalQuadratic, Restricted
from kcml_framework.model.solution import Answer, Solution
from kcml_framework.model.solver import Monitor, Solver
from kcml_framework.model.space import DiagonalSpace, Point, Space
from kcml_framework.model.spectral import SpectralRegularizer
from kcml_framework.supervision.base import Aim, Rating, Supervision
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.support import tolerances
from kcml_framework.support.array_api import namespace, portable
from kcml_framework.support.arrays import scatter_of, weighted_median
from kcml_framework.support.checks import check_choice, check_count, check_number
from kcml_framework.support.linalg import (
    eigenvalues_of,
    is_symmetric,
    map_eigenvalues,
    positive_part,
    symmetric_part,
)
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import Note, warn
from kcml_framework.support.types import Indices, Mask, Matrix, Vector

__all__ = [
    "Aim", "Answer", "Backend", "Binding", "Box", "BoxLoss", "Candidate", "ClosedForm",
    "Constraints", "DiagonalQuadratic", "DiagonalSpace", "Doublets", "FeasibleSet", "Fold",
    "Geometry", "Indices", "LazyConstraints", "LazyLists", "Learner", "ListLoss", "Lists", "Loss",
    "Mask", "Matrix", "Method", "Miner", "Monitor", "Note", "PairLists", "Part", "Point", "Problem",
    "Quadratic", "QuadraticRegularizer", "Quadruplets", "Rating", "Recipe", "Reducer",
    "Regularizer", "Restricted", "Solution", "Solver", "Space", "SpectralRegularizer",
    "Supervision", "TargetLists", "Task", "Triplets", "Unlisted", "Vector", "check_choice",
    "check_count", "check_number", "eigenvalues_of", "hookimpl", "is_symmetric", "kernel",
    "make_folds", "map_eigenvalues", "namespace", "parameters", "portable", "positive_part",
    "require_memory", "scatter_of", "squared_distances", "symmetric_part", "tolerances", "warn",
    "weighted_median",
]  # fmt: skip
