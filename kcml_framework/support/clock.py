"""The clock of the current fit: its time limit, and the warning that it is long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from kcml_framework.support.messages import warn
from kcml_framework.support.progress import set_within

# A stage is long once it has run for this many seconds.
_LONG = 20.0


class SlowFitWarning(UserWarning):
    """A fit that has no time limit is taking long."""


@dataclass
class _Clock:
    started: float
    limit: float | None
    warned: bool = False
    #: When each stage, by its advice, first reported. What came before may be compiling.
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


def warn_if_long(advice: str) -> None:
    """Warn, once in a fit, if the stage that this advice is for has run long."""
    clock = _CLOCK.get()
    if clock is None or clock.limit is not None or clock.warned:
        return
    if clock.elapsed - clock.stages.setdefault(advice, clock.elapsed) > _LONG:
        clock.warned = True
        warn(f"This fit has run for {clock.elapsed:.0f} s. {advice}", SlowFitWarning)
