"""The raw tables on which the predictor is measured, and their splits."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

#: The defaults were settled on the first of each two, and confirmed on the second.
TABLES = (
    *("titanic", "telco", "bank", "adult", "king_county", "ames"),
    *("housing", "satellite", "cardiotocography", "sonar", "ilpd", "segmentation"),
)
NUMERIC = ("king_county", "ames", "housing")
# Each CSV file's label, the columns to leave out, and how pandas reads it.
FILES = {
    "titanic": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"], {}),
    "telco": ("Churn", ["customerID"], {"na_values": " "}),
    "bank": ("y", [], {"sep": ";"}),
    "adult": ("x14", [], {"names": [f"x{n}" for n in range(15)], "skipinitialspace": True}),
    "king_county": ("price", ["id"], {"parse_dates": ["date"]}),
    "ames": ("SalePrice", ["Order", "PID"], {}),
}


class TableSplit(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def read_table(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table and its labels. The prices of the two raw files are logged."""
    if name not in FILES:
        with np.load(folder / f"{name}.npz") as archive:
            return pd.DataFrame(archive["X"].astype(float)).add_prefix("x"), archive["y"]
    label, unused, settings = FILES[name]
    table = pd.read_csv(folder / "raw" / f"{name}.csv", **settings).drop(columns=unused)
    y = table.pop(label).to_numpy()
    return table, np.log(y) if name in NUMERIC else y


def table_splits(
    folder: Path, name: str, n_train: int = 1500, n_test: int = 2000
) -> Iterator[TableSplit]:
    """Yield shuffled splits with at most 70 % for training: one, or more for a small table."""
    table, y = read_table(folder, name)
    n_train = min(n_train, int(0.7 * len(y)) if len(y) < 20_000 or name in FILES else n_train)
    for seed in range(1 if len(y) > 3000 else 2 if len(y) > 1200 else 3):
        order = np.random.RandomState(seed).permutation(len(y))
        train, test = order[:n_train], order[n_train : n_train + n_test]
        yield TableSplit(table.iloc[train], y[train], table.iloc[test], y[test])


def for_catboost(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with its dates as numbers and no gap in its text; and the text columns."""
    dates = {name: table[name].astype("int64") for name in table.select_dtypes("datetime")}
    texts = [name for name in table if table[name].dtype.kind == "O"]
    return table.assign(**dates, **{name: table[name].fillna("") for name in texts}), texts
