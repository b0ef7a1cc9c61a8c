"""A number for each row."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.model.constraints import Doublets
from kcml_framework.supervision.base import Rating, Supervision, rated_rows
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.supervision.labels import check_target
from kcml_framework.supervision.vote import NearestVote
from kcml_framework.support.array_api import portable
from kcml_framework.support.messages import counted, warn
from kcml_framework.support.outliers import OUTLIER_SPREADS, clipped_outliers, describe_columns
from kcml_framework.support.types import Indices, Labels, Matrix, Vector

# One neighbour's value is too noisy a prediction to rate a distance by.
_RATED_NEIGHBORS = 5
# Where classes are needed, rows of about the same value stand in for them, in this many slices.
_SLICES = 10


class Target(Supervision):
    """A numeric target: rows of near values should be near."""

    kind = "target"
    measure = "leave-one-out 5-NN R²"
    scorings = ("r2",)
    score_name = "R²"
    trivial_guess = "Always giving the mean"
    converts_to = ("classes",)
    tuner = 'MetricLearnerCV(scoring="r2")'

    def __init__(self, values: Vector, weights: Vector | None = None) -> None:
        self.values = values
        self.n_rows = len(values)
        self.weights = weights

    @classmethod
    def of(cls, y: ArrayLike, n_rows: int) -> "Target":
        """Check a user's target."""
        values = check_target(y, n_rows)
        if values.min() == values.max():
            raise ValueError(
                f"`y` has one value ({values[0]:g}) in {counted(n_rows, 'sample')}, so there is "
                "nothing to learn. Give a target that varies."
            )
        return cls(values)

    def clipped(self) -> "Target":
        column = self.values[:, None]
        wild = clipped_outliers(column, *describe_columns(column))
        if not wild:
            return self
        rows = wild[0]
        values = self.values.copy()
        warn(
            f"{len(rows)} of the targets lie more than {OUTLIER_SPREADS:g} deviations from the "
            f"rest; the first is {values[rows[0]]:g} at row {rows[0]}. They are moved to the edge "
            "of the rest. Mend them if they are slips."
        )
        values[rows] = wild[2]
        return Target(values, self.weights)

    @property
    def size(self) -> int:
        return self.n_rows

    def for_miner(self) -> Any:
        """Return the values with a mean of 0 and a variance of 1."""
        centred = self.values - self.values.mean()
        return centred / (centred.std() or 1.0)

    def as_given(self) -> Vector:
        return self.values

    def row_groups(self) -> Labels:
        """Name the quintile of the target that each row is in."""
        edges = np.unique(np.quantile(self.values, np.linspace(0, 1, 6)))
        names = [f"{n}: {a:.4g} to {b:.4g}" for n, (a, b) in enumerate(pairwise(edges), 1)]
        return np.array(names)[np.searchsorted(edges[1:-1], self.values)]

    def describe(self) -> str:
        return "a numeric target"

    @portable
    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        y = self.for_miner()
        rows = rated_rows(len(X))
        k = min(_RATED_NEIGHBORS, len(X) - 1)
        neighbors = backend_for(backend).nearest_neighbors(X[rows], X, k, excluded=rows)
        return Rating.of(1 - (y[neighbors].mean(axis=1) - y[rows]) ** 2)

    def residuals(self, X: Matrix) -> Matrix:
        return self._slices().residuals(X)

    def pairs(self, random: np.random.RandomState) -> Doublets:
        return self._slices().pairs(random)

    def folds(self, cv: Any, X: Any, groups: Any, random: Any, scoring: str = "") -> list[Fold]:
        return make_folds(
            cv, X, self.values, groups, random, stratify=False, copies=copies_to_hold_out(X, cv)
        )

    def among(self, rows: Indices) -> "Target":
        return Target(self.values[rows], self.weights_of(rows))

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        """Return the R² of distance-weighted k-NN on the fold's test rows, for each k.

        The variance is that of all rows, so that a fold of one row has a score too.
        """
        y = self.for_miner()
        voters = np.arange(len(y)) if fold.searches_all else fold.train
        variance = float(np.cov(y, aweights=self.weights, ddof=0)) or 1.0
        return self._voted(y, X, voters, fold, ks, lambda a, b: 1 - (a - b) ** 2 / variance)

    def trivial_score(self) -> float:
        return 0.0

    def predict(self, queries: Matrix, X: Matrix, k: int) -> Vector:
        return NearestVote.of(np.asarray(self.values, np.float64), queries, X, k).result()

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Any]:
        if {"target", "classes"} <= set(takes):
            return X, self  # Such a learner would take whole numbers for classes.
        return X, self._slices().labels if takes and "target" not in takes else self.values

    def _slices(self) -> Classes:
        count = max(min(_SLICES, len(self.values) // 2), 2)
        ranks = np.argsort(np.argsort(self.values, kind="stable"))
        return Classes(ranks * count // len(ranks))
