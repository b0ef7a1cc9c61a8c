"""``kcml compare``."""

from collections.abc import Sequence
from pathlib import Path

import click

from kcml_framework.cli.experiment import DEFAULT_FOLDS, Experiment
from kcml_framework.cli.options import (
    READING,
    PresetOption,
    jobs_option,
    json_option,
    label_option,
    reading_options,
    refuse,
    scoring_option,
)
from kcml_framework.cli.paths import INPUT, OUTPUT, check_output
from kcml_framework.cli.spelling import in_flags
from kcml_framework.cli.terminal import show, show_json, show_table, tell
from kcml_framework.cli.tuples import TupleOptions, tuple_options
from kcml_framework.evaluation.comparison import compare
from kcml_framework.evaluation.report import HEADINGS, table_cells, table_remarks
from kcml_framework.registry import preset, registered, resolve
from kcml_framework.supervision.base import kinds_taken
from kcml_framework.supervision.target import Target
from kcml_framework.support.checks import check_choice
from kcml_framework.tables import ReadOptions


@click.command("compare")
@click.argument("data", type=INPUT, required=False)
@label_option
@tuple_options()
@scoring_option
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    cls=PresetOption,
    help="A method, several joined by commas, or all. Repeatable. By default for a file: "
    "{compare}.",
)
@click.option("--k", type=click.IntRange(1), default=1, show_default=True, help="The k of k-NN.")
@click.option(
    "--folds",
    type=click.IntRange(2),
    help=f"Cross-validate all rows in this many folds. By default {DEFAULT_FOLDS}, or the "
    "official split of an .npz with n_train.",
)
@click.option("--pca", type=click.IntRange(1), metavar="N", help="First reduce to N dimensions.")
@jobs_option("Fits to run at once; -1 for one on each core.")
@json_option
@click.option("--report", type=OUTPUT, help="Also write the table and pictures to an .html page.")
@reading_options(training=True)
def compare_command(
    *,
    data: Path | None,
    label: str | None,
    tuples: TupleOptions,
    scoring: str | None,
    methods: tuple[str, ...],
    k: int,
    folds: int | None,
    pca: int | None,
    n_jobs: int | None,
    as_json: bool,
    report: Path | None,
    reading: ReadOptions,
) -> None:
    """Compare methods by their error on held-out rows.

    Euclidean distance and linear discriminant analysis (but for tuples) are included. Without
    DATA, it runs on the wine data that comes with scikit-learn.
    """
    if data is None:
        refuse(("label", "pairs", "triplets", *READING), "without a DATA file")
    scoring = scoring or "accuracy"
    kind = "constraints" if tuples.path else "target" if scoring in Target.scorings else "classes"
    if kind != "classes":
        refuse(["report"], "without class labels, which its pictures need")
    usual = "demo" if data is None else "compare" if kind == "classes" else f"compare_{kind}"
    names = _method_names(methods or preset(usual), kind)
    if report:
        check_output(report, [".html", ".htm"], data)
    experiment = Experiment.prepare(data, label, reading, folds, pca, tuples, scoring)
    if k > (fewest := min(len(fold.train) for fold in experiment.folds)):
        raise ValueError(f"--k {k} is more than the {fewest} rows to train on. Lower it.")
    tell(*experiment.notes())

    table = compare(
        {name: name for name in names},
        experiment.dataset.X_with_gaps,
        experiment.y,
        k=k,
        scoring=scoring,
        cv=experiment.folds,
        preprocessor=experiment.make_preprocessor(),
        n_jobs=n_jobs,
    )
    if as_json:
        rows, features = experiment.dataset.X.shape
        setting = {"data": experiment.name, "n_rows": rows, "n_features": features, "pca": pca}
        results = table.reset_index().to_dict("records")
        show_json(
            setting
            | {"k": k, "scoring": scoring, "n_folds": len(experiment.folds), "results": results}
        )
    else:
        show(experiment.summary(k))
        show()
        show_table(HEADINGS, table_cells(table), right=range(1, len(HEADINGS)))
    tell(*(in_flags(" ".join(remark.split())) for remark in table_remarks(table)))
    if report:
        experiment.write_report(report, table, names, k)
        tell(f"Wrote {report}.")
    if all(table.loc[names, "failure"]):
        raise ValueError("Every method failed, for the reasons above.")


def _method_names(given: Sequence[str], kind: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for each in given for name in each.split(",")))
    known = list(registered("method"))
    if names == ["all"]:
        takes = {name: kinds_taken(resolve("method", name)) for name in known}
        if kind == "classes":
            return [name for name in known if kind in takes[name] or not takes[name]]
        return [name for name in known if kind in takes[name]]
    if "all" in names:
        raise click.UsageError("--method all already includes the others. Give it alone.")
    for name in names:
        check_choice("method", name, sorted(known))
    return names
