"""``kcml neighbors``."""

from pathlib import Path

import click
import numpy as np

from kcml_framework.cli.models import Model, reference_option, row_names, tell_notes
from kcml_framework.cli.options import label_option, reading_options
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.results import check_result, give_result, output_option
from kcml_framework.metric.neighbors import list_neighbors
from kcml_framework.tables import ReadOptions
from kcml_framework.tables.errors import counted

_USUAL_K = 5


@click.command("neighbors")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@reference_option("The rows to search. By default, the other rows of DATA.")
@output_option
@click.option(
    "--k",
    type=click.IntRange(1),
    help=f"How many for each row; by default {_USUAL_K}, or all that are --within.",
)
@click.option(
    "--within",
    type=click.FloatRange(0),
    metavar="DISTANCE",
    help="List only neighbours this near; 0 finds duplicates.",
)
@label_option
@reading_options(training=False)
def neighbors_command(
    *,
    model: Path,
    data: Path,
    reference: Path | None,
    output: Path | None,
    k: int | None,
    within: float | None,
    label: str | None,
    reading: ReadOptions,
) -> None:
    """List each row's nearest rows, with their distances.

    There is a line for each row and neighbour. Rows go by their IDs, or else by their numbers
    counted from 0.
    """
    check_result(output, model, data, reference)
    loaded, alone = Model(model, reading, label), reference is None or reference.samefile(data)
    if alone and loaded.metric.side != "both":
        raise ValueError(f"{model} maps queries to search documents. Give those as --reference.")
    asked = loaded.read(data)
    source = data if alone or reference is None else reference
    known = asked if alone else loaded.read(source, documents=True)
    tell_notes(*{data: asked, source: known}.items())
    queries, rows = loaded.queries(asked.X), loaded.documents(known.X)
    own = np.arange(len(rows)) if alone else None
    most = k or (_USUAL_K if within is None else None)
    first, rank, second, distances = list_neighbors(queries, rows, most, within, own)
    (heading, names), others = row_names(asked), row_names(known)[1]
    columns = [
        (heading, names[first]),
        ("rank", rank + 1),
        ("neighbor", others[second]),
        ("distance", distances),
    ]
    for prefix, table, places in (("", asked, first), ("neighbor_", known, second)):
        if table.y is not None:
            columns.append((prefix + table.label_name, table.y[places]))
    twins = len(np.unique(first[distances == 0]))
    summary = f"{twins} of {counted(len(queries), 'row')} have a neighbour at no distance."
    give_result(output, columns, summary)
