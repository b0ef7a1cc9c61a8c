"""Writing a file so that an interrupted run leaves the old one whole, and values for JSON."""

import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

import numpy as np

from kcml_framework.support.types import PathLike


def is_path(source: object) -> TypeGuard[PathLike]:
    """Say whether this names a file or a folder, and is not the data itself."""
    return isinstance(source, str | os.PathLike)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of ``path`` once the block ends without error."""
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


def as_json(value: object) -> Any:
    """Reduce a value to what strict JSON holds. A number that is not finite becomes None."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, np.ndarray):
        return f"array of shape {value.shape}"
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return " ".join(repr(value).split())
