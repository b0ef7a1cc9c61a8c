"""The values that a parameter can take. An annotation names them, and one function checks them."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from kcml_framework.support.checks import check_choice, check_count, check_number

Check: TypeAlias = Callable[[str, Any], None]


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
