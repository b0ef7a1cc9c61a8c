"""The labelled rows that a predictor learns from and votes with."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import skew
from sklearn.utils.class_weight import compute_class_weight

from kcml_framework.model.constraint_checks import check_weights
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.labels import check_classes, check_labels, check_target
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import fingerprint, first_copies
from kcml_framework.support.checks import check_choice
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import warn
from kcml_framework.support.types import Indices, Labels, Matrix, Vector
from kcml_framework.tables.cells import category_key

# A positive target with more skewness than this is modelled by its logarithm, if that has less.
_SKEWED = 1.0


@dataclass(frozen=True, eq=False)
class KnownRows:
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
    weights: Vector
    #: The least weight that one of the user's rows has, where ``weights`` have a mean of 1.
    single: float
    #: The classes, or None for a numeric target.
    names: Labels | None
    #: Whether the target is modelled by its logarithm.
    logged: bool = False

    @classmethod
    def of_classes(
        cls, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None, class_weight: Any = None
    ) -> Self:
        """Check labels and weights. ``class_weight`` is a dict, or ``"balanced"``."""
        (names, numbers), weights = check_labels(y, len(X)), check_weights(weights, len(X))
        if isinstance(class_weight, str):
            check_choice("class_weight", class_weight, ("balanced",))
            totals = np.bincount(numbers, weights)[numbers]
            weights = np.divide(weights, totals, out=np.zeros(len(X)), where=totals > 0)
        elif class_weight is not None:
            factors = compute_class_weight(class_weight, classes=names, y=names)
            weights = check_weights(weights * factors[numbers], len(X))
        if len(present := np.unique(numbers[weights > 0])) < 2:
            check_classes(names[present], numbers)
        return cls._merged(X, numbers, weights, names)

    @classmethod
    def of_target(
        cls,
        X: Matrix,
        y: ArrayLike,
        weights: ArrayLike | None,
        log: bool | str,
        vote: dict[str, Any] | None,
    ) -> Self:
        """Check a target and weights. ``log="auto"`` follows a model's own ``vote``, if any."""
        check_choice("log_target", log, ("auto", True, False))
        known = cls._merged(X, check_target(y, len(X)), check_weights(weights, len(X)), None)
        values = Target.of(known.y, len(known)).values
        if log == "auto":
            log = values.min() > 0 and (vote.get("logged", False) if vote else _is_skewed(values))
        elif log and values.min() <= 0:
            raise ValueError(
                f"`log_target=True` needs a target above zero, and the least is {values.min():g}."
            )
        return replace(known, logged=bool(log))

    @classmethod
    def _merged(cls, X: Matrix, y: Any, weights: Vector, names: Labels | None) -> Self:
        present, places = np.flatnonzero(weights), np.full(len(X), -1)
        firsts, copies = np.unique(first_copies(X[present]), return_inverse=True)
        ranks = np.argsort(np.lexsort(X[present[firsts]].T[::-1]))
        keys = np.column_stack([ranks[copies], y[present]])
        keys, kept, places[present] = np.unique(keys, True, True, axis=0)
        rows, totals = present[kept], np.bincount(places[present], weights[present])
        shares = totals / totals.mean(), float(weights[present].min() / totals.mean())
        return cls(rows, places, keys[:, 0].astype(np.int64), y[rows], *shares, names)

    def __len__(self) -> int:
        return len(self.rows)

    def without(self, held: Indices) -> Self:
        """Return the rows but for those at these places."""
        kept, places = np.delete(np.arange(len(self)), held), np.full(len(self) + 1, -1)
        places[kept] = np.arange(len(kept))
        copies = np.unique(self.copies[kept], return_inverse=True)[1]
        own: dict[str, Any] = {name: getattr(self, name)[kept] for name in ("rows", "y", "weights")}
        return replace(self, places=places[self.places], copies=copies, **own)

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
            return np.asarray(self.supervision.as_given())[:, None]
        size = 32 * len(self) * len(self.names)
        require_memory(size, "A score for each row and class", "Give fewer rows or classes.")
        return np.asarray(self.y[:, None] == np.arange(len(self.names)), np.float64)

    @cached_property
    def mean(self) -> Vector:
        """The weighted mean of ``outputs``: each class's share, or the mean target."""
        return np.asarray(np.average(self.outputs, axis=0, weights=self.weights))

    @cached_property
    def variance(self) -> float:
        """The mean squared error of always giving ``mean``."""
        errors = np.square(self.outputs - self.mean).sum(axis=1)
        return float(np.average(errors, weights=self.weights))

    def errors(self, rows: Indices, scores: Matrix) -> Vector:
        """Return each row's squared error, in units of ``variance``."""
        return np.asarray(np.square(self.outputs[rows] - scores).sum(axis=1) / self.variance)

    def digest(self, X: Matrix) -> str:
        """Return what is the same only for these features of these rows, labels and weights."""
        parts = (X, self.outputs, self.weights)
        return fingerprint(*(part.astype(np.float32) for part in parts)).hex()


def recorded_class_weight(vote: dict[str, Any], y: ArrayLike) -> dict[Any, float] | str | None:
    """Return the ``class_weight`` that a model's vote was fitted with, for these labels."""
    if not (factors := vote.get("class_weight")):
        return "balanced" if vote.get("balanced") else None
    names = check_labels(y, len(np.asarray(y)))[0]
    return {name: factors.get(category_key(str(name), exact=True), 1.0) for name in names}


def warn_if_unweighted(vote: dict[str, Any], weights: ArrayLike | None) -> None:
    """Warn of rows without weights, for a vote that was fitted with some."""
    if weights is None and vote.get("weighted"):
        warn(
            "The model was fitted on weighted rows, and these have no weights, so it will not "
            "predict as it did. Give them as in the fit: in their column, or as sample_weight."
        )


def _is_skewed(values: Vector) -> bool:
    given, logged = (skew(each - each.mean()) for each in (values, np.log(values)))
    return bool(given > max(_SKEWED, abs(logged)))
