"""``kcml fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from kcml_framework.cli.learners import make_learner
from kcml_framework.cli.models import row_names, target_option
from kcml_framework.cli.options import (
    PresetOption,
    device_option,
    jobs_option,
    label_option,
    reading_options,
    refuse,
    scoring_option,
)
from kcml_framework.cli.paths import INPUT, OUTPUT, check_output
from kcml_framework.cli.results import check_result, give_result
from kcml_framework.cli.summary import context_lines, fit_lines, held_out_lines
from kcml_framework.cli.terminal import show, tell
from kcml_framework.cli.tuples import TupleOptions, tuple_options
from kcml_framework.evaluation.report import write_model_report
from kcml_framework.metric.metric import Metric
from kcml_framework.model.space import STRUCTURES
from kcml_framework.supervision.base import Supervision, kinds_taken
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.measurements import MeasurementsError
from kcml_framework.supervision.reading import supervision_of
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import Matrix
from kcml_framework.tables import Dataset, ReadOptions, read_training
from kcml_framework.tables.errors import counted


@click.command("fit")
@click.argument("data", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model to write, an .npz.")
@label_option
@target_option
@tuple_options()
@click.option(
    "--method",
    metavar="NAME",
    cls=PresetOption,
    help="By default {classes}; {target} for a target, and {pairs} for tuples.",
)
@click.option("--regularizer", metavar="NAME", help="With --loss, compose a method of your own.")
@click.option("--loss", metavar="NAME", help="The loss of a composed method.")
@click.option("--miner", metavar="NAME", help="How a composed method turns labels to constraints.")
@click.option(
    "--psd",
    type=click.Choice(["constrain", "project"]),
    help="Whether a composed method keeps M positive while solving, or projects it afterwards.",
)
@click.option("--tune", is_flag=True, help="Choose the method and settings by cross-validation.")
@scoring_option
@click.option("--time-limit", type=float, metavar="SECONDS", help="When --tune stops trying.")
@click.option(
    "--clean/--no-clean",
    default=None,
    help="Whether to leave out rows whose labels look wrong. By default, only on evidence.",
)
@click.option("--doubtful", type=OUTPUT, help="Write the rows so left out to this table.")
@click.option("--report", type=OUTPUT, help="Also picture the saved model on an .html page.")
@click.option(
    "--hold-out/--no-hold-out",
    default=True,
    help="Whether to score held-out rows before and after, and choose k. It costs further fits.",
)
@click.option("-C", "C", type=float, help="The weight of the loss; larger fits more closely.")
@click.option(
    "--scale",
    type=click.Choice(["auto", "standard", "global", "none"]),
    help="How the features are scaled before solving.",
)
@click.option(
    "--structure",
    type=click.Choice(list(STRUCTURES)),
    help="The shape of M: diagonal weighs the features, and low_rank needs --n-components.",
)
@click.option("--n-components", type=int, help="Keep only this many directions.")
@click.option("--normalize", flag_value=True, default=None, help="Transform to unit length.")
@click.option("--solver", metavar="NAME", help="By default, the fastest that can do the job.")
@click.option("--tol", type=float, help="Stop when proven within this fraction of the optimum.")
@click.option("--max-iter", type=int, help="The most passes over the constraints.")
@device_option
@jobs_option("Threads, or with --tune, folds to run at once.")
@click.option("-v", "--verbose", count=True, help="Print each stage; twice, each check of the gap.")
@reading_options(training=True)
def fit_command(
    *,
    data: Path,
    output: Path,
    label: str | None,
    target: str | None,
    doubtful: Path | None,
    report: Path | None,
    hold_out: bool,
    tuples: TupleOptions,
    method: str | None,
    tune: bool,
    verbose: int,
    reading: ReadOptions,
    **settings: Any,
) -> None:
    """Learn a metric from a table, and save it.

    It learns from the classes in --label, the numbers in --target, or --pairs or --triplets of rows
    of DATA. Beside those, --label only keeps its column out of the features. It prints the score of
    held-out rows under the starting distance and under the learned one.
    """
    if listing := tuples.path:
        refuse(["miner", "clean", "doubtful", "target"], "with pairs or triplets, only with labels")
    if target:
        refuse(["label", "clean", "doubtful"], "with --target, only with classes")
    settings |= {"verbose": verbose or None}
    learner = make_learner(method, tune, "target" if target else tuples.purpose, settings)
    check_output(output, [".npz"], data, listing)
    check_result(doubtful, data)
    if report:
        check_output(report, [".html", ".htm"], data)
    numeric = (
        bool(target) or settings["scoring"] in Target.scorings or "target" in kinds_taken(learner)
    )
    # Unless classes are asked for, labels that are measurements are taken as a target.
    open_minded = not (numeric or listing or method or doubtful) and not any(
        settings[name] is not None for name in ("scoring", "clean", "loss")
    )
    dataset = read_training(
        data,
        label or target,
        reading,
        need_label=not listing,
        numeric=None if open_minded else numeric,
    )
    X, y, known = _supervision(dataset, tuples, learner, open_minded)
    if isinstance(known, Target) and not numeric:
        dataset.notes.append("The labels look like measurements, so they are a numeric target.")
        learner = make_learner(method, tune, "target", settings)
    tell(*dataset.notes)
    fitted = (
        known.fit(learner, X)
        if y is None or (isinstance(known, Target) and not tune)
        else learner.fit(X, y)
    )
    if not isinstance(metric := getattr(fitted, "metric_", None), Metric):
        raise ValueError(f"{learner!r} gives no metric_ to save. Choose another --method.")
    made = metric.provenance | {"data": data.name, "supervision": known.kind}
    made["rows_digest"] = dataset.rows_digest()
    lines = fit_lines(made, metric.n_features)
    if hold_out and not tune:
        lines += held_out_lines(fitted, X, known, made)
    if "held_out" in made or tune:
        lines += context_lines(X, known, made)
    names, encoding = tuple(dataset.feature_names), dataset.encoding.to_dict()
    metric = replace(metric, feature_names=names, encoding=encoding, provenance=made)
    metric.save(output)
    for line in (*lines, f"Wrote {output}."):
        show(line)
    if doubtful:
        rows = getattr(learner, "doubtful_", [])
        heading, numbers = row_names(dataset)
        give_result(doubtful, [(heading, numbers[rows]), (dataset.label_name, y[rows])])
    if report:
        write_model_report(
            report, metric, X, known, f"{output.name}, from {data.name}", lines, dataset.notes
        )
        show(f"Wrote {report}.")


def _supervision(
    dataset: Dataset, tuples: TupleOptions, learner: Any, open_minded: bool
) -> tuple[Matrix, Any, Supervision]:
    """Return the rows to learn from, their labels if they are used, and what is known of them."""
    if (constraints := tuples.read(dataset)) is not None:
        return dataset.X, None, Given.of(constraints, len(dataset.X))
    assert dataset.y is not None
    X, y = dataset.X[: dataset.n_train or None], dataset.y[: dataset.n_train or None]
    if len(X) < len(dataset.X):
        dataset.notes.append(f"Left out the file's {counted(len(dataset.X) - len(X), 'test row')}.")
    if not dataset.numeric:
        try:
            return X, y, supervision_of(X, y, kinds_taken(learner))
        except MeasurementsError:
            if not open_minded:
                raise
    return X, y, Target.of(y, len(X))
