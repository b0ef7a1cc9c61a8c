"""Checking, before any work, that its result can be written; and writing it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from kcml_framework.cli.terminal import show, tell
from kcml_framework.support.files import refuse_inputs
from kcml_framework.support.messages import counted
from kcml_framework.tables.writing import COLUMN_SUFFIXES, TableResult


def check_output(output: Path, suffixes: Sequence[str], *inputs: object) -> None:
    """Refuse an output that is one of the inputs, has the wrong ending, or cannot be created."""
    refuse_inputs(output, [each for each in inputs if isinstance(each, Path)])
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot write {output}: end its name with {' or '.join(suffixes)}.")
    folder = output.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"Cannot write {output}: the folder {folder} does not exist.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = f"Cannot write {output}: {error.strerror}. Choose another folder."
        raise ValueError(message) from error


def check_result(output: Path | None, *inputs: object) -> None:
    """Refuse, before any work, a file that cannot take the result."""
    if output:
        check_output(output, COLUMN_SUFFIXES, *inputs)


def give_result(output: Path | None, result: TableResult) -> None:
    """Write the columns and print the summary; or print them, with the summary as a remark."""
    result.write(output)
    if output is None:
        tell(*result.summary)
    else:
        show(*result.summary, f"Wrote {counted(len(result), 'row')} to {output}.")
