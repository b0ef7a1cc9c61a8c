"""``kcml score``."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli.models import Model, row_names
from kcml_framework.cli.options import reading_options
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.results import check_result, give_result, output_option
from kcml_framework.cli.terminal import tell
from kcml_framework.cli.tuples import TupleOptions, tuple_options
from kcml_framework.evaluation.scores import pair_roc_auc
from kcml_framework.support.arrays import blocks
from kcml_framework.tables import ReadOptions, read_pairs
from kcml_framework.tables.errors import counted

# The pairs' points are gathered this many entries at a time.
_BLOCK_ENTRIES = 2**22


@click.command("score")
@click.argument("model", type=INPUT)
@click.argument("data", type=INPUT)
@tuple_options(triplets=False)
@output_option
@reading_options(training=False)
def score_command(
    *, model: Path, data: Path, tuples: TupleOptions, output: Path | None, reading: ReadOptions
) -> None:
    """Give the distance of each of the --pairs of rows of DATA, and judge whether they are alike.

    The probability and the decision need a model that was fitted on pairs. If the lines say same or
    different, the model is scored against them.
    """
    if tuples.pairs is None:
        raise click.UsageError("Name the file of pairs with --pairs.")
    check_result(output, model, data, tuples.pairs)
    loaded = Model(model, reading)
    dataset, metric = loaded.read(data), loaded.metric
    pairs, similar = read_pairs(
        tuples.pairs, dataset, tuples.constraints_header, tuples.rows_by, need_verdicts=False
    )
    tell(*dataset.notes)

    def each_pair(measure: Any) -> Any:
        parts = blocks(len(pairs), _BLOCK_ENTRIES // metric.n_features)
        return np.concatenate([measure(dataset.X[pairs[part]]) for part in parts])

    names, statistics, scores = row_names(dataset)[1], each_pair(metric.pair_statistic), []
    columns = [
        ("first", names[pairs[:, 0]]),
        ("second", names[pairs[:, 1]]),
        ("distance", each_pair(metric.pair_distance)),
    ]
    if metric.decision:
        alike = statistics <= metric.decision.threshold
        columns.append(("probability", metric.decision.probability(statistics)))
        columns.append(("decision", np.where(alike, "same", "different")))
        scores += [f"accuracy {np.mean(alike == similar):.2%}"] if len(similar) else []
    else:
        tell(f"{model} has no threshold, so there are only distances. Fit with --pairs for one.")
    if len(similar):
        columns.append(("given", np.where(similar, "same", "different")))
    if 0 < similar.sum() < len(similar):
        scores.append(f"ROC AUC {pair_roc_auc(statistics, similar):.2%}")
    summary = []
    if scores:
        summary = [
            f"On {counted(len(pairs), 'pair')}: {', '.join(scores)}.",
            *loaded.caveats(dataset),
        ]
    if metric.decision:
        side = "or more" if metric.decision.slope < 0 else "or less"
        summary.append(
            f"The decision is 'same' at a probability of {metric.decision.cut:.4g} {side}, which "
            "is where the model's threshold lies."
        )
    give_result(output, columns, *summary)
