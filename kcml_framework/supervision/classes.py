"""Class labels, for all of the rows or for some."""

from collections.abc import Collection, Sequence
from functools import cached_property
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing, check_random_state

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.model.constraints import Doublets
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Rating, Supervision, kinds_taken, rated_rows
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.folds import USUAL_FOLDS, Fold, make_folds
from kcml_framework.supervision.labels import (
    UNLABELLED,
    are_measurements,
    check_classes,
    check_labels,
    continuous_error,
    unlabelled_marks,
)
from kcml_framework.supervision.scoring import Retrieval
from kcml_framework.supervision.vote import NearestVote
from kcml_framework.support.array_api import portable
from kcml_framework.support.arrays import class_means, contiguous_rows, sort_by_class
from kcml_framework.support.checks import check_count
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import warn
from kcml_framework.support.types import Indices, Labels, Matrix, Vector

# Retrieval is scored among at most this many held-out rows, since its cost grows with the square.
_RETRIEVAL_ROWS = 5000
# They are taken in runs of this many classmates, so that small classes have something to find.
_RUN = 8
_CLASSES_NAMED = 10
# From classes this small, a penalty towards zero learns to discard most directions.
_TINY_CLASS = 2

# By default, as many pairs as the nearest miners give, and enough for small tables too.
_PAIRS_PER_ROW = 4
_PAIRS_AT_LEAST = 2000
# No class gives more similar pairs than one of about this many times the median size would.
_LARGE_CLASS = 2


class SmallClassWarning(UserWarning):
    """A class has fewer rows than the neighbours asked for."""


