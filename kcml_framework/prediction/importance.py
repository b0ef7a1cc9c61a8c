"""Measuring how much each column matters, by the score that is lost when it is shuffled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import ModelTables, no_labels
from kcml_framework.prediction.tables import table_vote
from kcml_framework.supervision.base import shuffled
from kcml_framework.support.checks import check_count
from kcml_framework.support.messages import counted
from kcml_framework.support.progress import advance, progress
from kcml_framework.support.types import Labels, Matrix, PathLike
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import TableResult

# Each shuffle costs a search. So that they take about a minute in all, they are made for between
# this few and this many rows, and about this many products.
_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_PRODUCTS = 1e12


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
        How many neighbours vote. None takes the vote that the model records, or else its k, or else
        5.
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
    vote = table_vote(tables := ModelTables(model, options, label, target), data, reference, k)
    if len(labelled := np.flatnonzero(vote.data.labelled)) < 2:
        raise no_labels(data, "score by")
    count = rows_to_shuffle(tables.encoding, repeats, vote.reference.X.size)
    rows, predict = vote.held_out(labelled[shuffled(len(labelled))[:count]])
    truth = vote.truth(rows)

    def score(X: Matrix) -> float:
        return predict(X).against(truth).score

    columns = shuffling_losses(X := vote.data.X[rows], tables.encoding, score, repeats)
    line = (
        f"Unshuffled, on {counted(len(rows), 'row')}: {(whole := score(X)):.2%} ({vote.measure})."
    )
    return TableResult(columns, [line, *vote.caveats()], tables.notes, whole, tables.inputs)


def rows_to_shuffle(encoding: Encoding, repeats: int, n_known_cells: int) -> int:
    """Return how many rows can be scored after every shuffle, in about a minute."""
    cost = len(encoding.features) * repeats * n_known_cells
    return int(np.clip(_PRODUCTS / cost, _FEWEST_ROWS, _MOST_ROWS))


class _Fitted(BaseEstimator):
    """Stands in for the estimator, since the score knows all that is needed."""

    def fit(self) -> None:
        """Do nothing."""


def shuffling_losses(
    X: Matrix, encoding: Encoding, score: Callable[[Matrix], float], n_repeats: int
) -> list[tuple[str, Labels]]:
    """Return each column's name, and the mean and deviation of its loss, largest first.

    The features of one column are shuffled together.
    """
    from sklearn.inspection import permutation_importance

    owners, features = encoding.owners, np.arange(X.shape[1])
    names = np.array([column.name for column in encoding.features], object)
    done = iter(range(1, len(names) * n_repeats + 2))

    def scorer(estimator: Any, rows: Any, y: ArrayLike) -> float:
        advance(next(done) / (len(names) * n_repeats + 1))
        return score(X[rows[:, owners], features])

    # What scikit-learn shuffles is the row that each column is taken from.
    rows = np.tile(np.arange(len(X))[:, None], len(names))
    with progress("Shuffling columns"):
        found = permutation_importance(
            _Fitted(), rows, rows[:, 0], scoring=scorer, n_repeats=n_repeats, random_state=0
        )
    losses, spreads = found.importances_mean, found.importances.std(axis=1, ddof=1)
    order = np.argsort(-losses, kind="stable")
    return [("column", names[order]), ("loss", losses[order]), ("spread", spreads[order])]
