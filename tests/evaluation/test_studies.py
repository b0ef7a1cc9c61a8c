"""Studies: their figures, what they save and run again, their file, and their tables."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.stats import rankdata, wilcoxon
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    ShuffleSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from cases import blobs, reference_doublets, reference_triplets, search, small_wine
from kcml_framework import (
    MetricLearner,
    ReadOptions,
    Study,
    StudyData,
    StudyResult,
    compare,
    read_study,
)
from kcml_framework.cli import main
from kcml_framework.evaluation.studies import study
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
    binomial = np.sqrt(scores.mean() * (1 - scores.mean()) / 60) * (scoring == "accuracy")
    expected = max(scores.std(ddof=1) / 3**0.5, binomial)
    assert result.standard_errors.pca.wine == pytest.approx(expected)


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


@pytest.mark.parametrize("method", [PCA(2), RCA(), (PriorSVM(), {"C": [0.1, 1.0]})], ids=str)
def test_a_data_frame_with_unlabelled_rows_scores_as_its_array_does(method):
    labels = np.where(np.arange(60) % 4, y, -1)
    forms = {"array": X, "frame": pd.DataFrame(X)}
    sets = {name: StudyData((rows, labels), unlabelled=-1) for name, rows in forms.items()}
    errors = Study(sets, {"method": method}, cv=2).run().errors["method"]
    assert errors["frame"] == errors["array"] < 0.5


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


def test_one_method_against_the_rest_is_corrected_for_just_those_tests():
    errors = ERRORS.copy()
    errors.loc["a", "y"] = errors.loc["a", "x"]
    table, gains = result_of(errors).versus("x"), errors.drop(columns="x").sub(errors.x, axis=0)
    for name, sign in (("wins", 1), ("ties", 0), ("losses", -1)):
        assert table[name].to_dict() == (np.sign(gains) == sign).sum().to_dict()
    raw = [wilcoxon(own[own != 0].round(12), method="exact").pvalue for _, own in gains.items()]
    assert table.p.tolist() == pytest.approx(raw)
    holm = np.maximum.accumulate(np.sort(raw) * [3, 2, 1])
    assert np.sort(table.holm_p) == pytest.approx(holm)
    with pytest.raises(ValueError, match="Unknown method 'v'"):
        result_of(errors).to_latex(versus="v")


def test_the_page_and_the_tables_show_a_method_that_all_pairs_could_not(tmp_path):
    errors = pd.DataFrame(np.arange(72).reshape(9, 8) / 100, list("abcdefghi"), list("stuvwxyz"))
    result = result_of(errors)
    assert "8 methods need 11" in result.summary[1]
    result.write(tmp_path, versus="s")
    assert "it differs from t, u, v, w, x, y, z." in (tmp_path / "index.html").read_text("utf-8")
    for name in ("index.html", "errors.tex", "errors.md"):
        text = (tmp_path / name).read_text("utf-8")
        assert [text.count(each) for each in ("9/0/0", "0.0039", "0.027")] == [7, 7, 7]


def test_repeats_draw_the_folds_of_the_next_seeds_and_count_each_case_once():
    def run(data=(X, y), **settings):
        return Study({"wine": data}, {"pca": PCA(2)}, **{"cv": 3} | settings).run()

    singles, twice = [run(random_state=seed) for seed in (0, 1)], run(repeats=2, versus="pca")
    assert twice.folds.error.tolist() == [e for each in singles for e in each.folds.error]
    assert twice.standard_errors.pca.wine >= min(each.standard_errors.pca.wine for each in singles)
    assert twice.to_markdown().count("W/T/L") == 2
    assert len(run(StudyData((X, y), n_train=50), repeats=2).folds) == 1
    with pytest.raises(ValueError, match="`repeats` needs a number"):
        run(repeats=2, cv=FOLDS)
    with pytest.raises(ValueError, match="versus: Unknown method 'lda'"):
        run(versus="lda")


def test_a_file_names_a_space_repeats_and_a_method_to_test(tmp_path):
    (tmp_path / "study.toml").write_text("""
        cv = 2
        repeats = 2
        versus = "mine (cosine)"
        datasets.iris = "iris"
        methods.mine = { loss = "softmax", space = ["cosine", "none"] }
        methods.warm = { loss = "softmax", space = { name = "cosine", temperature = 0.3 } }
    """)
    result = read_study(tmp_path / "study.toml").run()
    assert result.folds.failure.tolist() == [""] * 12
    assert result.versus(result.subject).index.tolist() == ["mine (none)", "warm"]
    assert result.folds.groupby("method", sort=False).gap.count().tolist() == [0, 4, 0]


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
    latex = latex.replace(r"\allowbreak{}", "")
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
    assert (errors.loc["wine"] < 0.1).tolist() == [False, True, True, False]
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


def test_each_baseline_is_that_of_compare_and_the_tables_say_which_it_is():
    rows, labels = load_wine(return_X_y=True)
    table = compare([], rows, labels)
    result = Study({"wine": (rows, labels)}, {name: name for name in table.index}).run()
    assert result.errors.loc["wine"].tolist() == pytest.approx(table.error.tolist())
    for text in (result.to_markdown(), result.to_latex()):
        assert "euclidean is Euclidean distance on the features as given." in text


@pytest.mark.parametrize("seed", range(5))
def test_wilcoxons_p_is_that_of_every_way_to_give_the_signs(seed):
    gains = np.random.RandomState(seed).randint(-2, 5, 13)
    ranks = rankdata(abs(gains[gains != 0]))
    sums = np.array(list(itertools.product((-1, 1), repeat=len(ranks)))) @ ranks
    expected = np.mean(abs(sums) >= abs(np.sign(gains[gains != 0]) @ ranks))
    result = result_of(pd.DataFrame({"a": 0.5, "b": 0.5 + gains / 100}))
    assert result.pairwise_p.a.b == pytest.approx(expected, rel=1e-12)


def test_five_wins_and_nine_ties_show_nothing():
    result = result_of(pd.DataFrame({"a": 0.1, "b": np.r_[0.11:0.155:0.01, [0.1] * 9]}))
    assert result.pairwise_p.a.b == 0.0625
    assert "differs from no other method" in result.summary[0]


def missing(rows):
    """A map under which, of two classes that lie apart, just these rows are missed."""
    return FunctionTransformer(lambda X: np.where(np.isin(X[:, :1], rows), X[:, 2:], X[:, 1:2]))


def test_methods_that_miss_equally_many_rows_tie_and_are_no_surer_than_so_many_rows_allow():
    labels = np.arange(150) % 2
    # A missed row lies beyond the other class, far from all the other missed rows.
    far = np.where(labels, -1, 1) * (1000 + 9 * np.arange(150.0))
    rows = np.column_stack([np.arange(150), labels + np.arange(150) / 1e3, far])
    methods = {"early": missing(range(6)), "late": missing(range(144, 150))}
    result = Study({"set": (rows, labels)}, methods, cv=KFold(4)).run()
    assert result.errors.loc["set"].tolist() == pytest.approx([0.04, 0.04])
    assert result.ranks.tolist() == [1.5, 1.5]
    even = Study({"set": (rows, labels)}, {"m": missing([0, 51])}, cv=KFold(3)).run()
    assert even.standard_errors.m.set >= np.sqrt(2 * 148 / 150**3) * (1 - 1e-12)


def test_the_diagram_joins_just_the_pairs_that_are_not_told_apart():
    result = result_of(ERRORS)
    result.__dict__["pairwise_p"] = pd.DataFrame(
        [[1, 0.01, 0.4], [0.01, 1, 0.01], [0.4, 0.01, 1]], list("abc"), list("abc")
    )
    result.__dict__["ranks"] = pd.Series([1.5, 2.0, 2.5], list("abc"))
    joins = [line for line in result.plot_ranks(Figure().subplots()).lines if line.get_lw() > 1]
    assert [(line.get_ls(), list(line.get_xdata())) for line in joins] == [(":", [1.5, 2.5])]


LONG_NAMES = [
    *(f"LMNN with a long description (regularizer=frobenius + trace, C={C})" for C in (1, 2, 3, 4)),
    *("LMNN (μ=0.5)", "naïve ℓ₁ ≤ Σ", "方法", "=1+1"),
]


def test_eight_long_names_are_ready_for_a_paper(tmp_path):
    errors = np.random.RandomState(0).rand(13, 8) / 10 + np.arange(8) / 50
    result = result_of(pd.DataFrame(errors, list("abcdefghijklm"), LONG_NAMES))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # No font has every glyph.
        result.write(tmp_path)
        figure = result.plot_ranks().figure
        figure.canvas.draw()
        boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    shown = " ".join(" ".join(text.get_text() for text in figure.axes[0].texts).split())
    pyplot.close(figure)
    assert all(name in shown for name in LONG_NAMES)
    assert all(figure.bbox.fully_contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert b"/Type3" not in (tmp_path / "ranks.pdf").read_bytes()
    latex = (tmp_path / "errors.tex").read_text("ascii")
    assert r"$\mu$" in latex
    for name in ("errors", "folds", "pairwise"):
        assert not re.search(r"(^|,)=", (tmp_path / f"{name}.csv").read_text("utf-8"), re.M)
    if shutil.which("pdflatex"):
        page = rf"\documentclass{{article}}\begin{{document}}\noindent {latex}\end{{document}}"
        (tmp_path / "page.tex").write_text(page)
        line = ["pdflatex", "-halt-on-error", "page.tex"]
        log = subprocess.run(line, cwd=tmp_path, capture_output=True, check=True).stdout
        assert b"Overfull \\hbox" not in log


def test_a_score_that_is_no_share_is_shown_as_it_is():
    data, scorer = load_diabetes(return_X_y=True), get_scorer("neg_mean_squared_error")
    result = Study({"set": data}, {"pca": PCA(3)}, scoring=scorer, cv=2).run()
    assert result.cells()[0][1][1].startswith(f"{1 - result.errors.pca.set:,.0f} ±")
    assert "%" not in result.heading


def test_a_splitter_without_a_seed_gets_the_studys():
    splitter = ShuffleSplit(4)
    first, again, other = (
        Study({"set": (X, y)}, {"pca": PCA(1)}, cv=splitter, random_state=seed).run().folds.error
        for seed in (0, 0, 1)
    )
    assert first.tolist() == again.tolist() != other.tolist()
    assert compare([PCA(1)], X, y, cv=splitter).fold_errors["PCA"] == first.tolist()


@pytest.mark.parametrize("scoring", ["accuracy", get_scorer("accuracy")], ids=str)
def test_a_column_of_weights_weighs_the_held_out_rows(scoring):
    weights = 1.0 + np.arange(60) % 7 * (y == 1)
    table = pd.DataFrame(X).add_prefix("x").assign(w=weights, kind=y)
    data = StudyData(table, "kind", options=ReadOptions(weight="w"))
    result = Study({"set": data}, {"plain": "euclidean"}, cv=FOLDS, scoring=scoring).run()
    missed = cross_val_predict(KNeighborsClassifier(1), X, y, cv=FOLDS) != y
    assert result.errors.plain.set == pytest.approx(np.average(missed, weights=weights))


def test_a_data_frame_is_a_prior(tmp_path):
    prior = np.diag([1.0, 2, 3, 4, 5])
    methods = {"frame": PriorSVM(prior=pd.DataFrame(prior)), "array": PriorSVM(prior=prior)}
    errors = Study({"set": (X, y)}, methods, cv=2, folder=tmp_path).run().errors
    assert errors.frame.set == errors["array"].set < 0.3


TUPLES = """\ufeffcv = 2
[datasets]
iris = "iris"
[methods.one]
estimator = "sklearn.preprocessing.RobustScaler"
quantile_range = [10, 90]
[methods.two]
estimator = "sklearn.preprocessing.MinMaxScaler"
feature_range = [[0, 1], [0, 2]]
preprocess = [{ estimator = "sklearn.preprocessing.RobustScaler", quantile_range = [5, 95] }]
[methods.dotted]
loss = "huber_hinge"
miner.n_similar = 1
grid = { loss.delta = [1, 2] }
"""


def test_a_file_may_have_tuples_dotted_keys_and_a_byte_order_mark(folder):
    (folder / "study.toml").write_text(TUPLES, "utf-8")
    result = read_study("study.toml").run()
    assert list(result.errors) == [
        "one",
        "two (feature_range=[0, 1])",
        "two (feature_range=[0, 2])",
        "dotted",
    ]
    assert (result.errors < 0.15).all(axis=None)
    assert result.folds.chosen.iloc[-1].keys() == {"loss__delta"}


TEN = list(range(1, 11))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        *((f"regularizer = {'[' * n}{']' * n}", "nested too deeply") for n in (400, 5000)),
        ("\n".join(f"p{n} = {TEN}" for n in range(8)), "100,000,000 methods"),
        ("\n".join(f"grid.p{n} = {TEN}" for n in range(30)), "over 10,000 points"),
    ],
    ids=len,
)
def test_a_file_that_asks_too_much_is_refused(folder, lines, message):
    (folder / "study.toml").write_text(f'[datasets]\niris = "iris"\n[methods.lmnn]\n{lines}')
    assert (
        message
        in CliRunner().invoke(main, "study study.toml -o out", catch_exceptions=False).output
    )


def test_no_result_replaces_a_data_file(folder):
    (folder / "iris.csv").rename("errors.csv")
    (folder / "study.toml").write_text(FILE.replace("iris.csv", "errors.csv"))
    before = (folder / "errors.csv").read_bytes()
    assert "also an input" in CliRunner().invoke(main, "study study.toml -o .").output
    with pytest.raises(ValueError, match="also an input"):
        Study({"iris": "errors.csv"}, {"lda": "lda"}).run().write(folder)
    assert {path.name for path in folder.iterdir()} == {"errors.csv", "study.toml"}
    assert (folder / "errors.csv").read_bytes() == before
