"""The clock of the current fit: its time limit, and the warning that it will be long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from kcml_framework.support.messages import Note, warn
from kcml_framework.support.progress import set_within

# A fit is long if it seems to need this many seconds. The first few say little of its pace.
_LONG, _SETTLING = 60.0, 10.0


class SlowFitWarning(UserWarning):
    """A fit that has no time limit is going to take long."""


@dataclass
class _Clock:
    started: float
    limit: float | None
    warned: bool = False
    #: When each stage, by its advice, first told of its pace. What came before may be compiling.
    stages: dict[str, float] = field(default_factory=dict)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started


_CLOCK: ContextVar[_Clock | None] = ContextVar("kcml_clock", default=None)


@contextmanager
def clocked(limit: float | None) -> Iterator[None]:
    """Time the block. Without a ``limit`` of its own, it stays on an enclosing block's clock."""
    outer = _CLOCK.get()
    with set_within(
        _CLOCK, outer if outer and limit is None else _Clock(time.perf_counter(), limit)
    ):
        yield


def out_of_time() -> bool:
    """Say whether the current fit has used up its time limit."""
    clock = _CLOCK.get()
    return clock is not None and clock.limit is not None and clock.elapsed >= clock.limit


def warn_if_long(done: float, advice: str) -> None:
    """Warn, once in a fit, if this share of the work has taken so long that the whole will be."""
    clock = _CLOCK.get()
    if clock is None or clock.limit is not None or clock.warned:
        return
    if clock.elapsed - clock.stages.setdefault(advice, clock.elapsed) > max(
        _SETTLING, _LONG * done
    ):
        clock.warned = True
        template = "This fit has run for {:.0f} s, and seems to need a minute or much more. {}"
        warn(Note(template, clock.elapsed, advice), SlowFitWarning)
