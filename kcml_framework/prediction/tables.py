"""Predicting the labels of a table from labelled rows, by the vote that a model records."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import USUAL_K, ModelTables
from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.known import KnownRows, recorded_class_weight, warn_if_unweighted
from kcml_framework.prediction.outcome import Outcome
from kcml_framework.prediction.predictor import Predictor
from kcml_framework.prediction.votes import VOTES
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.copies import copies_of
from kcml_framework.supervision.target import Target
from kcml_framework.supervision.vote import NearestVote
from kcml_framework.support.arrays import first_copies
from kcml_framework.support.checks import check_choice
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import announce, counted
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, Labels, Mask, Matrix, PathLike, Vector
from kcml_framework.tables.cells import category_key
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.kinds import are_measurements
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import TableResult

# The search and the vote hold this many numbers for each neighbour.
_LISTS_HELD = 6
_HELD_ONE_IN = 3


class TableVote(ABC):
    """Predicts the labels of ``data`` from the labelled rows of ``reference``, or of itself."""

    #: What a score measures, in words.
    measure: str

    def __init__(self, tables: ModelTables, data: TableLike, reference: TableLike | None) -> None:
        self.tables = tables
        self.data, self.reference = tables.read_both(data, reference, labelled=True)
        self._present, self._alone = self.reference.labelled, self.data is self.reference
        self._X, y = self.reference.X[self._present], np.asarray(self.reference.y)[self._present]
        self.voters = Target(np.asarray(y, np.float64)) if tables.numeric else _classes(y)
        self._y = self.voters.as_given() if tables.numeric else self.voters.for_miner()

    @abstractmethod
    def outcome(self) -> tuple[Outcome, Vector | None]:
        """Predict every row of the data. Return that, and each row's novelty if it is known."""

    @abstractmethod
    def held_out(self, rows: Indices) -> tuple[Indices, Callable[[Matrix], Outcome]]:
        """Return these rows of the data, or some; and what predicts features in their place."""

    def truth(self, rows: Indices | Mask) -> Labels:
        """Return the targets of these labelled rows, or their places among the classes, or -1."""
        truth, names = np.asarray(self.data.y)[rows], self.voters.names
        if names is None:
            return np.asarray(truth)
        exact = any(each.exact for each in self.tables.encoding.columns if each.role == "label")
        known = {category_key(name, exact): place for place, name in enumerate(names.astype(str))}
        given, places = np.unique(truth.astype(str), return_inverse=True)
        return np.asarray(
            np.array([known.get(category_key(name, exact), -1) for name in given])[places]
        )

    def guess(self, count: int) -> Outcome:
        """Return the outcome of ignoring the features."""
        return Outcome.of_guess(self.voters.names, self._y, None, count)

    def caveats(self) -> list[str]:
        """Return what to say beside a score."""
        return self.tables.caveats(self.data)


class _CountedVote(TableVote):
    """The shares of k neighbours' votes, or the mean of their targets weighted by 1 / distance."""

    def __init__(
        self, tables: ModelTables, data: TableLike, reference: TableLike | None, k: int | None
    ) -> None:
        super().__init__(tables, data, reference)
        made, present, alone = tables.metric.provenance, self._present, self._alone
        k = k or made.get("k") or (made.get("tuning") or {}).get("chosen", {}).get("k") or USUAL_K
        self._k = min(k, len(self._X) - alone)
        self._rows, self._copies = tables.documents(self._X), copies_of(self._X) if alone else None
        self._own = np.where(present, present.cumsum() - 1, -1) if alone else None
        self.measure = f"{self._k}-NN {self.voters.score_name}"
        if alone:
            copies = "" if self._copies is None else " and its copies"
            self.measure += f", each row{copies} left out of its own vote"

    def outcome(self) -> tuple[Outcome, None]:
        return self._predicted(slice(None), self.data.X), None

    def held_out(self, rows: Indices) -> tuple[Indices, Callable[[Matrix], Outcome]]:
        return rows, partial(self._predicted, rows)

    def _predicted(self, rows: Indices | slice, X: Matrix) -> Outcome:
        own, names = None if self._own is None else self._own[rows], self.voters.names
        if names is not None:
            size = 8 * len(X) * (2 * len(names) + _LISTS_HELD * self._k)
            require_memory(size, "A probability for each class", "Give fewer rows at a time.")
        vote = NearestVote.of(
            self._y, self.tables.queries(X), self._rows, self._k, own, self._copies
        )
        if names is None:
            return Outcome(vote.result(), None)
        chances = vote.shares(len(names))
        return Outcome(chances.argmax(axis=1), names, chances, calibrated=False)


