"""``kcml compare``."""

from pathlib import Path
from typing import Any

import click

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT, option, refuse
from kcml_framework.cli.output import check_output
from kcml_framework.cli.terminal import in_flags, show, show_json, show_table, tell
from kcml_framework.evaluation.experiment import compare_table
from kcml_framework.evaluation.report import table_cells, table_remarks
from kcml_framework.supervision.folds import USUAL_FOLDS
from kcml_framework.supervision.reading import is_regression


@click.command("compare")
@click.argument("data", type=INPUT, required=False)
@options.label
@options.tuples()
@options.scoring
@option(
    "--method methods",
    "A method, several joined by commas, or all. Repeatable. By default for a file: {compare}.",
    "NAME",
    multiple=True,
    cls=options.PresetOption,
)
@option("--k", "The k of k-NN.", click.IntRange(1), default=1, show_default=True)
@option(
    "--folds",
    f"Cross-validate all rows in this many folds. By default {USUAL_FOLDS}, or the "
    "official split of an .npz with n_train.",
    click.IntRange(2),
)
@option("--pca", "First reduce to N dimensions.", click.IntRange(1), metavar="N")
@options.jobs("Fits to run at once; -1 for one on each core.")
@options.json
@option("--report", "Also write the table and pictures to an .html page.", OUTPUT)
@options.reading(training=True)
def compare_command(
    *, methods: tuple[str, ...], as_json: bool, report: Path | None, **given: Any
) -> None:
    """Compare methods by their error on held-out rows.

    Euclidean distance and linear discriminant analysis (but for tuples) are included. Without
    DATA, it runs on the wine data that comes with scikit-learn.
    """
    if given["data"] is None:
        refuse(("label", "pairs", "triplets", *options.READING), "without a DATA file")
    given["scoring"] = given["scoring"] or "accuracy"
    if given["tuples"].path or is_regression(given["scoring"]):
        refuse(["report"], "without class labels, which its pictures need")
    names = list(dict.fromkeys(name.strip() for each in methods for name in each.split(",")))
    if "all" in names and len(names) > 1:
        raise click.UsageError("--method all already includes the others. Give it alone.")
    if report:
        check_output(report, [".html", ".htm"], given["data"])
    result = compare_table(methods=names, **given)
    if as_json:
        show_json(result.facts | {"results": result.table.reset_index().to_dict("records")})
    else:
        show(result.summary, "")
        headings, rows = table_cells(result.table)
        show_table(headings, rows, right=range(1, len(headings)))
    tell(*(" ".join(in_flags(remark).split()) for remark in table_remarks(result.table)))
    if report:
        result.write_report(report)
        tell(f"Wrote {report}.")
    if not result.methods:
        raise ValueError("Every method failed, for the reasons above.")
