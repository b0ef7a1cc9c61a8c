"""The labelled rows that a predictor learns from and votes with."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kcml_framework.migrations import Upgraded
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import (
    distinct_copies,
    fingerprint,
    first_copies,
    numbered,
    places_among,
)
from kcml_framework.support.memory import require_memory
from kcml_framework.support.types import Indices, Labels, Matrix, Vector

# With fewer distinct rows than this, a table is a count of patterns and not a list of records.
_FEW_PATTERNS = 10


@dataclass(frozen=True, eq=False)
class KnownRows(Upgraded):
    """Distinct rows with their labels and weights, in an order that depends only on their values.

    So repeating a row is the same as doubling its weight, and a row of weight zero is no row.
    """

    #: The number that each has in the user's table; of repeats, the first.
    rows: Indices
    #: For each of the user's rows, its place here, or -1.
    places: Indices
    #: The same number for rows whose features are equal, counted from 0.
    copies: Indices
    #: Each row's place in ``names``, or its target.
    y: Any
    #: Their mean is 1.
    weights: Vector
    #: The share of each row's weight that one observation of it has.
    single: Vector
    #: The classes, or None for a numeric target.
    names: Labels | None
    #: Whether the target is modelled by its logarithm.
    logged: bool = False
    #: Each row's group, if there are groups.
    groups: Indices | None = None

    @classmethod
    def of(
        cls,
        X: Matrix,
        y: Any,
        weights: Vector,
        names: Labels | None = None,
        groups: Indices | None = None,
    ) -> Self:
        """Merge the rows of the same features, label and group."""
        present = np.flatnonzero(weights)
        places = np.full(len(X), -1)
        X = X if weights.all() else X[present]
        own = weights[present]
        firsts, copies = distinct_copies(X)
        ranks = np.argsort(np.lexsort(X[firsts].T[::-1]))[copies]
        keys = np.array([*([] if groups is None else [groups[present]]), y[present], ranks])
        order = np.lexsort(keys)
        starts = np.append(True, np.diff(keys[:, order]).any(axis=0))
        places[present[order]] = starts.cumsum() - 1
        rows = present[order[starts]]
        totals = np.bincount(places[present], own)
        # Whole weights of rows that never repeat are counts. Any other weight is one row's own.
        counts = len(rows) == len(present) and not (own % 1).any()
        single = np.bincount(places[present], own if counts else own**2) / totals**2
        if groups is not None:
            groups = numbered(first_copies(groups[rows, None]))
        shares = totals / totals.mean()
        return cls(
            rows, places, ranks[order[starts]], y[rows], shares, single, names, False, groups
        )

    def __len__(self) -> int:
        return len(self.rows)

    def among(self, kept: Indices) -> Self:
        """Return the rows at these places."""
        places = places_among(kept, len(self) + 1)
        parts = (
            (name, getattr(self, name)) for name in ("rows", "y", "weights", "single", "groups")
        )
        own = {name: values[kept] for name, values in parts if values is not None}
        copies = numbered(self.copies[kept])
        return replace(self, places=places[self.places], copies=copies, **own)

    @property
    def units(self) -> Indices:
        """The same number for rows that are held out together."""
        return self.copies if self.groups is None else self.groups

    @property
    def drifts_in_proportion(self) -> bool:
        """Whether the target is a positive amount, such as a price, and is not logged."""
        return not self.logged and self.y.min() > 0

    @cached_property
    def has_patterns(self) -> bool:
        """Whether equal rows are separate observations: they are few, or their labels differ."""
        mixed = np.bincount(self.copies)[self.copies] > 1
        few = self.copies.max() + 1 < _FEW_PATTERNS
        return bool(few or np.average(mixed, weights=self.weights) > 0.5)

    @cached_property
    def supervision(self) -> Supervision:
        """The labels, or the target as it is modelled, for a learner."""
        if self.names is None:
            return Target(np.log(self.y) if self.logged else self.y)
        return Classes(self.y, self.names)

    @cached_property
    def outputs(self) -> Matrix:
        """What a vote predicts: a 0/1 column for each class, or the modelled target."""
        if self.names is None:
            return self.supervision.as_given()[:, None]
        size = 32 * len(self) * len(self.names)
        require_memory(size, "A score for each row and class", "Give fewer rows or classes.")
        return np.asarray(self.y[:, None] == np.arange(len(self.names)), np.float64)

    @cached_property
    def mean(self) -> Vector:
        """The weighted mean of ``outputs``: each class's share, or the mean target."""
        return np.average(self.outputs, axis=0, weights=self.weights)

    @cached_property
    def variance(self) -> float:
        """The mean squared error of always giving ``mean``."""
        errors = np.square(self.outputs - self.mean).sum(axis=1)
        return float(np.average(errors, weights=self.weights))

    def errors(self, rows: Indices, scores: Matrix) -> Vector:
        """Return each row's squared error, in units of ``variance``."""
        return np.square(self.outputs[rows] - scores).sum(axis=1) / self.variance

    def digest(self, X: Matrix) -> str:
        """Return what is the same only for these features of these rows, labels and weights."""
        parts = (X, self.outputs, self.weights)
        return fingerprint(*(part.astype(np.float32, order="C") for part in parts)).hex()
