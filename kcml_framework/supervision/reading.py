"""Reading a user's ``y`` as the kind of supervision that a learner takes."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.model.constraints import Constraints
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Supervision, kinds_taken
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.labels import UNLABELLED, MeasurementsError, unlabelled_marks
from kcml_framework.supervision.matches import Matches
from kcml_framework.supervision.target import Target
from kcml_framework.supervision.twins import with_twins_known
from kcml_framework.support.arrays import count_rows
from kcml_framework.support.messages import warn
from kcml_framework.support.objects import copied
from kcml_framework.support.types import Matrix
from kcml_framework.support.validation import check_weights

# Each kind of supervision in words, and the call that takes it.
_CALLS = {
    "classes": ("labels", "fit(X, y)"),
    "partial": ("labels", "fit(X, y)"),
    "target": ("a numeric target", "fit(X, y)"),
    "constraints": ("pairs or triplets", "fit_constraints(X, constraints)"),
    "matches": ("queries and documents", "fit_search(queries, documents)"),
}


def supervision_of(X: Matrix, y: Any, takes: Collection[str]) -> Supervision:
    """Check y as a target or as labels, whichever is taken; or return a ``Supervision`` given."""
    if isinstance(y, Supervision):
        if y.kind == "constraints" or not {y.kind, "any"} & set(takes):
            raise ValueError(
                f"This method does not learn from {_described(y.kind)[0]}. Use "
                f"{advised('search') if y.kind == 'matches' else 'another'}, or give it a miner "
                f"that takes {y.kind}."
            )
        return _of_length(y, len(X))
    if "target" in takes:
        if "classes" in takes:
            with suppress(MeasurementsError):
                return supervision_of(X, y, ())
        return Target.of(y, len(X))
    if takes and not {"classes", "partial"} & set(takes):
        taken, call = _described(min(takes, key="constraints".__eq__))
        raise ValueError(f"This learns from {taken}. Use {call} in place of fit(X, y).")
    classes = Classes.of(y, len(X), UNLABELLED if "partial" in takes else None)
    classes.refuse_measurements(X)
    return classes


def is_regression(scoring: str | None, learner: object = None) -> bool:
    """Say whether this scoring, or this learner, takes ``y`` as a numeric target."""
    return scoring in Target.scorings or kinds_taken(learner) & {"target", "classes"} == {"target"}


def is_search(learners: Sequence[Any], y: ArrayLike, scoring: str) -> bool:
    """Say whether X and y are meant as queries and documents, row for row."""
    adapting = any(learner.takes()[0] == "matches" for learner in learners)
    return not isinstance(y, Supervision) and (adapting or scoring in Matches.scorings)


def scoring_for(y: Any, scoring: str) -> str:
    """Return the scoring to use. For a ``Supervision``, the default stands for its own first."""
    return y.scorings[0] if isinstance(y, Supervision) and scoring == "accuracy" else scoring


def _described(kind: str) -> tuple[str, str]:
    return _CALLS.get(kind, (kind, "a Supervision of that kind as y"))


def _of_length(supervision: Supervision, n_rows: int) -> Supervision:
    if supervision.n_rows != n_rows:
        raise ValueError(f"X has {n_rows} rows but y describes {supervision.n_rows}.")
    return supervision


def not_taken(learner: Any, kind: str) -> ValueError:
    """Return the error for supervision that a learner does not take, with what would work."""
    taken, call = _described(learner.takes()[0])
    purpose = {"constraints": "pairs", "matches": "search"}.get(kind, kind)
    return ValueError(
        f"{type(learner).__name__} learns from {taken}, not from {_CALLS[kind][0]}. Use {call}, or "
        f"a method such as {advised(purpose)}."
    )


def supervision_for(
    learners: Sequence[Any], y: Any, X: Any, scoring: str, mark: object = None
) -> Supervision:
    """Check what several learners are to be scored on: constraints, a target, or labels.

    X may be whatever their first steps take. If it is plain numbers, they are looked at too.
    """
    supervision: Supervision
    n_rows = count_rows(X)
    if isinstance(y, Supervision):
        supervision = _of_length(y, n_rows)
    elif isinstance(y, Constraints):
        supervision = Given.of(y, n_rows)
    elif scoring in Target.scorings:
        supervision = Target.of(y, n_rows).clipped()
    else:
        supervision = (
            _classes_for(learners, y, n_rows) if mark is None else Classes.of(y, n_rows, mark)
        )
    if scoring not in supervision.scorings:
        raise ValueError(
            f"`scoring={scoring!r}` does not go with {supervision.kind}. Use one of "
            f"{supervision.scorings}."
        )
    if mark is not None and not isinstance(supervision, Classes):
        raise ValueError("unlabelled marks rows that have no class, and goes only with classes.")
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f":
        X = X if np.isfinite(X).all() else np.nan_to_num(X, posinf=0, neginf=0)
        supervision.refuse_measurements(X)
        supervision = with_twins_known(supervision, X)
    return supervision


def _classes_for(learners: Sequence[Any], y: ArrayLike, n_rows: int) -> Classes:
    """Check labels for several learners. If any reads -1 as no label, it is so for them all.

    Labels that are only -1 and one other value are two classes.
    """
    classes = Classes.of(y, n_rows)
    partial = ["partial" in kinds_taken(each) for each in learners]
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


def weighted(supervision: Supervision, weights: ArrayLike | None) -> Supervision:
    """Give the rows their weights, if they have any, for every held-out score."""
    if weights is None:
        return supervision
    if not supervision.predicts:
        raise ValueError("`weight` weighs rows that have labels, and not pairs or triplets.")
    weights = check_weights(weights, supervision.n_rows)
    if not weights.all():
        raise ValueError(
            f"Row {weights.argmin()} has a `weight` of zero. Leave such rows out of the table."
        )
    return copied(supervision, weights=weights)
