"""``kcml transform``."""

from pathlib import Path

import click
from numpy.typing import ArrayLike

from kcml_framework.cli.models import Model
from kcml_framework.cli.options import reading_options
from kcml_framework.cli.paths import INPUT, OUTPUT, check_output
from kcml_framework.cli.terminal import show, tell
from kcml_framework.tables import ReadOptions, write_table
from kcml_framework.tables.errors import counted
from kcml_framework.tables.writing import SUFFIXES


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
@reading_options(training=False)
def transform_command(
    model: Path,
    data: Path,
    output: Path,
    normalize: bool | None,
    rows: str | None,
    reading: ReadOptions,
) -> None:
    """Map the rows of a table through a model.

    In the output, Euclidean distance is the learned distance. The columns of DATA are matched by
    name, and encoded and filled as in the fit. The ID and the label are carried through.
    """
    check_output(output, SUFFIXES, model, data)
    metric = (loaded := Model(model, reading)).metric
    if metric.side == "query" and rows != "queries":
        raise ValueError(
            f"{model} maps queries only, and documents stay as they are. If {data} holds queries, "
            "say so with --rows queries."
        )
    dataset = loaded.read(data, documents=rows == "documents")
    tell(*dataset.notes)
    mapped = metric.transform(dataset.X, normalize)
    carried: dict[str, ArrayLike] = {}
    if dataset.ids is not None:
        carried[dataset.id_name] = dataset.ids
    if dataset.y is not None:
        carried[dataset.label_name] = dataset.y
    names = [f"component_{number + 1}" for number in range(metric.n_outputs)]
    write_table(output, mapped, names, carried)
    show(f"Wrote {counted(len(mapped), 'row')} of {counted(len(names), 'component')} to {output}.")
