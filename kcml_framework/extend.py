"""Everything that a plugin is written with. The built-in plugins import nothing else."""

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
    Constraints,
    CountedTriplets,
    Doublets,
    LazyConstraints,
    Quadruplets,
    Triplets,
    Unlisted,
    fixed_part,
    sides,
)
from kcml_framework.model.curvature import CurvatureModel, Objective
from kcml_framework.model.geometry import Geometry, ListGeometry, SparseDifferences
from kcml_framework.model.kernels import signed_kernel
from kcml_framework.model.lists import BYTES_PER_CANDIDATE, LazyLists, Lists, PairLists, TargetLists
from kcml_framework.model.loss import Box, BoxLoss, ListLoss, Loss
from kcml_framework.model.miner import Miner
from kcml_framework.model.monitor import Monitor, UnboundedError
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.model.part import Part, UnsupportedError, checked, portable
from kcml_framework.model.preconditioners import Preconditioner
from kcml_framework.model.problem import Problem
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.regularizer import (
    Binding,
    PSDMode,
    QuadraticRegularizer,
    Regularizer,
    Sum,
)
from kcml_framework.model.restriction import DiagonalQuadratic, Restricted
from kcml_framework.model.solution import Answer, Solution, Stage, Step
from kcml_framework.model.solver import Solver
from kcml_framework.model.space import DiagonalSpace, FullSpace, LowRankSpace, Point, Space, dense
from kcml_framework.model.span import Span
from kcml_framework.model.steps import HUGE, Forces, ScoreLoss, Site, forces_at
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
from kcml_framework.support.arrays import (
    Indices,
    Mask,
    Matrix,
    Vector,
    blocks,
    centred,
    class_means,
    first_copies,
    fix_signs,
    held,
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
)
from kcml_framework.support.checks import check_choice, check_count, check_number, import_extra
from kcml_framework.support.linalg import eigh, svd
from kcml_framework.support.memory import TooLargeError, memory_shortfall, require_memory
from kcml_framework.support.messages import Note, Setting, note_of, warn
from kcml_framework.support.progress import log, report_progress
from kcml_framework.support.threads import parallel_map, parallel_run, thread_count
from kcml_framework.support.validation import check_rows, check_tuples, distinct_rows

__all__ = [name for name in dir() if name[0] != "_"]
