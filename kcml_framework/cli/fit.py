"""``kcml fit``."""

from pathlib import Path
from typing import Any

import click

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT, only_given, option, refuse, switch
from kcml_framework.cli.output import check_output, check_result, give_result
from kcml_framework.cli.terminal import show
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.learning.method import MetricLearner
from kcml_framework.model.space import STRUCTURES
from kcml_framework.prediction.estimators import MetricClassifier, MetricRegressor
from kcml_framework.prediction.fitting import fit_table
from kcml_framework.prediction.votes import VOTES
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import kinds_taken

_PARTS = ("regularizer", "loss", "reducer", "miner", "space", "psd")
_JOB = ("label", "target", "tuples", "hold_out", "precision", "prevalence", "options")
_VOTING = ("vote", "class_weight", "log_target")


@click.command("fit")
@click.argument("data", type=INPUT)
@option("-o --output", "The model to write, an .npz.", OUTPUT, required=True)
@options.label
@options.target
@options.tuples()
@switch("--auto", "Learn a predictor: a metric chosen on held-out rows, and a calibrated vote.")
@option("--vote", "With --auto, how known rows predict; by default, kernel.", VOTES)
@option("--weight", "With --auto, the column that weighs each row.", "COLUMN")
@option("--class-weight", "With --auto, weigh the classes alike.", ["balanced"])
@switch(
    "--log-target/--no-log-target",
    "With --auto, whether to model the target's logarithm. By default, held-out rows choose.",
)
@option(
    "--precision",
    "With --pairs, the share of accepted pairs that should be true matches, such as 0.9.",
    float,
)
@option("--prevalence", "With --precision, the share of all pairs that are matches.", float)
@option(
    "--method",
    "By default {classes}; {target} for a target, and {pairs} for tuples.",
    "NAME",
    cls=options.PresetOption,
)
@option("--regularizer", "With --loss, compose a method of your own.", "NAME")
@option("--loss", "The loss of a composed method.", "NAME")
@option("--reducer", "What a composed method makes of its losses.", "NAME")
@option("--miner", "How labels are turned into constraints.", "NAME")
@option("--space", "For a composed method, such as cosine.", "NAME")
@option(
    "--prior",
    "The distance to stay near, identity or covariance, for a method that takes one.",
    "NAME",
)
@option(
    "--psd",
    "Whether a composed method keeps M positive while solving, or projects it afterwards.",
    ["constrain", "project"],
)
@switch("--tune", "Choose the method and settings by cross-validation.")
@options.scoring
@option(
    "--time-limit",
    "When each fit, or --tune, stops with its best so far.",
    float,
    metavar="SECONDS",
)
@switch(
    "--clean/--no-clean",
    "Whether to leave out rows whose labels look wrong. By default, only on evidence.",
)
@option("--doubtful", "Write the rows so left out to this table.", OUTPUT)
@option("--report", "Also picture the saved model on an .html page.", OUTPUT)
@option(
    "--hold-out/--no-hold-out",
    "Whether to score held-out rows before and after, and choose k. It costs further fits.",
    default=True,
)
@option("-C C", "The weight of the loss; larger fits more closely.", float)
@option(
    "--scale",
    "How the features are scaled before solving.",
    ["auto", "standard", "mixed", "global", "none"],
)
@option(
    "--structure",
    "The shape of M: diagonal weighs the features, and low_rank needs --n-components.",
    STRUCTURES,
)
@option("--n-components", "Keep only this many directions.", int)
@option("--normalize", "Transform to unit length.", flag_value=True, default=None)
@option("--solver", "By default, the fastest that can do the job.", "NAME")
@option("--tol", "Stop when proven within this fraction of the optimum.", float)
@option("--max-iter", "The most passes over the constraints.", int)
@options.device
@options.jobs("Threads, or with --tune, folds to run at once.")
@option("-v --verbose", "Print each stage; twice, each check of the gap.", count=True)
@options.reading(training=True)
def fit_command(
    *,
    data: Path,
    output: Path,
    doubtful: Path | None,
    report: Path | None,
    method: str | None,
    tune: bool,
    auto: bool,
    **settings: Any,
) -> None:
    """Learn a metric or a predictor from a table, and save it.

    It learns from the classes in --label, the numbers in --target, or --pairs or --triplets of rows
    of DATA. Beside those, --label only keeps its column out of the features. It prints the score of
    held-out rows under the starting distance and under the learned one. To predict from a table,
    use --auto.
    """
    job, voting = ({name: settings.pop(name) for name in names} for names in (_JOB, _VOTING))
    if auto:
        refuse(["pairs", "triplets", "doubtful", "hold_out", "precision"], "with --auto")
    else:
        refuse([*_VOTING, "weight"], "without --auto")
    if listing := job["tuples"].path:
        refuse(["miner", "clean", "doubtful"], "with pairs or triplets, only with labels")
    if voting["log_target"] is not None and not job["target"]:
        job["target"], job["label"] = job["label"], None
    if job["target"]:
        refuse(["clean", "doubtful", "class_weight"], "with --target, only with classes")
    check_output(output, [".npz"], data, listing)
    check_result(doubtful, data)
    if report:
        check_output(report, [".html", ".htm"], data)
    settings["verbose"] = settings["verbose"] or None
    for_classes = (method, doubtful, *(settings[name] for name in ("scoring", "clean", "loss")))

    def make(purpose: str) -> Any:
        if auto:
            return _make_predictor(method, tune, purpose, settings, voting)
        return _make_learner(method, tune, purpose, settings)

    guess = all(each is None for each in (*for_classes, voting["class_weight"]))
    named = method or any(settings[name] for name in _PARTS)
    result = fit_table(data, learner=make, guess_target=guess, keep_start=not named, **job)
    result.metric.save(output)
    show(*result.summary, f"Wrote {output}.")
    if doubtful:
        give_result(doubtful, result.doubtful())
    if report:
        result.write_report(report, f"{output.name}, from {data.name}")
        show(f"Wrote {report}.")


