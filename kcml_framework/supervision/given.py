"""Pairs, triplets, quadruplets or lists that the user gives."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.model.constraints import Constraints, Doublets
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Rating, Supervision, shuffled
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.folds import USUAL_FOLDS, Fold, make_folds
from kcml_framework.support.arrays import places_among
from kcml_framework.support.types import Indices, Matrix

# Ratings use at most about this many pairs of rows.
_RATED_PAIRS = 200_000
# Rows that constraints join stay in one fold, unless that would put this share of all in one.
_LARGEST_GROUP = 0.1
# The random pairs that stand in for dissimilar ones.
_RANDOM_PER_ROW = 2
_RANDOM_AT_LEAST = 500


class Given(Supervision):
    """Constraints on ``n_rows`` rows."""

    kind = "constraints"
    measure = "agreement with the constraints"
    scorings = ("accuracy", "roc_auc", "eer")
    tuner = "MetricLearnerCV().fit_constraints"
    predicts = False
    tries_cosine = True

    def __init__(self, constraints: Constraints, n_rows: int) -> None:
        self.constraints = constraints
        self.n_rows = n_rows

    @classmethod
    def of(cls, constraints: Any, n_rows: int, origin: str = "fit_constraints was given") -> Self:
        """Check constraints, and drop those of weight zero. ``origin`` begins each error."""
        if isinstance(constraints, cls):
            return constraints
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
    def size(self) -> int:
        return len(self.constraints)

    def describe(self) -> str:
        name = type(self.constraints).__name__.lower().replace("doublets", "pairs")
        return f"{self.size:,} {name}"

    def as_given(self) -> Constraints:
        return self.constraints

    def error_name(self, scoring: str, k: int) -> str:
        return (
            "share in the wrong order" if scoring == "accuracy" else super().error_name(scoring, k)
        )

    @property
    def only_similar(self) -> bool:
        """Whether these are similar pairs alone, with no bounds."""
        pairs = self.constraints
        return type(pairs) is Doublets and bool(pairs.similar.all()) and pairs.bounds is None

    def completed(self, X: Matrix | None = None) -> "Given":
        """Return these constraints, with random pairs as dissimilar if all are similar pairs.

        None of them is a given one or, unless the given ones link most rows, two rows that a chain
        of them links.
        """
        if not self.only_similar:
            return self
        groups = self.linked()
        count = max(_RANDOM_PER_ROW * self.n_rows, _RANDOM_AT_LEAST)
        groups = np.arange(self.n_rows) if np.bincount(groups).max() > self.n_rows / 2 else groups
        drawn = shuffled(2 * count).reshape(-1, 2) % self.n_rows
        new, given = (
            np.sort(each) @ [self.n_rows, 1] for each in (drawn, self.constraints.indices)
        )
        return self._with_dissimilar(
            drawn[(groups[drawn[:, 0]] != groups[drawn[:, 1]]) & ~np.isin(new, given)]
        )

    def _with_dissimilar(self, pairs: Indices) -> "Given":
        """Add these dissimilar pairs, which together weigh as much as the given ones."""
        weights = np.full(len(pairs), self.constraints.weights.sum()) / len(pairs)
        others = Doublets(pairs, np.zeros(len(pairs), bool), weights=weights)
        return Given(self.constraints.joined(others), self.n_rows)

    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        rated = self.completed().constraints
        most = _RATED_PAIRS // rated.indices.shape[1]
        if len(rated) > most:
            rated = rated[shuffled(len(rated))[:most]]
        # Repeating a constraint is doubling its weight.
        return Rating(rated.agreement(term_distances(X, rated)), float(rated.weights.sum()))

    def residuals(self, X: Matrix) -> Matrix:
        pairs = self.constraints.similar_pairs()
        return (X[pairs[:, 0]] - X[pairs[:, 1]]) / 2**0.5

    def pairs(self, random: np.random.RandomState) -> Constraints:
        return self.constraints

    def folds(self, cv: Any, X: Any, groups: Any, random: Any, scoring: str = "") -> list[Fold]:
        """Split the rows.

        A constraint is tested if its first row is held out, and trained on if none of its rows is.
        """
        heads = self.constraints.indices[:, 0]
        copies = copies_to_hold_out(X, cv)
        if groups is not None or not (cv is None or isinstance(cv, Integral)):
            return make_folds(cv, X, np.zeros(self.n_rows), groups, random, copies=copies)
        groups = self.joined_groups(copies)
        n_folds = int(USUAL_FOLDS if cv is None else cv)
        most = self.most_folds(None)
        if most < n_folds or (most := self.most_folds(groups)) < 2:
            raise ValueError(
                f"The constraints can be split into {most} independent parts at most, which is too "
                f"few for {n_folds} folds. Give more, or fit {advised('pairs')}."
            )
        # Rows that come first in no constraint would leave a fold with nothing to test.
        rows = np.flatnonzero(np.isin(groups, groups[heads]))
        everything = np.arange(self.n_rows)
        parts = make_folds(min(n_folds, most), rows, rows, groups[rows], random)
        return [Fold(np.setdiff1d(everything, rows[test]), rows[test], copies) for _, test in parts]

    def part(self, count: int, random: np.random.RandomState) -> Indices:
        return np.unique(self.constraints.indices[random.permutation(self.size)[::count]])

    def most_folds(self, groups: ArrayLike | None, scoring: str = "") -> int:
        groups = self.joined_groups() if groups is None else np.asarray(groups)
        return len(np.unique(groups[self.constraints.indices[:, 0]]))

    def among(self, rows: Indices) -> Self:
        numbers = places_among(rows, self.n_rows)
        inside = (numbers[self.constraints.indices] >= 0).all(axis=1)
        return type(self)(self.constraints[np.flatnonzero(inside)].renumbered(numbers), len(rows))

    def tested(self, fold: Fold) -> Constraints:
        held = self._headed_in(fold)
        rows, places = np.unique(held.indices, return_inverse=True)
        held.indices = places.reshape(held.indices.shape)
        return Given(held, len(rows)).completed().constraints.renumbered(rows)

    def n_tested(self, fold: Fold) -> float:
        indices = self._headed_in(fold).indices
        return len(np.unique(indices if fold.copies is None else fold.copies[indices], axis=0))

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        agreement = Given(self.tested(fold), self.n_rows).rate(X).value
        return [Rating(agreement, self.n_tested(fold))] * len(ks)

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Any]:
        return X, self.completed().constraints

    def fit(self, learner: Any, X: Matrix) -> Any:
        if not hasattr(learner, "fit_constraints"):
            raise ValueError(f"{learner!r} learns from labels only, not from constraints.")
        return learner.fit_constraints(*self.arguments(X, ()))

    def prepare(self, learner: Any, X: Matrix) -> Any:
        return learner._prepare_constraints(*self.arguments(X, ()))

    def _headed_in(self, fold: Fold) -> Constraints:
        held = self.constraints[np.isin(self.constraints.indices[:, 0], fold.test)]
        if not len(held):
            raise ValueError("A fold holds out no constraint. Use fewer folds.")
        return held

    def linked(self) -> Indices:
        """Return each row's connected component, in the graph of the constraints."""
        indices = self.constraints.indices
        ends = (np.repeat(indices[:, 0], indices.shape[1]), indices.ravel())
        links = sparse.coo_array((np.ones(indices.size), ends), (self.n_rows,) * 2)
        return connected_components(links, directed=False)[1]

    def joined_groups(self, copies: Indices | None = None) -> Indices:
        """Return a group for each row, to keep in one fold. ``copies`` always share one."""
        rows = np.arange(self.n_rows) if copies is None else copies
        groups = Given(self.constraints.renumbered(rows), self.n_rows).linked()[rows]
        heads = self.constraints.indices[:, 0]
        tangled = np.bincount(groups[heads]).max() > max(_LARGEST_GROUP * len(heads), 1)
        return rows if tangled else groups


class Retrieved(Given):
    """Similar pairs of which one row is to find the other among all rows, so none is added."""

    def tested(self, fold: Fold) -> Constraints:
        return self._headed_in(fold)

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Any]:
        return X, self if self.size else self.constraints  # Having none is refused as usual.


def term_distances(X: Matrix, constraints: Constraints) -> Matrix:
    """Return the squared Euclidean distance of each pair in each constraint."""
    pairs, _ = constraints.terms()
    return squared_distances(X, pairs.reshape(-1, 2)).reshape(len(pairs), -1)
