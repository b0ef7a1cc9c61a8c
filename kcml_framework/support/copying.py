"""Shallow copies with some attributes changed, for objects that are no dataclasses."""

import copy
from typing import Any, TypeVar

Holder = TypeVar("Holder")


def copied(holder: Holder, **changes: Any) -> Holder:
    """Return a shallow copy of ``holder`` with these attributes set."""
    other = copy.copy(holder)
    vars(other).update(changes)
    return other
