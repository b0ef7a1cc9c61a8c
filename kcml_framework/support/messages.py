"""What KCML says to its user: notes that carry fields, and warnings that can be collected.

Python's own warning filters belong to the whole process, so two threads that each set and restore
them leave one's setting behind for good. Collecting goes through a context variable instead.
"""

import inspect
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from string import Formatter
from typing import NamedTuple, Self, cast

from kcml_framework.support.progress import log, set_within

# KCML and its plugins, and the libraries that call them on the user's behalf.
_GO_BETWEENS = ("kcml_", "sklearn.", "joblib.", "contextlib")

_COLLECTED: ContextVar[list[Warning] | None] = ContextVar("kcml_warnings", default=None)


#: Is given each note of :func:`announce`. The command line prints them.
LISTENER: ContextVar[Callable[[str], None]] = ContextVar("kcml_listener", default=log)


class Setting(NamedTuple):
    """A parameter that a message names, perhaps with a value. As text, it is spelled for Python."""

    name: str
    value: str = ""
    #: Its spelling, where that is not ``name=value``.
    python: str = ""

    def __str__(self) -> str:
        return self.python or (f"{self.name}={self.value}" if self.value else self.name)


class Note(str):
    """A message that knows its ``kind``, and which of its words are parameters.

    In the template, ``{}`` takes the next value, as in ``str.format``. ``{tol}`` names a parameter,
    ``{scale:None}`` gives it a value, and ``{tol:{:g}}`` gives it the next value. A note can be the
    message of an error or a warning, and :func:`note_of` finds it there.
    """

    kind: str
    parts: list[str | Setting]

    def __new__(cls, template: str, *values: object, kind: str = "") -> Self:
        parts, rest = list[str | Setting](), iter(values)
        for text, name, form, conversion in Formatter().parse(template):
            parts.append(text)
            form = form or ""
            value = next(rest) if name == "" or "{" in form else None
            if name:
                parts.append(Setting(name, form.format(value)))
            elif isinstance(value, Note | Setting):
                parts += value.parts if isinstance(value, Note) else [value]
            elif name == "":
                parts.append(format(repr(value) if conversion else value, form))
        note = super().__new__(cls, "".join(map(str, parts)))
        note.parts, note.kind = parts, kind
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return "{}", str(self)

    @property
    def settings(self) -> list[Setting]:
        """The parameters that it names."""
        return [part for part in self.parts if isinstance(part, Setting)]

    def spelled(self, spell: Callable[[Setting], str]) -> str:
        """Return the text with each parameter spelled by this function."""
        return "".join(spell(part) if isinstance(part, Setting) else part for part in self.parts)


def note_of(message: str | BaseException) -> Note:
    """Return a text, an error or a warning as a note, with its fields if it has any."""
    given = [message, getattr(message, "note", None), *getattr(message, "args", ())[:1]]
    return next((each for each in given if isinstance(each, Note)), Note("{}", message))


def value_error(template: str, *values: object) -> ValueError:
    """Return a ``ValueError`` whose message is this :class:`Note`."""
    return ValueError(Note(template, *values))


def announce(*notes: str) -> None:
    """Log these notes, or print them in a command, without waiting for the work to end."""
    for note in notes:
        LISTENER.get()(note)


class NoGainWarning(UserWarning):
    """The learned metric serves its own supervision worse than the starting one, or is zero."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn the user, at their own line. ``compare`` and the tuner collect what is said this way."""
    # Test runners and loggers serialise a warning's arguments, so those are plain text.
    vars(warning := category(str(message)))["note"] = note_of(message)
    if (collected := _COLLECTED.get()) is not None:
        collected.append(warning)
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def collected_warnings() -> AbstractContextManager[list[Warning]]:
    """Within the block, and in this thread alone, list what :func:`warn` is given instead."""
    return set_within(cast(ContextVar[list[Warning]], _COLLECTED), [])


def counted(count: int, noun: str) -> str:
    """Put a count before its noun: ``1 row``, ``2 rows``."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def amount(value: float) -> str:
    """Spell a number to four digits, or in whole units if it is large."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
