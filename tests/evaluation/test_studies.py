"""Studies: their figures, what they save and run again, their file, and their tables."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_diabetes, load_iris
from sklearn.decomposition import PCA
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from cases import blobs, reference_doublets, reference_triplets, search, small_wine
from kcml_framework import MetricLearner, Study, StudyData, StudyResult, read_study
from kcml_framework.cli import main
from kcml_framework.evaluation.studies import identity, study
from kcml_plugins.losses import HuberHinge
from kcml_plugins.methods import MLKR, RCA, PriorSVM, SearchAdapter, TripletSVM

X, y = small_wine()
FOLDS = KFold(3, shuffle=True, random_state=0)
STABLE = ["dataset", "method", "fold", "error", "gap", "chosen", "failure"]


@pytest.mark.parametrize("scoring", ["accuracy", get_scorer("balanced_accuracy")], ids=str)
def test_the_errors_are_those_of_scikit_learns_nested_cross_validation(scoring):
    settings = {
        "cv": FOLDS,
        "inner_cv": FOLDS,
        "preprocessor": StandardScaler(),
        "scoring": scoring,
    }
    result = Study(
        {"wine": (X, y)}, {"pca": (PCA(), {"n_components": [1, 2, 4]})}, **settings
    ).run()
    inner = make_pipeline(PCA(), KNeighborsClassifier(1))
    tuned = GridSearchCV(inner, {"pca__n_components": [1, 2, 4]}, cv=FOLDS, scoring=scoring)
    scores = cross_val_score(
        make_pipeline(StandardScaler(), tuned), X, y, cv=FOLDS, scoring=scoring
    )
    np.testing.assert_allclose(result.folds.error, 1 - scores, atol=1e-12)
    assert result.standard_errors.pca.wine == pytest.approx(scores.std(ddof=1) / 3**0.5)


class Watcher(TransformerMixin, BaseEstimator):
    seen = ()

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y=None):
        Watcher.seen += (set(X[:, 0]),)
        return self

    def transform(self, X):
        return X


def test_neither_preprocessing_nor_tuning_sees_the_official_test_rows(tmp_path):
    rows, labels = blobs()
    order = np.arange(30).reshape(3, 10).T.ravel()
    np.savez(tmp_path / "set.npz", X=rows[order], y=labels[order], n_train=21)
    method = make_pipeline(Watcher(), TripletSVM()), {"watcher__unused": [0, 1]}
    result = Study({"set": tmp_path / "set.npz"}, {"svm": method}, preprocessor=Watcher()).run()
    assert len(result.folds) == 1
    assert set().union(*Watcher.seen) == set(rows[order][:21, 0])


@pytest.mark.parametrize(
    ("data", "method", "scoring"),
    [
        *(((X, y), TripletSVM(), each) for each in ("map_at_r", "roc_auc", "eer")),
        (tuple(each[:150] for each in load_diabetes(return_X_y=True)), MLKR(), "r2"),
        ((X, reference_doublets()), PriorSVM(), "roc_auc"),
        ((X, reference_triplets()), PriorSVM(), "accuracy"),
        (
            StudyData((X, np.where(np.arange(60) % 4, y, -1)), unlabelled=-1),
            TripletSVM(),
            "accuracy",
        ),
        (StudyData((X, y), groups=np.arange(60) % 6), TripletSVM(), "accuracy"),
        *((search(150), SearchAdapter(), each) for each in ("ndcg", "mrr", "recall")),
        (StudyData(search(150), n_train=100), SearchAdapter(), "ndcg"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
@pytest.mark.sampled
def test_every_scoring_and_supervision(data, method, scoring):
    methods = {"tuned": (method, {"C": [0.1, 1.0]}), "constant": FunctionTransformer(np.ones_like)}
    result = Study({"set": data}, methods, cv=2, inner_cv=2, scoring=scoring, k=5).run()
    assert set(result.folds.failure) == {""}
    assert result.errors.tuned.set < 0.85 * result.errors.constant.set
    assert result.folds.chosen[0].keys() == {"C"}


def test_a_method_that_fails_is_recorded_and_ranks_last():
    result = Study(
        {"iris": "iris", "wine": (X, y)}, {"wide": RCA(n_components=5), "bad": PCA(1)}, cv=2
    ).run()
    assert result.ranks.to_dict() == {"wide": 1.5, "bad": 1.5}
    assert result.errors.isna().to_numpy().tolist() == [[True, False], [False, False]]
    assert "wide failed on iris" in result.summary[-1]
    assert "too few data sets" in result.summary[0]


def result_of(errors):
    rows = [
        {
            "dataset": dataset,
            "method": method,
            "fold": 0,
            "error": error,
            "warning": "",
            "versions": {},
        }
        for (dataset, method), error in errors.stack().items()
    ]
    return StudyResult.of(rows, "error", {name: [] for name in errors.index})


ERRORS = pd.DataFrame(
    (np.random.RandomState(0).rand(12, 4) / 10 + [0, 0.02, 0.08, 0.1]).round(4),
    list("abcdefghijkl"),
    list("wxyz"),
)


def test_the_ranks_and_tests_are_those_of_pingouin():
    # The figures are pingouin's `friedman` and `pairwise_tests(parametric=False, padjust="holm")`.
    result = result_of(ERRORS)
    assert result.ranks.tolist() == pytest.approx(ERRORS.rank(axis=1).mean().tolist())
    assert result.friedman_p == pytest.approx(2.58920073e-06, rel=1e-6)
    assert result.pairwise_p.to_numpy()[np.triu_indices(4, 1)] == pytest.approx(
        [0.0244140625, 0.0029296875, 0.0029296875, 0.0102539062, 0.00390625, 0.0244140625], rel=1e-6
    )


@pytest.mark.parametrize(("n_datasets", "n_bars"), [(12, 0), (4, 1)])
def test_the_diagram_joins_only_methods_that_are_not_told_apart(n_datasets, n_bars):
    lines = result_of(ERRORS[:n_datasets]).plot_ranks(Figure().subplots()).lines
    assert sum(line.get_linewidth() > 1 for line in lines) == n_bars


def test_methods_that_tie_everywhere_are_not_told_apart():
    result = result_of(ERRORS * 0)
    assert (result.friedman_p, result.pairwise_p.min(axis=None)) == (1, 1)


def test_names_stay_text(tmp_path):
    name = "[a_b] & <i>50%</i> | \\x $y$"
    result_of(ERRORS.rename(index={"a": name}, columns={"w": name})).write(tmp_path)
    page, latex, markdown = (
        (tmp_path / n).read_text("utf-8") for n in ("index.html", "errors.tex", "errors.md")
    )
    assert "<i>" not in page and "&lt;i&gt;50%" in page
    assert r"{[}a\_b] \& \textless{}i\textgreater{}50\%" in latex
    assert r"\textbar{} \textbackslash{}x \$y\$" in latex
    assert {line.replace("\\|", "").count("|") for line in markdown.splitlines()} == {6}
    assert pd.read_csv(tmp_path / "errors.csv", index_col=0).columns[0] == name


class Own(HuberHinge):
    def value(self, scores, targets):
        return super().value(scores, targets)


def test_a_change_runs_again_just_what_it_affects(tmp_path, monkeypatch):
    ran, run_fold = [], study.run_fold
    monkeypatch.setattr(study, "run_fold", lambda *job: ran.append(1) or run_fold(*job))
    datasets = {"wine": (X, y), "blobs": blobs()}
    methods = {"own": MetricLearner(loss=Own()), "pca": PCA(2), "rca": "rca"}

    def runs(datasets=datasets, methods=methods, **settings):
        ran.clear()
        Study(datasets, methods, cv=2, folder=tmp_path, **settings).run()
        return len(ran)

    assert (runs(), runs()) == (12, 0)
    assert runs(datasets | {"wine": (X + np.eye(*X.shape), y)}) == 6
    assert runs(methods=methods | {"own": MetricLearner(loss=Own(0.4)), "renamed": PCA(2)}) == 4
    assert (runs(k=3), runs(random_state=1)) == (12, 12)
    monkeypatch.setattr(Own, "value", lambda self, *given: HuberHinge.value(self, *given))
    assert runs() == 4
    package, version = Own.__module__.partition(".")[0], identity.version
    monkeypatch.setattr(identity, "version", lambda name: "9" if name == package else version(name))
    assert runs() == 4
    for path in (tmp_path / "folds").iterdir():
        path.write_text("{")
    assert runs() == 12


FILE = """
cv = 3
[datasets]
wine = "wine"
iris = { file = "iris.csv", label = "target" }

