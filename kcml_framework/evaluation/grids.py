"""A grid over any parameters of a method, of its parts, or of the steps before it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import joblib
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from kcml_framework.registry import KINDS, resolve
from kcml_framework.support.checks import check_choice

Grid: TypeAlias = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

# Each point is fitted on every fold, so a larger grid is a slip.
_MOST_POINTS = 10_000


def with_settings(method: Any, settings: Mapping[str, Any]) -> Any:
    """Return a copy with these parameters set. ``loss__delta`` reaches a loss given by its name."""
    method = clone(method)
    for name in sorted(settings, key=lambda name: name.count("__")):
        owner = name.rpartition("__")[0]
        kind = owner.rpartition("__")[2]
        part = method.get_params().get(owner)
        if kind in KINDS and isinstance(part, str):
            if (kind, part) == ("miner", "auto"):
                part = method.get_params().get(owner.rpartition("__")[0], method).make_miner()
            method.set_params(**{owner: resolve(kind, part)})
        check_choice("parameter", name, sorted(method.get_params()))
        value = clone(settings[name], safe=False)
        # A file has only lists.
        if isinstance(value, list) and isinstance(method.get_params()[name], tuple):
            value = tuple(value)
        method.set_params(**{name: value})
    return method


def grid_points(grid: Grid | None) -> list[dict[str, Any]]:
    """Return every combination of the grid's values."""
    try:
        points = list(islice(ParameterGrid(grid or {}), _MOST_POINTS + 1))
    except (TypeError, ValueError) as error:
        raise ValueError(f"A grid gives a list of values for each parameter. {error}") from None
    if len(points) > _MOST_POINTS:
        raise ValueError(f"The grid has over {_MOST_POINTS:,} points. Give fewer values.")
    return points


def points_for(methods: Sequence[Any], grid: Grid | None) -> Iterator[list[dict[str, Any]]]:
    """Yield, for each method, the grid's points in the parameters that it has.

    A parameter that none of them has is refused.
    """
    points = grid_points(grid)
    owns = [
        {name for point in points for name in point if _has(each, point, name)} for each in methods
    ]
    for point in points:
        if lacking := point.keys() - set().union(*owns):
            with_settings(methods[0], {name: point[name] for name in lacking})
    for own in owns:
        kept = ({name: point[name] for name in point if name in own} for point in points)
        yield list({digest(each): each for each in kept}.values())


def _has(method: Any, point: dict[str, Any], name: str) -> bool:
    try:
        with_settings(
            method, {key: point[key] for key in point if f"{name}__".startswith(f"{key}__")}
        )
    except ValueError:
        return False
    return True


def digest(value: object) -> object:
    """Return what is equal only for equal values. One that cannot be pickled equals no other."""
    try:
        return joblib.hash(value)
    except Exception:  # It holds a lambda or an open file, say.
        return object()


def differ(first: object, second: object) -> bool:
    """Compare two values of a parameter. A repr would cut an array, or a long part, short."""
    return first is not second and digest(first) != digest(second)
