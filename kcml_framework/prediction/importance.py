"""Measuring how much each column matters, by the score that is lost when it is shuffled."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import ModelTables, no_labels
from kcml_framework.prediction.outcome import Outcome
from kcml_framework.prediction.tables import TableVote
from kcml_framework.supervision.base import shuffled
from kcml_framework.support.arrays import first_copies
from kcml_framework.support.checks import check_count
from kcml_framework.support.messages import counted
from kcml_framework.support.progress import report_progress
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Labels, Matrix, PathLike
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import TableResult

# Each shuffle costs a search. So that they take about a minute in all, they are made for between
# this few and this many rows, and about this many products.
_FEWEST_ROWS = 200
_MOST_ROWS = 2000
_PRODUCTS = 1e12
_HELD_ONE_IN = 3
_BLUR = 0.1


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
        The labelled rows that vote, such as the training table. With None, a third of ``data`` is
        predicted by the rest.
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
        For each ``column``, the mean ``loss``, largest first, and its standard deviation as
        ``spread``. That is the rise in the log-loss of classes, or the fall in R² of a number.
    """
    check_count("repeats", repeats, least=2)
    tables = ModelTables(model, options, label, target)
    vote = TableVote(tables, data, reference, k)
    if vote.data.labelled.sum() < 2:
        raise no_labels(data, "score by")
    truth = vote.truth()
    with threads():
        rows = shuffled(len(truth))
        train = np.arange(len(vote.y))
        if vote.alone:
            # A part of the rows is held out, with their groups or their copies.
            units = (
                first_copies(vote.voters.X) if vote.voters.groups is None else vote.voters.groups
            )
            held = np.isin(units, np.unique(units)[shuffled(len(np.unique(units)))][::_HELD_ONE_IN])
            rows = rows[held[rows]]
            train = np.flatnonzero(~held)
        if not len(train) or (vote.names is None and not np.ptp(truth[rows])):
            raise ValueError("Too few of the rows differ to score by. Give more, or a `reference`.")
        if vote.kind:
            predict = vote.predictor(train).plain_outcome
        else:
            vote.voters = vote.voters.among(train)
            vote.y = vote.y[train]
            predict = partial(vote.counted, own=None)
        X = vote.data.X[vote.data.labelled]
        size = vote.voters.X.size
        rows = rows[: rows_to_shuffle(tables.encoding, repeats, size)]
        whole = predict(X[rows]).against(truth[rows])
        columns = shuffling_losses(X[rows], tables.encoding, predict, whole, repeats)
    line = f"Unshuffled, on {counted(len(rows), 'row')}: {whole.score:.2%} ({vote.measure})."
    line += f" Each loss is {loss_name(whole)}."
    return TableResult(columns, [line, *vote.caveats()], tables.notes, whole.score, tables.inputs)


def rows_to_shuffle(encoding: Encoding, repeats: int, n_known_cells: int) -> int:
    """Return how many rows can be scored after every shuffle, in about a minute."""
    cost = len(encoding.features) * repeats * n_known_cells
    return int(np.clip(_PRODUCTS / cost, _FEWEST_ROWS, _MOST_ROWS))


def loss_name(outcome: Outcome) -> str:
    """Say what :func:`shuffling_losses` measures."""
    return "the fall in R²" if outcome.names is None else "the rise in log-loss"


def shuffling_losses(
    X: Matrix,
    encoding: Encoding,
    predict: Callable[[Matrix], Outcome],
    whole: Outcome,
    n_repeats: int,
) -> list[tuple[str, Labels]]:
    """Return each column's name, and the mean and deviation of its loss, largest first.

    ``whole`` is the outcome of X as it is. The features of one column are shuffled together.
    """

    def error(results: Matrix) -> float:
        # The shares of a few votes are often 0, so they are blurred.
        blur = 0.0 if whole.calibrated or whole.names is None else _BLUR
        outcome = replace(whole, results=(1 - blur) * results + blur / results.shape[1])
        return -outcome.score if whole.names is None else outcome.log_loss

    random = np.random.RandomState(0)
    owners = encoding.owners
    errors = []
    jobs = np.arange(len(encoding.features)).repeat(n_repeats)
    for column in report_progress("Shuffling columns", jobs, len(jobs)):
        errors.append(error(predict(np.where(owners == column, random.permutation(X), X)).results))
    losses = np.reshape(errors, (-1, n_repeats)) - error(whole.results)
    order = np.argsort(-losses.mean(axis=1), kind="stable")
    names = np.array([column.name for column in encoding.features], object)[order]
    return [
        ("column", names),
        ("loss", losses[order].mean(axis=1)),
        ("spread", losses[order].std(axis=1, ddof=1)),
    ]
