"""Choosing among candidates on held-out cases, without flattering the score of the choice."""

from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

import numpy as np

from kcml_framework.supervision.base import Rating
from kcml_framework.support.types import Indices, Matrix, Vector

Key = TypeVar("Key", bound=Hashable)
_PARTS = 5


def best_of(merits: Mapping[Key, Vector], usual: Collection[Key]) -> Key:
    """Return the best of the ``usual`` candidates, unless another gains over a standard error."""
    ratings = {key: Rating.of(each) for key, each in merits.items()}
    best, default = (max(keys, key=lambda key: ratings[key].value) for keys in (ratings, usual))
    gain, error = ratings[best].over(ratings[default])
    return best if gain > error else default


def nested_cv_scores(
    merits: Mapping[Key, Vector],
    usual: Collection[Key],
    groups: Indices,
    results: Mapping[Key, Matrix],
) -> Matrix:
    """Return each case's result under the candidate that other cases choose.

    The cases are in five parts, each of which holds whole ``groups``.
    """
    parts, chosen = groups % _PARTS, np.empty_like(next(iter(results.values())))
    for own in (parts == part for part in np.unique(parts)):
        others = own if own.all() else ~own
        chosen[own] = results[best_of({key: each[others] for key, each in merits.items()}, usual)][
            own
        ]
    return chosen
