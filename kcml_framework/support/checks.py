"""Checks of parameter values and of optional libraries, with one wording for every error.

A parameter's annotation may name its domain, such as ``Count``, which is then checked for it.
"""

import difflib
import functools
import importlib
import inspect
import math
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from typing import Annotated, Any, TypeAlias

Check: TypeAlias = Callable[[str, Any], None]


class ConflictError(ValueError):
    """Arguments do not go together. A command then exits as it does for any wrong usage."""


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


def check_switch(name: str, value: object) -> None:
    """Require True, False or None. A number is refused, as ``header=0`` means True to pandas."""
    if not isinstance(value, bool | None):
        raise _must_be(name, "True, False or None", value)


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


def one_of(*choices: object) -> Check:
    """Return the check that a value is one of these."""
    return functools.partial(check_choice, choices=choices)


def at_least(least: int, optional: bool = False) -> Check:
    """Return the check for a whole number or, if it is ``optional``, None."""
    return functools.partial(check_count, least=least, optional=optional)


def _check_limit(name: str, value: object) -> None:
    if value is not None:
        check_number(name, value)


Count: TypeAlias = Annotated[int, check_count]
OptionalCount: TypeAlias = Annotated[int | None, at_least(1, optional=True)]
Positive: TypeAlias = Annotated[float, check_number]
OptionalPositive: TypeAlias = Annotated[float | None, _check_limit]
NonNegative: TypeAlias = Annotated[float, functools.partial(check_number, zero=True)]
Flag: TypeAlias = Annotated[bool, one_of(False, True)]
AutoFlag: TypeAlias = Annotated[bool | str, one_of("auto", True, False)]


def check_parameters(owner: object) -> None:
    """Check each parameter by the nearest class that gives it a domain."""
    for name, check in _checks(type(owner)).items():  # type: ignore[arg-type]
        check(name, getattr(owner, name))


@functools.cache
def _checks(cls: type) -> dict[str, Check]:
    return {
        name: hint.__metadata__[0]
        for base in reversed(cls.__mro__)
        if base.__module__.startswith(("kcml_framework.", "kcml_plugins."))
        for name, hint in inspect.get_annotations(base).items()
        if hasattr(hint, "__metadata__")
    }
