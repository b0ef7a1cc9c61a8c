"""The threads that the current fit may use.

A learner sets them once, with :func:`threads`, so that no part has to pass them along. Work is
cut into pieces that do not depend on the number of threads, and BLAS runs on one thread inside
each piece. Results are therefore the same for every ``n_jobs``, and two pools never compete.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before it can be limited.
from threadpoolctl import ThreadpoolController

from kcml_framework.support.types import Item, Result


@dataclass(frozen=True)
class _Threads:
    n_threads: int
    #: None inside a worker, which would deadlock if it waited for its own pool.
    pool: ThreadPoolExecutor | None


_CURRENT: ContextVar[_Threads | None] = ContextVar("kcml_threads", default=None)


_controller = functools.cache(ThreadpoolController)


def limit_blas() -> Any:
    """Limit BLAS to one thread at once. Leaving the context manager returned undoes it."""
    return _controller().limit(limits=1, user_api="blas")


class _BlasKeeper:
    """Holds a process-wide BLAS limit from the first fit that starts to the last one that ends.

    Those two may run in different threads, and threadpoolctl lets only the thread that set such a
    limit lift it. So a thread of this class's own sets it and lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._start()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._done.set()
                self._thread.join()

    def _start(self) -> None:
        held = threading.Event()
        done = threading.Event()

        def hold() -> None:
            try:
                with limit_blas():
                    held.set()
                    done.wait()
            finally:
                held.set()

        self._done = done
        self._thread = threading.Thread(target=hold, name="kcml-blas", daemon=True)
        try:
            self._thread.start()
            held.wait()
        except BaseException:  # Ctrl-C must not leave the limit held.
            done.set()
            raise


_BLAS_KEEPER = _BlasKeeper()
_cpu_count = functools.cache(joblib.cpu_count)


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Run the block on ``n_jobs`` threads. None keeps an enclosing block's number, or takes all."""
    outer = _CURRENT.get()
    if outer and n_jobs is None:
        yield
        return
    count = _count_threads(n_jobs)
    # OpenBLAS usually has one limit for the process, and MKL one for each thread. Limiting every
    # thread, inside the keeper's hold, serves both. A worker's own limit ends with the worker.
    with _BLAS_KEEPER, limit_blas():
        # The calling thread works too. One thread more would share a core with it.
        pool = ThreadPoolExecutor(
            max(count - 1, 1), thread_name_prefix="kcml", initializer=limit_blas
        )
        token = _CURRENT.set(_Threads(count, pool))
        try:
            yield
        finally:
            _CURRENT.reset(token)
            pool.shutdown(cancel_futures=True)


def thread_count() -> int:
    """Return the number of threads that :func:`parallel_map` uses."""
    current = _CURRENT.get()
    return current.n_threads if current else _count_threads(None)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Apply ``function`` to each item on the fit's threads, and yield the results in order.

    ``function`` sees the caller's context variables, and so the fit's settings. If it calls
    ``parallel_map`` itself, that work stays on its thread.
    """
    current = _CURRENT.get()
    if len(items) < 2 or thread_count() == 1:
        return map(function, items)
    if current is None:
        with threads():
            return iter(list(parallel_map(function, items)))
    if current.pool is None:
        return map(function, items)
    context = copy_context()
    context.run(_CURRENT.set, _Threads(current.n_threads, None))
    # Only one thread at a time can be inside a context, so each item gets a copy.
    return _shared(lambda item: context.copy().run(function, item), items, current.pool)


def parallel_run(function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Like :func:`parallel_map`, for a function that writes its result in place."""
    for _ in parallel_map(function, items):
        pass


def _shared(
    work: Callable[[Item], Result], items: Sequence[Item], pool: ThreadPoolExecutor
) -> Iterator[Result]:
    """Yield results in order. While one is not ready, do an item that no thread has begun."""
    futures = {number: pool.submit(work, items[number]) for number in range(1, len(items))}
    spare = iter(range(1, len(items)))
    try:
        yield work(items[0])
        own = {}
        for number in range(1, len(items)):
            while not futures[number].done() and (other := next(spare, None)):
                if other >= number and futures[other].cancel():
                    own[other] = work(items[other])
            future = futures.pop(number)
            yield own.pop(number) if number in own else future.result()
    finally:
        for future in futures.values():
            future.cancel()


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        # joblib gives each of its workers a share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(min(int(share), _cpu_count()), 1) if share.isdigit() else int(_cpu_count())
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(int(_cpu_count()) + 1 + int(n_jobs), 1)