[methods.euclidean]

[methods.mine]
regularizer = ["frobenius", "trace + frobenius"]
loss = { name = "huber_hinge", delta = 0.1 }
grid = { loss__delta = [0.1, 1.0] }

[methods.random]
estimator = "sklearn.random_projection.GaussianRandomProjection"
n_components = 2
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    (tmp_path / "study.toml").write_text(FILE)
    return tmp_path


@pytest.mark.exhaustive
def test_a_study_that_is_killed_goes_on_to_the_uninterrupted_result(folder):
    line = [sys.executable, "-m", "kcml_framework.cli", "study", "study.toml", "-o", "out"]
    with subprocess.Popen(line) as process:
        while len(list(folder.glob("out/folds/*.json"))) < 5 and process.poll() is None:
            time.sleep(0.01)
        os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    assert 5 <= len(list(folder.glob("out/folds/*.json"))) < 24
    resumed, whole = (
        read_study("study.toml", out, n_jobs=n).run() for out, n in (("out", 2), (None, 1))
    )
    pd.testing.assert_frame_equal(resumed.folds[STABLE], whole.folds[STABLE])


def test_the_command_expands_an_ablation_and_writes_every_form(folder):
    done = CliRunner().invoke(main, "study study.toml -o out", catch_exceptions=False)
    assert "too few data sets" in done.output
    errors = pd.read_csv("out/errors.csv", index_col=0)
    assert list(errors) == ["euclidean", "mine (frobenius)", "mine (trace + frobenius)", "random"]
    assert (errors.loc["wine"] < 0.1).tolist() == [True, True, True, False]
    assert all((folder / "out" / name).stat().st_size for name in ("index.html", "ranks.pdf"))
    assert "Running 0 of 24" in CliRunner().invoke(main, "study study.toml -o out").output


