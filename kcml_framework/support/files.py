"""Writing a file so that an interrupted run leaves the old one whole, and values for JSON."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeGuard

from kcml_framework.support.types import PathLike


def is_path(source: object) -> TypeGuard[PathLike]:
    """Say whether this names a file or a folder, and is not the data itself."""
    return isinstance(source, str | os.PathLike)


def files_among(*sources: object) -> tuple[Path, ...]:
    """Return those of the sources that name a file, as they are named from any folder."""
    return tuple(Path(each).absolute() for each in sources if is_path(each))


def refuse_inputs(path: PathLike, inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that the result was made from, under whatever name."""
    if Path(path).exists() and any(each.exists() and each.samefile(path) for each in inputs):
        raise ValueError(f"Cannot write {path}: it is also an input. Choose another name.")


@contextmanager
def replacing(path: PathLike, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of ``path`` once the block ends without error.

    It must be none of the ``inputs``.
    """
    refuse_inputs(path, inputs)
    if Path(path).is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device has no contents to protect, and must not be renamed over.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
