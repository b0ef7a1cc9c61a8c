"""The scores that KCML prints with no option given, beside those that new rows get."""

import argparse
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import r2_score

from kcml_framework import MetricRegressor, ReadOptions, TupleFile, fit_table
from reporting import arguments, print_table, run_parts

N_DRAWS, N_MARKED = 3, 200


def predicted(table: pd.DataFrame, target: str, new: np.ndarray, row: int = 2) -> list[float]:
    """Return the R² in this row of ``held_out_``, that of the new rows, and their coverage."""
    X, y = table.drop(columns=target), table[target]
    model = MetricRegressor().fit(X[~new], y[~new])
    low, high = model.predict_interval(X[new]).T
    truth = r2_score(y[new], model.predict(X[new]))
    return [model.held_out_["R²"].iloc[row], truth, np.mean((low <= y[new]) & (y[new] <= high))]


def rows(options: argparse.Namespace) -> None:
    psid, texas, king = (
        pd.read_csv(options.data / "raw" / f"{name}.csv")
        for name in ("psid", "txhousing", "king_county")
    )
    draws = [np.random.RandomState(seed) for seed in range(N_DRAWS)]
    found = {
        "psid, a third of the people": [
            predicted(psid, "wage", (random.rand(596) < 1 / 3)[psid["id"]]) for random in draws
        ],
        "txhousing, from 2013": [predicted(texas, "median", texas["date"] >= "2013", row=3)],
    }
    for name, table, target in (("txhousing", texas, "median"), ("king_county", king, "price")):
        quarters = (random.rand(len(table)) < 1 / 4 for random in draws)
        found[f"{name}, a random quarter"] = [predicted(table, target, new) for new in quarters]
    print_table(
        "Rows to come, with each draw's figure",
        ["New rows", "R² printed", "R² of the new rows", "90 % intervals cover"],
        ([name, *map(listed, np.transpose(runs))] for name, runs in found.items()),
    )


def listed(shares: np.ndarray) -> str:
    return ", ".join(f"{100 * each:.1f}" for each in shares)


def twins(options: argparse.Namespace) -> None:
    table = pd.read_csv(options.data / "raw" / "abt_buy.csv")
    same = table["product"].to_numpy()[:, None] == table["product"].to_numpy()
    across = table["shop"].to_numpy()[:, None] != table["shop"].to_numpy()
    matches = np.argwhere(np.triu(same & across))
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)).fit_transform(table["title"])
    tf_idf = -(vectors @ vectors.T).toarray()

    def measure(columns: list[str], seed: int) -> list[float]:
        marked = np.random.RandomState(seed).permutation(matches)[:N_MARKED]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "pairs.csv")).write_text(
                "".join(f"{a},{b},same\n" for a, b in marked)
            )
            reading = ReadOptions(text=("title",))
            fitted = fit_table(table[columns], tuples=TupleFile(pairs=path), options=reading)
        distances = cdist(*[fitted.metric.transform(table[columns])] * 2)
        others = np.setdiff1d(matches, marked)
        nearest = (
            np.where(across, each, np.inf)[others].argmin(axis=1) for each in (distances, tf_idf)
        )
        accepted = np.triu(distances <= fitted.metric.decision.threshold, 1)
        printed = float(re.search(r"precision of ([\d.]+)%", " ".join(fitted.summary))[1]) / 100
        return [*(same[others, each].mean() for each in nearest), printed, same[accepted].mean()]

    print_table(
        "abt_buy, with each draw's figure",
        ["Columns", "Twin is nearest", "Under TF-IDF", "Precision printed", "True precision"],
        (
            [
                ", ".join(columns),
                *map(listed, np.transpose([measure(columns, n) for n in range(N_DRAWS)])),
            ]
            for columns in (["title"], ["title", "shop", "price"])
        ),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_parts(arguments(__doc__), {part.__name__: part for part in (rows, twins)})
