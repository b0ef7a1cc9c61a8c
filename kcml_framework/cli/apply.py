"""The commands that apply a saved model to a table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT, option, switch
from kcml_framework.cli.output import check_output, check_result, give_result
from kcml_framework.cli.terminal import show, show_table
from kcml_framework.metric.neighbors import find_neighbors
from kcml_framework.metric.tables import USUAL_K, score_pairs, transform_table
from kcml_framework.prediction.importance import explain_table
from kcml_framework.prediction.tables import predict_table
from kcml_framework.prediction.votes import VOTES
from kcml_framework.support.messages import counted
from kcml_framework.tables.writing import SUFFIXES


def _command(name: str) -> Callable[[Any], click.Command]:
    """Declare a command that takes a MODEL and DATA."""
    return click.command(
        name, params=[click.Argument([each], type=INPUT) for each in ("model", "data")]
    )


@_command("predict")
@option(
    "--reference",
    "The labelled rows to predict from, such as the training table. By default, DATA's others.",
    INPUT,
)
@options.output
@options.label
@options.target
@options.k
@option("--vote", "The vote to use in place of the model's own.", VOTES)
@options.reading()
def predict_command(*, output: Path | None, **given: Any) -> None:
    """Predict each row's class or number from labelled rows.

    A model of `kcml fit --auto` gives calibrated probabilities or a 90 % interval, and a novelty
    that is above 1 for a row unlike any known. With other models, or --k, a class comes with its
    share of the neighbours' votes, and a number is their mean, weighted by 1 / distance. If DATA
    has the label, the predictions are scored. A model holds no rows, so they come from --reference.
    """
    check_result(output, *given.values())
    give_result(output, predict_table(**given))


@_command("neighbors")
@option("--reference", "The rows to search. By default, the other rows of DATA.", INPUT)
@options.output
@option(
    "--k",
    f"How many for each row; by default {USUAL_K}, or all that are --within.",
    click.IntRange(1),
)
@option(
    "--within",
    "List only neighbours this near; 0 finds duplicates.",
    click.FloatRange(0),
    metavar="DISTANCE",
)
@switch("--columns", "Show each column, for the row and its neighbour.")
@switch("--shares", "Show each column's share of the squared distance.")
@options.label
@options.reading()
def neighbors_command(*, output: Path | None, **given: Any) -> None:
    """List each row's nearest rows, with their distances.

    There is a line for each row and neighbour. Rows go by their IDs, or else by their numbers
    counted from 0.
    """
    check_result(output, *given.values())
    give_result(output, find_neighbors(**given))


@_command("score")
@option("--pairs", "Lines of two rows, and perhaps same or different.", INPUT, required=True)
@options.rows_by
@options.constraints_header
@options.output
@options.reading()
def score_command(*, output: Path | None, **given: Any) -> None:
    """Give the distance of each of the --pairs of rows of DATA, and judge whether they are alike.

    The probability and the decision need a model that was fitted on pairs. If the lines say same or
    different, the model is scored against them.
    """
    check_result(output, *given.values())
    give_result(output, score_pairs(**given))


@_command("explain")
@option(
    "--reference", "The labelled rows to predict from. By default, the other rows of DATA.", INPUT
)
@options.output
@options.label
@options.target
@options.k
@option("--repeats", "Shuffles of each column.", click.IntRange(2), default=5, show_default=True)
@options.reading()
def explain_command(*, output: Path | None, **given: Any) -> None:
    """Measure how much each column matters, most important first.

    Each column of DATA is shuffled in turn. Its loss is how far the predictions' log-loss then
    rises, or their R² falls; the spread is that loss's standard deviation over the shuffles. Rows
    that the model was not fitted on give the fairest picture.
    """
    check_result(output, *given.values())
    result = explain_table(**given)
    if output:
        give_result(output, result)
        return
    show(" ".join(result.summary))
    rows = zip(*(cells for _, cells in result.columns), strict=True)
    cells = [(name, f"{loss:.4f}", f"± {spread:.4f}") for name, loss, spread in rows]
    show_table(("column", "loss", "spread"), cells, right={1, 2})


@_command("transform")
@option("-o --output", f"One of {', '.join(SUFFIXES)}.", OUTPUT, required=True)
@switch(
    "--normalize/--no-normalize",
    "Centre the rows and scale them to unit length. By default, as the model was fitted.",
)
@option(
    "--rows",
    "What DATA holds. A model that maps only queries needs to be told.",
    ["queries", "documents"],
)
@options.reading()
def transform_command(*, model: Path, data: Path, output: Path, **given: Any) -> None:
    """Map the rows of a table through a model.

    In the output, Euclidean distance is the learned distance. The columns of DATA are matched by
    name, and encoded and filled as in the fit. The ID and the label are carried through.
    """
    check_output(output, SUFFIXES, model, data)
    n_rows, n_outputs = transform_table(model, data, output, **given).shape
    show(f"Wrote {counted(n_rows, 'row')} of {counted(n_outputs, 'component')} to {output}.")
