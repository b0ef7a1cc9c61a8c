"""What each release recorded of itself; ``record.py`` adds one."""

import json
from pathlib import Path

DATA = Path(__file__).parent / "data"
RELEASES = sorted(folder.name for folder in DATA.iterdir() if folder.is_dir())


def recorded(name):
    """Return the contents of one record, by release."""
    return {
        release: json.loads((DATA / release / f"{name}.json").read_text(encoding="utf-8"))
        for release in RELEASES
    }


def entries(records):
    """Return a (release, key) for each entry of each release's record."""
    return [(release, key) for release, record in records.items() for key in record]
