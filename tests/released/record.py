"""Record the files that a release writes, for later releases to be held to.

    python tests/released/record.py VERSION

Run it for each release, with that release installed, and commit ``data/VERSION``. The tests find it
by themselves. Only the records that the folder lacks are made, so none is ever made again. Use the
environment of ``make test-oldest``: newer libraries read its pickles, and not the other way round.
"""

import json
import pickle
import subprocess
import sys
import warnings
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from models import header, numbers
from pickles import N_TRAIN, fits, labelled_rows, raw_table, uses

import kcml_framework
from kcml_framework import Metric, MetricLearnerCV, PairClassifier
from kcml_plugins import methods
from kcml_plugins.methods import ITML, SEAML, TripletSVM


def write(name, content):
    """Write two levels of JSON, with a line for each entry of the second."""
    blocks = []
    for key, entries in content.items():
        lines = ",".join(f"\n  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        blocks.append(f" {json.dumps(key)}: {{{lines}}}")
    Path(name).write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")


def kcml(line):
    subprocess.run([sys.executable, "-m", "kcml_framework.cli", *line.split()], check=True)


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
    yield "diagonal", TripletSVM(structure="diagonal").fit(X, y).metric_, new
    raw = PairClassifier("doublet_svm", decision="raw")
    yield "raw_rule", raw.fit(X[pairs], similar).metric_, new
    documents = X + np.roll(X, 1, axis=1)
    for side in ("both", "query"):
        yield f"search_{side}", methods.SearchAdapter(side=side).fit(X, documents).metric_, new
    wider = np.hstack([documents, X[:, :2]])
    yield "search_widths", methods.SearchAdapter(side="query").fit(X, wider).metric_, new


def table_models():
    """Fit a table with text, dates, vectors, gaps and an ID; map one in another order of columns.

    ITML's metric has full rank, so that every column and every filled gap shows in the output.
    """
    X, y = labelled_rows(2)
    table = pd.DataFrame(X, columns=["length", "weight"])
    table.insert(0, "id", [f"s{row}" for row in table.index])
    table["colour"] = np.random.RandomState(1).choice(["red", "green", "blue"], len(y))
    table["kind"] = np.array(["ash", "elm", "oak"])[y]
    table.loc[[3, N_TRAIN], "weight"] = np.nan
    table.loc[[7, N_TRAIN + 1], "colour"] = np.nan
    table["day"] = np.random.RandomState(2).choice(["2020-01-31", "2021-06-01"], len(y))
    table["grade"] = np.random.RandomState(3).choice(["a", "A", "b"], len(y))
    table.iloc[:N_TRAIN].to_csv("table_train.csv", index=False, sep=";", decimal=",")
    table.iloc[N_TRAIN:, ::-1].to_csv("table_new.csv", index=False)
    table["vector"] = np.random.RandomState(4).randn(len(y), 2).round(2).tolist()
    table.iloc[:N_TRAIN].to_json("typed_train.jsonl", orient="records", lines=True)
    table.iloc[N_TRAIN:, ::-1].to_json("typed_new.jsonl", orient="records", lines=True)
    inputs = {}
    for name, suffix, structure in (("table", "csv", "full"), ("typed", "jsonl", "diagonal")):
        options = f"--label kind --categorical grade --method itml --structure {structure}"
        kcml(f"fit {name}_train.{suffix} {options} -o {name}.npz")
        kcml(f"transform {name}.npz {name}_new.{suffix} -o {name}_mapped.csv")
        inputs[name] = labelled_rows(Metric.load(f"{name}.npz").n_features)[0][N_TRAIN:]
    return inputs


def predictor_models():
    """Fit predictors on a table with free text and weights, and record what each predicts."""
    table, y = raw_table(), labelled_rows(4)[1]
    table["kind"], table["amount"] = np.array(["ash", "elm", "oak"])[y], np.exp(table.a).round(3)
    table["count"] = 1 + np.arange(len(y)) % 4
    table.iloc[:N_TRAIN].to_csv("predictors_train.csv", index=False)
    table.iloc[N_TRAIN:, ::-1].to_csv("predictors_asked.csv", index=False)
    classes, target = "--label kind --drop amount", "--target amount --drop kind"
    options = {
        "classifier": f"{classes} --text name --class-weight balanced",
        "weighted": f"{classes} --weight count --vote neighbors",
        "regressor": target,
    }
    inputs = {}
    for name, own in options.items():
        kcml(f"fit predictors_train.csv --auto {own} -o {name}.npz")
        tables = "predictors_asked.csv --reference predictors_train.csv"
        kcml(f"predict {name}.npz {tables} -o {name}_predicted.csv")
        inputs[name] = labelled_rows(Metric.load(f"{name}.npz").n_features)[0][N_TRAIN:]
    return inputs


def saved_models():
    inputs = table_models() | predictor_models()
    for name, metric, rows in python_models():
        metric.save(f"{name}.npz")
        inputs[name] = rows
    expected = {}
    for name, rows in inputs.items():
        metric = Metric.load(f"{name}.npz")
        expected[name] = {"rows": rows.tolist(), "header": header(metric)} | numbers(metric, rows)
    return expected


def pickled_estimators():
    expected = {}
    with zipfile.ZipFile("pickles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (estimator, fit) in fits().items():
            with warnings.catch_warnings(action="ignore"):
                archive.writestr(f"{name}.pickle", pickle.dumps(fit(estimator)))
                expected[name] = uses(estimator)
    return expected


RECORDS = {
    "models.json": saved_models,
    "pickles.json": pickled_estimators,
}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(__file__).resolve().parent / "data" / sys.argv[1]
    folder.mkdir(parents=True, exist_ok=True)
    # A fit that warns, as of M = 0, would make a file that proves little.
    warnings.simplefilter("error", UserWarning)
    with chdir(folder):
        for name, describe in RECORDS.items():
            if not Path(name).exists():
                print(f"Recording {name} of {Path(kcml_framework.__file__).parent} in {folder}")
                write(name, describe())
