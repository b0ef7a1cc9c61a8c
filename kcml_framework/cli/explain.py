"""``kcml explain``."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli.models import Model, k_option, reference_option, target_option
from kcml_framework.cli.options import label_option, reading_options
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.results import check_result, give_result, output_option
from kcml_framework.cli.terminal import show, show_table
from kcml_framework.cli.vote import Vote
from kcml_framework.metric.importance import shuffling_losses
from kcml_framework.supervision.base import shuffled
from kcml_framework.tables import ReadOptions
from kcml_framework.tables.errors import counted

# Each shuffle costs a search. So that they take about a minute in all, they are made for between
# this few and this many rows, and about this many products.
_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_PRODUCTS = 1e12


@click.command("explain")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@reference_option("The labelled rows to predict from. By default, the other rows of DATA.")
@output_option
@label_option
@target_option
@k_option
@click.option(
    "--repeats",
    type=click.IntRange(2),
    default=5,
    show_default=True,
    help="Shuffles of each column.",
)
@reading_options(training=False)
def explain_command(
    *,
    model: Path,
    data: Path,
    reference: Path | None,
    output: Path | None,
    label: str | None,
    target: str | None,
    k: int | None,
    repeats: int,
    reading: ReadOptions,
) -> None:
    """Measure how much each column matters, most important first.

    Each column of DATA is shuffled in turn. Its loss is how far the accuracy of the predictions, or
    their R², then falls; the spread is that loss's standard deviation over the shuffles. Rows that
    the model was not fitted on give the fairest picture.
    """
    check_result(output, model, data, reference)
    vote = Vote.of(Model(model, reading, label, target), data, reference, k)
    rows, features = np.flatnonzero(vote.data.labelled), vote.model.encoding.features
    if len(rows) < 2:
        raise ValueError(f"{data} has no labels to score by. Name them with --label or --target.")
    cost = len(features) * repeats * vote.reference.X.size
    rows = rows[shuffled(len(rows))[: int(np.clip(_PRODUCTS / cost, _FEWEST_ROWS, _MOST_ROWS))]]

    def score(X: Any) -> float:
        return vote.score(vote.known.predict(*vote.arguments(X, rows)), rows)

    widths, X = [len(column.feature_names) for column in features], vote.data.X[rows]
    losses, spreads = shuffling_losses(X, widths, score, repeats)
    order = np.argsort(-losses, kind="stable")
    summary = f"Unshuffled, on {counted(len(rows), 'row')}: {score(X):.2%} ({vote.measure})."
    summary = " ".join([summary, *vote.model.caveats(vote.data)])
    names = np.array([column.name for column in features], object)
    if output:
        columns = {"column": names, "loss": losses, "spread": spreads}
        give_result(output, [(name, cells[order]) for name, cells in columns.items()], summary)
        return
    show(summary)
    cells = [(names[n], f"{100 * losses[n]:.2f}", f"± {100 * spreads[n]:.2f}") for n in order]
    show_table(("column", "points lost", "spread"), cells, right={1, 2})
