"""Checks of parameter values and of optional libraries, with one wording for every error."""

import difflib
import importlib
import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any


def check_number(name: str, value: Any, *, zero: bool = False, negative: bool = False) -> None:
    """Require a finite number that is positive, unless ``zero`` or ``negative`` allow more."""
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or not (negative or float(value) > 0 or (zero and value == 0)):
        limit = "" if negative else " of at least 0" if zero else " above 0"
        raise _must_be(name, f"a finite number{limit}", value)


def check_count(name: str, value: object, *, least: int = 1, optional: bool = False) -> None:
    """Require a whole number of at least ``least``, or None if ``optional``."""
    if value is None and optional:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        also = " or None" if optional else ""
        raise _must_be(name, f"a whole number of at least {least}{also}", value)


def check_choice(name: str, value: object, choices: Collection[Any]) -> None:
    """Require one of ``choices``; the error lists them and suggests the nearest."""
    if getattr(value, "ndim", 0) == 0 and value in list(choices):
        return
    words = [choice for choice in choices if isinstance(choice, str)]
    hint = did_you_mean(str(value).lower(), words)
    listed = ", ".join(map(repr, choices))
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from: {listed}.")


def did_you_mean(word: str, known: Sequence[str]) -> str:
    """Return a sentence that names the known word most like this one, if one is alike."""
    return "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(word, known, 1))


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import ``module``, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which is not installed. "
            f'In a clone of KCML, run: pip install ".[{extra}]"',
            name=module,
        ) from error


def _must_be(name: str, wanted: str, value: object) -> ValueError:
    subject = f"`{name}`" if name.isidentifier() else name
    return ValueError(f"{subject} must be {wanted}, got {value!r}.")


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
