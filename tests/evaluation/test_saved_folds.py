"""Whatever else ran, before it or beside it, a method's cell is what it gives when run alone."""

import contextlib
import functools
import json
import subprocess
import sys
import threading
from types import ModuleType

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from cases import small_wine
from kcml_framework import MetricLearnerCV, Study, compare
from kcml_framework.evaluation.studies import study
from kcml_plugins.methods import RCA

X, y = small_wine()
X = X * [1, 3, 0.3, 10, 1]
SOURCE = """
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer

COLUMNS = [{setting}]

def helper(X):
    return X[:, [{helper}]]

def by_default(X, column={default}):
    return X[:, [column]]

def imported(X):
    import own_helpers
    return X[:, [own_helpers.COLUMN]]

class Picker(TransformerMixin, BaseEstimator):
    column = {attribute}

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X[:, [self.column, {body}]]

METHODS = {{
    "class": Picker(),
    "default": FunctionTransformer(by_default),
    "global": FunctionTransformer(lambda X: X[:, COLUMNS]),
    "helper": FunctionTransformer(lambda X: 2 * helper(X)),
    "imported": FunctionTransformer(imported),
}}
"""
EDITS = ("setting", "helper", "default", "attribute", "body")


class Columns:
    def __init__(self, columns):
        self.columns = columns

    def pick(self, X):
        return X[:, self.columns]


def take(X, columns, lock=None):
    return X[:, columns]


def local_class(columns):
    class Local(FunctionTransformer):
        def transform(self, X):
            return X[:, columns]

    return Local()


#: Ways to make methods that look alike and are not.
MAKERS = (
    lambda c: FunctionTransformer(lambda X: X[:, c]),
    lambda c: FunctionTransformer(Columns(c).pick),
    lambda c: FunctionTransformer(functools.partial(take, columns=c)),
    lambda c: FunctionTransformer(functools.partial(take, columns=c, lock=threading.Lock)),
    lambda c: FrozenEstimator(PCA(1).fit(X * np.isin(range(5), c))),
    lambda c: make_pipeline(StandardScaler(copy=False), FunctionTransformer(Columns(c).pick)),
    local_class,
)


@pytest.fixture
def ran(monkeypatch):
    """The folds that have run. One raises KeyboardInterrupt if their number is ``ran.stop``."""

    class Log(list):
        stop = None

    log, run_fold = Log(), study.run_fold

    def counted(*job):
        if len(log) == log.stop:
            raise KeyboardInterrupt
        log.append(job)
        return run_fold(*job)

    monkeypatch.setattr(study, "run_fold", counted)
    return log


def run(methods, folder):
    folds = Study({"wine": (X, y)}, methods, cv=2, folder=folder).run().folds
    return {
        name: (list(own.error.fillna(-1)), list(own.failure))
        for name, own in folds.groupby("method")
    }


@pytest.mark.parametrize("seed", range(4))
def test_each_cell_is_the_methods_own_after_any_edits_and_interruptions(
    seed, ran, tmp_path, monkeypatch
):
    random, before = np.random.RandomState(seed), X.copy()
    values, made, n_reused = dict.fromkeys(EDITS, 0), {}, 0
    for turn in range(7):
        values[random.choice(EDITS)] = random.randint(5)
        own, helpers = ModuleType("own"), ModuleType("own_helpers")
        monkeypatch.setitem(sys.modules, "own", own)
        exec(SOURCE.format(**values), vars(own))
        helpers.COLUMN = random.randint(2)
        # Now and then the module is missing, and its method fails.
        monkeypatch.setitem(sys.modules, "own_helpers", helpers if random.rand() < 0.7 else None)
        maker = MAKERS[(seed + turn) % len(MAKERS)]
        for name in random.choice(list("abcd"), 2, replace=False):
            made[str(name)] = maker(random.permutation(5)[:2].tolist())
        methods = own.METHODS | made
        ran.clear()
        ran.stop = random.randint(6)
        with contextlib.suppress(KeyboardInterrupt):
            run(methods, tmp_path / "kept")
        ran.clear()
        ran.stop = None
        together = run(methods, tmp_path / "kept")
        n_reused += 2 * len(methods) - len(ran)
        for name, method in methods.items():
            assert together[name] == run({name: method}, tmp_path / f"{turn}{name}")[name], name
    np.testing.assert_array_equal(X, before)
    assert n_reused > 40


def test_another_process_uses_the_folds_of_the_users_own_code_until_it_is_edited(tmp_path):
    start = "from kcml_framework import Study\nfrom kcml_framework.support.progress import LISTENER"
    end = "LISTENER.set(print)\nStudy({'iris': 'iris'}, METHODS, cv=2, folder='out').run()"

    def said(column, **edits):
        (tmp_path / "own_helpers.py").write_text(f"COLUMN = {column}")
        source = SOURCE.format(**dict.fromkeys(EDITS, 0) | edits)
        (tmp_path / "paper.py").write_text(f"{start}\n{source}\n{end}")
        line = [sys.executable, "-B", "paper.py"]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    assert "Running 10 of 10" in said(0)
    assert "Running 4 of 10" in said(1, helper=1)


def test_what_cannot_be_described_is_never_saved(ran, tmp_path):
    lock = threading.Lock()
    for _ in range(2):
        run({"locked": FunctionTransformer(lambda X: take(X, [0], lock))}, tmp_path)
    assert len(ran) == 4


@pytest.mark.parametrize("damage", ["{}", "[]", "null", "[" * 9999, "error", "swapped"], ids=len)
def test_a_damaged_fold_is_run_again(tmp_path, damage):
    expected = run({"pca": PCA(1)}, tmp_path)
    paths = list(tmp_path.glob("folds/*"))
    texts = [path.read_text() for path in paths]
    altered = json.dumps(json.loads(texts[0]) | {"error": 0.0})
    paths[0].write_text({"error": altered, "swapped": texts[1]}.get(damage, damage))
    assert run({"pca": PCA(1)}, tmp_path) == expected


def test_a_step_that_works_in_place_changes_nothing_for_the_others():
    rows, scaler = X.copy(), StandardScaler(copy=False)
    methods = {"first": scaler, "plain": "euclidean"}
    found = Study({"wine": (rows, y)}, methods).run().errors.iloc[0]
    table = compare({"first": scaler, "plain": FunctionTransformer()}, rows, y)
    compare(["rca"], rows, y, preprocessor=scaler)
    MetricLearnerCV([make_pipeline(scaler, RCA())], cv=2).fit(rows, y).transform(rows)
    np.testing.assert_array_equal(rows, X)
    assert found.plain == table.error["plain"] == table.error["euclidean"] != found["first"]
