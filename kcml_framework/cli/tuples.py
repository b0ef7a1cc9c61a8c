"""The options that name a file of pairs or of triplets, and reading it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from kcml_framework.cli.options import Command, refuse
from kcml_framework.cli.paths import INPUT
from kcml_framework.model.constraints import Constraints, Doublets, Triplets
from kcml_framework.tables import Dataset, read_pairs, read_triplets

_OPTIONS = (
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


@dataclass(frozen=True)
class TupleOptions:
    """Where the pairs or triplets are, if anywhere, and how to read them."""

    pairs: Path | None = None
    triplets: Path | None = None
    rows_by: str | None = None
    constraints_header: bool | None = None

    @property
    def path(self) -> Path | None:
        """The file."""
        return self.pairs or self.triplets

    @property
    def purpose(self) -> str:
        """The preset of the method that suits them."""
        return "pairs" if self.pairs else "triplets" if self.triplets else "classes"

    def read(self, dataset: Dataset) -> Constraints | None:
        """Return the constraints on these rows."""
        how = (dataset, self.constraints_header, self.rows_by)
        if self.pairs:
            return Doublets(*read_pairs(self.pairs, *how))
        return Triplets(read_triplets(self.triplets, *how)) if self.triplets else None


def tuple_options(triplets: bool = True) -> Callable[[Command], Command]:
    """Add the options, and pass them to the command as one, ``tuples``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            tuples = TupleOptions(*(values.pop(field.name, None) for field in fields(TupleOptions)))
            if tuples.pairs:
                refuse(["triplets"], "with --pairs; give one or the other")
            if not tuples.path:
                refuse(["rows_by", "constraints_header"], "without --pairs or --triplets")
            command(tuples=tuples, **values)

        decorated: Command = gathered
        for option in reversed(_OPTIONS if triplets else _OPTIONS[1:]):
            decorated = option(decorated)
        return decorated

    return decorate
