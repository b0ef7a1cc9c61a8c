"""Plumbing for plain Python objects: copies, context variables, and their form in JSON."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from kcml_framework.support.types import Item


def copied(holder: Item, **changes: Any) -> Item:
    """Return a shallow copy of ``holder`` with these attributes set."""
    other = copy.copy(holder)
    vars(other).update(changes)
    return other


def estimators_in(value: object) -> list[Any]:
    """Return a fitted estimator, and those that it holds, such as a pipeline's steps."""
    # Wrappers share no name for what they have fitted, so look through all their attributes.
    waiting = [value]
    found = dict[int, Any]()
    while waiting:
        item = waiting.pop()
        if isinstance(item, list | tuple | dict):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
        elif hasattr(item, "fit") and not isinstance(item, type) and id(item) not in found:
            found[id(item)] = item
            waiting.append(getattr(item, "__dict__", None))
    return list(found.values())


def as_json(value: object) -> Any:
    """Reduce a value to what strict JSON holds. A number that is not finite becomes None."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, np.ndarray):
        return f"array of shape {value.shape}"
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return " ".join(repr(value).split())


def tupled(stored: Any) -> dict[str, Any]:
    """Return a JSON object with tuples for its lists."""
    return {key: tuple(each) if type(each) is list else each for key, each in stored.items()}


@contextmanager
def set_within(variable: ContextVar[Item], value: Item) -> Iterator[Item]:
    """Give a context variable this value until the block ends."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)
