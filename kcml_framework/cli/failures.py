"""Turning errors and warnings into plain messages."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import click

from kcml_framework.cli.terminal import in_flags, printable, tell
from kcml_framework.support.checks import ConflictError
from kcml_framework.support.memory import TooLargeError
from kcml_framework.support.objects import set_within
from kcml_framework.support.progress import LISTENER, progress_bars

# The statuses that a shell reports for SIGINT and SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


@contextmanager
def plainly(ctx: click.Context) -> Iterator[None]:
    """Run a command with bars on a terminal, one-line warnings, and no traceback for a mistake."""
    once = cache(lambda text: tell(f"Warning: {' '.join(text.split())}"))
    try:
        with warnings.catch_warnings(), progress_bars(), set_within(LISTENER, tell):
            warnings.showwarning = lambda message, *_, **__: once(in_flags(message))
            yield
    except KeyboardInterrupt:
        tell("Interrupted.")
        ctx.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
        with suppress(OSError):
            tell("Error: The output was closed before everything was written.")
        ctx.exit(PIPE_CLOSED)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        lines = map(printable, _explain(error).splitlines())
        failure = click.UsageError if isinstance(error, ConflictError) else click.ClickException
        raise failure("\n".join(lines)) from error


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    # NumPy's own MemoryError gives a size but no remedy.
    if isinstance(error, MemoryError) and not isinstance(error, TooLargeError):
        detail = f" ({error})" if str(error) else ""
        return f"The memory ran out{detail}. Use fewer rows or fewer columns."
    return in_flags(error)


def _discard_output() -> None:
    """Keep Python's last flush, on exit, from failing on the closed pipe once more."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
