"""Refusing a job that cannot fit, before it allocates."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

LIMIT_VARIABLE = "KCML_MEMORY_LIMIT_GB"
_GB = 1e9
# Asking the system takes longer than allocating this much.
_ALWAYS_FITS = 64e6
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


class TooLargeError(MemoryError, ValueError):
    """A job needs more memory than there is."""


def memory_shortfall(n_bytes: float, what: str) -> str | None:
    """Say why ``n_bytes`` more cannot be allocated for ``what``, or return None if they can."""
    setting = os.environ.get(LIMIT_VARIABLE)
    if not setting and n_bytes < _ALWAYS_FITS:
        return None
    limit = _parse(setting) if setting else _available()
    if n_bytes <= limit:
        return None
    return f"{what} needs about {n_bytes / _GB:,.3g} GB, and {limit / _GB:,.3g} GB is available"


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise :class:`TooLargeError`, with the size and the way out, unless ``n_bytes`` fit."""
    if reason := memory_shortfall(n_bytes, what):
        raise TooLargeError(f"{reason}. {remedy}")


def _parse(setting: str) -> float:
    try:
        return float(setting) * _GB
    except ValueError:
        raise ValueError(f"{LIMIT_VARIABLE} must be a number of GB, got {setting!r}.") from None


def _available() -> float:
    import psutil

    limit = float(psutil.virtual_memory().available)
    for path in _limit_files():
        # A group without a limit has no such file, or one that says "max".
        with suppress(OSError, ValueError):
            limit = min(limit, int(path.read_text()) - psutil.Process().memory_info().rss)
    return limit


def _limit_files() -> Iterator[Path]:
    """Yield the files that may hold a limit on this process's control group or an ancestor."""
    groups = {}
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), path))
    # Version 2 names no controller, and version 1 has a tree for each.
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        group = PurePosixPath(groups.get(controller, "").lstrip("/"))
        # The last parent is the root of the mount, where a container sees its own group.
        for folder in (group, *group.parents):
            yield _CGROUPS / controller / folder / name
