"""Compiling kernels with numba, which is imported only when the first one runs."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_LOCK = threading.RLock()


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None
        functools.update_wrapper(self, function)

    def _dispatcher(self) -> Any:
        with _LOCK:
            if self._compiled is None:
                import numba

                options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
                try:
                    self._compiled = numba.njit(cache=True, **options)(self._function)
                except RuntimeError:  # No cache folder is writable.
                    self._compiled = numba.njit(**options)(self._function)
        return self._compiled

    @property
    def _numba_type_(self) -> Any:
        """Let one kernel call another."""
        return self._dispatcher()._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._dispatcher())(*arguments)


def kernel(function: Function) -> Function:
    """Compile ``function`` on its first call. It runs without the GIL and is cached on disk."""
    return cast(Function, _Kernel(function))
