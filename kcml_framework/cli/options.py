"""The options that several commands share."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from kcml_framework.registry import preset
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.tables import ReadOptions
from kcml_framework.tables.dates import ORDERS

Command: TypeAlias = Callable[..., None]

READING = tuple(field.name for field in fields(ReadOptions))

label_option = click.option(
    "--label",
    metavar="COLUMN",
    help="The column of labels: a name, a number counted from 1, first or last.",
)
scoring_option = click.option(
    "--scoring",
    type=click.Choice(list(SCORINGS)),
    help="What to measure on held-out rows; by default k-NN accuracy. r2 takes --label as a "
    "number. roc_auc and eer score how well distance tells pairs of one class from pairs of two, "
    "and not the predictions.",
)
device_option = click.option("--device", help="A PyTorch device, such as cuda.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


class PresetOption(click.Option):
    """An option whose help names the plugins' ``{purpose}`` presets, loaded only to show it."""

    @property
    def help(self) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: ", ".join(preset(found[1])), self._template)

    @help.setter
    def help(self, template: str | None) -> None:
        self._template = template or ""


def _repeatable(flag: str, metavar: str, meaning: str) -> Callable[[Command], Command]:
    return click.option(flag, metavar=metavar, multiple=True, help=f"{meaning} Repeatable.")


_FOR_EVERY_TABLE = (
    click.option("--delimiter", help="One character, or comma, semicolon, tab, space or pipe."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--date-order", type=click.Choice(ORDERS), help="Whether the day or the month comes first."
    ),
    click.option("--encoding", help="The text encoding, such as utf-8 or cp1252."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
    click.option("--skip-rows", default=0, metavar="N", help="Ignore the first N lines."),
    click.option("--sheet", help="A workbook's sheet, by name or number."),
    _repeatable("--missing", "WORD", "A word that marks a gap, in place of the usual ones."),
    _repeatable("--drop", "COLUMN", "Ignore this column."),
)
_FOR_TRAINING = (
    _repeatable("--categorical", "COLUMN", "Treat this column as text, spelled exactly."),
    _repeatable("--keep", "COLUMN", "Use this column although it looks like an ID."),
)


def reading_options(*, training: bool) -> Callable[[Command], Command]:
    """Add the table reader's options, and pass them to the command as one, ``reading``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            reading = ReadOptions(**{name: values.pop(name) for name in READING if name in values})
            command(reading=reading, **values)

        decorated: Command = gathered
        for option in reversed(_FOR_EVERY_TABLE + (_FOR_TRAINING if training else ())):
            decorated = option(decorated)
        return decorated

    return decorate


def jobs_option(meaning: str) -> Callable[[Command], Command]:
    """Add ``--jobs``, which the command receives as ``n_jobs``."""

    def check(context: click.Context, parameter: click.Parameter, value: int | None) -> int | None:
        if value == 0:
            raise click.BadParameter("give 1 or more, or -1 for every core.")
        return value

    return click.option("--jobs", "n_jobs", type=int, callback=check, help=meaning)


def refuse(names: Iterable[str], reason: str) -> None:
    """Stop if the user gave any of these parameters; ``reason`` completes "Cannot use --flag"."""
    context, unwanted = click.get_current_context(), set(names)
    flags = [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in unwanted
        and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    ]
    if flags:
        raise click.UsageError(f"Cannot use {', '.join(flags)} {reason}.")
