"""The interface of supervision."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.model.constraints import Constraints
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.scoring import SCORINGS, crossing_rate
from kcml_framework.supervision.vote import NearestVote
from kcml_framework.support.array_api import is_portable
from kcml_framework.support.arrays import numbered, places_among
from kcml_framework.support.types import CV, Indices, Labels, Mask, Matrix, Seed, Vector

#: Leave-one-out accuracy on this many rows has a standard error of at most 1.1 points.
RATED_ROWS = 2000
# An unusual seed. With a common one, the sample could be exactly the rows that a user held out or
# relabelled with the same seed.
_SEED = 0x6B636D6C
# A gain of this many standard errors is more than noise.
_EVIDENCE = 2.0


class Rating(NamedTuple):
    """How well a distance serves the supervision: 1 is perfect."""

    value: float
    #: The score of each case, whose mean is the value; or else the total weight of the cases.
    cases: Vector | float

    @classmethod
    def pooled(cls, parts: Sequence["Rating"]) -> "Rating":
        """Return one rating of the cases of all these parts."""
        sizes = [len(cases) if isinstance(cases, np.ndarray) else cases for _, cases in parts]
        value = float(np.average([part.value for part in parts], weights=sizes))
        listed = [cases for _, cases in parts if isinstance(cases, np.ndarray)]
        return cls(value, np.concatenate(listed) if listed else float(sum(sizes)))

    @classmethod
    def of(
        cls, merits: Vector | Mask, copies: Indices | None = None, weights: Vector | None = None
    ) -> "Rating":
        """Return the rating of cases that have these scores.

        Those with the same number in ``copies`` are one case, so that its error is not understated.
        """
        cases = np.asarray(merits, np.float64)
        value = float(np.average(cases, weights=weights))
        if weights is not None:
            cases = value + (cases - value) * weights / weights.mean()
        if copies is not None:
            excess = np.bincount(numbered(copies), cases - value)
            cases = value + excess * len(excess) / len(cases)
        return cls(value, cases)

    def over(self, other: "Rating", least_error: bool = False) -> tuple[float, float]:
        """Return the gain over another rating of the same cases, and its standard error.

        Without each case's score, only bounds on the error are known. The upper one is returned,
        which is safe for claiming a gain. ``least_error`` gives the lower one, for choosing between
        the two.
        """
        # The same scores, summed in another order, must show no gain.
        gain = round(self.value - other.value, 12)
        if isinstance(self.cases, np.ndarray):
            return gain, float((self.cases - other.cases).std() / np.sqrt(len(self.cases)))
        # The share on which the two differ lies between the gain and the sum of their errors.
        share = abs(gain) if least_error else max(1 - min(self.value, other.value), 0.0)
        return gain, float(np.sqrt(share / self.cases))

    def points_over(self, other: "Rating") -> str:
        """Return the gain over another rating and its standard error, in points, as text."""
        gain, error = self.over(other)
        return f"{100 * gain:+.1f} ± {100 * error:.1f}"

    def displaces(self, usual: "Rating") -> bool:
        """Say whether to choose this over the usual candidate: if it gains a standard error."""
        gain, error = self.over(usual, least_error=True)
        return gain > error

    def beats(self, other: "Rating") -> bool:
        """Say whether this is better than the other by more than the noise."""
        gain, error = self.over(other)
        return gain > _EVIDENCE * error


class Aim(NamedTuple):
    """What the tuner is after, for a learner to choose its candidates by."""

    #: ``"classes"``, ``"partial"``, ``"target"``, ``"constraints"`` or ``"matches"``.
    kind: str
    scoring: str
    n_rows: int
    n_columns: int
    #: Whether the rows look like embeddings, and the metric may scale them to unit length.
    embeddings: bool = False

    @property
    def votes(self) -> bool:
        """Whether the nearest rows are to name a class."""
        return self.scoring == "accuracy" and self.kind != "constraints"

    @property
    def verifies(self) -> bool:
        """Whether one threshold is to part similar pairs from the others."""
        return self.scoring in ("roc_auc", "eer")


class Supervision(ABC):
    """What is known about the rows of an X. Its methods take those rows, mapped in any way.

    A plugin brings a new kind as a subclass. An instance is then given as ``y`` to a learner whose
    miner ``takes`` that ``kind``, to the tuner or to ``compare``.
    """

    #: What :meth:`rate` measures, in words.
    measure: ClassVar[str]
    #: The scorings that held-out rows can be given. The first is that of :meth:`held_out`.
    scorings: ClassVar[tuple[str, ...]]
    #: Whether the nearest rows predict something about a row, so that their number k counts.
    predicts: ClassVar[bool] = True
    #: The name of that prediction's score, and of the guess that :meth:`trivial_score` scores.
    score_name: ClassVar[str] = "score"
    trivial_guess: ClassVar[str] = ""
    #: Other kinds that :meth:`arguments` can make of this, for a learner that takes only those.
    converts_to: ClassVar[tuple[str, ...]] = ()
    #: Whether the tuner may scale the features, and whether it tries unit rows by default.
    scalable: ClassVar[bool] = True
    tries_cosine: ClassVar[bool] = False
    #: The names of the classes, if there are any.
    names: Labels | None = None
    #: What each row counts for in a held-out score, if they do not all count alike.
    weights: Vector | None = None
    n_rows: int
    #: The call that tunes on this kind.
    tuner: ClassVar[str] = "MetricLearnerCV()"

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name by which a learner says that it takes this."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of labelled rows, or of constraints."""

    @abstractmethod
    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        """Rate Euclidean distance among these rows, on a fixed sample of bounded size."""

    @abstractmethod
    def residuals(self, X: Matrix) -> Matrix:
        """Return residuals whose mean scatter is the within-class scatter, or its analogue."""

    @abstractmethod
    def pairs(self, random: np.random.RandomState) -> Constraints:
        """Return representative constraints, to set a unit of distance or a threshold."""

    @abstractmethod
    def folds(
        self, cv: CV, X: ArrayLike, groups: ArrayLike | None, random: Seed, scoring: str = ""
    ) -> list[Fold]:
        """Split the rows by a scikit-learn ``cv``; a number means shuffled folds.

        Equal rows of X must stay on one side of such a fold.
        """

    def part(self, count: int, random: np.random.RandomState) -> Indices:
        """Return rows that hold about one in ``count`` of the cases, and can be learned from."""
        rows = np.arange(self.n_rows)
        return self.folds(count, rows, None, random, self.scorings[-1])[0].test

    def most_folds(self, groups: ArrayLike | None, scoring: str = "") -> int:
        """Return the largest number of folds that can each be scored."""
        return self.size if groups is None else len(np.unique(groups))

    @abstractmethod
    def among(self, rows: Indices) -> Self:
        """Return what is known about these rows alone, numbered from 0."""

    @abstractmethod
    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        """Score Euclidean distance on the fold's test rows, for each number of neighbours."""

    def scores(self, X: Matrix, fold: Fold, ks: Sequence[int], scoring: str) -> list[Rating]:
        """Like :meth:`held_out`, by any of ``scorings``. ``"eer"`` is given as 1 less the rate."""
        if scoring == self.scorings[0]:
            return self.held_out(X, fold, ks)
        pairs, similar, weights = self.tested(fold).labelled_pairs()
        closeness = -squared_distances(X, pairs)
        value = 0.5
        if 0 < similar.sum() < len(similar) and scoring == "eer":
            value = 1 - crossing_rate(similar, closeness, weights)
        elif 0 < similar.sum() < len(similar):
            value = float(roc_auc_score(similar, closeness, sample_weight=weights))
        return [Rating(value, self.n_tested(fold))] * len(ks)

    def depends_on_k(self, scoring: str) -> bool:
        """Say whether the scoring is that of a prediction from k neighbours."""
        return scoring == self.scorings[0] and self.predicts

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Any]:
        """Return what to pass to a learner that takes these kinds."""
        return X, self

    def for_miner(self) -> Any:
        """Return what a miner takes as its ``y``. Its length is the number of rows to mine."""
        return self

    def as_given(self) -> Any:
        """Return this as a user would write it for ``y``: labels, numbers or constraints."""
        return self

    def __len__(self) -> int:
        return self.n_rows

    def class_numbers(self) -> Indices | None:
        """Return the class of each row that has one, or None if there are no classes."""
        return None

    def arranged(self, X: Matrix, neighbors: tuple[int, int]) -> tuple[Matrix, "Supervision"]:
        """Order the rows for a miner, and warn if it would lack the ``neighbors`` it wants."""
        return X, self

    def rows_given(self, takes: Collection[str]) -> Indices:
        """Return the numbers of the rows that :meth:`arguments` passes on."""
        return np.arange(self.n_rows)

    def row_groups(self) -> Labels | None:
        """Return a name for each row by which to colour it in a picture, if there is one."""
        return None

    def describe(self) -> str:
        """Say in a few words what this is."""
        return self.kind

    def error_name(self, scoring: str, k: int) -> str:
        """Name 1 less the score."""
        name = SCORINGS.get(scoring, f"1 - {scoring}")
        return f"{k}-NN {name}" if self.depends_on_k(scoring) else name

    def check_folds(self, n_folds: int) -> None:  # noqa: B027
        """Refuse a number of folds that the user named, if it is more than can be drawn."""

    def predict(self, queries: Matrix, X: Matrix, k: int) -> Labels:
        """Predict each query from its k nearest of these rows, if this kind ``predicts``."""
        raise NotImplementedError

    def chances(self, queries: Matrix, X: Matrix, k: int) -> Matrix:
        """Return the share of those k rows that each of ``names`` has."""
        raise NotImplementedError

    def rated_part(self, X: Matrix) -> tuple[Matrix, "Supervision"]:
        """Return the rows that :meth:`rate` looks at, and what is known about them."""
        return X, self

    def placed(self, X: Matrix, backend: Backend) -> Any:
        """Return the rows for :meth:`rate`: on the device, if that is marked portable."""
        return backend.rows(X) if is_portable(self, "rate") else X

    def trivial_score(self) -> float | None:
        """Return what a guess that ignores the rows gets in :meth:`held_out`, if that is known."""
        return None

    def refuse_measurements(self, X: Matrix) -> None:  # noqa: B027
        """Refuse supervision that, as these rows show, is not of the kind that it was taken for."""

    def clipped(self) -> "Supervision":
        """Return this with any wild values moved to the edge of the rest, and warn of them."""
        return self

    def mapped(self, metric: Any, X: Matrix) -> Matrix:
        """Return the rows as a metric, or any fitted transformer, maps them."""
        return metric.transform(X)

    def fit(self, learner: Any, X: Matrix) -> Any:
        """Fit a learner, or any scikit-learn transformer, to this."""
        return learner.fit(*self.arguments(X, kinds_taken(learner)))

    def final_fit(self, learner: Any, X: Matrix) -> Any:
        """Like :meth:`fit`, for the fit whose warnings the user reads, in the user's own terms."""
        return self.fit(learner, X)

    def prepare(self, learner: Any, X: Matrix) -> Any:
        """Return the task that the learner makes of this."""
        return learner._prepare(*self.arguments(X, kinds_taken(learner)))

    def tested(self, fold: Fold) -> Constraints:
        """Return constraints on the fold's test rows, in the numbers of all rows."""
        rows = fold.distinct_test
        pairs = self.among(rows).pairs(np.random.RandomState(0)).renumbered(rows)
        if self.weights is not None:
            pairs.weights = pairs.weights * self.weights[pairs.indices].prod(axis=1)
        return pairs

    def _voted(
        self, y: Labels, X: Matrix, voters: Indices, fold: Fold, ks: Sequence[int], merit: Any
    ) -> list[Rating]:
        """Rate ``merit(said, truth)`` of each k's vote on test rows. No row is its own voter."""
        test = fold.test
        own = places_among(voters, len(X))[test]
        passed_over = (own, fold.copies_among(voters)) if own.max() >= 0 else ()
        vote = NearestVote.of(y[voters], X[test], X[voters], max(ks), *passed_over)
        copies = fold.copies_among(test)
        weights = self.weights_of(test)
        return [Rating.of(merit(vote.result(k), y[test]), copies, weights) for k in ks]

    def weights_of(self, rows: Indices) -> Vector | None:
        """Return ``weights`` for these rows."""
        return None if self.weights is None else self.weights[rows]

    def tested_weight(self, fold: Fold) -> float:
        """Return what the fold's score counts for among those of the other folds."""
        if not self.predicts:
            return self.n_tested(fold)
        return len(fold.test) if self.weights is None else float(self.weights[fold.test].sum())

    def n_tested(self, fold: Fold) -> float:
        """Return how many independent cases :meth:`tested` is worth."""
        return len(fold.distinct_test)


def kinds_taken(learner: Any) -> set[str]:
    """Return the kinds that a learner, or any step of a pipeline, takes."""
    steps = [step for _, step in getattr(learner, "steps", [("", learner)])]
    return {kind for step in steps if hasattr(step, "takes") for kind in step.takes()}


def rated_rows(count: int) -> Indices:
    """Return the fixed sample, of this many rows, on which ratings are made."""
    return np.sort(shuffled(count)[:RATED_ROWS])


def shuffled(count: int) -> Indices:
    """Return the numbers below ``count`` in a fixed random order."""
    return np.random.default_rng(_SEED).permutation(count)
