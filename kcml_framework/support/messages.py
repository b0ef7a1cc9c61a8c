"""What KCML says to its user, and warnings that can be collected.

A message names a parameter in backticks, as Python has it: `tol`, or `scale=None`. The command line
spells those as its flags.

Python's own warning filters belong to the whole process, so two threads that each set and restore
them leave one's setting behind for good. Collecting goes through a context variable instead.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self, cast

from kcml_framework.support.objects import set_within

# KCML and its plugins, and the libraries that call them on the user's behalf.
_GO_BETWEENS = ("kcml_", "sklearn.", "joblib.", "contextlib")

_FIELD = re.compile(r"\{(\w+)(?::((?:[^{}]|\{[^{}]*\})*))?\}")
_SETTING = re.compile(r"`(\w+(?:[.(][^`]*)?)(?:=([^`]+))?`")
_COLLECTED: ContextVar[list[Warning] | None] = ContextVar("kcml_warnings", default=None)


MUTED = ContextVar("kcml_muted", default=False)
#: The names of the features that are being learned from, if they have any.
COLUMN_NAMES: ContextVar[Sequence[str]] = ContextVar("kcml_column_names", default=())


class Setting(NamedTuple):
    """A parameter that a message names, perhaps with a value; or a call, such as a method's."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.value}" if self.value else self.name


class Note(str):
    """A message, with the parameters that it names.

    In the template, ``{}`` takes the next value, as in ``str.format``. ``{tol}`` names a parameter,
    ``{scale:None}`` gives it a value, and ``{tol:{:g}}`` gives it the next value. Each is written
    in backticks, by which the command line knows it. So plain text with backticks serves as well.
    """

    kind: str

    def __new__(cls, template: str, *values: object, kind: str = "") -> Self:
        named = _FIELD.sub(lambda field: f"`{Setting(*field.groups())}`", template)
        note = super().__new__(cls, named.format(*values))
        note.kind = kind
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return "{}", str(self)

    @property
    def settings(self) -> list[Setting]:
        """The parameters that it names."""
        return [Setting(*each) for each in _SETTING.findall(self)]

    def spelled(self, spell: Callable[[Setting], str]) -> str:
        """Return the text with each parameter spelled by this function."""
        return _SETTING.sub(lambda found: spell(Setting(*found.groups(""))), self)


class NoGainWarning(UserWarning):
    """The learned metric serves its own supervision worse than the starting one, or is zero."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn the user, at their own line. ``compare`` and the tuner collect what is said this way."""
    warning = category(str(message))
    collected = _COLLECTED.get()
    if collected is not None:
        collected.append(warning)
        return
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS):
        frame = frame.f_back
        level = level + 1
    warnings.warn(warning, stacklevel=level)


def collected_warnings() -> AbstractContextManager[list[Warning]]:
    """Within the block, and in this thread alone, list what :func:`warn` is given instead."""
    return set_within(cast(ContextVar[list[Warning]], _COLLECTED), [])


@contextmanager
def muted() -> Iterator[None]:
    """Drop the block's warnings. A fit in it also skips the checks that could only warn."""
    with collected_warnings(), set_within(MUTED, True):
        yield


def column_name(column: Any, n_columns: int) -> str:
    """Name one of so many features: by the user's own name for it, or else by its number."""
    names = COLUMN_NAMES.get()
    return repr(str(names[column])) if len(names) == n_columns else str(column)


def counted(count: int, noun: str) -> str:
    """Put a count before its noun: ``1 row``, ``2 rows``."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def amount(value: float) -> str:
    """Spell a number to four digits, or in whole units if it is large."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
