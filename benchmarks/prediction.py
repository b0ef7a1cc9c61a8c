"""MetricClassifier and MetricRegressor on raw tables, beside CatBoost with its defaults.

Needs `pip install catboost`. A time is that of a fit and its predictions, on all cores.
"""

import argparse
import csv
import json
import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path
from subprocess import run
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from data import read
from kcml_framework import (
    MetricClassifier,
    MetricRegressor,
    ReadOptions,
    TupleFile,
    find_neighbors,
    fit_table,
)
from measuring import in_process, peak_gb, timed
from reporting import arguments, print_table, remembered, run_parts
from tables_data import NUMERIC, TABLES, TableSplit, for_catboost, table_splits

LARGE = ("housing", "king_county", "adult", "letter")
UNSEEN_INTENTS = 20


def ours(split: TableSplit, numeric: bool) -> dict[str, float]:
    """Return the error in %, the seconds, and the log-loss or the coverage of 90 % intervals."""
    model = MetricRegressor() if numeric else MetricClassifier()
    seconds, predicted = timed(lambda: model.fit(split.X, split.y).predict(split.X_test))
    scores = scored(model, predicted, split.X_test, split.y_test, numeric) | {"seconds": seconds}
    if numeric:
        low, high = model.predict_interval(split.X_test).T
        scores["coverage"] = 100 * np.mean((low <= split.y_test) & (split.y_test <= high))
    return scores


def boosted(split: TableSplit, numeric: bool) -> dict[str, float]:
    import catboost

    (X, texts), (X_test, _) = for_catboost(split.X), for_catboost(split.X_test)
    kind = catboost.CatBoostRegressor if numeric else catboost.CatBoostClassifier
    model = kind(cat_features=texts, verbose=0, allow_writing_files=False)
    seconds, predicted = timed(lambda: model.fit(X, split.y).predict(X_test).ravel())
    return scored(model, predicted, X_test, split.y_test, numeric) | {"seconds": seconds}


def scored(model: Any, predicted: Any, X: Any, y: Any, numeric: bool) -> dict[str, float]:
    if numeric:
        return {"error": 100 * (1 - r2_score(y, predicted))}
    loss = log_loss(y, model.predict_proba(X), labels=model.classes_)
    return {"error": 100 * np.mean(predicted != y), "log-loss": loss}


def warm_up(folder: Path) -> None:
    """Load the compiled code, which is no part of a fit's time."""
    ours(next(table_splits(folder, "sonar")), False)
    ours(next(table_splits(folder, "housing", 4000, 100)), True)


def twelve(options: argparse.Namespace) -> None:
    def measure(name: str) -> list[dict[str, float]]:
        splits = list(table_splits(options.data, name))
        runs = [[fit(split, name in NUMERIC) for split in splits] for fit in (ours, boosted)]
        return [{key: np.mean([each[key] for each in own]) for key in own[0]} for own in runs]

    warm_up(options.data)
    results = [remembered(options.out / f"table-{n}.json", lambda n=n: measure(n)) for n in TABLES]
    keys = [(key, side) for key in ("error", "log-loss", "seconds") for side in (0, 1)]
    keys.append(("coverage", 0))
    figures = np.array([[both[side].get(key, np.nan) for key, side in keys] for both in results])
    rows = dict(zip(TABLES, figures, strict=True))
    for name, part in (
        ("settled on", figures[::2]),
        ("confirmed on", figures[1::2]),
        ("all", figures),
    ):
        rows[f"Mean, {name}"] = np.nanmean(part, axis=0)
    print_table(
        "Twelve tables",
        ["", *(f"{'CatBoost' if side else 'KCML'} {key}" for key, side in keys)],
        (
            [name, *("" if np.isnan(x) else f"{x:.3f}" if x < 1 else f"{x:.2f}" for x in row)]
            for name, row in rows.items()
        ),
    )


def jittered(split: TableSplit, count: int) -> TableSplit:
    """Return so many training rows: the table's own, drawn again and moved a little."""
    random = np.random.RandomState(0)
    X = split.X.iloc[rows := random.randint(len(split.y), size=count)]
    return split._replace(X=X + 0.05 * X.std().to_numpy() * random.randn(*X.shape), y=split.y[rows])


def one_fit(folder: str, name: str, n_rows: str) -> None:
    """Print the scores and the peak memory of one fit."""
    split = next(table_splits(Path(folder), name, min(int(n_rows), 16_000), 4000))
    if int(n_rows) > 16_000:
        split = jittered(split, int(n_rows))
    warm_up(Path(folder))
    print(json.dumps(ours(split, name in NUMERIC) | {"rows": len(split.y), "GB": peak_gb()}))


