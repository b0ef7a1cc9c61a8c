"""Checking, before any work, that its result can be written."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)


def check_output(output: Path, suffixes: Sequence[str], *inputs: Path | None) -> None:
    """Refuse an output that is one of the inputs, has the wrong ending, or cannot be created."""
    if output.exists() and any(given and output.samefile(given) for given in inputs):
        raise ValueError(f"Cannot write {output}: it is also an input. Choose another name.")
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
