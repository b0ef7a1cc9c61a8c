"""The names that ``kcml_framework`` offers. It loads them when the first is asked for."""

from kcml_framework.evaluation.baselines import Euclidean, LinearDiscriminant
from kcml_framework.evaluation.comparison import compare
from kcml_framework.evaluation.experiment import compare_table
from kcml_framework.evaluation.scores import (
    SearchScores,
    equal_error_rate,
    knn_error,
    map_at_r,
    pair_roc_auc,
    recall_at_k,
    search_scores,
    true_accept_rate,
)
from kcml_framework.evaluation.studies.data import StudyData
from kcml_framework.evaluation.studies.file import read_study
from kcml_framework.evaluation.studies.result import StudyResult
from kcml_framework.evaluation.studies.study import Study
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.hooks import hookimpl
from kcml_framework.learning.learner import DoubtfulLabelWarning, Learner
from kcml_framework.learning.method import Method, MetricLearner, Recipe
from kcml_framework.learning.tuples import PairClassifier, QuadrupletClassifier, TripletClassifier
from kcml_framework.metric.decision import Decision
from kcml_framework.metric.description import describe
from kcml_framework.metric.file import ModelFileError
from kcml_framework.metric.metric import Metric
from kcml_framework.metric.neighbors import find_neighbors
from kcml_framework.metric.tables import score_pairs, transform_table
from kcml_framework.model.constraints import Doublets, Miner, Quadruplets, Triplets
from kcml_framework.model.feasible import FeasibleSet
from kcml_framework.model.kernels import doublet_kernel, triplet_kernel
from kcml_framework.model.lists import Lists
from kcml_framework.model.loss import ListLoss, Loss
from kcml_framework.model.part import UnsupportedError
from kcml_framework.model.reducer import Reducer
from kcml_framework.model.regularizer import Regularizer
from kcml_framework.model.solution import Solution
from kcml_framework.model.solver import Solver, UnboundedError
from kcml_framework.model.space_factory import SpaceFactory
from kcml_framework.model.spectral import SpectralRegularizer
from kcml_framework.prediction.estimators import MetricClassifier, MetricRegressor
from kcml_framework.prediction.fitting import fit_table
from kcml_framework.prediction.importance import explain_table
from kcml_framework.prediction.tables import predict_table
from kcml_framework.registry import PluginWarning, register, registered, unregister
from kcml_framework.search.adapting import adapt_embeddings
from kcml_framework.supervision.classes import SmallClassWarning
from kcml_framework.support.memory import TooLargeError
from kcml_framework.support.messages import NoGainWarning, Note
from kcml_framework.support.progress import SlowFitWarning
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.encoder import TableEncoder
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import TableResult

__all__ = [
    "Decision", "Doublets", "DoubtfulLabelWarning", "Euclidean", "FeasibleSet", "Learner",
    "LinearDiscriminant", "ListLoss", "Lists", "Loss", "Method", "Metric", "MetricClassifier",
    "MetricLearner", "MetricLearnerCV", "MetricRegressor", "Miner", "ModelFileError",
    "NoGainWarning", "Note", "PairClassifier", "PluginWarning", "QuadrupletClassifier",
    "Quadruplets", "ReadOptions", "Recipe", "Reducer", "Regularizer", "SearchScores",
    "SlowFitWarning", "SmallClassWarning", "Solution", "Solver", "SpaceFactory",
    "SpectralRegularizer", "Study", "StudyData", "StudyResult", "TableEncoder", "TableResult",
    "TooLargeError", "TripletClassifier", "Triplets", "TupleFile", "UnboundedError",
    "UnsupportedError", "adapt_embeddings", "compare",
    "compare_table", "describe", "doublet_kernel", "equal_error_rate", "explain_table",
    "find_neighbors", "fit_table", "hookimpl", "knn_error", "map_at_r", "pair_roc_auc",
    "predict_table", "read_study", "recall_at_k", "register", "registered", "score_pairs",
    "search_scores", "transform_table", "triplet_kernel", "true_accept_rate", "unregister",
]  # fmt: skip