def own_process(options: argparse.Namespace, name: str, n_rows: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--one", options.data, name, n_rows]
    return remembered(options.out / f"large-{name}-{n_rows}.json", lambda: in_process(command))


def large(options: argparse.Namespace) -> None:
    rows = []
    for name in LARGE:
        own, split = (
            own_process(options, name, 16_000),
            next(table_splits(options.data, name, 16_000, 4000)),
        )
        other = remembered(
            options.out / f"large-{name}-catboost.json",
            lambda s=split, n=name: boosted(s, n in NUMERIC),
        )
        figures = [each[key] for key in ("error", "seconds") for each in (own, other)]
        rows.append([name, f"{own['rows']:,}", *(f"{x:.2f}" for x in (*figures, own["GB"]))])
    header = [
        "",
        "Rows",
        "KCML error",
        "CatBoost error",
        "KCML seconds",
        "CatBoost seconds",
        "KCML GB",
    ]
    print_table("Many rows", header, rows)


def growth(options: argparse.Namespace) -> None:
    runs = [own_process(options, "housing", count) for count in (1600, 16_000, 160_000)]
    rows = ([f"{each['rows']:,}", f"{each['seconds']:.1f}", f"{each['GB']:.2f}"] for each in runs)
    print_table("Ten times the rows of housing", ["Rows", "Seconds", "GB"], rows)


def serving(options: argparse.Namespace) -> None:
    split = next(table_splits(options.data, "housing", 16_000, 4000))
    model, row = MetricRegressor().fit(split.X, split.y), split.X_test[:1]
    warm = np.median([timed(lambda: model.predict(row))[0] for _ in range(200)])
    split, importing = jittered(split, 50_000), [sys.executable, "-c", "import sklearn"]
    with tempfile.TemporaryDirectory() as folder:
        known, new, saved = (Path(folder, name) for name in ("known.csv", "new.csv", "model.npz"))
        split.X.assign(y=split.y).to_csv(known, index=False)
        row.to_csv(new, index=False)
        fit_table(known, target="y", learner="auto").metric.save(saved)
        command = [Path(sys.executable).with_name("kcml"), "predict", saved, new]
        command += ["--reference", known]
        seconds = [
            min(timed(partial(run, line, check=True, capture_output=True))[0] for _ in range(5))
            for line in (command, importing)
        ]
    print_table(
        "One row of housing",
        ["Pickle, MB", "Warm, ms", "kcml predict beside 50,000 rows, s", "import sklearn, s"],
        [[f"{each:.2f}" for each in (len(pickle.dumps(model)) / 1e6, 1000 * warm, *seconds)]],
    )


def few_rows(options: argparse.Namespace) -> None:
    X, y, n_train = read(options.data, "banking77")
    X, X_test, y, y_test = (
        X[:n_train].astype(float),
        X[n_train:].astype(float),
        y[:n_train],
        y[n_train:],
    )

    def measure(count: int, seed: int) -> list[float]:
        random, classes = np.random.RandomState(seed), np.unique(y)
        rows = np.concatenate([random.permutation(np.flatnonzero(y == n))[:count] for n in classes])
        models = MetricClassifier(), LogisticRegression(C=100, max_iter=1000)
        scores = [100 * each.fit(X[rows], y[rows]).score(X_test, y_test) for each in models]
        unseen = random.choice(classes, UNSEEN_INTENTS, replace=False)
        rows = rows[~np.isin(y[rows], unseen)]
        novelty = MetricClassifier().fit(X[rows], y[rows]).novelty(X_test)
        return [*scores, roc_auc_score(np.isin(y_test, unseen), novelty)]

    means = {
        count: np.mean([measure(count, seed) for seed in range(3)], axis=0) for count in (5, 10, 40)
    }
    header = ["Rows a class", "KCML accuracy", "Logistic regression", "AUC of novelty"]
    print_table(
        "banking77",
        header,
        ([n, f"{a:.1f}", f"{b:.1f}", f"{c:.3f}"] for n, (a, b, c) in means.items()),
    )


def twins(options: argparse.Namespace) -> None:
    path = options.data / "raw" / "febrl1.csv"
    with path.open() as stream:
        names, *records = csv.reader(stream, skipinitialspace=True)
    people = np.array([int(record[0].split("-")[1]) for record in records])
    marked = np.random.RandomState(0).choice(np.unique(people), 200, replace=False)
    with tempfile.TemporaryDirectory() as folder:
        lines = (",".join(map(str, np.flatnonzero(people == each))) + ",same\n" for each in marked)
        (pairs := Path(folder, "pairs.csv")).write_text("".join(lines))
        reading = ReadOptions(text=tuple(names[1:]))
        seconds, fitted = timed(
            lambda: fit_table(path, tuples=TupleFile(pairs=pairs), options=reading)
        )
    found = find_neighbors(fitted.metric, path, k=1).to_frame()["neighbor"]
    right = (found.str.split("-").str[1].astype(int) == people)[~np.isin(people, marked)]
    print_table(
        "febrl1",
        ["Other records", "Twin is nearest", "Seconds"],
        [[len(right), f"{right.mean():.1%}", f"{seconds:.1f}"]],
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        one_fit(*sys.argv[2:])
    else:
        run_parts(
            arguments(__doc__),
            {part.__name__: part for part in (twelve, large, growth, serving, few_rows, twins)},
        )
