"""Predicting the labels of a table from labelled rows, by the vote that a model records."""

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import USUAL_K, ModelTables
from kcml_framework.prediction.estimators import MetricClassifier, MetricRegressor
from kcml_framework.prediction.outcome import COVERAGE, Outcome
from kcml_framework.prediction.predictor import Predictor
from kcml_framework.prediction.votes import VOTES
from kcml_framework.supervision.copies import copies_of
from kcml_framework.supervision.folds import group_folds
from kcml_framework.supervision.vote import NearestVote
from kcml_framework.support.arrays import first_copies, places_among
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import counted
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, Labels, Matrix, PathLike, Vector
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.values import as_text, category_key, each
from kcml_framework.tables.writing import TableResult

# The search and the vote hold this many numbers for each neighbour.
_LISTS_HELD = 8


class TableVote:
    """Predicts the labels of ``data`` from the labelled rows of ``reference``, or of itself.

    The vote is the one asked for, or else the calibrated one that the model records. Otherwise k
    neighbours' votes are counted, or their targets are weighted by 1 / distance.
    """

    def __init__(
        self,
        tables: ModelTables,
        data: TableLike,
        reference: TableLike | None,
        k: int | None,
        kind: str | None = None,
    ) -> None:
        check_count("k", k, optional=True)
        check_choice("vote", kind, (None, *VOTES))
        if k and kind == "kernel":
            raise ValueError('`k` counts neighbours, so it cannot go with `vote="kernel"`.')
        self.tables = tables
        made = tables.metric.provenance
        self.data, searched = tables.read_both(data, reference, labelled=True)
        self.alone = self.data is searched
        self.voting = np.flatnonzero(searched.labelled)
        self.voters = searched.among(self.voting)
        self.names = None
        self.y = np.asarray(self.voters.y)
        if tables.numeric:
            self.y = self.y.astype(np.float64)
        else:
            self.names, self.y = np.unique(self.y, return_inverse=True)
        recorded = (tables.metric.vote or {}).get("kind")
        self.kind = (
            None if k or (kind or recorded) not in ("kernel", recorded) else kind or recorded
        )
        k = k or made.get("k") or (made.get("tuning") or {}).get("chosen", {}).get("k") or USUAL_K
        self.k = min(k, len(self.y) - self.alone)
        score = "R²" if self.names is None else "accuracy"
        #: What a score measures, in words.
        self.measure = f"{score} of the {self.kind} vote" if self.kind else f"{self.k}-NN {score}"

    def outcome(self) -> tuple[Outcome, Vector | None]:
        """Predict every row of the data. Return that, and each row's novelty if it is known."""
        data = self.data
        novelty = None
        if not self.kind:
            return self.counted(data.X, self.voting if self.alone else None), None
        predictor = self.predictor(slice(None))
        predictor.calibration.check_coverage(COVERAGE)
        outcome = predictor.outcome(data, COVERAGE)
        if self.alone:
            outcome.results[self.voting[predictor.known.places >= 0]] = predictor.left_out(COVERAGE)
        else:
            novelty = predictor.novelty(data)
        return outcome, novelty

    def predictor(self, rows: Indices | slice) -> Predictor:
        """Return the calibrated vote of these voters."""
        kind = MetricRegressor if self.names is None else MetricClassifier
        weights = np.zeros(len(self.y))
        weights[rows] = 1.0 if self.voters.weights is None else self.voters.weights[rows]
        given = None if weights.all() and self.voters.weights is None else weights
        estimator = kind(self.tables.metric, vote=self.kind)
        return estimator.fit(self.voters, self.voters.y, given)._predictor  # type: ignore[arg-type]

    def counted(self, X: Matrix, own: Indices | None) -> Outcome:
        """Count the neighbours of X. Its rows ``own`` are the voters, who are left out in turn."""
        names = self.names
        groups = self.voters.groups
        size = 8 * len(X) * (2 * len(() if names is None else names) + _LISTS_HELD * self.k)
        require_memory(size, "A probability for each class", "Give fewer rows at a time.")
        queries = self.tables.queries(X)
        rows = self.tables.documents(self.voters.X)

        def results(y: Labels, *search: object) -> Matrix:
            vote = NearestVote.of(y, *search)  # type: ignore[arg-type]
            return vote.result()[:, None] if names is None else vote.shares(len(names))

        apart = () if own is None else (places_among(own, len(X)), copies_of(self.voters.X))
        found = results(self.y, queries, rows, self.k, *apart)
        if own is not None and groups is not None:
            for train, part in group_folds(groups, np.arange(len(own))):
                found[own[part]] = results(self.y[train], queries[own[part]], rows[train], self.k)
        return Outcome(found, names, calibrated=False)

    def truth(self) -> Labels:
        """Return the labelled rows' targets, or their places among the classes, or -1."""
        truth = np.asarray(self.data.y)[self.data.labelled]
        if self.names is None:
            return truth
        # A label is matched as it is spelled, if it can be.
        names = list(enumerate(as_text(self.names)))
        known = {category_key(name): n for n, name in names} | {name: n for n, name in names}
        return each(
            as_text(truth), lambda name: known.get(name, known.get(category_key(name), -1)), int
        )

    def caveats(self, outcome: Outcome | None = None) -> list[str]:
        """Return what to say beside a score, if it is not what new rows would get."""
        lines = self.tables.caveats(self.data)
        if self.alone:
            left = "itself and its copies" if self.voters.groups is None else "its group"
            line = (
                f"Each row was predicted from the others, without {left}. Related rows "
                "flatter such a score; to score new rows, give the training table as `reference`."
            )
            return [*lines, line]
        both = np.vstack([self.voters.X, self.data.X[self.data.labelled]])
        voted = first_copies(both)[len(self.y) :] < len(self.y)
        if voted.any():
            line = f"{voted.sum():,} of them are in the reference, which may flatter that score."
            if outcome and not voted.all():
                others = outcome.against(outcome.truth[~voted], ~voted)
                line += f" The others score {others.score_text}."
            lines.append(line)
        return lines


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
    tables = ModelTables(model, options, label, target)
    voting = TableVote(tables, data, reference, k, vote)
    with threads():
        outcome, novelty = voting.outcome()
    asked = voting.data
    lines = []
    score = None
    columns = [asked.row_names(), *asked.label_column(), ("predicted", outcome.labels)]
    scored = asked.labelled
    if scored.any():
        tested = outcome.against(voting.truth(), slice(None) if scored.all() else scored)
        score = tested.score
        rows = counted(len(tested.truth), "row")
        lines = [f"On {rows}: {tested.score_text} ({voting.measure}).", *voting.caveats(tested)]
        lines += tested.lines(tested.ignoring_features(voting.y))
    if outcome.names is None:
        columns += zip(("low", "high"), outcome.results.T[1:], strict=False)
    else:
        headings = map("probability_{}".format, outcome.names)
        columns += zip(headings, outcome.results.round(6, out=outcome.results).T, strict=True)
    if novelty is not None:
        columns.append(("novelty", novelty.round(3)))
        strange = f"{np.sum(novelty > 1):,} of {counted(len(novelty), 'row')}"
        lines.append(f"Unlike any known row, with a novelty above 1: {strange}; 1% is usual.")
    return TableResult(columns, lines, tables.notes, score, tables.inputs)
