"""A table of results says what was run, what won, and whether it converged."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from kcml_framework import MetricLearner, MetricLearnerCV, compare
from kcml_framework.evaluation.report import table_cells, table_remarks
from kcml_plugins.losses import HuberHinge
from kcml_plugins.methods import ITML, DoubletSVM, TripletSVM

X, y = load_wine(return_X_y=True)
SMALL = {"Cs": [1.0], "ks": [1], "scales": ["standard"], "cv": 2}


def test_a_named_method_meets_only_the_starting_metric():
    tried = MetricLearnerCV(["lmnn"], cv=3).fit(X, y).cv_results_["param_method"]
    assert set(tried) == {"euclidean", "lmnn"}
    assert "LinearDiscriminant" in MetricLearnerCV.__doc__


def test_compare_shows_what_a_tuner_chose():
    useless = MetricLearnerCV([TripletSVM(n_components=1)], **SMALL)
    table = compare({"tuned": useless, "plain": TripletSVM()}, X, y, cv=2)
    assert table.chosen[["tuned", "plain"]].tolist() == ["euclidean (2 of 2)", ""]
    assert table_remarks(table) == ["tuned chose euclidean (2 of 2)"]


@pytest.mark.parametrize(
    ("methods", "name"),
    [
        ([MetricLearner("trace"), MetricLearner("logdet")], "regularizer"),
        ([MetricLearner(loss=HuberHinge(delta)) for delta in (0.1, 0.5)], "loss"),
        ([TripletSVM(), TripletSVM(structure="diagonal")], "structure"),
        ([ITML(np.eye(13)), ITML(np.diag(1 / X.var(axis=0)))], "prior"),
    ],
)
def test_each_line_of_results_says_what_sets_it_apart(methods, name):
    lines = MetricLearnerCV(methods, **SMALL).fit(X, y).cv_results_["params"][1:]
    assert [repr(line[name]) for line in lines] == [repr(getattr(each, name)) for each in methods]


def test_the_learner_inside_a_pipeline_or_a_search_is_found():
    stopped = DoubletSVM(max_iter=1, tol=1e-9)
    methods = {
        "pipeline": make_pipeline(StandardScaler(), stopped),
        "union": make_union(TripletSVM(), make_pipeline(stopped)),
        "search": GridSearchCV(stopped, {"C": [1.0]}, scoring=lambda *given: 0, cv=2),
        "done": make_pipeline(StandardScaler(), TripletSVM()),
        "none": PCA(2),
    }
    table = compare(methods, X, y, cv=2).loc[list(methods)]
    assert table.converged.tolist() == [False, False, False, True, None]
    assert (table.gap.iloc[:3] > 0.01).all() and table.gap["done"] <= 1e-3
    assert table_cells(table)[1][-1][4] == "unknown"
    assert table.chosen["search"] == "C=1.0 (2 of 2)"
