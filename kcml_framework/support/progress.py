"""Telling the user how long work is going: log records always, a bar only on a terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

logger = logging.getLogger("kcml")

_VERBOSITY: ContextVar[int] = ContextVar("kcml_verbosity", default=0)
_DISPLAY: ContextVar[Any] = ContextVar("kcml_display", default=None)


@contextmanager
def set_within(variable: ContextVar[Item], value: Item) -> Iterator[Item]:
    """Give a context variable this value until the block ends."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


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
