"""Speed cases of the table reader, against pandas. Each side runs in a process of its own."""

import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from cases_scale import Cells, against
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training
from measuring import in_process, peak_gb, timed

SIDES = {"kcml": lambda path: read_training(path, "label", ReadOptions()), "pandas": pd.read_csv}


def reading(n_rows: int, n_columns: int) -> Cells:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(n_rows, n_columns))).add_prefix("x")
    table.insert(0, "label", random.integers(10, size=n_rows))
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "small.csv"), Path(folder, "large.csv")
        for path, rows in zip(paths, (table[:20], table), strict=True):
            rows.to_csv(path, index=False, float_format="%.6g")
        ours, theirs = (in_process([sys.executable, __file__, side, *paths]) for side in SIDES)
    memory = f"memory {ours[1]:.2f} GB against {theirs[1]:.2f}: {ours[1] / theirs[1]:.2f} ×"
    return against(ours[0], theirs[0], "read_csv", f"{n_rows:,} × {n_columns:,}; {memory}")


CASES = {
    "reading-long": (functools.partial(reading, 200_000, 50), None),
    "reading-wide": (functools.partial(reading, 5000, 1536), None),
}

if __name__ == "__main__":
    side, small, large = sys.argv[1:]
    SIDES[side](small)
    before = peak_gb()
    seconds = min(timed(lambda: SIDES[side](large) is None)[0] for _ in range(3))
    print(json.dumps([seconds, peak_gb() - before]))
