"""The two distances that a learned metric has to beat."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from kcml_framework.learning.learner import ClosedForm
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.task import Task
from kcml_framework.registry import registered, resolve
from kcml_framework.support.arrays import (
    class_means,
    mean_row,
    positive_or,
    scatter_of,
)
from kcml_framework.support.checks import check_choice
from kcml_framework.support.types import Matrix

# Added to the within-class correlations, so that dependent columns do not get infinite weight.
_RIDGE = 1e-4


@parameters
class Euclidean(ClosedForm):
    """Learn nothing: Euclidean distance after the scaling that ``scale`` names.

    With ``n_components`` it is principal component analysis.
    """

    def _method_name(self) -> str:
        return "euclidean"

    def takes(self) -> tuple[str, ...]:
        return *super().takes(), "matches", "any"

    def factor(self, task: Task) -> Matrix:
        return np.eye(task.X.shape[1])

    def outside_span(self) -> tuple[float, float]:
        return 1.0, 0.0


@parameters
class LinearDiscriminant(ClosedForm):
    """Whiten within classes, and keep the directions in which the class means differ.

    References
    ----------
    Fisher, "The Use of Multiple Measurements in Taxonomic Problems", 1936.
    """

    def _method_name(self) -> str:
        return "lda"

    def takes(self) -> tuple[str, ...]:
        return ("classes",)

    def outside_span(self) -> tuple[float, float]:
        return 0.0, 0.0

    def factor(self, task: Task) -> Matrix:
        y = task.labels(self)
        X = task.X[: len(y)]
        sizes = np.bincount(y)
        offsets = class_means(X, y) - mean_row(X)
        between = (offsets.T * sizes) @ offsets
        within = scatter_of(task.supervision.residuals(task.X))
        floors = np.diag(within) + _RIDGE * np.diag(between)
        within += _RIDGE * np.diag(positive_or(floors, 1.0))
        directions = eigh(between / len(X), within / len(X))[1][:, ::-1].T
        return directions * (np.arange(len(directions)) < len(sizes) - 1)[:, None]


#: The names by which a comparison and a study know the distances that learn no metric, or little.
BASELINES = {
    "euclidean": Euclidean(scale=None),
    "euclidean (standardised)": Euclidean(scale="standard"),
    "lda": LinearDiscriminant(),
}
_FEATURES = {
    None: "the features as given",
    "global": "the features as given",
    "standard": "standardised features",
    "mixed": "standardised features, but for those that are 0 or 1",
    "auto": "the features as given or standardised, whichever suits the training rows",
}


def legend_of(name: str, method: object) -> list[str]:
    """Return a sentence that says which distance a method is, if it is a Euclidean one."""
    if not isinstance(method, Euclidean):
        return []
    return [f"{name} is Euclidean distance on {_FEATURES[method.scale]}."]


def check_method_name(name: str) -> None:
    """Refuse a name that is neither registered nor a baseline's."""
    check_choice("method", name, sorted([*registered("method"), *BASELINES]))


def method_named(method: object) -> Any:
    """Return a new estimator for a registered name or a baseline's, or a copy of an estimator."""
    if not isinstance(method, str):
        return resolve("method", method)
    check_method_name(method)
    return resolve("method", BASELINES.get(method, method))
