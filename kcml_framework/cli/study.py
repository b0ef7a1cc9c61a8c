"""``kcml study``."""

from pathlib import Path

import click

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, option
from kcml_framework.cli.terminal import show, show_table
from kcml_framework.evaluation.studies.file import read_study
from kcml_framework.evaluation.studies.result import check_folder


@click.command("study")
@click.argument("file", type=INPUT)
@option(
    "-o --output",
    "The folder for the saved folds, the tables, the diagram and index.html.",
    click.Path(file_okay=False, path_type=Path),
    required=True,
)
@option(
    "--data",
    "The folder that the data files' names are relative to. By default, that of FILE.",
    click.Path(exists=True, file_okay=False, path_type=Path),
)
@options.jobs("Folds to run at once; -1 for one on each core.")
def study_command(file: Path, output: Path, data: Path | None, n_jobs: int | None) -> None:
    """Compare methods over several data sets, as a TOML FILE describes.

    Each fold is saved as it finishes. Run the same command again to go on after a stop, or to run
    just what a change of the file affects.
    """
    study = read_study(file, output, data=data, n_jobs=n_jobs)
    check_folder(output, [file, *study.inputs])
    result = study.run()
    result.write(output)
    heading, *rows = result.cells()[0]
    show(f"{result.heading}:", "")
    show_table(heading, rows, right=range(1, len(heading)))
    show(
        "",
        *result.legend,
        *result.summary,
        f"Wrote {output / 'index.html'}, with the tables and the diagram beside it.",
    )
    if result.errors.isna().all(axis=None):
        raise ValueError("Every method failed, for the reasons above.")
