"""Compiling kernels with numba, which is imported only when the first one runs."""

import functools
import inspect
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from kcml_framework.support.types import Function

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
                    # numba names a cache after its function. It misses a change in what that calls,
                    # and fails on an old cache whose arguments' classes have moved.
                    own = Path(self._function.__code__.co_filename).read_bytes()
                    checksum = zlib.crc32(own + "".join(_compiled_in(self._function)).encode())
                    self._function.__qualname__ += f"_{checksum:x}"
                    compiled = numba.njit(cache=True, **options)(self._function)
                except (OSError, RuntimeError):  # There is no source, or no writable folder.
                    compiled = numba.njit(**options)(self._function)
                self._compiled = compiled
        return self._compiled

    @property
    def _numba_type_(self) -> Any:
        """Let one kernel call another."""
        return self._dispatcher()._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._dispatcher())(*arguments)


def _compiled_in(function: Callable[..., Any]) -> Iterator[str]:
    """Yield the source of the other kernels that a function calls, and the constants it reads."""
    names = function.__code__.co_names
    own = function.__globals__
    modules = [vars(own[name]) for name in names if inspect.ismodule(own.get(name))]
    for value in (space[name] for space in (own, *modules) for name in names if name in space):
        called = value._function if isinstance(value, _Kernel) else getattr(value, "py_func", None)
        if called not in (None, function):
            yield inspect.getsource(called)
            yield from _compiled_in(called)
        elif isinstance(value, int | float):
            yield repr(value)


def kernel(function: Function) -> Function:
    """Compile ``function`` on its first call. It runs without the GIL and is cached on disk."""
    return cast(Function, _Kernel(function))
