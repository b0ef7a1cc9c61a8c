"""Held-out runs: drawing the folds, fitting on one, and choosing a winner."""

import copy
import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.folds import USUAL_FOLDS, Fold
from kcml_framework.support.messages import muted
from kcml_framework.support.types import Indices, Matrix, Seed, Vector
from kcml_framework.support.validation import check_rows

Key = TypeVar("Key", bound=Hashable)

#: For each fold, all the rows under a metric that has not seen its test rows.
MappedFolds: TypeAlias = dict[Fold, Matrix]

#: The numbers of neighbours that are tried.
USUAL_KS = (1, 3, 5, 9, 15, 25)
#: Folds are held out in turn until this many cases have been scored.
ENOUGH_CASES = 400
_PARTS = 5


def draw_folds(
    supervision: Supervision,
    X: Any,
    most: int = USUAL_FOLDS,
    groups: ArrayLike | None = None,
    random: Seed = 0,
    scoring: str = "",
) -> list[Fold]:
    """Return ``most`` folds, or as many as can each be scored."""
    count = max(min(most, supervision.most_folds(groups, scoring)), 2)
    return supervision.folds(count, X, groups, random, scoring)


def enough_folds(supervision: Supervision, X: Matrix, groups: Indices | None) -> Iterator[Fold]:
    """Yield a fifth of the cases to hold out, and more fifths in turn if they are few."""
    count = 0.0
    for fold in draw_folds(supervision, X, groups=groups):
        yield fold
        count += supervision.n_tested(fold)
        if count >= ENOUGH_CASES:
            return


class SplitFit(NamedTuple):
    """A method that has seen only the training rows of a split."""

    #: The fitted steps of a pipeline before its last, or None; and the fitted last.
    steps: list[Any]
    #: All the rows, as those map them.
    mapped: Matrix
    seconds: float


def fit_split(method: Any, X: Any, supervision: Supervision, train: Indices) -> SplitFit:
    """Fit a copy of a learner, a pipeline or any transformer on these rows, and map all of X."""
    started = time.perf_counter()
    steps, last = split_pipeline(method)
    steps, X = preprocessed(steps, X, supervision, train)
    rows = _safe_indexing(X, train)
    own = _is_own(last)
    if own or supervision.predicts or get_tags(last).target_tags.required:
        last = supervision.among(train).fit(clone(last), rows)
    else:  # It can take neither tuples nor matches, and needs only the rows.
        last = clone(last).fit(rows)
    seconds = time.perf_counter() - started
    mapped = supervision.mapped(last, X) if own else transformed(last, X)
    return SplitFit([steps, last], check_rows(mapped), seconds)


def mapped_folds(
    method: Any, X: Matrix, supervision: Supervision, folds: Iterable[Fold]
) -> MappedFolds:
    """Fit the method in each fold. Its warnings are dropped, as the fit on all rows gives them."""
    with muted():
        return {fold: fit_split(method, X, supervision, fold.train).mapped for fold in folds}


def split_pipeline(method: Any) -> tuple[Pipeline | None, Any]:
    """Return the steps of a pipeline before its last, if there are any, and the last."""
    if not isinstance(method, Pipeline):
        return None, method
    return method[:-1] if len(method) > 1 else None, method[-1]


def preprocessed(
    steps: Any, X: Any, supervision: Supervision, train: Indices
) -> tuple[Any, Matrix]:
    """Fit a copy of the steps on the training rows. Return it, and all the rows as it maps them."""
    if steps is None:
        return None, X
    # Only labels or a target can supervise a step, and only their rows.
    numbers, y = supervision.among(train).arguments(cast(Any, train), ())
    fitted = clone(steps).fit(_safe_indexing(X, numbers), y if supervision.predicts else None)
    rows = transformed(fitted, X)
    return fitted, check_rows(rows) if sparse.issparse(rows) else np.asarray(rows)


def transformed(fitted: Any, X: Any) -> Any:
    """Map rows, and leave them as they are. Other libraries' transformers may work in place."""
    return fitted.transform(X if _is_own(fitted) else copy.deepcopy(X))


def _is_own(estimator: Any) -> bool:
    return hasattr(estimator, "transform_queries")


def best_of(merits: Mapping[Key, Vector], usual: Collection[Key]) -> Key:
    """Return the best of the ``usual`` candidates, unless another gains over a standard error."""
    ratings = {key: Rating.of(each) for key, each in merits.items()}
    best, default = (max(keys, key=lambda key: ratings[key].value) for keys in (ratings, usual))
    return best if ratings[best].displaces(ratings[default]) else default


def nested_cv_scores(
    merits: Mapping[Key, Vector],
    usual: Collection[Key],
    groups: Indices,
    results: Mapping[Key, Matrix],
) -> Matrix:
    """Return each case's result under the candidate that other cases choose.

    The cases are in five parts, each of which holds whole ``groups``.
    """
    parts = groups % _PARTS
    chosen = np.empty_like(next(iter(results.values())))
    for own in (parts == part for part in np.unique(parts)):
        others = own if own.all() else ~own
        chosen[own] = results[best_of({key: each[others] for key, each in merits.items()}, usual)][
            own
        ]
    return chosen
