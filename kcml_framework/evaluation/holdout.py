"""Scoring one learner on held-out cases, beside the distance that it starts from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kcml_framework.evaluation.baselines import Euclidean
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.held_out import enough_folds, fit_split
from kcml_framework.support.messages import collected_warnings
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


def before_and_after(
    learner: Any, X: Matrix, supervision: Supervision, ks: Sequence[int] = USUAL_KS
) -> HeldOut:
    """Hold out a fifth of the cases, or more fifths in turn if they are few.

    What a fitted learner chose for itself is kept, so that the figure is for the settings saved.
    """
    if hasattr(learner, "scale_"):
        learner, X = _as_fitted(learner, X)
    shared = ("scale", "n_components", "normalize", "n_jobs")
    start = Euclidean(**{name: getattr(learner, name) for name in shared if hasattr(learner, name)})
    folds, count = [], 0.0
    for fold in enough_folds(supervision, X):
        # The fit on all rows gives the same warnings, so these are dropped.
        with collected_warnings():
            fits = [fit_split(each, X, supervision, fold.train) for each in (start, learner)]
        folds.append([supervision.held_out(each.mapped, fold, ks) for each in fits])
        count += supervision.n_tested(fold)
    before, after = (
        [Rating.pooled(parts) for parts in zip(*side, strict=True)]
        for side in zip(*folds, strict=True)
    )
    first, best = (int(np.argmax([each.value for each in side])) for side in (before, after))
    return HeldOut(before[first], after[best], ks[best], int(count), start, ks[first])


def _as_fitted(learner: Any, X: Matrix) -> tuple[Any, Matrix]:
    """Return a learner with the fit's scaling and cleaning, and X less the columns it ignored."""
    chosen = {"scale": learner.scale_, "clean": bool(len(learner.doubtful_))}
    settings = learner.get_params(deep=False)
    settled = clone(learner).set_params(
        **{n: chosen[n] for n in chosen if settings.get(n) == "auto"}
    )
    used = learner.metric_.scaling != 0
    return settled, X if used.all() else X * used
