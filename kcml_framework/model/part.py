"""What miners, regularizers, losses and solvers have in common."""

import inspect
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from kcml_framework.support.array_api import is_tensor
from kcml_framework.support.checks import check_parameters
from kcml_framework.support.types import Function, Matrix


class PartError(ValueError):
    """A plugin returned NaN, or an array of the wrong shape."""


class UnsupportedError(ValueError):
    """These parts cannot go together, or no solver can take them."""


def optional(method: Function) -> Function:
    """Mark a capability: a method that a part has only if its class overrides it."""
    method.is_placeholder = True  # type: ignore[attr-defined]
    return method


class Part(BaseEstimator):
    """A small estimator, so that ``clone``, ``repr``, pickling and nested parameters work."""

    def offers(self, capability: str) -> bool:
        """Say whether this part gives the optional method of that name."""
        method = getattr(self, capability, None)
        return method is not None and not getattr(method, "is_placeholder", False)

    def validate(self) -> None:
        """Raise ValueError for a bad parameter value. It is called before any work is done."""
        check_parameters(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle. A parameter that is newer than the pickle gets its default."""
        declared = inspect.signature(type(self)).parameters.values()
        defaults = {each.name: each.default for each in declared if each.default is not each.empty}
        super().__setstate__(defaults | state)


def checked(part: object, method: str, result: ArrayLike, shape: tuple[int, ...]) -> Matrix:
    """Return what a plugin computed, or name the plugin if it has the wrong shape or holds NaN."""
    if np.shape(result) != shape or result is None:
        got = "None" if result is None else f"shape {np.shape(result)}"
        raise PartError(f"{part!r}.{method} returned {got}; it must return shape {shape}.")
    values: Any = result if is_tensor(result) else np.asarray(result, np.float64)
    if all(shape) and math.isnan(values.min()):
        raise PartError(
            f"{part!r}.{method} returned NaN. It must return numbers, and a value may be "
            "infinity outside its domain."
        )
    return values


def with_constraints(given: Any) -> tuple[Any, list[Any]]:
    """Return what a part's ``expression`` gave as a cvxpy expression and a list of constraints."""
    return (given[0], list(given[1])) if isinstance(given, tuple) else (given, [])
