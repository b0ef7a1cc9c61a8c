"""Dask workers that cache their data, and rebuild it if one dies.

Each worker runs one actor. The client records how every cached value was computed, so it can have
any worker compute it again: one that has just joined, or one that replaces another.
"""

import itertools
import pickle
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kcml_framework.support.checks import import_extra
from kcml_framework.support.messages import value_error
from kcml_framework.support.progress import log
from kcml_framework.support.threads import threads

# While a reply is awaited, the scheduler is asked this often, in seconds, if its worker is alive.
_POLL = 1.0
_WAIT_FOR_WORKERS = 60
# A job whose worker has died this often is taken to be the cause.
_MOST_LOSSES = 3
_KEYS = itertools.count()
_ALIVE: "weakref.WeakValueDictionary[int, Job]" = weakref.WeakValueDictionary()


class Job:
    """``function(*arguments)``, computed on a worker. An argument may be another job."""

    key: int | None = None

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


class CachedJob(Job):
    """A job that each worker does once, and whose result it keeps while this object lives."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        super().__init__(function, *arguments)
        self.key = next(_KEYS)
        _ALIVE[self.key] = self

    @classmethod
    def value(cls, value: object) -> "CachedJob":
        """Return a value that is sent to each worker once."""
        return cls(_itself, value)


class WorkerPool:
    """The workers of the current client."""

    def __init__(self) -> None:
        distributed = import_extra("distributed", "cluster", 'device="dask"')
        try:
            self._client = distributed.get_client()
        except ValueError:
            raise value_error(
                '{device:"dask"} needs a cluster, and this process is connected to none. '
                "Create a dask.distributed.Client first."
            ) from None
        self._handles: dict[str, _WorkerHandle] = {}
        #: The size of all that has gone to the workers, and come back.
        self.bytes_moved = 0

    def refresh(self) -> int:
        """Take on the workers that have come, drop those that have gone, and count them."""
        if not (threads := self._client.nthreads()):
            try:
                # An adaptive cluster starts a worker only for a task, and an actor's calls are
                # none.
                self._client.submit(int, pure=False).result(timeout=_WAIT_FOR_WORKERS)
            except TimeoutError:
                raise RuntimeError(
                    f"The Dask cluster has had no worker for {_WAIT_FOR_WORKERS} seconds. Start "
                    "some, or use device=None."
                ) from None
            return self.refresh()
        self._handles = {
            address: self._handles.get(address)
            or _WorkerHandle(self._client, address, threads[address])
            for address in sorted(threads)
        }
        return len(self._handles)

    def release(self) -> None:
        """End the actors, and so free their data. A later :meth:`refresh` starts new ones."""
        self._client.cancel([handle.submitted for handle in self._handles.values()])
        self._handles = {}

    def least_memory(self) -> float:
        """Return the memory limit, in bytes, of the worker that has least."""
        limits = self._client.run(_memory_limit, on_error="ignore").values()
        return float(min(filter(None, limits), default=float("inf")))

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        """Do the jobs side by side, the n-th on the n-th worker, and return their results."""
        results: dict[int, Any] = {}
        for _ in range(_MOST_LOSSES + 1):
            handles = list(self._handles.values())
            todo = [
                (at, handles[at % len(handles)]) for at in range(len(jobs)) if at not in results
            ]
            replies = [handle.ask(jobs[at]) for at, handle in todo]
            for (at, handle), (size, reply) in zip(todo, replies, strict=True):
                if (answer := handle.await_reply(reply)) is None:
                    log(f"The worker at {handle.address} was lost. Another takes over its share")
                    self._handles.pop(handle.address, None)
                    continue
                self.bytes_moved += size + len(answer)
                results[at], failure = pickle.loads(answer)
                if failure is not None:
                    self._handles.clear()
                    self.refresh()
                    raise failure
            if len(results) == len(jobs):
                return [results[at] for at in range(len(jobs))]
            self.refresh()
        raise RuntimeError(
            f"Workers were lost {_MOST_LOSSES + 1} times over on the same piece of work. They may "
            "be running out of memory, or lack KCML or a plugin; their logs say which."
        )


class _Request(NamedTuple):
    """A job as it travels. It has no function if the worker has its result."""

    key: int | None
    function: Callable[..., Any] | None = None
    arguments: tuple[Any, ...] = ()


class _WorkerHandle:
    """The client's handle on one worker's actor."""

    def __init__(self, client: Any, address: str, n_threads: int) -> None:
        self._client, self.address = client, address
        self.submitted = client.submit(_Actor, n_threads, actor=True, workers=[address], pure=False)
        self._actor: Any = None
        self._known: set[int] = set()

    def ask(self, job: Job) -> tuple[int, Any]:
        """Send a job. Return the message's size, and the future reply or None."""
        import cloudpickle

        stale = {key for key in self._known if key not in _ALIVE}
        self._known -= stale
        message = cloudpickle.dumps((self._order(job), stale))
        self._actor = self._actor or self.await_reply(self.submitted)
        try:
            return len(message), self._actor and self._actor.do(message)
        except RuntimeError:  # Dask knows already that the worker is gone.
            return len(message), None

    def await_reply(self, future: Any) -> Any:
        """Return the future's result, or None if the worker was lost."""
        while future is not None:
            try:
                return future.result(timeout=_POLL)
            except TimeoutError:
                if self.address not in self._client.nthreads():
                    break
            except Exception:  # A job's own errors come back as results, so this is the cluster's.
                break
        return None

    def _order(self, job: Any) -> Any:
        if not isinstance(job, Job):
            return job
        if job.key in self._known:
            return _Request(job.key)
        self._known |= set() if job.key is None else {job.key}
        return _Request(job.key, job.function, tuple(map(self._order, job.arguments)))


class _Actor:
    """What runs on a worker: it does jobs, and caches their results."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._kept: dict[int, Any] = {}

    def do(self, message: bytes) -> bytes:
        import cloudpickle

        try:
            order, stale = pickle.loads(message)
            self._kept = {key: value for key, value in self._kept.items() if key not in stale}
            with threads(self._n_threads):
                return bytes(cloudpickle.dumps((self._result(order), None)))
        except Exception as error:
            return bytes(cloudpickle.dumps((None, error)))

    def _result(self, order: Any) -> Any:
        if not isinstance(order, _Request):
            return order
        if order.function is None:
            return self._kept[order.key or 0]
        result = order.function(*map(self._result, order.arguments))
        if order.key is not None:
            self._kept[order.key] = result
        return result


def _itself(value: object) -> Any:
    return value


def _memory_limit(dask_worker: Any) -> Any:
    return dask_worker.memory_manager.memory_limit