class Classes(Supervision):
    """A class for each row, numbered from 0 in ``labels``; -1 marks a row that has none."""

    measure = "leave-one-out 1-NN accuracy"
    scorings = ("accuracy", "map_at_r", "roc_auc", "eer")
    score_name = "accuracy"
    trivial_guess = "Always naming the largest class"
    converts_to = ("classes",)
    names: Labels

    def __init__(
        self, labels: Indices, names: Labels | None = None, weights: Vector | None = None
    ) -> None:
        self.labels = labels
        self.n_rows = len(labels)
        self.weights = weights
        self.names = np.arange(labels.max() + 1) if names is None else names

    @classmethod
    def of(cls, y: ArrayLike, n_rows: int, mark: object = None) -> "Classes":
        """Check a user's labels. A ``mark``, such as -1, is no class but the lack of one."""
        hidden = np.zeros(n_rows, bool) if mark is None else unlabelled_marks(y, n_rows, mark)
        if hidden.all():
            raise ValueError(f"Every label is {mark}, which means unlabelled. Label some rows.")
        if hidden.any():
            # Check the whole of y, so that an error gives the row's own number.
            given = np.asarray(y, object).ravel()
            y = np.where(hidden, given[~hidden][:1], given)
        names, numbers = check_labels(y, n_rows)
        check_classes(names, numbers[~hidden])
        return cls(np.where(hidden, UNLABELLED, numbers), names)

    @cached_property
    def labelled(self) -> Indices:
        """The numbers of the rows that have a class."""
        return np.flatnonzero(self.labels >= 0)

    @property
    def kind(self) -> str:
        return "classes" if len(self.labelled) == len(self.labels) else "partial"

    @property
    def size(self) -> int:
        return len(self.labelled)

    def for_miner(self) -> Indices:
        """Return the classes of the rows that have one."""
        return self.labels[self.labelled]

    class_numbers = for_miner

    def arranged(self, X: Matrix, neighbors: tuple[int, int]) -> tuple[Matrix, "Classes"]:
        """Put the labelled rows first, and then the others."""
        warn_of_small_classes(self, *neighbors)
        labels = self.for_miner()
        # Number the classes as they first appear, so that their spelling cannot steer a miner.
        order = np.argsort(np.unique(labels, return_index=True)[1])
        if self.kind == "partial":
            X = np.concatenate([X[self.labelled], X[self.labels < 0]])
        labels = np.append(np.argsort(order)[labels], np.full(len(X) - len(labels), UNLABELLED))
        return X, Classes(labels, self.names[order])

    def rows_given(self, takes: Collection[str]) -> Indices:
        return super().rows_given(takes) if "partial" in takes else self.labelled

    def final_fit(self, learner: Any, X: Matrix) -> Any:
        if self.kind == "classes" and "partial" not in kinds_taken(learner):
            return learner.fit(X, self.row_groups())
        return self.fit(learner, X)

    def row_groups(self) -> Labels:
        return self.names[self.labels]

    as_given = row_groups

    def describe(self) -> str:
        return f"{len(self.names):,} classes"

    def refuse_measurements(self, X: Matrix) -> None:
        values = self.names[self.for_miner()]
        if values.dtype.kind in "iuf" and are_measurements(values, X, self.labelled):
            raise continuous_error(
                f"it has {len(self.names):,} values in {self.size:,} rows, and rows that are near "
                "each other have values that are near"
            )

    def check_folds(self, n_folds: int) -> None:
        if n_folds > self.most_folds(None):
            raise ValueError(
                f"{n_folds} folds need a class of at least as many rows, and the largest has "
                f"{np.bincount(self.for_miner()).max()}. Lower `folds`, or check that `label` "
                "names the column of classes."
            )

    @portable
    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        X, y = self._labelled(X)
        rows = rated_rows(len(y))
        nearest = backend_for(backend).nearest_neighbors(X[rows], X, 1, excluded=rows)[:, 0]
        return Rating.of(y[nearest] == y[rows])

    def residuals(self, X: Matrix) -> Matrix:
        X, y = self._labelled(X)
        return (X - class_means(X, y).astype(X.dtype)[y])[np.bincount(y)[y] > 1]

    def pairs(self, random: np.random.RandomState) -> Doublets:
        return draw_pairs(self.for_miner(), None, random).renumbered(self.labelled)

    def folds(self, cv: Any, X: Any, groups: Any, random: Any, scoring: str = "") -> list[Fold]:
        """Split the rows. Classes too small to be both learned and scored are held out whole."""
        cv, copies = USUAL_FOLDS if cv is None else cv, copies_to_hold_out(X, cv)
        if groups is None and isinstance(cv, Integral) and self._has_tiny_classes(int(cv), scoring):
            check_count("cv", cv, least=2)
            splits = self._whole_classes(int(cv), check_random_state(random), copies)
        else:
            splits = make_folds(cv, X, self.labels, groups, random, copies=copies)
        folds = [Fold(train, test[self.labels[test] >= 0], copies) for train, test in splits]
        for fold in folds:
            tested = np.unique(self.labels[fold.test])
            if len(tested) < 2 and not np.isin(tested, self.labels[fold.train]).any():
                raise ValueError(
                    "A fold holds out no labelled row, or only one class that no training row "
                    "has, so no neighbour can be right or wrong. Hold out two or more classes at "
                    "a time, as GroupKFold does with fewer folds, or split within the classes."
                )
            sizes = (np.bincount(self.labels[rows] + 1)[1:].max(initial=0) for rows in fold)
            if next(sizes) < 2 or next(sizes) < _held_together(scoring):
                raise ValueError(
                    "There are too few rows to cross-validate: a fold has no two rows of one class "
                    "to learn from, or none to score. Give more rows, or make one cautious fit "
                    f"with {advised('pairs')}."
                )
        return folds

    def most_folds(self, groups: ArrayLike | None, scoring: str = "") -> int:
        sizes = np.bincount(self.for_miner())
        if groups is None:
            within = sizes.max() // _held_together(scoring)
            return int(max(within, np.sum(sizes > 1) // 2 * self._has_tiny_classes(2, scoring)))
        # Groups that are whole classes are held out two or more at a time.
        n_groups = len(np.unique(groups))
        return n_groups // 2 if n_groups == len(sizes) else n_groups

    def among(self, rows: Indices) -> "Classes":
        labels = self.labels[rows]
        present = np.unique(labels[labels >= 0])
        numbers = np.where(labels >= 0, np.searchsorted(present, labels), UNLABELLED)
        return Classes(numbers, self.names[present], self.weights_of(rows))

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        """Return the k-NN accuracy on the fold's test rows, for each k.

        If whole classes were held out, no training row can name them, and each test row is
        classified by the other test rows instead.
        """
        y = self.labels
        voters = self.labelled if fold.searches_all else fold.train[y[fold.train] >= 0]
        if not np.isin(y[fold.test], y[voters]).any():
            voters = fold.test
        return self._voted(y, X, voters, fold, ks, np.equal)

    def scores(self, X: Matrix, fold: Fold, ks: Sequence[int], scoring: str) -> list[Rating]:
        if scoring != "map_at_r":
            return super().scores(X, fold, ks, scoring)
        test = fold.distinct_test
        rows = test[self.labels[test].argsort(kind="stable")]
        step = ceil(len(rows) / _RETRIEVAL_ROWS)
        rows = test if step == 1 else rows[np.arange(len(rows)) // _RUN % step == 0]
        retrieval = Retrieval.of(*2 * (contiguous_rows(X[rows]), self.labels[rows]))
        weights = self.weights_of(rows[retrieval.own])
        return [Rating.of(retrieval.precisions_at_r(), None, weights)] * len(ks)

    def trivial_score(self) -> float:
        return float(np.bincount(self.for_miner()).max() / self.size)

    def predict(self, queries: Matrix, X: Matrix, k: int) -> Labels:
        return self.names[self._vote(queries, X, k).result()]

    def chances(self, queries: Matrix, X: Matrix, k: int) -> Matrix:
        return self._vote(queries, X, k).shares(len(self.names))

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Any]:
        if set(takes) == {"matches"}:
            raise ValueError("This method learns from queries and documents, not from classes.")
        if {"target", "classes"} <= set(takes):
            return self._labelled(X)[0], self.among(self.labelled)
        if "target" in takes:
            raise ValueError(
                "This method learns from a numeric target, and here `y` is taken as class labels. "
                'Use `scoring="r2"`.'
            )
        return (X, self.labels) if "partial" in takes else self._labelled(X)

    def _vote(self, queries: Matrix, X: Matrix, k: int) -> NearestVote:
        X, y = self._labelled(X)
        return NearestVote.of(y, queries, X, k)

    def _has_tiny_classes(self, n_folds: int, scoring: str) -> bool:
        """Say whether a typical row's class is too small to split, and there are enough classes."""
        y = self.for_miner()
        sizes = np.bincount(y)
        # Any scoring needs two of a class left to learn from.
        least = 3 if _held_together(scoring) == 1 else 2 * n_folds
        return bool(np.median(sizes[y]) < least and np.sum(sizes > 1) >= 4)

    def _whole_classes(
        self, n_folds: int, random: np.random.RandomState, copies: Indices | None
    ) -> list[Fold]:
        """Assign whole classes to the folds in turn, beginning with those of two or more rows."""
        paired = np.bincount(self.for_miner()) > 1
        n_folds = min(n_folds, int(paired.sum()) // 2)
        turns = np.argsort(np.lexsort([random.permutation(len(paired)), ~paired])) % n_folds
        owners = np.where(self.labels >= 0, turns[self.labels], -1)
        return [
            Fold.apart(np.flatnonzero(owners != n), np.flatnonzero(owners == n), copies)
            for n in range(n_folds)
        ]

    def _labelled(self, X: Matrix) -> tuple[Matrix, Indices]:
        return (X if self.kind == "classes" else _safe_indexing(X, self.labelled)), self.for_miner()


def _held_together(scoring: str) -> int:
    """Return how many rows of a class a fold must hold out for them to be scored."""
    return 1 if scoring in ("", Classes.scorings[0]) else 2


def draw_pairs(y: Indices, n_pairs: int | None, random: np.random.RandomState) -> Doublets:
    """Draw pairs with replacement, half within classes and half across them.

    All pairs of a kind are equally likely, but for those within a class that is far larger than
    the typical one. Their number grows with the square of its size, and would crowd out the rest.
    """
    total = n_pairs or max(_PAIRS_PER_ROW * len(y), _PAIRS_AT_LEAST)
    require_memory(100 * total, f"Drawing {total:,} pairs", "Lower n_pairs.")
    # Work on places in the rows sorted by class, where a class is a range to stay in or skip.
    order, starts, ends = sort_by_class(y)
    sizes = ends - starts

    def draw(count: int, choices: Indices, most: float = np.inf) -> tuple[Indices, Indices]:
        if not choices.any():
            raise ValueError("The rows give no similar pair, or no dissimilar one. Give more rows.")
        odds = np.minimum(choices, most * (most + 1) / (choices + 1))
        anchors = random.choice(len(y), count, p=odds / odds.sum())
        return anchors, random.randint(choices[anchors])

    mates = np.bincount(y) - 1
    typical = np.quantile(mates[mates > 0], 0.5, method="lower") if mates.max() > 0 else 0
    anchors, picks = draw(total // 2, sizes - 1, _LARGE_CLASS * typical)
    near = starts[anchors] + picks
    similar = np.column_stack([anchors, near + (near >= anchors)])
    anchors, picks = draw(total - total // 2, len(y) - sizes)
    dissimilar = np.column_stack([anchors, picks + sizes[anchors] * (picks >= starts[anchors])])
    return Doublets(order[np.concatenate([similar, dissimilar])], np.arange(total) < total // 2)


def warn_of_small_classes(known: Classes, n_similar: int, n_dissimilar: int) -> None:
    """Name the classes that cannot give each row this many neighbours."""
    sizes = np.bincount(known.for_miner())
    small = known.names[(sizes <= n_similar) | (sizes.sum() - sizes < n_dissimilar)].tolist()
    if small:
        more = f" and {len(small) - _CLASSES_NAMED} more" if len(small) > _CLASSES_NAMED else ""
        advice = ""
        if np.median(sizes) <= _TINY_CLASS:
            advice = f" With such classes, {advised('pairs')} and `{known.tuner}` are the safest."
        warn(
            f"Classes {small[:_CLASSES_NAMED]}{more} have too few rows for {n_similar} neighbours "
            f"inside the class and {n_dissimilar} outside it; those there are will be used."
            f"{advice}",
            SmallClassWarning,
        )
