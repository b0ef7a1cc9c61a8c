"""Reading a user's ``y`` as the kind of supervision that a learner takes."""

from collections.abc import Collection, Sequence
from typing import Any

from kcml_framework.model.constraints import Constraints
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Supervision, kinds_taken
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.labels import UNLABELLED, unlabelled_marks
from kcml_framework.supervision.matches import Matches
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import Matrix
from kcml_framework.support.warning import warn

# Each kind of supervision in words, and the call that takes it.
_CALLS = {
    "classes": ("labels", "fit(X, y)"),
    "partial": ("labels", "fit(X, y)"),
    "target": ("a numeric target", "fit(X, y)"),
    "constraints": ("pairs or triplets", "fit_constraints(X, constraints)"),
    "matches": ("queries and documents", "fit_search(queries, documents)"),
}


def supervision_of(X: Matrix, y: Any, takes: Collection[str]) -> Classes | Target | Matches:
    """Check y, as a target or as labels; matches are checked already."""
    if isinstance(y, Matches):
        if y.kind not in takes:
            raise ValueError(
                "This method does not learn from queries and documents. Use "
                f"{advised('search')}, or give it a miner that takes matches."
            )
        return y
    if "matches" in takes and "classes" not in takes:
        raise ValueError("This learns from queries and documents. Use fit_search in place of fit.")
    if "target" in takes:
        return Target.of(y, len(X))
    classes = Classes.of(y, len(X), UNLABELLED if "partial" in takes else None)
    classes.refuse_measurements(X)
    return classes


def not_taken(learner: Any, kind: str) -> ValueError:
    """Return the error for supervision that a learner does not take, with what would work."""
    taken, call = _CALLS[learner.takes()[0]]
    purpose = {"constraints": "pairs", "matches": "search"}.get(kind, kind)
    return ValueError(
        f"{type(learner).__name__} learns from {taken}, not from {_CALLS[kind][0]}. Use {call}, "
        f"or a method such as {advised(purpose)}."
    )


def supervision_for(
    learners: Sequence[Any], y: Any, n_rows: int, scoring: str, mark: Any = None
) -> Supervision:
    """Check what several learners are to be scored on: constraints, a target, or labels."""
    known: Supervision
    if isinstance(y, Matches):
        known = y
    elif isinstance(y, Constraints):
        known = Given.of(y, n_rows)
    elif scoring in Target.scorings:
        known = Target.of(y, n_rows)
    else:
        known = _classes_for(learners, y, n_rows) if mark is None else Classes.of(y, n_rows, mark)
    if scoring not in known.scorings:
        raise ValueError(
            f"scoring={scoring!r} does not go with {known.kind}. Use one of {known.scorings}."
        )
    if mark is not None and not isinstance(known, Classes):
        raise ValueError("unlabelled marks rows that have no class, and goes only with classes.")
    return known


def _classes_for(learners: Sequence[Any], y: Any, n_rows: int) -> Classes:
    """Check labels for several learners. If any reads -1 as no label, it is so for them all.

    Labels that are only -1 and one other value are two classes.
    """
    classes, partial = Classes.of(y, n_rows), ["partial" in kinds_taken(each) for each in learners]
    hidden = unlabelled_marks(y, n_rows) if any(partial) else None
    if hidden is None or not hidden.any() or len(classes.names) == 2:
        return classes
    if not all(partial):
        warn(
            f"{learners[partial.index(True)]!r} reads the label -1 as none, so those "
            f"{hidden.sum():,} rows are unlabelled for every method, and are not scored. If -1 is "
            "a class, rename it."
        )
    return Classes.of(y, n_rows, UNLABELLED)
