"""The starting metric, and the check that a fit is no worse than it."""

import numpy as np

from kcml_framework.learning.task import Task
from kcml_framework.metric.metric import Metric, map_rows
from kcml_framework.model.space import DiagonalSpace, FullSpace, Point
from kcml_framework.registry import advised
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.support.array_api import is_tensor
from kcml_framework.support.arrays import centred, mapped_rows, principal_directions, unit_rows
from kcml_framework.support.messages import NoGainWarning, warn
from kcml_framework.support.tolerances import NEGLIGIBLE
from kcml_framework.support.types import Matrix

# A diagonal entry of this relative size proves that M has a positive part, without decomposing it.
_CLEAR = 1e-3
# M lacks directions if its effective rank is below this share of the features.
_LEAST_RANK_SHARE = 0.65
# With fewer constraints than this for each feature, they cannot show which directions are useless.
_FEW_PER_FEATURE = 4


def is_zero(point: Point) -> bool:
    """Say whether M has no positive part beyond rounding."""
    M = point.values
    if isinstance(point.space, FullSpace) and np.diag(M).max() > _CLEAR * np.abs(M).max():
        return False
    positive, negative = (abs(part).sum() for part in point.space.factors(point.values))
    return bool(positive**2 <= NEGLIGIBLE * negative**2)


def starting_point(task: Task, like: Point, n_components: int | None) -> Point:
    """Return Euclidean distance in the task's coordinates, or its principal part of that rank."""
    if isinstance(like.space, DiagonalSpace):
        return Point(like.space, like.space.identity())
    if n_components is None:
        return Point.of_factor(np.eye(task.X.shape[1]))
    return Point.of_factor(principal_directions(task.X, n_components))


def rate_start(
    task: Task, X: Matrix, known: Supervision, n_components: int | None, normalize: bool
) -> Rating:
    """Rate the scaled rows, reduced and normalised as the learned metric's are."""
    whole = task.given is not None and X is task.given[0]
    reduced = n_components is not None and n_components < X.shape[1]
    if whole and task.scaling.rating and not (reduced or normalize):
        return task.scaling.rating
    rows = task.X if whole and not len(task.doubtful) else task.scaling.apply(X, clip=whole)
    if n_components is not None and reduced:
        rows = mapped_rows(rows, principal_directions(rows, n_components))
    return known.rate(unit_rows(centred(rows)) if normalize else rows, task.backend)


def rate_metric(task: Task, X: Matrix, known: Supervision, metric: Metric) -> Rating:
    """Rate the rows as the user will get them."""
    rows = known.placed(X, task.backend) if metric.span is None else X
    if is_tensor(rows):
        return known.rate(map_rows(metric, rows, "rows", None, rows.device), task.backend)
    return known.rate(known.mapped(metric, X), task.backend)


def lacks_directions(task: Task, metric: Metric, gained: bool) -> bool:
    """Say whether M has lost directions that the given constraints were too few to judge.

    They are too few if there are only some for each feature or, if the fit ``gained`` nothing even
    on them, fewer than M has entries.
    """
    if task.supervision.kind != "constraints" or metric.span is not None:
        return False
    used = metric.scaling != 0
    size = int(used.sum())
    if task.supervision.size >= size * max(_FEW_PER_FEATURE, 0 if gained else size / 2):
        return False
    eigenvalues = np.square(metric.components[:, used] / metric.scaling[used]).sum(axis=1)
    return bool(eigenvalues.sum() ** 2 < _LEAST_RANK_SHARE * size * (eigenvalues @ eigenvalues))


def warn_of_lost_directions(task: Task) -> None:
    """Say what :func:`lacks_directions` found, and which method would keep them."""
    warn(
        f"So few constraints ({task.supervision.describe()}) leave M without most directions of "
        f"the {len(task.mean):,} features, and new rows that differ only in those become "
        f"neighbours. Use {advised('pairs')}, which keeps the given distance wherever the "
        "constraints are silent.",
        NoGainWarning,
    )


def warn_of_loss(task: Task, start: Rating, learned: Rating, remedy: str) -> None:
    """Give both figures, and what to do about them."""
    supervision = task.supervision
    cleaning = ""
    if task.y is not None and not len(task.doubtful):
        scale = ' with `scale="auto"`' if task.scaling.kind is None else ""
        cleaning = f" If some labels may be wrong, try `clean=True`{scale}."
    warn(
        f"The learned metric is worse than none: its {supervision.measure} on the training data is "
        f"{learned.value:.3f}, against {start.value:.3f} under the starting distance.{remedy} "
        f"`{supervision.tuner}` chooses among methods and settings on held-out rows, and keeps "
        f"the starting metric if none beats it.{cleaning}",
        NoGainWarning,
    )
