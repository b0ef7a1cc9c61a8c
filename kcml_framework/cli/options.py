"""The options that several commands share."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from kcml_framework.metric.tables import USUAL_K
from kcml_framework.prediction.votes import VOTES
from kcml_framework.registry import preset
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.dates import ORDERS
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import COLUMN_SUFFIXES

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
Command: TypeAlias = Callable[..., None]

READING = tuple(field.name for field in fields(ReadOptions))

label = click.option(
    "--label",
    metavar="COLUMN",
    help="The column of labels: a name, a number counted from 1, first or last.",
)
scoring = click.option(
    "--scoring",
    type=click.Choice(list(SCORINGS)),
    help="What to measure on held-out rows; by default k-NN accuracy. r2 takes --label as a "
    "number. roc_auc and eer score how well distance tells pairs of one class from pairs of two, "
    "and not the predictions.",
)
k = click.option(
    "--k",
    type=click.IntRange(1),
    help=f"The neighbours that vote. By default the model's own vote, or {USUAL_K} neighbours.",
)
target = click.option(
    "--target", metavar="COLUMN", help="Like --label, for a column of numbers to predict."
)
output = click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help=f"One of {', '.join(COLUMN_SUFFIXES)}. Without it, the result is printed.",
)
_FOR_TUPLES = (
    click.option("--triplets", type=INPUT, help="Use lines of anchor, near row and far row."),
    click.option("--pairs", type=INPUT, help="Use lines of two rows and same or different."),
    click.option(
        "--rows-by",
        type=click.Choice(["number", "id"]),
        help="Whether pairs or triplets name rows by number, counted from 0, or by the ID column.",
    ),
    click.option(
        "--constraints-header/--no-constraints-header",
        default=None,
        help="Whether the pairs or triplets start with a header.",
    ),
)
group = click.option(
    "--group",
    metavar="COLUMN",
    help="Hold out together the rows that share this column, or none. By default, a repeated ID.",
)
device = click.option("--device", help="A PyTorch device, such as cuda.")
json = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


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
    _repeatable("--categorical", "COLUMN", "Treat this column as categories, spelled exactly."),
    _repeatable("--text", "COLUMN", "Compare this column's free text by its spelling."),
    _repeatable("--keep", "COLUMN", "Use this column although it looks like an ID."),
    group,
    click.option(
        "--time",
        metavar="COLUMN",
        help="Also hold out the latest fifth by this column, or none. By default, by dates.",
    ),
)


def reading(*, training: bool) -> Callable[[Command], Command]:
    """Add the table reader's options, and pass them to the command as one, ``options``."""
    return _as_one("options", ReadOptions, _FOR_EVERY_TABLE + (_FOR_TRAINING if training else ()))


def tuples(triplets: bool = True) -> Callable[[Command], Command]:
    """Add the options for a file of pairs or triplets, and pass them as one, ``tuples``."""
    return _as_one("tuples", TupleFile, _FOR_TUPLES if triplets else _FOR_TUPLES[1:])


def _as_one(
    name: str, record: type, options: Sequence[Callable[[Command], Command]]
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            own = values.keys() & {each.name for each in fields(record)}
            _refuse_conflicts(values)
            value = record(**{each: values.pop(each) for each in own})
            command(**values, **{name: value})

        decorated: Command = gathered
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _refuse_conflicts(values: dict[str, Any]) -> None:
    if values.get("pairs"):
        refuse(["triplets"], "with --pairs; give one or the other")
    elif "pairs" in values and not values.get("triplets"):
        refuse(["rows_by", "constraints_header"], "without --pairs or --triplets")
    if values.get("target"):
        refuse(["label"], "with --target; give one or the other")


def reference(meaning: str) -> Callable[[Command], Command]:
    """Add ``--reference``, the table among whose rows neighbours are sought."""
    return click.option("--reference", type=INPUT, help=meaning)


def vote(meaning: str) -> Callable[[Command], Command]:
    """Add ``--vote``."""
    return click.option("--vote", type=click.Choice(list(VOTES)), help=meaning)


def jobs(meaning: str) -> Callable[[Command], Command]:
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
