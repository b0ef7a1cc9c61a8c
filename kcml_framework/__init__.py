"""KCML: distance metric learning as one model, ``r(M) + C Σ w loss(score, target)``.

Every public name of the core is here. The built-in parts and methods are in ``kcml_plugins``.
"""

from kcml_framework.evaluation.baselines import Euclidean, LinearDiscriminant
from kcml_framework.evaluation.comparison import compare
from kcml_framework.evaluation.scores import (
    equal_error_rate,
    knn_error,
    map_at_r,
    pair_roc_auc,
    recall_at_k,
)
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.learning.decision import Decision
from kcml_framework.learning.learner import Learner, SmallClassWarning
from kcml_framework.learning.method import BoundRule, Method, MetricLearner, Recipe
from kcml_framework.learning.metric import Metric
from kcml_framework.learning.metric_file import ModelFileError
from kcml_framework.learning.solving import solve, warn_unconverged
from kcml_framework.learning.task import Task
from kcml_framework.learning.transformer import MetricTransformer, parameters
from kcml_framework.learning.tuples import PairClassifier, TripletClassifier
from kcml_framework.learning.validation import check_labels, check_rows
from kcml_framework.model.certificate import gap_divisor, is_separable
from kcml_framework.model.constraints import Constraints, Doublets, LazyConstraints, Triplets
from kcml_framework.model.geometry import pair_geometry, squared_distances
from kcml_framework.model.kernels import doublet_kernel, signed_kernel, triplet_kernel
from kcml_framework.model.loss import Box, BoxLoss, Loss
from kcml_framework.model.miner import Miner
from kcml_framework.model.monitor import Monitor, UnboundedError
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.model.part import Part, checked
from kcml_framework.model.problem import Problem
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.regularizer import (
    Binding,
    PSDMode,
    QuadraticRegularizer,
    Regularizer,
    Sum,
)
from kcml_framework.model.solution import Answer, Solution, Step
from kcml_framework.model.solver import Solver
from kcml_framework.neighbors import class_neighbors, close_pairs, nearest_neighbors
from kcml_framework.registry import (
    PluginWarning,
    choose_solver,
    hookimpl,
    name_of,
    register,
    registered,
    resolve,
    unregister,
)
from kcml_framework.support.arrays import (
    Indices,
    Mask,
    Matrix,
    Vector,
    blocks,
    class_means,
    neighbor_pairs,
    positive_part,
    psd_factor,
    symmetric_part,
)
from kcml_framework.support.checks import check_choice, check_count, check_number
from kcml_framework.support.extras import import_extra
from kcml_framework.support.jit import kernel
from kcml_framework.support.memory import TooLargeError, memory_shortfall, require_memory
from kcml_framework.support.progress import log, report_progress
from kcml_framework.support.resources import parallel_map, resources, thread_count
from kcml_framework.support.warning import warn

__all__ = [
    "Answer",
    "Binding",
    "BoundRule",
    "Box",
    "BoxLoss",
    "ConstraintOperator",
    "Constraints",
    "Decision",
    "Doublets",
    "Euclidean",
    "Indices",
    "LazyConstraints",
    "Learner",
    "LinearDiscriminant",
    "Loss",
    "Mask",
    "Matrix",
    "Method",
    "Metric",
    "MetricLearner",
    "MetricLearnerCV",
    "MetricTransformer",
    "Miner",
    "ModelFileError",
    "Monitor",
    "PSDMode",
    "PairClassifier",
    "Part",
    "PluginWarning",
    "Problem",
    "Quadratic",
    "QuadraticRegularizer",
    "Recipe",
    "Regularizer",
    "SmallClassWarning",
    "Solution",
    "Solver",
    "Step",
    "Sum",
    "Task",
    "TooLargeError",
    "TripletClassifier",
    "Triplets",
    "UnboundedError",
    "Vector",
    "blocks",
    "check_choice",
    "check_count",
    "check_labels",
    "check_number",
    "check_rows",
    "checked",
    "choose_solver",
    "class_means",
    "class_neighbors",
    "close_pairs",
    "compare",
    "doublet_kernel",
    "equal_error_rate",
    "gap_divisor",
    "hookimpl",
    "import_extra",
    "is_separable",
    "kernel",
    "knn_error",
    "log",
    "map_at_r",
    "memory_shortfall",
    "name_of",
    "nearest_neighbors",
    "neighbor_pairs",
    "pair_geometry",
    "pair_roc_auc",
    "parallel_map",
    "parameters",
    "positive_part",
    "psd_factor",
    "recall_at_k",
    "register",
    "registered",
    "report_progress",
    "require_memory",
    "resolve",
    "resources",
    "signed_kernel",
    "solve",
    "squared_distances",
    "symmetric_part",
    "thread_count",
    "triplet_kernel",
    "unregister",
    "warn",
    "warn_unconverged",
]
