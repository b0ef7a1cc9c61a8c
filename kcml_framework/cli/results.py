"""The table that a command gives: written to a file, or printed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from kcml_framework.cli.paths import OUTPUT, check_output
from kcml_framework.cli.terminal import show, tell
from kcml_framework.tables.errors import counted
from kcml_framework.tables.writing import COLUMN_SUFFIXES, write_columns

output_option = click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help=f"One of {', '.join(COLUMN_SUFFIXES)}. Without it, the result is printed.",
)


def check_result(output: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, a file that cannot take the result."""
    if output:
        check_output(output, COLUMN_SUFFIXES, *inputs)


def give_result(output: Path | None, columns: Sequence[tuple[str, Any]], *summary: str) -> None:
    """Write the columns and print the summary; or print them, with the summary as a remark."""
    write_columns(output, columns)
    if output is None:
        tell(*summary)
        return
    for line in (*summary, f"Wrote {counted(len(columns[0][1]), 'row')} to {output}."):
        show(line)
