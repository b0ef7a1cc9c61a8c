"""Compiling kernels with numba, which is imported only when the first one runs."""

import functools
import inspect
import pickle
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_LOCK = threading.RLock()


class _CheckedCache:
    """Wraps numba's cache of a function, so that a damaged entry counts as missing.

    Entries carry a checksum, because damaged machine code can unpickle and then crash the process.
    """

    def __init__(self, files: Any) -> None:
        self._files = files
        self.flush = files.flush

    def load(self, key: object) -> Any:
        with suppress(Exception):  # Unpickling damaged bytes can raise anything.
            entry = self._files.load(("checked", key))
            if entry is None:
                return None
            checksum, pickled = entry
            if zlib.crc32(pickled) == checksum:
                saved_key, data = pickle.loads(pickled)
                if saved_key == key:
                    return data
        # Saving reads the index first, so a damaged one has to go.
        with suppress(OSError):
            self.flush()
        return None

    def save(self, key: object, data: Any) -> None:
        from numba.core.serialize import dumps

        pickled = dumps((key, data))
        with suppress(Exception):  # The kernel runs just as well if it cannot be saved.
            self._files.save(("checked", key), (zlib.crc32(pickled), pickled))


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
                    # numba names a cache after its function, and watches only that function's file.
                    checksum = zlib.crc32("".join(_compiled_in(self._function)).encode())
                    self._function.__qualname__ += f"_{checksum:x}"
                    compiled = numba.njit(cache=True, **options)(self._function)
                except (OSError, RuntimeError):  # There is no source, or no writable folder.
                    compiled = numba.njit(**options)(self._function)
                with suppress(AttributeError):  # There is no cache, or NUMBA_DISABLE_JIT is set.
                    compiled._cache._cache_file = _CheckedCache(compiled._cache._cache_file)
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
    names, own = function.__code__.co_names, function.__globals__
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


def uncompiled(function: Function) -> Function:
    """Return a kernel as it was written, for arrays that numba does not know."""
    return cast(Function, cast(Any, function).__wrapped__)
