"""``kcml fit``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from kcml_framework.cli.learners import make_learner
from kcml_framework.cli.options import (
    PresetOption,
    jobs_option,
    label_option,
    reading_options,
    refuse,
    scoring_option,
)
from kcml_framework.cli.paths import INPUT, OUTPUT, check_output
from kcml_framework.cli.tables import Dataset, ReadOptions, read_training
from kcml_framework.cli.tables.errors import counted
from kcml_framework.cli.terminal import show, tell
from kcml_framework.cli.tuples import TupleOptions, tuple_options
from kcml_framework.learning.metric import Metric
from kcml_framework.model.constraints import Constraints
from kcml_framework.model.space import STRUCTURES
from kcml_framework.registry import preset
from kcml_framework.supervision.base import kinds_taken
from kcml_framework.supervision.target import Target


@click.command("fit")
@click.argument("data", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model to write, an .npz.")
@label_option
@tuple_options
@click.option(
    "--method",
    metavar="NAME",
    cls=PresetOption,
    help="By default {classes}, or {pairs} for tuples.",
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
@click.option("-C", "C", type=float, help="The weight of the loss; larger fits more closely.")
@click.option(
    "--scale",
    type=click.Choice(["auto", "standard", "global", "none"]),
    help="How the features are scaled before solving.",
)
@click.option(
    "--structure",
    type=click.Choice(STRUCTURES),
    help="The shape of M: diagonal weighs the features, and low_rank needs --n-components.",
)
@click.option("--n-components", type=int, help="Keep only this many directions.")
@click.option("--normalize", flag_value=True, default=None, help="Transform to unit length.")
@click.option("--solver", metavar="NAME", help="By default, the fastest that can do the job.")
@click.option("--tol", type=float, help="Stop when proven within this fraction of the optimum.")
@click.option("--max-iter", type=int, help="The most passes over the constraints.")
@click.option("--device", help="A PyTorch device, such as cuda.")
@jobs_option("Threads, or with --tune, folds to run at once.")
@click.option("-v", "--verbose", count=True, help="Print each stage; twice, each check of the gap.")
@reading_options(training=True)
def fit_command(
    *,
    data: Path,
    output: Path,
    label: str | None,
    tuples: TupleOptions,
    method: str | None,
    tune: bool,
    verbose: int,
    reading: ReadOptions,
    **settings: Any,
) -> None:
    """Learn a metric from a table, and save it.

    It learns from the classes in --label, or from --pairs or --triplets of rows of DATA. Beside
    those, --label only keeps its column out of the features. With --tune it prints the held-out
    score of the winner beside that of the starting distance.
    """
    if listing := tuples.path:
        refuse(["miner", "clean"], "with pairs or triplets, only with class labels")
    # Some solvers take no prior, so a named one gets the paper's method.
    published = "published_" if listing and settings["solver"] not in (None, "auto") else ""
    default = preset(published + tuples.purpose)[0]
    learner = make_learner(method, tune, default, settings | {"verbose": verbose or None})
    if listing and not hasattr(learner, "fit_constraints"):
        raise ValueError(f"The method {method!r} learns from labels only. Use {default}.")
    check_output(output, [".npz"], data, listing)

    numeric = settings["scoring"] in Target.scorings or "target" in kinds_taken(learner)
    dataset = read_training(data, label, reading, need_label=listing is None, numeric=numeric)
    constraints = tuples.read(dataset)
    tell(*dataset.notes)

    metric = _learn(learner, dataset, constraints)
    replace(
        metric,
        feature_names=tuple(dataset.feature_names),
        encoding=dataset.encoding.to_dict(),
        provenance=metric.provenance | {"data": data.name},
    ).save(output)
    _summarise(metric, output)


def _learn(learner: Any, dataset: Dataset, constraints: Constraints | None) -> Metric:
    if constraints is not None:
        learner.fit_constraints(dataset.X, constraints)
    else:
        assert dataset.y is not None
        n_train = dataset.n_train or len(dataset.X)
        if n_train < len(dataset.X):
            tell(f"Left out the file's {counted(len(dataset.X) - n_train, 'test row')}.")
        learner.fit(dataset.X[:n_train], dataset.y[:n_train])
    metric = getattr(learner, "metric_", None)
    if not isinstance(metric, Metric):
        raise ValueError(f"{learner!r} gives no metric_ to save. Choose another --method.")
    return metric


def _summarise(metric: Metric, output: Path) -> None:
    made = metric.provenance
    if tuning := made.get("tuning"):
        chosen = ", ".join(f"{name}={value}" for name, value in tuning["chosen"].items())
        show(f"Chose {chosen}; its cross-validated {tuning['scoring']} is {tuning['score']:.2%}.")
        kept = ", and nothing beat it" if tuning["score"] == tuning["start"] else ""
        show(f"The starting distance scores {tuning['start']:.2%}{kept}.")
    rows = f"{counted(made['n_rows'], 'row')} of " if "n_rows" in made else ""
    state = "" if made.get("converged", True) else ", without converging"
    gap = "" if made.get("gap") is None else f" (gap {made['gap']:.1e})"
    features = counted(metric.n_features, "feature")
    show(f"Fitted {made.get('method', 'a metric')} on {rows}{features}{state}{gap}.")
    show(f"Wrote {output}.")
