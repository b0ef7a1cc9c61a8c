"""The threads and the device that the current fit may use.

A learner sets them once, with :func:`resources`, so that no part has to pass them along. Work is
cut into pieces that do not depend on the number of threads, and BLAS runs on one thread inside
each piece. Results are therefore the same for every ``n_jobs``, and two pools never compete.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before it can be limited.
from threadpoolctl import ThreadpoolController

from kcml_framework.support.extras import import_extra

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Resources:
    n_threads: int
    pool: ThreadPoolExecutor
    device: str | None


_CURRENT: ContextVar[_Resources | None] = ContextVar("kcml_resources", default=None)


class _SerialBlas:
    """Holds BLAS at one thread from the first fit that starts to the last one that ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    @functools.cached_property
    def _controller(self) -> Any:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


_SERIAL_BLAS = _SerialBlas()
_cpu_count = functools.cache(joblib.cpu_count)


@contextmanager
def resources(n_jobs: int | None = None, device: str | None = None) -> Iterator[None]:
    """Run the block on ``n_jobs`` threads and a PyTorch ``device``.

    None keeps the enclosing block's setting, or else means all cores and no PyTorch.
    """
    outer = _CURRENT.get()
    if outer and n_jobs is None and device is None:
        yield
        return
    if device is not None:
        _check_device(device)
    count = outer.n_threads if outer and n_jobs is None else _count_threads(n_jobs)
    pool = ThreadPoolExecutor(count, thread_name_prefix="kcml")
    token = _CURRENT.set(_Resources(count, pool, device or current_device()))
    try:
        with _SERIAL_BLAS:
            yield
    finally:
        pool.shutdown(cancel_futures=True)
        _CURRENT.reset(token)


def current_device() -> str | None:
    """Return the PyTorch device of the current fit, or None for the native CPU code."""
    current = _CURRENT.get()
    return current.device if current else None


def thread_count() -> int:
    """Return the number of threads that :func:`parallel_map` uses."""
    current = _CURRENT.get()
    return current.n_threads if current else _count_threads(None)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Apply ``function`` to each item on the fit's threads, and yield the results in order."""
    current = _CURRENT.get()
    if len(items) < 2 or thread_count() == 1:
        return map(function, items)
    if current is None:
        with resources():
            return iter(list(parallel_map(function, items)))
    return current.pool.map(function, items)


def parallel_run(function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Like :func:`parallel_map`, for a function that writes its result in place."""
    for _ in parallel_map(function, items):
        pass


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        # joblib gives each of its workers a share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(min(int(share), _cpu_count()), 1) if share.isdigit() else int(_cpu_count())
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}.")
    return n_jobs if n_jobs > 0 else max(int(_cpu_count()) + 1 + n_jobs, 1)


def _check_device(device: str) -> None:
    torch = import_extra("torch", "gpu", f"device={device!r}")
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(
            f"PyTorch cannot use device={device!r}: {error}. Use device=None for the CPU."
        ) from error
