"""Printing results to standard output and remarks to standard error, always as plain text."""

import json
import sys
from collections.abc import Container, Iterable, Sequence
from typing import Any

import click

from kcml_framework.support.files import as_json
from kcml_framework.support.messages import Setting, note_of

# Wide enough that rich never cuts a name or a number short; a narrow terminal wraps the line.
_UNLIMITED_WIDTH = 10_000


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def in_flags(message: str | BaseException) -> str:
    """Return a message with each parameter that it names spelled as its flag."""
    return note_of(message).spelled(_flag)


def _flag(setting: Setting) -> str:
    root = click.get_current_context().find_root()
    command = getattr(root.command, "commands", {}).get(root.invoked_subcommand, root.command)
    option = next((each for each in command.params if each.name == setting.name), None)
    if not isinstance(option, click.Option):
        return {"X": "the table", "y": "the label column"}.get(setting.name, str(setting))
    flag, value = option.opts[-1], setting.value.strip("\"'").replace("None", "none")
    if not option.is_flag:
        return f"{flag} {value}".strip()
    return next(iter(option.secondary_opts), f"no {flag}") if value == "False" else flag


def show(*lines: str) -> None:
    """Print lines of the result."""
    for line in lines:
        _write(printable(in_flags(line)))


def tell(*remarks: str) -> None:
    """Print remarks that are not part of the result."""
    for remark in remarks:
        # Unlike click.echo, print follows the redirection that keeps text above a progress bar.
        print(printable(in_flags(remark)), file=sys.stderr)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], right: Container[int] = ()
) -> None:
    """Print aligned columns; those numbered in ``right`` are aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for place, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if place in right else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=_UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    _write("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_json(document: Any) -> None:
    """Print a document as strict JSON, with null for numbers that are not finite."""
    _write(json.dumps(as_json(document), indent=2, allow_nan=False))


def _write(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
