"""The commands that apply a saved model to a table."""

from pathlib import Path
from typing import Any

import click

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT
from kcml_framework.cli.output import check_output, check_result, give_result
from kcml_framework.cli.terminal import show, show_table
from kcml_framework.metric.neighbors import find_neighbors
from kcml_framework.metric.tables import USUAL_K, score_pairs, transform_table
from kcml_framework.prediction.importance import explain_table
from kcml_framework.prediction.tables import predict_table
from kcml_framework.support.messages import counted
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.writing import SUFFIXES


@click.command("predict")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@options.reference(
    "The labelled rows to predict from, such as the training table. By default, DATA's others."
)
@options.output
@options.label
@options.target
@options.k
@options.vote("The vote to use in place of the model's own.")
@options.reading(training=False)
def predict_command(*, output: Path | None, **given: Any) -> None:
    """Predict each row's class or number from labelled rows.

    A model of `kcml fit --auto` gives calibrated probabilities or a 90 % interval, and a novelty
    that is above 1 for a row unlike any known. With other models, or --k, a class comes with its
    share of the neighbours' votes, and a number is their mean, weighted by 1 / distance. If DATA
    has the label, the predictions are scored. A model holds no rows, so they come from --reference.
    """
    check_result(output, given["model"], given["data"], given["reference"])
    give_result(output, predict_table(**given))


@click.command("neighbors")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@options.reference("The rows to search. By default, the other rows of DATA.")
@options.output
@click.option(
    "--k",
    type=click.IntRange(1),
    help=f"How many for each row; by default {USUAL_K}, or all that are --within.",
)
@click.option(
    "--within",
    type=click.FloatRange(0),
    metavar="DISTANCE",
    help="List only neighbours this near; 0 finds duplicates.",
)
@click.option("--columns", is_flag=True, help="Show each column, for the row and its neighbour.")
@click.option("--shares", is_flag=True, help="Show each column's share of the squared distance.")
@options.label
@options.reading(training=False)
def neighbors_command(*, output: Path | None, **given: Any) -> None:
    """List each row's nearest rows, with their distances.

    There is a line for each row and neighbour. Rows go by their IDs, or else by their numbers
    counted from 0.
    """
    check_result(output, given["model"], given["data"], given["reference"])
    give_result(output, find_neighbors(**given))


@click.command("score")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@options.tuples(triplets=False)
@options.output
@options.reading(training=False)
def score_command(*, tuples: TupleFile, output: Path | None, **given: Any) -> None:
    """Give the distance of each of the --pairs of rows of DATA, and judge whether they are alike.

    The probability and the decision need a model that was fitted on pairs. If the lines say same or
    different, the model is scored against them.
    """
    if tuples.pairs is None:
        raise click.UsageError("Name the file of pairs with --pairs.")
    check_result(output, given["model"], given["data"], tuples.pairs)
    given |= {"rows_by": tuples.rows_by, "constraints_header": tuples.constraints_header}
    give_result(output, score_pairs(pairs=tuples.pairs, **given))


@click.command("explain")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@options.reference("The labelled rows to predict from. By default, the other rows of DATA.")
@options.output
@options.label
@options.target
@options.k
@click.option(
    "--repeats",
    type=click.IntRange(2),
    default=5,
    show_default=True,
    help="Shuffles of each column.",
)
@options.reading(training=False)
def explain_command(*, output: Path | None, **given: Any) -> None:
    """Measure how much each column matters, most important first.

    Each column of DATA is shuffled in turn. Its loss is how far the predictions' log-loss then
    rises, or their R² falls; the spread is that loss's standard deviation over the shuffles. Rows
    that the model was not fitted on give the fairest picture.
    """
    check_result(output, given["model"], given["data"], given["reference"])
    result = explain_table(**given)
    if output:
        give_result(output, result)
        return
    show(" ".join(result.summary))
    rows = zip(*(cells for _, cells in result.columns), strict=True)
    cells = [(name, f"{loss:.4f}", f"± {spread:.4f}") for name, loss, spread in rows]
    show_table(("column", "loss", "spread"), cells, right={1, 2})


@click.command("transform")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help=f"One of {', '.join(SUFFIXES)}.")
@click.option(
    "--normalize/--no-normalize",
    default=None,
    help="Centre the rows and scale them to unit length. By default, as the model was fitted.",
)
@click.option(
    "--rows",
    type=click.Choice(["queries", "documents"]),
    help="What DATA holds. A model that maps only queries needs to be told.",
)
@options.reading(training=False)
def transform_command(*, model: Path, data: Path, output: Path, **given: Any) -> None:
    """Map the rows of a table through a model.

    In the output, Euclidean distance is the learned distance. The columns of DATA are matched by
    name, and encoded and filled as in the fit. The ID and the label are carried through.
    """
    check_output(output, SUFFIXES, model, data)
    n_rows, n_outputs = transform_table(model, data, output, **given).shape
    show(f"Wrote {counted(n_rows, 'row')} of {counted(n_outputs, 'component')} to {output}.")
