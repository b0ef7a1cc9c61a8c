"""Warnings that point at the user's line, and that can be collected without touching a filter.

Python's own filters belong to the whole process, so two threads that each set and restore them
leave one's setting behind for good.
"""

import inspect
import warnings
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import cast

from kcml_framework.support.progress import set_within

# KCML and its plugins, and the libraries that call them on the user's behalf.
_GO_BETWEENS = ("kcml_", "sklearn.", "joblib.", "contextlib")

_COLLECTED: ContextVar[list[Warning] | None] = ContextVar("kcml_warnings", default=None)


class NoGainWarning(UserWarning):
    """The learned metric serves its own supervision worse than the starting one, or is zero."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn the user, at their own line. ``compare`` and the tuner collect what is said this way."""
    if (collected := _COLLECTED.get()) is not None:
        collected.append(category(message))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def collected_warnings() -> AbstractContextManager[list[Warning]]:
    """Within the block, and in this thread alone, list what :func:`warn` is given instead."""
    return set_within(cast(ContextVar[list[Warning]], _COLLECTED), [])
