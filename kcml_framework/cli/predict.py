"""``kcml predict``."""

from pathlib import Path

import click

from kcml_framework.cli.models import Model, k_option, reference_option, row_names, target_option
from kcml_framework.cli.options import label_option, reading_options
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.results import check_result, give_result, output_option
from kcml_framework.cli.vote import Vote
from kcml_framework.supervision.classes import Classes
from kcml_framework.support.memory import require_memory
from kcml_framework.tables import ReadOptions
from kcml_framework.tables.errors import counted

# The search and the vote hold this many numbers for each neighbour.
_LISTS_HELD = 6


@click.command("predict")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@reference_option(
    "The labelled rows to predict from, such as the training table. By default, DATA's others."
)
@output_option
@label_option
@target_option
@k_option
@reading_options(training=False)
def predict_command(
    *,
    model: Path,
    data: Path,
    reference: Path | None,
    output: Path | None,
    label: str | None,
    target: str | None,
    k: int | None,
    reading: ReadOptions,
) -> None:
    """Predict each row's class or number from its nearest labelled rows.

    A class comes with the share of the vote that each class got, and a number is the neighbours'
    mean, weighted by 1 / distance. If DATA has the label, the predictions are scored. A model holds
    no rows, so they come from --reference.
    """
    check_result(output, model, data, reference)
    vote = Vote.of(Model(model, reading, label, target), data, reference, k)
    asked, known = vote.data, vote.known
    columns = [row_names(asked), *([] if asked.y is None else [(asked.label_name, asked.y)])]
    if isinstance(known, Classes):
        require_memory(
            8 * len(asked.X) * (2 * len(known.names) + _LISTS_HELD * vote.k),
            "A probability for each class",
            "Give fewer rows at a time.",
        )
        chances = known.chances(*vote.arguments(asked.X))
        predicted = known.names[chances.argmax(axis=1)]
        headings = (f"probability_{name}" for name in known.names)
        shares = list(zip(headings, chances.round(6, out=chances).T, strict=True))
    else:
        predicted, shares = known.predict(*vote.arguments(asked.X)), []
    summary = []
    if (scored := asked.labelled).any():
        score, rows = vote.score(predicted[scored], scored), counted(int(scored.sum()), "row")
        summary.append(f"On {rows}: {score:.2%} ({vote.measure}).")
        summary += vote.model.caveats(asked)
    give_result(output, [*columns, ("predicted", predicted), *shares], *summary)
