"""``kcml export``."""

import tempfile
from pathlib import Path

import click

from kcml_framework.cli.paths import INPUT, check_output
from kcml_framework.cli.terminal import show, tell
from kcml_framework.metric.metric import Metric


@click.command("export")
@click.argument("model", type=INPUT)
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False, path_type=Path),
    required=True,
    help="An .onnx file, or a new folder for a sentence-transformers Dense module.",
)
def export_command(model: Path, output: Path) -> None:
    """Write a model's map in a form that another program runs."""
    if output.suffix.lower() not in (".onnx", ""):
        raise ValueError(f"Cannot write {output}: end its name with .onnx, or name a new folder.")
    check_output(output, [output.suffix.lower()], model)
    metric = Metric.load(model)
    if output.suffix:
        metric.to_onnx(output)
    else:
        _write_dense(metric, output)
        if metric.normalize:
            tell("Follow it with a Normalize module, or score by cosine.")
    if metric.side == "query":
        tell("This maps queries only. Leave the documents as they are.")
    if metric.encoding is not None:
        tell("It takes the model's features, which `kcml inspect` lists, and not the raw table.")
    show(f"Wrote {output}, from {metric.n_features:,} columns to {metric.n_outputs:,}.")


def _write_dense(metric: Metric, folder: Path) -> None:
    if folder.exists():
        raise ValueError(f"Cannot write {folder}: it exists. Remove it, or choose another name.")
    module = metric.to_dense()
    with tempfile.TemporaryDirectory(dir=folder.resolve().parent) as scratch:
        (whole := Path(scratch, "module")).mkdir()
        module.save(str(whole))
        whole.rename(folder)