class _CalibratedVote(TableVote):
    """The vote of a :class:`Predictor`, with the weights that the model was fitted with."""

    def __init__(
        self, tables: ModelTables, data: TableLike, reference: TableLike | None, kind: str
    ) -> None:
        super().__init__(tables, data, reference)
        self._kind, weights = kind, self.reference.weights
        warn_if_unweighted(tables.metric.vote or {}, weights)
        self._weights = np.ones(len(self._X)) if weights is None else weights[self._present]
        self.measure = f"{self.voters.score_name} of the {kind} vote"
        self.measure += ", with no row in its own vote" if self._alone else ""

    def outcome(self) -> tuple[Outcome, Vector | None]:
        predictor, X = self._predictor(self._weights), self.data.X
        known, voting = predictor.known, np.zeros(len(X), bool)
        scores = np.empty((len(X), len(known.mean)))
        if self._alone:
            voting[self._present] = known.places >= 0
            scores[voting] = predictor.left_out()
        if not voting.all():
            scores[~voting] = predictor.scores(X[~voting])
        novelty = None if self._alone else predictor.novelty(X, scores)
        return Outcome.of(predictor.calibration, known, scores), novelty

    def held_out(self, rows: Indices) -> tuple[Indices, Callable[[Matrix], Outcome]]:
        voting = np.ones(len(self._X), bool)
        if self._alone:
            # The rows cannot be left out one by one, so a part of them is, with their copies.
            rows, copies = rows[: max(len(voting) // _HELD_ONE_IN, 2)], first_copies(self._X)
            voting = ~np.isin(copies, copies[self._present.cumsum()[rows] - 1])
        predictor = self._predictor(self._weights * voting)
        return rows, lambda X: Outcome.of(
            predictor.calibration, predictor.known, predictor.scores(X)
        )

    def _predictor(self, weights: Vector) -> Predictor:
        own, X, y = self.tables.metric.vote or {}, self._X, self.voters.as_given()
        if self.tables.numeric:
            known = KnownRows.of_target(X, y, weights, "auto", own)
        else:
            known = KnownRows.of_classes(X, y, weights, recorded_class_weight(own, y))
        if own.get("kind") != self._kind and self.tables.caveats(self.reference):
            announce(
                "The vote was calibrated on rows that the metric has seen, so it may be too sure. "
                "`kcml fit --auto` calibrates on rows that it has not."
            )
        return Predictor(self.tables.metric, X[known.rows], known, self._kind)


def table_vote(
    tables: ModelTables,
    data: TableLike,
    reference: TableLike | None,
    k: int | None,
    kind: str | None = None,
) -> TableVote:
    """Return the vote that is asked for, or else the one that the model records."""
    check_choice("vote", kind, (None, *VOTES))
    if k and kind == "kernel":
        raise ValueError('`k` counts neighbours, so it cannot go with `vote="kernel"`.')
    recorded = Calibration.from_dict(tables.metric.vote).kind if tables.metric.vote else None
    kind = kind or recorded
    if not k and kind and kind in ("kernel", recorded):
        return _CalibratedVote(tables, data, reference, kind)
    return _CountedVote(tables, data, reference, k)


def _classes(y: Labels) -> Classes:
    names, numbers = np.unique(y, return_inverse=True)
    whole = all(each.lstrip("+-").isdecimal() for each in names.astype(str))
    if not whole and are_measurements(y.astype(str)):
        raise ValueError(
            f"The reference's labels look like measurements: its {len(y):,} rows have "
            f"{len(names):,} of them. To predict numbers, name their column with `target`."
        )
    return Classes(numbers, names)


def predict_table(
    model: Metric | PathLike,
    data: TableLike,
    reference: TableLike | None = None,
    *,
    label: str | None = None,
    target: str | None = None,
    k: int | None = None,
    vote: str | None = None,
    options: ReadOptions | None = None,
) -> TableResult:
    """Predict each row's class or number from labelled rows, as ``kcml predict`` does.

    Parameters
    ----------
    model : Metric, str or path
        A metric, or its file.
    data : str, path or DataFrame
        The rows to predict.
    reference : str, path or DataFrame, default=None
        The labelled rows that vote, such as the training table. With None, each row of ``data`` is
        predicted by its other rows.
    label : str, default=None
        The column of classes, if it is not the one that the metric was fitted on.
    target : str, default=None
        Like ``label``, for a column of numbers to predict.
    k : int, default=None
        How many neighbours vote. None takes the vote that the model records, or else the k that its
        fit chose, or else 5.
    vote : {"kernel", "neighbors"}, default=None
        The vote to use in place of the model's own.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    TableResult
        For each row, its name, ``predicted`` and each class's probability. A calibrated vote also
        gives a number's 90 % interval as ``low`` and ``high``, and the row's ``novelty``. If
        ``data`` has labels, ``score`` is the accuracy or R².
    """
    voting = table_vote(
        tables := ModelTables(model, options, label, target), data, reference, k, vote
    )
    with threads():
        outcome, novelty = voting.outcome()
    asked, names, lines, score = voting.data, outcome.names, [], None
    predicted = outcome.predicted if names is None else names[outcome.predicted]
    columns = [asked.row_names(), *asked.label_column(), ("predicted", predicted)]
    if (scored := asked.labelled).any():
        truth = voting.truth(scored)
        tested = outcome.against(truth, slice(None) if scored.all() else scored)
        score, rows = tested.score, counted(len(truth), "row")
        lines = [f"On {rows}: {score:.2%} ({voting.measure}).", *voting.caveats()]
        lines += tested.lines(voting.guess(len(truth)).against(truth))
    if names is not None and (chances := outcome.chances) is not None:
        headings = map("probability_{}".format, names)
        columns += zip(headings, chances.round(6, out=chances).T, strict=True)
    if outcome.intervals is not None:
        columns += zip(("low", "high"), outcome.intervals.T, strict=True)
    if novelty is not None:
        columns.append(("novelty", novelty.round(3)))
        strange = f"{np.sum(novelty > 1):,} of {counted(len(novelty), 'row')}"
        lines.append(f"Unlike any known row, with a novelty above 1: {strange}; 1% is usual.")
    return TableResult(columns, lines, tables.notes, score, tables.inputs)
