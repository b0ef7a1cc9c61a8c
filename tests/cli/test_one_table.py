"""One table, one answer: every format that can hold it gives the same result in every command."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from kcml_framework import Metric

LARGE = 2**60
UNUSED = "--drop tags --drop ragged"


def generated(seed, count):
    """Return columns of plain Python values, with None in the gaps."""
    random = np.random.RandomState(seed)
    y = np.arange(count) % 3

    def gapped(values):
        return [
            None if gap else each
            for each, gap in zip(values, random.rand(count) < 0.1, strict=True)
        ]

    days = np.datetime64("2020-01-01") + 100 * y + random.randint(200, size=count)
    return {
        "id": [LARGE + 1000 * seed + row for row in range(count)],
        "size": gapped((y + random.randn(count)).round(4).tolist()),
        "count": gapped(random.randint(9, size=count).tolist()),
        "day": gapped(days.tolist()),
        "colour": gapped(random.choice(["red", "dark blue", "vert pâle"], count).tolist()),
        "e": gapped((np.eye(3, 2)[y] + random.randn(count, 2)).round(3).tolist()),
        "tags": [["a", "b"][: 1 + row % 2] for row in range(count)],
        "ragged": [[1.0] * (1 + row % 3) for row in range(count)],
        "kind": [None if row == 4 else LARGE + int(y[row]) for row in range(count)],
    }


def rows_of(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def write_csv(table, path, **settings):
    pd.DataFrame(table, dtype=object).to_csv(path, index=False, **settings)


def write_german_csv(table, path):
    days = [day and f"{day:%d.%m.%Y}" for day in table["day"]]
    sizes = [size and str(size).replace(".", ",") for size in table["size"]]
    write_csv(table | {"day": days, "size": sizes}, path, sep=";", encoding="cp1252")


def write_workbook(table, path):
    (workbook := openpyxl.Workbook()).active.append(list(table))
    for row in zip(*table.values(), strict=True):
        as_text = (isinstance(cell, list) or (type(cell) is int and cell > 2**53) for cell in row)
        workbook.active.append(
            [str(c) if text else c for c, text in zip(row, as_text, strict=True)]
        )
    workbook.save(path)


def write_arff(table, path):
    kinds = dict.fromkeys(("id", "size", "count"), "numeric") | {"day": "date 'yyyy-MM-dd'"}
    kinds["colour"] = "{red,'dark blue','vert pâle'}"
    kinds["kind"] = f"{{{LARGE},{LARGE + 1},{LARGE + 2}}}"
    lines = ["@relation r", *(f"@attribute {n} {kinds.get(n, 'string')}" for n in table), "@data"]
    for row in zip(*table.values(), strict=True):
        cells = (
            "?" if c is None else f'"{c}"' if " " in str(c) or "[" in str(c) else str(c)
            for c in row
        )
        lines.append(",".join(cells))
    Path(path).write_text("\n".join(lines), "utf-8")


WRITERS = {
    "csv": write_csv,
    "tsv": lambda table, path: write_csv(table, path, sep="\t"),
    "german": write_german_csv,
    "xlsx": write_workbook,
    "arrow": lambda table, path: pq.write_table(pa.table(table), path),
    "pandas": lambda table, path: (
        pa.table(table).to_pandas(types_mapper=pd.ArrowDtype).to_parquet(path)
    ),
    "polars": lambda table, path: pl.DataFrame(table).write_parquet(path),
    "jsonl": lambda table, path: Path(path).write_text(
        "".join(json.dumps(row, default=str) + "\n" for row in rows_of(table))
    ),
    "arff": write_arff,
}


def shuffled(table, seed):
    return {
        name: table[name] for name in np.random.RandomState(seed).permutation(list(table)).tolist()
    }


def answers(kcml, model, train, new):
    """Return what each command that uses a model writes."""
    lines = {
        "transform": f"transform {model} {new}",
        "predict": f"predict {model} {new} --reference {train}",
        "neighbors": f"neighbors {model} {new} --reference {train}",
        "explain": f"explain {model} {new} --reference {train} --repeats 2",
        "score": f"score {model} {new} --pairs pairs.csv",
    }
    found = {}
    for command, line in lines.items():
        kcml(f"{line} -o out.csv")
        found[command] = Path("out.csv").read_text("utf-8")
    return found


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_every_format_gives_the_same_model_and_the_same_answers(kcml, seed):
    train, new = generated(seed, 45), generated(10 + seed, 15)
    Path("pairs.csv").write_text("".join(f"{new['id'][n]},{new['id'][n + 3]}\n" for n in range(5)))
    found = {}
    for number, (name, write) in enumerate(WRITERS.items()):
        write(shuffled(train, seed), f"train.{name}")
        write(shuffled(new, number), f"new.{name}")
        fitted = kcml(f"fit train.{name} --label kind {UNUSED} -o {name}.npz").stdout.splitlines()
        compared = kcml(f"compare train.{name} --label kind {UNUSED} --method rca --json").stdout
        metric = Metric.load(f"{name}.npz")
        found[name] = answers(kcml, "csv.npz", f"train.{name}", f"new.{name}") | {
            "fit": fitted[:-1],
            "compare": [each["fold_errors"] for each in json.loads(compared)["results"]],
            "model": [metric.feature_names, metric.components.tolist(), metric.encoding["columns"]],
        }
    found["german"]["model"][2] = [
        {key: each[key] for key in each if key != "date_order"}
        for each in found["german"]["model"][2]
    ]
    for name in WRITERS:
        assert found[name] == found["csv"], name

    # And that one answer is right.
    features = {"size", "count", "day", "e_1", "e_2", "colour=(gap)", "colour=red"}
    assert set(metric.feature_names) == features | {"colour=dark blue", "colour=vert pâle"}
    lines = [line.split(",") for line in found["csv"]["predict"].splitlines()]
    assert [int(line[0]) for line in lines[1:]] == new["id"]
    assert lines[0][3:] == [f"probability_{LARGE + number}" for number in range(3)]
    kcml("transform csv.npz new.csv -o out.npy")
    for frame in (pa.table(new).to_pandas(), pd.DataFrame(new), pl.DataFrame(new)):
        np.testing.assert_array_equal(Metric.load("csv.npz").transform(frame), np.load("out.npy"))


def test_the_order_of_the_training_columns_changes_no_prediction(kcml):
    write_csv(generated(11, 15), "new.csv")
    found = set()
    for order in range(4):
        write_csv(shuffled(generated(1, 45), order), "train.csv")
        kcml(f"fit train.csv --label kind {UNUSED} -o model.npz")
        found.add(kcml("predict model.npz new.csv --reference train.csv").stdout)
    assert len(found) == 1


def test_the_formats_that_hold_only_numbers_agree_too(kcml):
    X, y = np.random.RandomState(0).randn(30, 3).round(3), np.arange(30) % 2
    pd.DataFrame(X).assign(label=y).to_csv("t.csv", index=False, header=["a", "b", "c", "label"])
    np.savez("t.npz", X=X, y=y)
    dump_svmlight_file(X, y, "t.svm", zero_based=False)
    found = set()
    for data in ("t.csv --label label", "t.npz", "t.svm", "t.svm --label first"):
        kcml(f"fit {data} -o model.npz")
        found.add(kcml(f"predict model.npz {data}").stdout)
    assert len(found) == 1


def test_embeddings_give_the_same_adapter_whatever_stands_beside_them(kcml):
    random = np.random.RandomState(0)
    documents = random.randn(40, 4).round(3)
    sides = {"q": documents[:, ::-1] + 0.1 * random.randn(40, 4).round(2), "d": documents}
    Path("qrels").write_text("".join(f"{100 + n} {500 - n}\n" for n in range(40)))
    ids = {"q": {"qid": list(range(100, 140))}, "d": {"docid": list(range(500, 460, -1))}}
    found = set()
    for name in ("csv", "xlsx", "arrow", "pandas", "jsonl", "columns"):
        for number, (side, rows) in enumerate(sides.items()):
            rows = rows.round(4)
            table = ids[side] | {"page": [7 * n % 11 for n in range(40)], "text": ["x y"] * 40}
            if name == "columns":
                write_csv(shuffled(table | dict(zip("abcd", rows.T, strict=True)), number), side)
            else:
                WRITERS[name](shuffled(table | {f"{side}_vector": rows.tolist()}, number), side)
        kcml("adapt q d --matches qrels -o model.npz")
        nearest = kcml("neighbors model.npz q --reference d --k 1").stdout
        found.add(tuple(line.rpartition(",")[0] for line in nearest.splitlines()))
        kcml("transform model.npz d --rows documents -o out.csv")
        assert pd.read_csv("out.csv").docid.tolist() == ids["d"]["docid"]
    [lines] = found
    assert sum(f"{100 + n},1,{500 - n}" in lines for n in range(40)) > 20
