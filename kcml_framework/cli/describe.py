"""The commands that describe a model or the plugins, and the one that exports a model."""

import re
from pathlib import Path

import click

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, option
from kcml_framework.cli.output import check_output
from kcml_framework.cli.terminal import show, show_json, show_table, tell
from kcml_framework.metric.decision import STATISTICS
from kcml_framework.metric.description import describe, names_of_features
from kcml_framework.metric.metric import Metric
from kcml_framework.registry import KINDS, registered

_FEATURES_SHOWN = 10


@click.command("inspect")
@click.argument("model", type=INPUT)
@options.json
def inspect_command(model: Path, as_json: bool) -> None:
    """Show how a model was made, and which features it takes.

    To learn which of them matter, use `kcml explain`. The share in --json is only a feature's part
    of the diagonal of M, in the scaled space.
    """
    metric = Metric.load(model)
    if as_json:
        show_json(describe(metric))
        return
    show_table(("", ""), _facts(metric))
    names = names_of_features(metric)
    rest = metric.n_features - _FEATURES_SHOWN
    more = f" and {rest:,} more, which --json lists" if rest > 0 else ""
    show("", f"Features: {', '.join(names[:_FEATURES_SHOWN])}{more}.")
    show("`kcml explain` measures which of them matter.")


def _facts(metric: Metric) -> list[tuple[str, str]]:
    made = metric.provenance
    decision = metric.decision
    facts = {
        "method": made.get("method"),
        "parameters": made.get("parameters"),
        "tuning": made.get("tuning"),
        "data": made.get("data"),
        "encoder": " and ".join(
            dict.fromkeys(each["name"] for each in made.get("encoders", {}).values())
        )
        or None,
        "held out": made.get("held_out"),
        "k": made.get("k"),
        "vote": metric.vote
        and {name: metric.vote.get(name) for name in ("kind", "setting", "logged")},
        "rows": made.get("n_rows"),
        "features": metric.n_features,
        "outputs": f"{metric.n_outputs}, of unit length" if metric.normalize else metric.n_outputs,
        "maps": "queries only" if metric.side == "query" else None,
        "rank": metric.rank,
        "scale": made.get("scale"),
        "solver": made.get("solver"),
        "iterations": made.get("n_iter"),
        "objective": made.get("objective"),
        "gap": "none proven" if made.get("gap") is None else made["gap"],
        "converged": made.get("converged"),
        "threshold": f"similar if the {STATISTICS[decision.rule]} is at most "
        f"{decision.threshold:.6g}, which is a probability of {decision.cut:.4g}"
        if decision
        else "none",
        "kcml version": made.get("kcml"),
    }
    return [(name, _text(value)) for name, value in facts.items() if value is not None]


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name}=({_text(item)})" if isinstance(item, dict) else f"{name}={_text(item)}"
            for name, item in value.items()
            if item is not None
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


@click.command("export")
@click.argument("model", type=INPUT)
@option(
    "-o --output",
    "An .onnx file, or a new folder for sentence-transformers: the whole encoder if the "
    "model was adapted from texts, and else a Dense module.",
    click.Path(readable=False, path_type=Path),
    required=True,
)
def export_command(model: Path, output: Path) -> None:
    """Write a model's map in a form that another program runs."""
    check_output(output, [output.suffix.lower()], model)
    metric = Metric.load(model)
    metric.export(output)
    if "encoders" in metric.provenance and output.is_dir():
        show(
            f"Wrote {output}. Load it with SentenceTransformer, and use encode_query and "
            "encode_document."
        )
        return
    if metric.normalize and output.is_dir():
        tell("Follow it with a Normalize module, or score by cosine.")
    if metric.side == "query":
        tell("This maps queries only. Leave the documents as they are.")
    if metric.encoding is not None:
        tell("It takes the model's features, which `kcml inspect` lists, and not the raw table.")
    show(f"Wrote {output}, from {metric.n_features:,} columns to {metric.n_outputs:,}.")


@click.command("plugins")
def plugins_command() -> None:
    """List the installed methods and their parts."""
    for number, kind in enumerate(KINDS):
        if number:
            show("")
        entries = registered(kind).items()
        rows = [(name, entry.source, _summary(entry.part)) for name, entry in entries]
        show_table((kind, "from", ""), rows)


def _summary(part: type) -> str:
    paragraph = (part.__doc__ or "").strip().partition("\n\n")[0]
    return " ".join(re.sub(r":\w+:(?=`)|`~?", "", paragraph).split())
