"""Moving what a solver's steps need to a device. What knows only NumPy is called on the host."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.regularizer import QuadraticRegularizer, Regularizer
from kcml_framework.model.summed import SummedLoss
from kcml_framework.support.array_api import from_tensor, is_portable
from kcml_framework.support.types import Item

#: Puts a dense or a sparse array on a device, in float64. None stands for the host.
Send: TypeAlias = Callable[[Any], Any] | None


def moved(holder: Item, send: Send) -> Item:
    """Return an array, or a copy of what holds some, as the device's steps use it."""
    if send is None:
        return holder
    if isinstance(holder, np.ndarray) or sparse.issparse(holder):
        return send(holder)
    other = copy.copy(holder)
    fields = vars(other)
    if isinstance(holder, Regularizer):
        methods = ["value", *filter(holder.offers, ("gradient", "prox"))]
        if not is_portable(holder, *methods):
            fields |= {name: through_host(getattr(holder, name), send) for name in methods}
            return other
    if isinstance(holder, QuadraticRegularizer):
        fields["quadratic"] = functools.cache(lambda size: moved(holder.quadratic(size), send))
        return other
    for name, value in fields.items():
        if isinstance(value, np.ndarray | Regularizer | Quadratic | SummedLoss):
            fields[name] = moved(value, send)
    return other


def through_host(function: Callable[..., Any], send: Any) -> Callable[..., Any]:
    """Return a function of a NumPy array as one of a tensor. It gives numbers or arrays."""

    def sent(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(sent, result))
        return send(result) if np.ndim(result) else result

    return lambda array, *more: sent(function(from_tensor(array), *more))
