"""A predictor on one page: its held-out scores and errors, what matters, and a few cases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape

import numpy as np

from kcml_framework.evaluation.page import html_list, html_table, write_page
from kcml_framework.prediction.held_out import HeldOutRows
from kcml_framework.prediction.importance import loss_name, rows_to_shuffle, shuffling_losses
from kcml_framework.prediction.outcome import COVERAGE
from kcml_framework.prediction.pictures import (
    class_pictures,
    importance_picture,
    number_pictures,
)
from kcml_framework.prediction.predictor import Predictor
from kcml_framework.supervision.base import shuffled
from kcml_framework.support.messages import amount, muted
from kcml_framework.support.threads import threads
from kcml_framework.support.types import Indices, PathLike

_MOST_SHUFFLED = 1000
_REPEATS = 3
_N_CASES = 3
_N_NEIGHBORS = 3
_CASE_COLUMNS = 10


def write_predictor_report(
    path: PathLike, predictor: Predictor, held_out: HeldOutRows, title: str, lines: Sequence[str]
) -> None:
    """Write the page. Every score, picture and case on it is of rows that were held out."""
    table = predictor.table
    known = predictor.known
    after = held_out.after
    scores = held_out.table(table.held_out_rows, table.later_rows)
    cells = [
        [name, *(_score(key, value) for key, value in row.items())]
        for name, row in scores.iterrows()
    ]
    # The first fold's predictor has seen none of its test rows.
    train, test = held_out.fold
    encoding = predictor.metric.encoding
    metric = replace(held_out.fold_metric, encoding=encoding)
    tested = Predictor(metric, table, known.among(train), predictor.calibration)
    count = rows_to_shuffle(table.encoding, _REPEATS, len(known) * metric.n_features)
    test = test[shuffled(len(test))[: min(count, _MOST_SHUFFLED)]]
    asked = table.among(known.rows[test])
    with threads(), muted():
        whole = replace(
            tested.plain_outcome(asked.X), truth=known.y[test], weights=known.weights[test]
        )
        importance = shuffling_losses(
            asked.X, table.encoding, tested.plain_outcome, whole, _REPEATS
        )
        cases = list(_cases(tested, known.rows[test], list(importance[0][1])))
    caption = (
        f"Each bar is {loss_name(after)} when one column is shuffled, with its spread over "
        f"{_REPEATS} shuffles. Columns that say the same thing can each look unimportant."
    )
    label = table.label_name
    errors = (
        number_pictures(after, label, known.logged)
        if after.names is None
        else class_pictures(after, label)
    )
    parts = [
        "<h2>How well it predicts</h2>",
        html_table(
            [scores.index.name, *scores.columns], cells, scores.index.isin(["learned"])[:, None]
        ),
        html_list(lines[1:]),
        *errors,
        "<h2>The columns that matter</h2>",
        importance_picture(importance, caption),
        "<h2>A few cases, explained</h2>",
        "<p>Each held-out row is beside the known rows that count most for it.</p>",
        *cases,
        *(["<h2>How the table was read</h2>", html_list(table.notes)] if table.notes else []),
    ]
    write_page(path, title, lines[0], parts)


def _cases(tested: Predictor, rows: Indices, ranked: list[str]) -> Iterator[str]:
    """Yield a heading and a table for rows with a low, a middling and a high prediction."""
    table = tested.table
    known = tested.known
    outcome = tested.outcome(table.among(rows), COVERAGE)
    order = np.argsort(outcome.results[:, known.mean.argmax()])
    heading, names = table.row_names()
    label = table.label_name
    truth = np.asarray(table.y)
    for place in dict.fromkeys(order[(np.linspace(0.1, 0.9, _N_CASES) * len(rows)).astype(int)]):
        row = rows[[place]]
        results = outcome.results[place]
        if outcome.names is None:
            said = "{}, and between {} and {} with {:.0%} confidence".format(
                *map(_cell, results), COVERAGE
            )
        else:
            said = f"{outcome.labels[place]}, with a probability of {results.max():.0%}"
        count = min(_N_NEIGHBORS, len(known))
        (weights,), (near,) = tested.weightiest(table.among(row), outcome.predicted[[place]], count)
        shown = np.append(row, near)
        own = dict(table.own_columns(shown))
        cells = [[label, *map(_cell, truth[shown])], ["weight", "", *map("{:.1%}".format, weights)]]
        cells += [[name, *map(_cell, own[name])] for name in ranked[:_CASE_COLUMNS]]
        this, *others = (f"{heading} {name}" for name in names[shown])
        yield f"<h3>{escape(this)}</h3><p>{escape(f'Predicted {label}: {said}.')}</p>"
        yield html_table(["", "this row", *others], cells, (np.arange(len(cells)) == 0)[:, None])


def _score(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:z.1%}" if name in ("accuracy", "R²") else amount(value)


def _cell(value: object) -> str:
    """Spell a cell as a table would: no gap as NaN, and no separator in a year or a postal code."""
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 10_000 else f"{value:.6g}"
