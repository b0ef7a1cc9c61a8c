"""Pairs, triplets, quadruplets or lists that the user gives."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kcml_framework.model.backend import Backend
from kcml_framework.model.constraints import Constraints
from kcml_framework.model.geometry import squared_distances
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.support.arrays import Indices, Matrix, Vector

# Ratings use at most about this many pairs of rows.
_RATED_PAIRS = 200_000
# Rows that constraints join stay in one fold, unless that would put this share of all in one.
_LARGEST_GROUP = 0.1


class Given(Supervision):
    """Constraints on ``n_rows`` rows."""

    measure = "agreement with the constraints"
    scorings = ("accuracy", "roc_auc", "eer")

    def __init__(self, constraints: Constraints, n_rows: int) -> None:
        self.constraints, self.n_rows = constraints, n_rows

    @classmethod
    def of(cls, constraints: Any, n_rows: int, origin: str = "fit_constraints was given") -> Self:
        """Check constraints, and drop those of weight zero. ``origin`` begins each error."""
        if not isinstance(constraints, Constraints):
            raise ValueError(
                f"{origin} {type(constraints).__name__}; it must be Doublets(indices, similar), "
                "Triplets(indices), Quadruplets(indices) or Lists(indices, relevance)."
            )
        try:
            constraints.check_rows(n_rows)
        except ValueError as error:
            raise ValueError(f"{origin} a row that does not exist. {error}") from None
        counted = constraints.weights > 0
        if not counted.any():
            raise ValueError(
                f"{origin} no constraints with a weight above zero. Give at least one."
            )
        return cls(constraints if counted.all() else constraints[counted], n_rows)

    @property
    def kind(self) -> str:
        return "constraints"

    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        rated, most = self.constraints, _RATED_PAIRS // self.constraints.indices.shape[1]
        if len(rated) > most:
            rated = rated[np.random.RandomState(0).permutation(len(rated))[:most]]
        # Repeating a constraint is doubling its weight.
        return Rating(rated.agreement(term_distances(X, rated)), float(rated.weights.sum()))

    def residuals(self, X: Matrix) -> Matrix:
        pairs = self.constraints.similar_pairs()
        return np.asarray((X[pairs[:, 0]] - X[pairs[:, 1]]) / np.sqrt(2))

    def pairs(self, random: np.random.RandomState) -> Constraints:
        return self.constraints

    def folds(self, cv: Any, X: Any, groups: Any, random: Any) -> list[Fold]:
        """Split the rows. No training constraint names a test row; a tested one starts with one."""
        indices = self.constraints.indices
        if groups is None and (cv is None or isinstance(cv, Integral)):
            heads = np.repeat(indices[:, 0], indices.shape[1])
            links = sparse.coo_array(
                (np.ones(len(heads)), (heads, indices.ravel())), (self.n_rows,) * 2
            )
            groups = connected_components(links, directed=False)[1]
            if np.bincount(groups[indices[:, 0]]).max() > _LARGEST_GROUP * len(indices):
                groups = np.arange(self.n_rows)
            # Rows that head no constraint would leave a fold with nothing to test.
            used = np.isin(groups, groups[indices[:, 0]])
            rows = np.flatnonzero(used)
            parts = make_folds(cv, rows, rows, groups[rows], random)
            everything = np.arange(self.n_rows)
            return [Fold(np.setdiff1d(everything, rows[test]), rows[test]) for _, test in parts]
        return make_folds(cv, X, np.zeros(self.n_rows), groups, random)

    def among(self, rows: Indices) -> "Given":
        numbers = np.full(self.n_rows, -1)
        numbers[rows] = np.arange(len(rows))
        inside = (numbers[self.constraints.indices] >= 0).all(axis=1)
        return Given(self.constraints[np.flatnonzero(inside)].renumbered(numbers), len(rows))

    def tested(self, fold: Fold) -> Constraints:
        return self.constraints[np.isin(self.constraints.indices[:, 0], fold.test)]

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> Vector:
        return np.full(len(ks), Given(self.tested(fold), self.n_rows).rate(X).value)

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Constraints]:
        return X, self.constraints

    def fit(self, learner: Any, X: Matrix) -> Any:
        return learner.fit_constraints(X, self.constraints)

    def prepare(self, learner: Any, X: Matrix) -> Any:
        return learner.prepare_constraints(X, self.constraints)


def term_distances(X: Matrix, constraints: Constraints) -> Matrix:
    """Return the squared Euclidean distance of each pair in each constraint."""
    pairs, _ = constraints.terms()
    return squared_distances(X, pairs.reshape(-1, 2)).reshape(len(pairs), -1)
