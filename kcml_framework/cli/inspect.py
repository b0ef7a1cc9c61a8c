"""``kcml inspect``."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli.options import json_option
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.terminal import show, show_json, show_table
from kcml_framework.evaluation.plots import feature_weights, names_of_features
from kcml_framework.metric.decision import STATISTICS
from kcml_framework.metric.metric import Metric

_FEATURES_SHOWN = 10


@click.command("inspect")
@click.argument("model", type=INPUT)
@json_option
def inspect_command(model: Path, as_json: bool) -> None:
    """Show how a model was made, and which features it takes.

    To learn which of them matter, use `kcml explain`. The share in --json is only a feature's part
    of the diagonal of M, in the scaled space.
    """
    metric = Metric.load(model)
    shares = _shares(metric)
    if as_json:
        show_json(
            {
                "provenance": metric.provenance,
                "n_features": metric.n_features,
                "n_outputs": metric.n_outputs,
                "rank": metric.rank,
                "normalize": metric.normalize,
                "side": metric.side,
                "decision": metric.decision and asdict(metric.decision),
                "features": [{"name": name, "share": share} for name, share in shares],
                "encoding": metric.encoding,
            }
        )
        return
    show_table(("", ""), _facts(metric))
    show()
    names = names_of_features(metric)
    rest = f" and {len(names) - _FEATURES_SHOWN:,} more, which --json lists"
    show(f"Features: {', '.join(names[:_FEATURES_SHOWN])}{rest * (len(names) > _FEATURES_SHOWN)}.")
    show("`kcml explain` measures which of them matter.")


def _facts(metric: Metric) -> list[tuple[str, str]]:
    made, decision = metric.provenance, metric.decision
    facts = {
        "method": made.get("method"),
        "parameters": made.get("parameters"),
        "tuning": made.get("tuning"),
        "data": made.get("data"),
        "held out": made.get("held_out"),
        "k": made.get("k"),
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


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name}=({_text(item)})" if isinstance(item, dict) else f"{name}={_text(item)}"
            for name, item in value.items()
            if item is not None
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _shares(metric: Metric) -> list[tuple[str, float]]:
    weights, names = feature_weights(metric), names_of_features(metric)
    shares = weights / (weights.sum() or 1.0)
    return [(names[place], float(shares[place])) for place in np.argsort(-shares, kind="stable")]