def _make_predictor(
    method: str | None, tune: bool, purpose: str, settings: dict[str, Any], voting: dict[str, Any]
) -> Any:
    """Return the predictor of --auto, round the method that the other options name, if any."""
    own = {name: settings[name] for name in ("n_jobs", "verbose")}
    predictor = MetricRegressor() if purpose == "target" else MetricClassifier()
    if method or tune or any(settings[name] for name in _PARTS):
        own["learner"] = _make_learner(method, tune, purpose, settings)
    else:
        refuse(settings.keys() - own.keys(), "with --auto, unless --method names the method")
    return predictor.set_params(**only_given(own | voting))


def _make_learner(method: str | None, tune: bool, purpose: str, settings: dict[str, Any]) -> Any:
    """Return a checked learner. ``settings`` are its parameters, with None for those not given."""
    given = only_given(settings)
    if given.get("scale") == "none":
        given["scale"] = None
    # Some solvers take no prior, so a named one gets the paper's method for tuples.
    published = purpose in ("pairs", "triplets") and given.get("solver", "auto") != "auto"
    default = preset(f"published_{purpose}" if published else purpose)[0]
    learner: Any
    if tune:
        given = {"scoring": "r2"} | given if purpose == "target" else given
        refuse(("method", *_PARTS), "with --tune, which chooses the method itself")
        learner = MetricLearnerCV()
        subject = "--tune"
    elif method is None and given.keys() & _PARTS:
        if "loss" not in given or not given.keys() & {"regularizer", "space"}:
            raise click.UsageError(
                "A method made of parts needs both --regularizer and --loss. "
                "`kcml plugins` lists them."
            )
        learner = MetricLearner()
        subject = "--regularizer and --loss"
    else:
        learner = resolve("method", method or default)
        subject = f"the method {method or default!r}"
        refuse(_PARTS - learner.get_params().keys(), "with --method, which brings its own parts")
    if "matches" in kinds_taken(learner) and "classes" not in kinds_taken(learner):
        raise ValueError(f"{subject.capitalize()} would learn from queries. Use `kcml adapt`.")
    if purpose in ("pairs", "triplets") and not hasattr(learner, "fit_constraints"):
        raise ValueError(f"The method {method!r} learns from labels only. Use {default}.")
    if not tune:
        refuse(["scoring"], "without --tune")
    refuse(given.keys() - learner.get_params().keys(), f"with {subject}, which has no such setting")
    learner.set_params(**given)
    if hasattr(learner, "validate"):
        learner.validate()
    return learner
