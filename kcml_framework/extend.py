"""Everything that a plugin is written with. The built-in plugins import nothing else.

Begin with the names in ``ESSENTIALS``. A plugin is a subclass of :class:`Loss`,
:class:`Regularizer`, :class:`Miner`, :class:`Solver` or :class:`Method`, and a function marked with
``hookimpl`` that returns it under a name.
"""

from typing import TypeAlias

from kcml_framework.compute.cosine import CosineSpace
from kcml_framework.compute.geometry import squared_distances
from kcml_framework.compute.host import resources
from kcml_framework.compute.jit import kernel, uncompiled
from kcml_framework.compute.native import NativeBackend
from kcml_framework.compute.sparse_pairs import add_sparse_outer, sparse_distance
from kcml_framework.hooks import hookimpl
from kcml_framework.learning.gain import rate_metric, rate_start
from kcml_framework.learning.learner import Candidate, ClosedForm, Learner
from kcml_framework.learning.low_rank import starting_points
from kcml_framework.learning.method import BoundRule, Method, Recipe
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.scaling import Scaling
from kcml_framework.learning.task import Task
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.metric.decision import best_threshold, check_calibration
from kcml_framework.metric.metric import Metric
from kcml_framework.model.backends import (
    Backend,
    backend_for,
    class_neighbors,
    close_pairs,
    nearest_neighbors,
    pair_geometry,
)
from kcml_framework.model.basis import BasisSpace
from kcml_framework.model.certificate import (
    gap_divisor,
    is_separable,
    lower_bound,
    stationary_divisor,
)
from kcml_framework.model.constraint_checks import check_pair_labels
from kcml_framework.model.constraints import (
    Census,
    Constraints,
    CountedTriplets,
    Doublets,
    LazyConstraints,
    Quadruplets,
    Triplets,
    Unlisted,
    fixed_part,
    labelled_pairs,
    total_weight,
)
from kcml_framework.model.curvature import CurvatureModel, Objective
from kcml_framework.model.feasible import FeasibleSet, drawn_inwards, inner_point
from kcml_framework.model.geometry import Geometry, ListGeometry, SparseDifferences
from kcml_framework.model.kernels import signed_kernel
from kcml_framework.model.lists import BYTES_PER_CANDIDATE, LazyLists, Lists, PairLists, TargetLists
from kcml_framework.model.loss import Box, BoxLoss, ListLoss, Loss, has_kink
from kcml_framework.model.miner import Miner
from kcml_framework.model.monitor import Monitor, UnboundedError
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.model.part import Part, UnsupportedError, checked, portable, with_constraints
from kcml_framework.model.preconditioners import Preconditioner
from kcml_framework.model.problem import Problem
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.reducer import ReducedLoss, Reducer, Tangent
from kcml_framework.model.regularizer import (
    Binding,
    PSDMode,
    QuadraticRegularizer,
    Regularizer,
    Scaled,
    Sum,
)
from kcml_framework.model.restriction import DiagonalQuadratic, Restricted
from kcml_framework.model.solution import Answer, Solution, Stage, Step
from kcml_framework.model.solver import Solver
from kcml_framework.model.space import DiagonalSpace, FullSpace, LowRankSpace, Point, Space, dense
from kcml_framework.model.span import Span
from kcml_framework.model.spectral import SpectralRegularizer, eigenvalues_of, map_eigenvalues
from kcml_framework.model.steps import HUGE, LossGradient, ScoreLoss, StepEvaluator, loss_gradient
from kcml_framework.model.summed import SummedLoss, weighted_sum
from kcml_framework.registry import name_of, register, registered, resolve, unregister
from kcml_framework.solving.run import choose_solver
from kcml_framework.solving.solve import solve, warn_unconverged
from kcml_framework.supervision.base import Aim, Rating, Supervision
from kcml_framework.supervision.classes import Classes, draw_pairs, warn_of_small_classes
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.labels import check_labels
from kcml_framework.supervision.matches import Matches
from kcml_framework.supervision.reading import supervision_of
from kcml_framework.supervision.target import Target
from kcml_framework.support import tolerances
from kcml_framework.support.arrays import (
    blocks,
    centred,
    class_means,
    contiguous_rows,
    evenly_spaced,
    first_copies,
    fix_signs,
    is_symmetric,
    mapped_rows,
    namespace,
    neighbor_pairs,
    other_rows,
    positive_part,
    principal_directions,
    psd_factor,
    scatter_of,
    symmetric_part,
    unit_rows,
    weighted_median,
)
from kcml_framework.support.checks import (
    check_choice,
    check_count,
    check_number,
    estimators_in,
    import_extra,
)
from kcml_framework.support.clock import out_of_time
from kcml_framework.support.laplace import (
    BANDWIDTH,
    distances_between,
    laplace_kernel,
    typical_distance,
)
from kcml_framework.support.linalg import eigh, svd
from kcml_framework.support.memory import TooLargeError, memory_shortfall, require_memory
from kcml_framework.support.messages import Note, Setting, note_of, value_error, warn
from kcml_framework.support.progress import log, report_progress
from kcml_framework.support.threads import parallel_map, parallel_run, thread_count
from kcml_framework.support.types import Indices, Mask, Matrix, Preprocessor, Seed, Vector
from kcml_framework.support.validation import check_rows, check_tuples, distinct_rows

