"""A predictor on one page: its held-out scores and errors, what matters, and a few cases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np

from kcml_framework.evaluation.page import html_list, html_table, write_page
from kcml_framework.prediction.choosing import Choice
from kcml_framework.prediction.importance import rows_to_shuffle, shuffling_losses
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.outcome import COVERAGE, Outcome
from kcml_framework.prediction.pictures import (
    class_pictures,
    importance_picture,
    number_pictures,
)
from kcml_framework.prediction.predictor import Predictor
from kcml_framework.supervision.base import shuffled
from kcml_framework.support.messages import amount, collected_warnings
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, Matrix, PathLike
from kcml_framework.tables.dataset import Dataset

_MOST_SHUFFLED, _REPEATS = 1000, 3
_N_CASES, _N_NEIGHBORS, _CASE_COLUMNS = 3, 3, 10


def write_predictor_report(
    path: PathLike,
    predictor: Predictor,
    table: Dataset,
    choice: Choice,
    title: str,
    lines: Sequence[str],
) -> None:
    """Write the page. Every score, picture and case on it is of rows that were held out."""
    held_out, label = choice.held_out, table.label_name
    scores = held_out.table()
    cells = [
        [name, *(_score(key, value) for key, value in row.items())]
        for name, row in scores.iterrows()
    ]
    with threads(), collected_warnings():
        tested, rows = _without_fold(predictor, table, choice)
        importance = _importance(tested, table, rows, predictor.known)
        cases = list(_cases(tested, table, rows, predictor.known, list(importance[0][1])))
    caption = (
        f"The {scores.columns[0]} that is lost when one column is shuffled, with its spread over "
        f"{_REPEATS} shuffles. Columns that say the same thing can each look unimportant."
    )
    after, logged = held_out.after, predictor.known.logged
    errors = (
        number_pictures(after, label, logged)
        if after.names is None
        else class_pictures(after, label)
    )
    parts = [
        "<h2>How well it predicts</h2>",
        html_table(
            ["", *scores.columns], cells, (np.arange(len(cells)) == len(cells) - 1)[:, None]
        ),
        html_list(lines[1:]),
        *errors,
        "<h2>The columns that matter</h2>",
        importance_picture(importance, caption),
        "<h2>A few cases, explained</h2>",
        "<p>Each held-out row is beside its nearest known ones, in the columns that matter.</p>",
        *cases,
        *(["<h2>How the table was read</h2>", html_list(table.notes)] if table.notes else []),
    ]
    write_page(path, title, lines[0], parts)


def _without_fold(
    predictor: Predictor, table: Dataset, choice: Choice
) -> tuple[Predictor, Indices]:
    """Return the first fold's predictor, and the table's rows that it has not seen."""
    known, held = predictor.known, choice.fold_rows
    rest = known.without(held)
    X, vote = table.X[rest.rows], predictor.calibration
    own = replace(vote, digest=rest.digest(X)).to_dict()
    metric = replace(choice.fold_metric, vote=own, encoding=predictor.metric.encoding)
    return Predictor(metric, X, rest, vote.kind), known.rows[held[shuffled(len(held))]]


def _outcome(tested: Predictor, X: Matrix, truth: Any) -> Outcome:
    return Outcome.of(tested.calibration, tested.known, tested.scores(X)).against(truth)


def _importance(tested: Predictor, table: Dataset, rows: Indices, known: KnownRows) -> list[Any]:
    count = rows_to_shuffle(table.encoding, _REPEATS, tested.vote.cases.size)
    places = known.places[rows := rows[: min(count, _MOST_SHUFFLED)]]

    def score(X: Matrix) -> float:
        return replace(_outcome(tested, X, known.y[places]), weights=known.weights[places]).score

    return shuffling_losses(table.X[rows], table.encoding, score, _REPEATS)


def _cases(
    tested: Predictor, table: Dataset, rows: Indices, known: KnownRows, ranked: list[str]
) -> Iterator[str]:
    """Yield a heading and a table for rows with a low, a middling and a high prediction."""
    outcome = _outcome(tested, table.X[rows], known.y[known.places[rows]])
    values = (
        outcome.predicted if outcome.chances is None else outcome.chances[:, known.mean.argmax()]
    )
    chosen = np.argsort(values)[(np.linspace(0.1, 0.9, _N_CASES) * len(rows)).astype(int)]
    heading, names = table.row_names()
    for place in dict.fromkeys(chosen.tolist()):
        row, truth, predicted = (
            rows[place],
            np.asarray(outcome.truth)[place],
            outcome.predicted[place],
        )
        if outcome.names is not None and outcome.chances is not None:
            chance = outcome.chances[place].max()
            said = f"{outcome.names[predicted]}, with a probability of {chance:.0%}"
            truth = outcome.names[truth]
        else:
            low, high = (_cell(end) for end in np.asarray(outcome.intervals)[place])
            said = (
                f"{_cell(predicted)}, and between {low} and {high} with {COVERAGE:.0%} confidence"
            )
        yield f"<h3>{escape(f'{heading} {names[row]}')}</h3>"
        yield f"<p>{escape(f'Predicted {table.label_name}: {said}.')}</p>"
        distances, near = (
            each[0] for each in tested.nearest(table.X[[row]], min(_N_NEIGHBORS, len(tested.known)))
        )
        own, labels = dict(table.own_columns(np.append(row, near))), np.asarray(table.y)[near]
        cells = [[table.label_name, *map(_cell, (truth, *labels))]]
        cells.append(["distance", "", *(f"{each:.2f}" for each in distances)])
        cells += [[name, *map(_cell, own[name])] for name in ranked[:_CASE_COLUMNS]]
        headings = ["", "this row", *(f"{heading} {name}" for name in names[near])]
        yield html_table(headings, cells, (np.arange(len(cells)) == 0)[:, None])


def _score(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:z.1%}" if name in ("accuracy", "R²") else amount(value)


def _cell(value: object) -> str:
    """Spell a cell as a table would: no gap as NaN, and no separator in a year or a postal code."""
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 10_000 else f"{value:.6g}"