@pytest.mark.parametrize(
    ("right", "wrong", "key", "hint"),
    [
        ("cv = 3", "scorng = 3", "study.toml", "'scoring'"),
        ("cv = 3", 'scoring = "acuracy"', "scoring", "'accuracy'"),
        ('= "wine"', '= "wein"', "datasets.wine", "'wine'"),
        ("iris.csv", "iriss.csv", "datasets.iris.file", "'iris.csv'"),
        ("label =", "lable =", "datasets.iris.lable", "'label'"),
        ('"target"', '"targt"', "datasets.iris", "'target'"),
        ("methods.euclidean", "methods.lmn", "methods.lmn", "'lmnn'"),
        ("trace +", "trase +", "methods.mine.regularizer", "'trace'"),
        ("delta = 0.1", "delt = 0.1", "methods.mine.loss", "'delta'"),
        ("loss__delta", "loss__delt", "methods.mine.grid", "'loss__delta'"),
        ("1.0]", "-1.0]", "methods.mine.grid", "above 0"),
        ("GaussianR", "GausianR", "methods.random", "'GaussianRandomProjection'"),
        ("n_components", "n_component", "methods.random.n_component", "'n_components'"),
        ("cv = 3", "cv = ", "study.toml", "line 2"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(folder, right, wrong, key, hint):
    (folder / "study.toml").write_text(FILE.replace(right, wrong))
    done = CliRunner().invoke(main, "study study.toml -o out", catch_exceptions=False)
    assert done.exit_code == 1
    assert key in done.output and hint in done.output
    assert not (folder / "out").exists()
