"""What ``kcml fit`` says of its result."""

from typing import Any

import numpy as np

from kcml_framework.cli.spelling import in_flags
from kcml_framework.cli.terminal import tell
from kcml_framework.evaluation.holdout import before_and_after
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import Matrix
from kcml_framework.support.warning import collected_warnings
from kcml_framework.tables.errors import counted


def fit_lines(made: dict[str, Any], n_features: int) -> list[str]:
    rows = f"{counted(made['n_rows'], 'row')} of " if "n_rows" in made else ""
    state = "" if made.get("converged", True) else ", without converging"
    gap = "" if made.get("gap") is None else f" (gap {made['gap']:.1e})"
    size = f"{rows}{counted(n_features, 'feature')}"
    lines = [f"Fitted {made.get('method', 'a metric')} on {size}{state}{gap}."]
    if tuning := made.get("tuning"):
        chosen = ", ".join(f"{name}={value}" for name, value in tuning["chosen"].items())
        kept = ", and nothing beat it" if tuning["score"] == tuning["start"] else ""
        spread = f" (± {tuning['spread']:.2%} from fold to fold)" if "spread" in tuning else ""
        lines.append(
            f"Chose {chosen}; its cross-validated {tuning['scoring']} is {tuning['score']:.2%}"
            f"{spread}. That is the best of {tuning['n_tried']:,} settings, so it is flattered: "
            "expect less on new rows."
        )
        lines.append(f"The starting distance scores {tuning['start']:.2%}{kept}.")
    return lines


def context_lines(X: Matrix, known: Supervision, made: dict[str, Any]) -> list[str]:
    """Return what a reader needs beside the held-out scores, to judge them."""
    lines, scoring = [], made.get("tuning", {}).get("scoring", known.scorings[0])
    if (trivial := known.trivial_score()) is not None and scoring == known.scorings[0]:
        lines.append(f"{known.trivial_guess} scores {trivial:.2%}.")
    with collected_warnings():
        copies = copies_to_hold_out(X, None)
    if copies is not None:
        distinct = f"{len(np.unique(copies)):,} of the {len(X):,} rows are distinct"
        lines.append(f"Only {distinct}; each was held out together with its copies.")
    return lines


def held_out_lines(learner: Any, X: Matrix, known: Supervision, made: dict[str, Any]) -> list[str]:
    """Return the lines on held-out rows, and add their figures to the record."""
    try:
        before, after, k, count = before_and_after(learner, X, known)
    except (ValueError, MemoryError) as fault:
        tell(f"No rows could be held out. {in_flags(str(fault))}")
        return []
    made["held_out"], measure = {"before": before.value, "after": after.value}, known.measure
    if known.predicts:
        made["k"], measure = k, f"k-NN {'R²' if isinstance(known, Target) else 'accuracy'}"
    gain, error = after.over(before)
    cases = counted(count, "held-out row" if known.predicts else "held-out constraint")
    lines = [
        f"On {cases}, the {measure} went from {before.value:.2%} to {after.value:.2%} "
        f"({100 * gain:+.1f} ± {100 * error:.1f} points){f', with k={k}' * known.predicts}."
    ]
    if not after.beats(before):
        verdict = "That is a loss" if before.beats(after) else "That is within the noise"
        lines.append(f"{verdict}. --tune tries other methods, and keeps the best.")
    return lines
