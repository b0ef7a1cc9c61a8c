"""The steps between a user's rows and labels and a task."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from kcml_framework.learning import scaling as scales
from kcml_framework.learning.task import Task
from kcml_framework.model.constraints import Constraints, Unlisted, fixed_part
from kcml_framework.registry import advised
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.labels import UNLABELLED
from kcml_framework.support.arrays import Indices, Matrix
from kcml_framework.support.progress import log
from kcml_framework.support.warning import warn

_CLASSES_NAMED = 10
# From classes this small, a penalty towards zero learns to discard most directions.
_TINY_CLASS = 2


class SmallClassWarning(UserWarning):
    """A class has fewer rows than the neighbours asked for."""


class DoubtfulLabelWarning(UserWarning):
    """Some labels look wrong, and their rows were left out of the learning."""


def without_rows(task: Task, rows: Indices, numbers: Indices) -> Task:
    """Leave doubtful rows out of a task that is not mined yet. The user's are ``numbers[rows]``."""
    if not len(rows):
        return task
    kept = np.delete(np.arange(len(task.X)), rows)
    known = task.known().among(kept)
    X = task.backend.derive(task.X, itemgetter(kept))
    return replace(task, X=X, supervision=known, doubtful=numbers[rows])


def tell_of_doubts(n_doubtful: int, n_rows: int, asked: bool) -> None:
    """Say how many rows were left out: in a warning, unless the user asked for it."""
    message = (
        f"Some labels look wrong: {n_doubtful:,} of {n_rows:,} rows are outvoted by their "
        "neighbours, and were left out of the learning. doubtful_ lists them. To keep them, use "
        "clean=False."
    )
    if n_doubtful and asked:
        log(message)
    elif n_doubtful:
        warn(message, DoubtfulLabelWarning)


def finished(task: Task, constraints: Constraints | Unlisted, y: Indices | None) -> Task:
    """Give a task its constraints, and the global factor that they set."""
    scaling = scales.with_global_factor(task.scaling, task.X, fixed_part(constraints), task.backend)
    return replace(task, constraints=constraints, y=y, scaling=scaling)


def labelled_first(X: Matrix, known: Classes, extra: Matrix | None) -> tuple[Matrix, Classes]:
    """Put the labelled rows first, then the others, and then the ``extra`` unlabelled ones."""
    labels = known.labels[known.known]
    # Number the classes as they first appear, so that their spelling cannot steer a miner.
    order = np.argsort(np.unique(labels, return_index=True)[1])
    if known.kind == "partial" or extra is not None:
        X = np.concatenate([X[known.known], X[known.labels < 0], X[:0] if extra is None else extra])
    labels = np.append(np.argsort(order)[labels], np.full(len(X) - len(labels), UNLABELLED))
    return X, Classes(labels, known.names[order])


def warn_of_small_classes(known: Classes, n_similar: int, n_dissimilar: int) -> None:
    """Name the classes that cannot give each row this many neighbours."""
    sizes = np.bincount(known.for_miner())
    small = known.names[(sizes <= n_similar) | (sizes.sum() - sizes < n_dissimilar)].tolist()
    if small:
        more = f" and {len(small) - _CLASSES_NAMED} more" if len(small) > _CLASSES_NAMED else ""
        mostly = bool(np.median(sizes) <= _TINY_CLASS)
        advice = (
            f" With such classes, {advised('pairs')} and {known.tuner} are the safest." * mostly
        )
        warn(
            f"Classes {small[:_CLASSES_NAMED]}{more} have too few rows for {n_similar} neighbours "
            f"inside the class and {n_dissimilar} outside it; those there are will be used."
            f"{advice}",
            SmallClassWarning,
        )
