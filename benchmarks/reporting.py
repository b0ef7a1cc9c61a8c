"""What the benchmark commands share: arguments, resumable results and Markdown tables."""

import argparse
import json
import os
import platform
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that knows the data folder and where results are kept."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of .npz files")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results"),
        help="finished results are kept here and reused; delete them to measure again",
    )
    return parser


def run_parts(
    parser: argparse.ArgumentParser, parts: dict[str, Callable[[argparse.Namespace], None]]
) -> None:
    """Add ``--parts``, and run those that it names, or all."""
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print_machine()
    for part in options.parts:
        parts[part](options)


def remembered(path: Path, compute: Callable[[], Any]) -> Any:
    """Return the result saved at ``path``, computing and saving it first if there is none."""
    if not path.exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(json.dumps(result))
        partial.replace(path)
    return json.loads(path.read_text())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table under a heading."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_machine() -> None:
    """Print what the figures were measured on."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "numba"))
    hardware = f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    print(f"{platform.machine()}, {hardware}; Python {platform.python_version()}, {libraries}")