# The names that release 0.2.0 gave to these.
Site: TypeAlias = StepEvaluator
Forces: TypeAlias = LossGradient
forces_at, sides, held = loss_gradient, labelled_pairs, contiguous_rows

# fmt: off
__all__ = [
    "Answer", "Backend", "Binding", "Box", "BoxLoss", "Candidate", "ClosedForm", "Constraints",
    "Doublets", "FeasibleSet", "Fold", "Indices", "Learner", "ListLoss", "Lists", "Loss", "Matrix",
    "Method", "Miner", "Monitor", "Note", "Point", "Problem", "Quadruplets", "Rating", "Recipe",
    "Reducer", "Regularizer", "Solution", "Solver", "Space", "SpectralRegularizer", "Supervision",
    "Task", "Triplets", "Vector", "check_choice", "check_count", "check_number", "hookimpl",
    "make_folds", "parameters", "portable", "require_memory", "warn",
]
#: The names above are enough for most plugins. The rest serve new solvers, spaces and backends.
ESSENTIALS = tuple(__all__)
__all__ += [  # noqa: RUF022
    "Aim", "BANDWIDTH", "BYTES_PER_CANDIDATE", "BasisSpace", "BoundRule", "Census", "Classes",
    "ConstraintOperator", "CosineSpace", "CountedTriplets", "CurvatureModel", "DiagonalQuadratic",
    "DiagonalSpace", "Forces", "FullSpace", "Geometry", "Given", "HUGE", "LazyConstraints",
    "LazyLists", "ListGeometry", "LossGradient", "LowRankSpace", "Mask", "Matches", "Metric",
    "MetricTransformer", "NativeBackend", "Objective", "PSDMode", "PairLists", "Part",
    "Preconditioner", "Preprocessor", "Quadratic", "QuadraticRegularizer", "ReducedLoss",
    "Restricted", "Scaled", "Scaling", "ScoreLoss", "Seed", "Setting", "Site", "Span",
    "SparseDifferences", "Stage", "Step", "StepEvaluator", "Sum", "SummedLoss", "Tangent", "Target",
    "TargetLists", "TooLargeError", "UnboundedError", "Unlisted", "UnsupportedError",
    "add_sparse_outer", "backend_for", "best_threshold", "blocks", "centred", "check_calibration",
    "check_labels", "check_pair_labels", "check_rows", "check_tuples", "checked", "choose_solver",
    "class_means", "class_neighbors", "close_pairs", "contiguous_rows", "dense",
    "distances_between", "distinct_rows", "draw_pairs", "drawn_inwards", "eigenvalues_of", "eigh",
    "estimators_in", "evenly_spaced", "first_copies", "fix_signs", "fixed_part", "forces_at",
    "gap_divisor", "has_kink", "held", "import_extra", "inner_point", "is_separable",
    "is_symmetric", "kernel", "labelled_pairs", "laplace_kernel", "log", "loss_gradient",
    "lower_bound", "map_eigenvalues", "mapped_rows", "memory_shortfall", "name_of", "namespace",
    "nearest_neighbors", "neighbor_pairs", "note_of", "other_rows", "out_of_time", "pair_geometry",
    "parallel_map", "parallel_run", "positive_part", "principal_directions", "psd_factor",
    "rate_metric", "rate_start", "register", "registered", "report_progress", "resolve",
    "resources", "scatter_of", "sides", "signed_kernel", "solve", "sparse_distance",
    "squared_distances", "starting_points", "stationary_divisor", "supervision_of", "svd",
    "symmetric_part", "thread_count", "tolerances", "total_weight", "typical_distance",
    "uncompiled", "unit_rows", "unregister", "value_error", "warn_of_small_classes",
    "warn_unconverged", "weighted_median", "weighted_sum", "with_constraints",
]
