"""Printing results to standard output and remarks to standard error, always as plain text."""

import json
import re
import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import click

from kcml_framework.registry import registered
from kcml_framework.support.messages import Note, Setting
from kcml_framework.support.objects import as_json

# Wide enough that rich never cuts a name or a number short; a narrow terminal wraps the line.
_UNLIMITED_WIDTH = 10_000
_ARGUMENTS = {"X": "the table", "y": "the label column"}
_CALLS = {
    "MetricLearnerCV": Setting("tune"),
    "MetricClassifier": Setting("auto"),
    "fit": Setting("label"),
    "doubtful_": Setting("doubtful", "FILE"),
    "y.astype": Setting("categorical", "COLUMN"),
}


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def in_flags(message: object) -> str:
    """Return a message with each parameter that it names spelled as its flag.

    Advice that the command has no flag for is left out. A study's file takes Python's own names.
    """
    root = click.get_current_context().find_root()
    command = getattr(root.command, "commands", {}).get(root.invoked_subcommand, root.command)
    options = {each.name: each for each in command.params if isinstance(each, click.Option)}
    if command.name == "study":
        return str(message)
    kept: list[str] = []
    for sentence in re.split(r"(?<=\. )", str(message)):
        note = Note("{}", sentence)
        flags = {each: _flag(_as_option(each), options) for each in note.settings}
        if all(flags.values()) or not kept:
            kept.append(note.spelled(lambda each, flags=flags: flags[each] or str(each)))  # type: ignore[misc]
    return "".join(kept).rstrip(" ")


def _as_option(setting: Setting) -> Setting:
    """Return the option that does what a Python call does."""
    call = setting.name.partition("(")[0]
    methods = {entry.part.__name__: name for name, entry in registered("method").items()}
    return Setting("method", methods[call]) if call in methods else _CALLS.get(call, setting)


def _flag(setting: Setting, options: Mapping[Any, click.Option]) -> str:
    option = options.get(setting.name)
    if option is None:
        return _ARGUMENTS.get(setting.name, "")
    flag = option.opts[-1]
    if option.is_flag:
        negation = next(iter(option.secondary_opts), f"no {flag}")
        return negation if setting.value == "False" else flag
    values = setting.value.strip("[]").replace("None", "none").split(", ")
    return " ".join(" ".join([flag, value.strip("\"'")]).strip() for value in values)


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
