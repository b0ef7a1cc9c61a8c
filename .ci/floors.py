"""Print the base dependencies, each pinned to the oldest version that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"

for requirement in tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["dependencies"]:
    floor = re.fullmatch(r"([\w.-]+)>=([\d.]+)", requirement)
    if floor is None:
        sys.exit(f"{requirement!r} has no plain floor to test. Write it as name>=version.")
    print(f"{floor[1]}=={floor[2]}")
