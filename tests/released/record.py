"""Record what a release offers and the files that it writes, for later releases to be held to.

    python tests/released/record.py VERSION

Run it once for each release, with that release installed, and commit the new ``data/VERSION``. The
tests find it by themselves. What an earlier release recorded is never made again or edited.
"""

import json
import subprocess
import sys
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from commands import describe_commands
from models import header, numbers
from surface import describe_surface, public_names

import kcml_framework
from kcml_framework import Metric, MetricLearnerCV, PairClassifier, registered
from kcml_framework.cli import main
from kcml_plugins.methods import ITML, SEAML, TripletSVM

KINDS = ("method", "regularizer", "loss", "miner", "solver")
N_TRAIN, N_NEW = 30, 5


def write(name, content):
    """Write two levels of JSON, with a line for each entry of the second."""
    blocks = []
    for key, entries in content.items():
        lines = ",".join(f"\n  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        blocks.append(f" {json.dumps(key)}: {{{lines}}}")
    Path(name).write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")


def kcml(line):
    subprocess.run([sys.executable, "-m", "kcml_framework.cli", *line.split()], check=True)


def registered_names():
    paths = {id(value): path for path, value in public_names().items()}
    return {
        kind: {
            name: paths[id(entry.part)]
            for name, entry in registered(kind).items()
            if entry.source == "kcml"
        }
        for kind in KINDS
    }


def labelled_rows(n_features):
    """Three classes, in columns of unlike sizes and away from the origin."""
    y = np.arange(N_TRAIN + N_NEW) % 3
    X = np.random.RandomState(0).randn(len(y), n_features)
    X[:, :3] += 3 * np.eye(3, min(n_features, 3))[y]
    return np.round((X + 1) * np.geomspace(1, 20, n_features), 2), y


def python_models():
    """Yield each model's name, its metric, and rows that it has not seen."""
    rows, labels = labelled_rows(4)
    X, y, new = rows[:N_TRAIN], labels[:N_TRAIN], rows[N_TRAIN:]
    yield "plain", TripletSVM().fit(X, y).metric_, new
    yield "normalized", TripletSVM(normalize=True).fit(X, y).metric_, new
    frame = pd.DataFrame(X, columns=["a", "b", "c", "größe"])
    yield "named", TripletSVM(n_components=2).fit(frame, y).metric_, new
    yield "tuned", MetricLearnerCV().fit(X, y).metric_, new
    yield "change_rule", SEAML().fit(X, y).metric_, new
    pairs = np.column_stack(np.triu_indices(15, 1))
    similar = y[pairs[:, 0]] == y[pairs[:, 1]]
    yield "threshold", PairClassifier().fit(X[pairs], similar).metric_, new
    wide, _ = labelled_rows(10)
    yield "wide", ITML().fit(wide[:9], y[:9]).metric_, wide[N_TRAIN:]


def table_model():
    """Fit a table with text, gaps and an ID, and map one whose columns are in another order.

    ITML's metric has full rank, so that every column and every filled gap shows in the output.
    """
    X, y = labelled_rows(2)
    table = pd.DataFrame(X, columns=["length", "weight"])
    table.insert(0, "id", [f"s{row}" for row in table.index])
    table["colour"] = np.random.RandomState(1).choice(["red", "green", "blue"], len(y))
    table["kind"] = np.array(["ash", "elm", "oak"])[y]
    table.loc[[3, N_TRAIN], "weight"] = np.nan
    table.loc[[7, N_TRAIN + 1], "colour"] = np.nan
    table.iloc[:N_TRAIN].to_csv("table_train.csv", index=False)
    table.iloc[N_TRAIN:, ::-1].to_csv("table_new.csv", index=False)
    kcml("fit table_train.csv --label kind --method itml -o table.npz")
    kcml("transform table.npz table_new.csv -o table_mapped.csv")
    return labelled_rows(Metric.load("table.npz").n_features)[0][N_TRAIN:]


def record():
    write("surface.json", describe_surface())
    write("registered.json", registered_names())
    write("commands.json", describe_commands(main))
    inputs = {"table": table_model()}
    for name, metric, rows in python_models():
        metric.save(f"{name}.npz")
        inputs[name] = rows
    expected = {}
    for name, rows in inputs.items():
        metric = Metric.load(f"{name}.npz")
        expected[name] = {"rows": rows.tolist(), "header": header(metric)} | numbers(metric, rows)
    write("models.json", expected)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(__file__).resolve().parent / "data" / sys.argv[1]
    if folder.exists():
        sys.exit(f"{folder} exists, and a release is recorded only once. Give the new version.")
    folder.mkdir(parents=True)
    # A fit that warns, as of M = 0, would make a file that proves little.
    warnings.simplefilter("error", UserWarning)
    print(f"Recording {Path(kcml_framework.__file__).parent} in {folder}")
    with chdir(folder):
        record()
