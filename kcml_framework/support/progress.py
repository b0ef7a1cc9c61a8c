"""How long work is going: log records, bars on a terminal, and the clock of the current fit."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from kcml_framework.support.messages import warn
from kcml_framework.support.objects import set_within
from kcml_framework.support.types import Item

logger = logging.getLogger("kcml")

_VERBOSITY: ContextVar[int] = ContextVar("kcml_verbosity", default=0)
_DISPLAY: ContextVar[Any] = ContextVar("kcml_display", default=None)
# A stage is long once it has run for this many seconds.
_LONG = 20.0


def log(message: str, detail: int = 1) -> None:
    """Log to ``kcml`` (INFO for detail 1, else DEBUG), and print if ``verbose >= detail``."""
    logger.log(logging.INFO if detail == 1 else logging.DEBUG, "%s", message)
    if _VERBOSITY.get() >= detail:
        print(f"[kcml] {message}", file=sys.stderr)


@contextmanager
def verbosity(verbose: int) -> Iterator[None]:
    """Within the block, print log messages up to this detail, and show bars if it is not 0."""
    with set_within(_VERBOSITY, int(verbose)), progress_bars(bool(verbose)):
        yield


@contextmanager
def progress_bars(wanted: bool = True) -> Iterator[None]:
    """Within the block, draw each :func:`progress` as a bar, if standard error is a terminal."""
    if not wanted or _DISPLAY.get() is not None or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    display = bars.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with display, set_within(_DISPLAY, display):
        yield


@contextmanager
def progress(description: str) -> Iterator[None]:
    """Show a bar for the block, which :func:`advance` moves."""
    display = _DISPLAY.get()
    task = None if display is None else display.add_task(description, total=1.0)
    try:
        yield
    finally:
        if display is not None:
            display.remove_task(task)


def advance(fraction: float) -> None:
    """Move the innermost bar, if there is one, to this fraction of the work."""
    display = _DISPLAY.get()
    if display is not None and display.task_ids:
        display.update(display.task_ids[-1], completed=fraction)


def report_progress(description: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """Yield the ``total`` items, with a bar that follows them."""
    with progress(description):
        for done, item in enumerate(items, start=1):
            yield item
            advance(done / total)


def without_bars() -> AbstractContextManager[None]:
    """Within the block, add no bar to those that are shown, and move none of them."""
    return set_within(_DISPLAY, None)


#: Is given each note of :func:`announce`. The command line prints them.
LISTENER: ContextVar[Callable[[str], None]] = ContextVar("kcml_listener", default=log)


def announce(*notes: str) -> None:
    """Log these notes, or print them in a command, without waiting for the work to end."""
    for note in notes:
        LISTENER.get()(note)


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
