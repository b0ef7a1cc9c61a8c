"""The options that several commands share."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from kcml_framework.metric.tables import USUAL_K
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

Decorator: TypeAlias = Callable[[Command], Command]


def option(flag: str, meaning: str, kind: Any = None, **settings: Any) -> Decorator:
    """Declare an option. ``kind`` is its type, a word that stands for its value, or its choices."""
    if isinstance(kind, str):
        settings["metavar"] = kind
    else:
        settings["type"] = click.Choice(list(kind)) if isinstance(kind, Collection) else kind
    return click.option(*flag.split(), help=meaning, **settings)


def switch(flag: str, meaning: str) -> Decorator:
    """Declare a flag. One that has a negation is None until either is given."""
    return option(flag, meaning, is_flag=True, default=None if "/" in flag else False)


label = option(
    "--label", "The column of labels: a name, a number counted from 1, first or last.", "COLUMN"
)
scoring = option(
    "--scoring",
    "What to measure on held-out rows; by default k-NN accuracy. r2 takes --label as a "
    "number. roc_auc and eer score how well distance tells pairs of one class from pairs of two, "
    "and not the predictions.",
    SCORINGS,
)
k = option(
    "--k",
    f"The neighbours that vote. By default the model's own vote, or {USUAL_K} neighbours.",
    click.IntRange(1),
)
target = option("--target", "Like --label, for a column of numbers to predict.", "COLUMN")
output = option(
    "-o --output",
    f"One of {', '.join(COLUMN_SUFFIXES)}. Without it, the result is printed.",
    OUTPUT,
)
rows_by = option(
    "--rows-by",
    "Whether pairs or triplets name rows by number, counted from 0, or by the ID column.",
    ["number", "id"],
)
constraints_header = switch(
    "--constraints-header/--no-constraints-header",
    "Whether the pairs or triplets start with a header.",
)
_FOR_TUPLES = (
    option("--triplets", "Use lines of anchor, near row and far row.", INPUT),
    option("--pairs", "Use lines of two rows and same or different.", INPUT),
    rows_by,
    constraints_header,
)
group = option(
    "--group",
    "Hold out together the rows that share this column, or none. By default, a repeated ID.",
    "COLUMN",
)
device = option("--device", "A PyTorch device, such as cuda.")
json = switch("--json as_json", "Print only JSON.")


class PresetOption(click.Option):
    """An option whose help names the plugins' ``{purpose}`` presets, loaded only to show it."""

    @property
    def help(self) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: ", ".join(preset(found[1])), self._template)

    @help.setter
    def help(self, template: str | None) -> None:
        self._template = template or ""


def _repeatable(flag: str, metavar: str, meaning: str) -> Decorator:
    return option(flag, f"{meaning} Repeatable.", metavar, multiple=True)


_FOR_EVERY_TABLE = (
    option("--delimiter", "One character, or comma, semicolon, tab, space or pipe."),
    option("--decimal", "The decimal mark.", [".", ","]),
    option("--date-order", "Whether the day or the month comes first.", ORDERS),
    option("--encoding", "The text encoding, such as utf-8 or cp1252."),
    switch("--header/--no-header", "Whether the first row holds names."),
    option("--skip-rows", "Ignore the first N lines.", "N", default=0),
    option("--sheet", "A workbook's sheet, by name or number."),
    _repeatable("--missing", "WORD", "A word that marks a gap, in place of the usual ones."),
    _repeatable("--drop", "COLUMN", "Ignore this column."),
)
_FOR_TRAINING = (
    _repeatable("--categorical", "COLUMN", "Treat this column as categories, spelled exactly."),
    _repeatable("--text", "COLUMN", "Compare this column's free text by its spelling."),
    _repeatable("--keep", "COLUMN", "Use this column although it looks like an ID."),
    group,
    option(
        "--time",
        "Also hold out the latest fifth by this column, or none. By default, by dates.",
        "COLUMN",
    ),
)


def reading(training: bool = False) -> Decorator:
    """Add the table reader's options, and pass them to the command as one, ``options``."""
    return _as_one("options", ReadOptions, _FOR_EVERY_TABLE + (_FOR_TRAINING if training else ()))


def tuples() -> Decorator:
    """Add the options for a file of pairs or triplets, and pass them as one, ``tuples``."""
    return _as_one("tuples", TupleFile, _FOR_TUPLES)


def _as_one(name: str, record: type, options: Sequence[Decorator]) -> Decorator:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            own = values.keys() & {each.name for each in fields(record)}
            value = record(**{each: values.pop(each) for each in own})
            command(**values, **{name: value})

        decorated: Command = gathered
        for declare in reversed(options):
            decorated = declare(decorated)
        return decorated

    return decorate


def jobs(meaning: str) -> Decorator:
    """Add ``--jobs``, which the command receives as ``n_jobs``."""

    def check(context: click.Context, parameter: click.Parameter, value: int | None) -> int | None:
        if value == 0:
            raise click.BadParameter("give 1 or more, or -1 for every core.")
        return value

    return option("--jobs n_jobs", meaning, int, callback=check)


def only_given(values: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave, so that the others keep Python's defaults."""
    return {name: value for name, value in values.items() if value is not None}


def refuse(names: Iterable[str], reason: str) -> None:
    """Stop if the user gave any of these parameters; ``reason`` completes "Cannot use --flag"."""
    context = click.get_current_context()
    unwanted = set(names)
    flags = [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in unwanted
        and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    ]
    if flags:
        raise click.UsageError(f"Cannot use {', '.join(flags)} {reason}.")
