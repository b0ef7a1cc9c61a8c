"""Building the learner that the options of ``kcml fit`` describe."""

from typing import Any

import click

from kcml_framework.cli.options import refuse
from kcml_framework.evaluation.tuning import MetricLearnerCV
from kcml_framework.learning.method import MetricLearner
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import kinds_taken
from kcml_framework.supervision.target import Target

_PARTS = ("regularizer", "loss", "miner", "psd")


def make_learner(method: str | None, tune: bool, purpose: str, settings: dict[str, Any]) -> Any:
    """Return a checked learner. ``settings`` are its parameters, with None for those not given."""
    given = {name: value for name, value in settings.items() if value is not None}
    if given.get("scale") == "none":
        given["scale"] = None
    # Some solvers take no prior, so a named one gets the paper's method for tuples.
    published = purpose in ("pairs", "triplets") and given.get("solver", "auto") != "auto"
    default = preset("published_" * published + purpose)[0]
    learner: Any
    if tune:
        given = {"scoring": Target.scorings[0]} | given if purpose == "target" else given
        refuse(("method", *_PARTS), "with --tune, which chooses the method itself")
        learner, subject = MetricLearnerCV(), "--tune"
    elif method is None and given.keys() & _PARTS:
        if not {"regularizer", "loss"} <= given.keys():
            raise click.UsageError(
                "A method made of parts needs both --regularizer and --loss. "
                "`kcml plugins` lists them."
            )
        learner, subject = MetricLearner(), "--regularizer and --loss"
    else:
        refuse(_PARTS, "with --method, which brings its own parts")
        learner, subject = resolve("method", method or default), f"the method {method or default!r}"
    if "matches" in kinds_taken(learner) and "classes" not in kinds_taken(learner):
        raise ValueError(f"{subject.capitalize()} would learn from queries. Use `kcml adapt`.")
    if purpose in ("pairs", "triplets") and not hasattr(learner, "fit_constraints"):
        raise ValueError(f"The method {method!r} learns from labels only. Use {default}.")
    if not tune:
        refuse(["scoring", "time_limit"], "without --tune")
    refuse(given.keys() - learner.get_params().keys(), f"with {subject}, which has no such setting")
    learner.set_params(**given)
    if hasattr(learner, "validate"):
        learner.validate()
    return learner
