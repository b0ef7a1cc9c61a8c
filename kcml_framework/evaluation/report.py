"""A comparison, or one model, in words and pictures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.evaluation import plots
from kcml_framework.evaluation.page import html_list, html_picture, html_table, write_page
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.metric.metric import Metric
from kcml_framework.supervision.base import Supervision, shuffled
from kcml_framework.supervision.classes import draw_pairs
from kcml_framework.supervision.labels import check_labels
from kcml_framework.support.types import Matrix, PathLike
from kcml_framework.support.validation import check_rows

_PAIRS_OF_EACH_KIND = 1000


def table_cells(table: Any) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the rows of :func:`compare`'s table, as text."""
    headings = ["method", "error", "spread", "fit time", "converged", "gap"]
    headings += ["later"] * ("later_error" in table)
    rows = ([str(row.Index), *_cells(row)] for row in table.itertuples())
    return headings, [cells[: len(headings)] for cells in rows]


def _cells(row: Any) -> list[str]:
    def spelled(form: str, value: float) -> str:
        return "" if math.isnan(value) else form.format(value)

    if row.failure:
        return ["failed", *[""] * 5]
    return [
        f"{row.error:.2%}",
        spelled("± {:.2%}", row.error_std),
        f"{row.fit_seconds:.3f} s",
        {True: "yes", False: "no"}.get(row.converged, "unknown"),
        spelled("{:.1e}", row.gap),
        spelled("{:.2%}", getattr(row, "later_error", math.nan)),
    ]


def table_remarks(table: Any) -> list[str]:
    """Return each failure, warning and choice once, after the methods that gave it."""
    methods: dict[str, list[str]] = {}
    for row in table.itertuples():
        if row.failure or row.warning:
            remark = f"{'failed' if row.failure else 'warned'}: {row.failure or row.warning}"
            methods.setdefault(remark, []).append(str(row.Index))
        if chosen := getattr(row, "chosen", ""):
            methods.setdefault(f"chose {chosen}", []).append(str(row.Index))
    return [f"{', '.join(names)} {remark}" for remark, names in methods.items()]


def write_report(
    path: PathLike,
    table: Any,
    fitted: Mapping[str, MetricTransformer],
    X: ArrayLike,
    y: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    title: str = "Metric learning",
    summary: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write the table from :func:`compare`, and its pictures, into one page.

    ``fitted`` holds fitted learners under their names in the table. The one with the lowest error
    is pictured on ``X`` and ``y``, which should be rows that it was not fitted on.
    """
    solved = {name: each for name, each in fitted.items() if hasattr(each, "solution_")}
    # Listing these first gives a method the same colour in both of the pictures that show it.
    reordered = table.loc[[*solved, *(name for name in table.index if name not in solved)]]
    parts = [
        html_table(*table_cells(table), np.isclose(table["error"], table["error"].min())[:, None]),
        html_list([*table_remarks(table), *notes]),
        html_picture(
            lambda ax: plots.plot_error_vs_time(reordered, ax),
            "Lower and further left is better. A bar is one standard deviation over the folds.",
        ),
    ]
    if fitted:
        best = table.loc[list(fitted), "error"].idxmin()
        caption = "The gap bounds how far the objective is above its optimum, during one fit."
        parts += [
            html_picture(lambda ax: plots.plot_convergence(solved, ax), caption),
            f"<h2>What {escape(str(best))} learned</h2>",
            *_metric_pictures(fitted[best].metric_, check_rows(X), y, feature_names, "held-out"),
        ]
    write_page(path, title, summary, parts)


def write_model_report(
    path: PathLike,
    metric: Metric,
    X: Matrix,
    supervision: Supervision,
    title: str,
    lines: Sequence[str],
    notes: Sequence[str],
) -> None:
    """Write these lines about a fit, and picture its metric on the rows that it was fitted on."""
    parts = [f"<p>{escape(line)}</p>" for line in lines[1:]]
    groups = supervision.row_groups()
    if groups is not None:
        parts += _metric_pictures(metric, X, groups, None, "training")
    else:
        given = supervision.pairs(np.random.RandomState(0))
        pairs, similar, _ = given[shuffled(len(given))[: 2 * _PAIRS_OF_EACH_KIND]].labelled_pairs()
        parts += [_matrix_picture(metric, None)]
        parts += [_pair_picture(metric, X[pairs], similar, "The given pairs.")]
    parts += ["<h2>How the table was read</h2>", html_list(notes)] if notes else []
    write_page(path, title, lines[0], parts)


def _metric_pictures(
    metric: Metric, X: Matrix, y: ArrayLike, feature_names: Sequence[str] | None, which: str
) -> Iterator[str]:
    yield html_picture(
        lambda ax: plots.plot_before_after(metric, X, y, ax),
        f"The {which} rows, coloured by their label, in the plane along which they vary most.",
        size=(9.3, 4.0),
        columns=2,
    )
    yield _matrix_picture(metric, feature_names)
    labels = check_labels(y, len(X))[1]
    if 0 < labels.max() < len(labels) - 1:
        pairs = draw_pairs(labels, 2 * _PAIRS_OF_EACH_KIND, np.random.RandomState(0))
        caption = f"Random pairs of {which} rows, of one label (similar) or of two (dissimilar)."
        yield _pair_picture(metric, X[pairs.indices], pairs.similar, caption)


def _matrix_picture(metric: Metric, feature_names: Sequence[str] | None) -> str:
    return html_picture(
        lambda ax: plots.plot_matrix(metric, feature_names, ax),
        "How a step in each feature, or in two together, is weighed. A heavy weight need not mean "
        "an important feature: kcml explain measures that.",
        size=(7.5, 6.2),
    )


def _pair_picture(metric: Metric, pairs: Matrix, similar: ArrayLike, caption: str) -> str:
    return html_picture(lambda ax: plots.plot_pair_distances(metric, pairs, similar, ax), caption)
