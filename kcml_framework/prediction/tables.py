"""Predicting the labels of a table from their nearest labelled rows, and what those depend on."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import USUAL_K, ModelTables, no_labels
from kcml_framework.supervision.base import shuffled
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.copies import copies_of
from kcml_framework.supervision.target import Target
from kcml_framework.support.checks import check_count
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import counted, value_error
from kcml_framework.support.progress import advance, progress
from kcml_framework.support.types import Indices, Labels, Mask, Matrix, PathLike, Vector
from kcml_framework.tables.cells import category_key
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.kinds import are_measurements
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import TableResult

# The search and the vote hold this many numbers for each neighbour.
_LISTS_HELD = 6
# Each shuffle costs a search. So that they take about a minute in all, they are made for between
# this few and this many rows, and about this many products.
_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_PRODUCTS = 1e12


class Vote:
    """Predicts the labels of ``data`` from the labelled rows of ``reference``, or of itself."""

    def __init__(
        self, tables: ModelTables, data: TableLike, reference: TableLike | None, k: int | None
    ) -> None:
        self.tables, made = tables, tables.metric.provenance
        self.data, self.reference = tables.read_both(data, reference, labelled=True)
        present, alone = self.reference.labelled, self.data is self.reference
        X, y = self.reference.X[present], np.asarray(self.reference.y)[present]
        k = k or made.get("k") or (made.get("tuning") or {}).get("chosen", {}).get("k") or USUAL_K
        self.k = min(k, len(y) - alone)
        self.voters = Target(np.asarray(y, np.float64)) if tables.numeric else _classes(y)
        self._rows, self._copies = tables.documents(X), copies_of(X) if alone else None
        self._own = np.where(present, present.cumsum() - 1, -1) if alone else None
        #: What :meth:`score` measures, in words.
        self.measure = f"{self.k}-NN {self.voters.score_name}"
        if alone:
            copies = "" if self._copies is None else " and its copies"
            self.measure += f", each row{copies} left out of its own vote"

    def arguments(
        self, X: Matrix, rows: Indices | slice = slice(None)
    ) -> tuple[Matrix, Matrix, int, Indices | None, Indices | None]:
        """Return what ``voters`` predict by, for features that stand for these rows of the data."""
        own = None if self._own is None else self._own[rows]
        return self.tables.metric.transform(X), self._rows, self.k, own, self._copies

    def score(self, predicted: Labels, rows: Indices | Mask) -> float:
        """Return the accuracy, or R², of predictions for these labelled rows of the data."""
        truth = np.asarray(self.data.y)[rows]
        if self.tables.numeric:
            return 1 - float(np.mean((predicted - truth) ** 2) / (truth.var() or np.nan))
        exact = any(each.exact for each in self.tables.encoding.columns if each.role == "label")
        both = np.append(predicted.astype(str), truth.astype(str))
        names, places = np.unique(both, return_inverse=True)
        keys = np.array([category_key(name, exact) for name in names])[places].reshape(2, -1)
        return float(np.mean(keys[0] == keys[1]))


def _classes(y: Labels) -> Classes:
    names, numbers = np.unique(y, return_inverse=True)
    whole = all(each.lstrip("+-").isdecimal() for each in names.astype(str))
    if not whole and are_measurements(y.astype(str)):
        raise value_error(
            "The reference's labels look like measurements: its {:,} rows have {:,} of them. To "
            "predict numbers, name their column with {target}.",
            *(len(y), len(names)),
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
    options: ReadOptions | None = None,
) -> TableResult:
    """Predict each row's class or number from its nearest labelled rows, as ``kcml predict`` does.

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
        How many neighbours vote. None takes the k that the fit chose, or else 5.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    TableResult
        For each row, its name, ``predicted`` and each class's share of the vote. If ``data`` has
        labels, ``score`` is the accuracy or R².
    """
    vote = Vote(tables := ModelTables(model, options, label, target), data, reference, k)
    asked, names, shares = vote.data, vote.voters.names, []
    if names is None:
        predicted = vote.voters.predict(*vote.arguments(asked.X))
    else:
        size = 8 * len(asked.X) * (2 * len(names) + _LISTS_HELD * vote.k)
        require_memory(size, "A probability for each class", "Give fewer rows at a time.")
        chances = cast(Classes, vote.voters).chances(*vote.arguments(asked.X))
        predicted, headings = names[chances.argmax(axis=1)], map("probability_{}".format, names)
        shares = list(zip(headings, chances.round(6, out=chances).T, strict=True))
    columns = [asked.row_names(), *asked.label_column(), ("predicted", predicted), *shares]
    if not (scored := asked.labelled).any():
        return TableResult(columns, [], tables.notes)
    score = vote.score(predicted[scored], scored)
    line = f"On {counted(int(scored.sum()), 'row')}: {score:.2%} ({vote.measure})."
    return TableResult(columns, [line, *tables.caveats(asked)], tables.notes, score)


def explain_table(
    model: Metric | PathLike,
    data: TableLike,
    reference: TableLike | None = None,
    *,
    label: str | None = None,
    target: str | None = None,
    k: int | None = None,
    repeats: int = 5,
    options: ReadOptions | None = None,
) -> TableResult:
    """Measure the score that is lost when each column is shuffled, as ``kcml explain`` does.

    Parameters
    ----------
    model : Metric, str or path
        A metric, or its file.
    data : str, path or DataFrame
        The labelled rows to score, which are best new to the metric.
    reference : str, path or DataFrame, default=None
        The labelled rows that vote, such as the training table. With None, each row of ``data`` is
        predicted by its other rows.
    label : str, default=None
        The column of classes, if it is not the one that the metric was fitted on.
    target : str, default=None
        Like ``label``, for a column of numbers to predict.
    k : int, default=None
        How many neighbours vote. None takes the k that the fit chose, or else 5.
    repeats : int, default=5
        How often each column is shuffled.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    TableResult
        For each ``column``, the mean ``loss`` of accuracy or R², largest first, and its standard
        deviation as ``spread``.
    """
    check_count("repeats", repeats, least=2)
    vote = Vote(tables := ModelTables(model, options, label, target), data, reference, k)
    rows, features = np.flatnonzero(vote.data.labelled), tables.encoding.features
    if len(rows) < 2:
        raise no_labels(data, "score by")
    cost = len(features) * repeats * vote.reference.X.size
    rows = rows[shuffled(len(rows))[: int(np.clip(_PRODUCTS / cost, _FEWEST_ROWS, _MOST_ROWS))]]

    def score(X: Matrix) -> float:
        return vote.score(vote.voters.predict(*vote.arguments(X, rows)), rows)

    widths, X = [len(column.feature_names) for column in features], vote.data.X[rows]
    (losses, spreads), whole = _shuffling_losses(X, widths, score, repeats), score(X)
    names = np.array([each.name for each in features], object)
    order = np.argsort(-losses, kind="stable")
    columns = [("column", names[order]), ("loss", losses[order]), ("spread", spreads[order])]
    line = f"Unshuffled, on {counted(len(rows), 'row')}: {whole:.2%} ({vote.measure})."
    return TableResult(columns, [line, *tables.caveats(vote.data)], tables.notes, whole)


class _Fitted(BaseEstimator):
    """Stands in for the estimator, since the score knows all that is needed."""

    def fit(self) -> None:
        """Do nothing."""


def _shuffling_losses(
    X: Matrix, widths: Sequence[int], score: Callable[[Matrix], float], n_repeats: int
) -> tuple[Vector, Vector]:
    """Return the mean and the deviation of the score that is lost when each column is shuffled.

    A column is a run of ``widths`` features of X, which are shuffled together.
    """
    from sklearn.inspection import permutation_importance

    owners, features = np.repeat(np.arange(len(widths)), widths), np.arange(X.shape[1])
    done = iter(range(1, len(widths) * n_repeats + 2))

    def scorer(estimator: Any, rows: Any, y: ArrayLike) -> float:
        advance(next(done) / (len(widths) * n_repeats + 1))
        return score(X[rows[:, owners], features])

    # What scikit-learn shuffles is the row that each column is taken from.
    rows = np.tile(np.arange(len(X))[:, None], len(widths))
    with progress("Shuffling columns"):
        found = permutation_importance(
            _Fitted(), rows, rows[:, 0], scoring=scorer, n_repeats=n_repeats, random_state=0
        )
    return found.importances_mean, found.importances.std(axis=1, ddof=1)
