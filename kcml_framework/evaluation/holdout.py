"""Scoring one learner on held-out cases, beside the distance that it starts from."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.evaluation.baselines import Euclidean
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.held_out import fit_split
from kcml_framework.support.messages import muted
from kcml_framework.support.types import Matrix

#: The numbers of neighbours that are tried.
USUAL_KS = (1, 3, 5, 9, 15, 25)


class HeldOut(NamedTuple):
    """The ratings of the starting distance and of the learned one, each at its own best k."""

    before: Rating
    after: Rating
    k: int
    n_cases: int
    #: The learner of the starting distance, and its best k.
    start: Euclidean
    start_k: int
    #: Each fold, with the rows as the starting distance and the learned one map them.
    mapped: list[tuple[Any, ...]]


def before_and_after(
    learner: Any, X: Matrix, supervision: Supervision, folds: Iterable[Fold], ks: Sequence[int]
) -> HeldOut:
    """Score the learner in these folds.

    What a fitted learner chose for itself is kept, so that the figure is for the settings saved.
    """
    if hasattr(learner, "scale_"):
        learner, X = _as_fitted(learner, X)
    shared = ("scale", "n_components", "normalize", "n_jobs")
    start = Euclidean(**{name: getattr(learner, name) for name in shared if hasattr(learner, name)})
    # The fit on all rows gives the same warnings, so these are dropped.
    with muted():
        mapped: list[tuple[Any, ...]] = [
            (
                fold,
                *(fit_split(each, X, supervision, fold.train).mapped for each in (start, learner)),
            )
            for fold in folds
        ]
    before, after = (
        [
            Rating.pooled(parts)
            for parts in zip(
                *(supervision.held_out(each[side], each[0], ks) for each in mapped), strict=True
            )
        ]
        for side in (1, 2)
    )
    first, best = (int(np.argmax([each.value for each in side])) for side in (before, after))
    count = int(sum(supervision.n_tested(each[0]) for each in mapped))
    return HeldOut(before[first], after[best], ks[best], count, start, ks[first], mapped)


def _as_fitted(learner: Any, X: Matrix) -> tuple[Any, Matrix]:
    """Return a learner with the fit's scaling and cleaning, and X less the columns it ignored."""
    chosen = {"scale": learner.scale_, "clean": bool(len(learner.doubtful_))}
    settings = learner.get_params(deep=False)
    settled = clone(learner).set_params(
        **{n: chosen[n] for n in chosen if settings.get(n) == "auto"}
    )
    used = learner.metric_.scaling != 0
    return settled, X if used.all() else X * used
