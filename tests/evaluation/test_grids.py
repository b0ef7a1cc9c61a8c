"""The tuner over a grid of any parameters, and over pipelines."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from cases import reference_triplets, small_wine
from kcml_framework import MetricLearner, MetricLearnerCV
from kcml_plugins.methods import ITML, MMC, RCA, TripletSVM
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.solvers import DualCD

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
X, y = small_wine()
FOLDS = KFold(3, shuffle=True, random_state=0)
SMALL = {"ks": [1], "cv": FOLDS, "keep_start": False}


def named_lines(tuner):
    lines = pd.DataFrame(tuner.cv_results_)
    return lines[lines.param_method != "euclidean"]


def test_a_pipelines_grid_scores_as_grid_search_does_and_its_metric_is_the_last_steps():
    rows = pd.DataFrame(np.where(np.eye(*X.shape), np.nan, X), columns=list("abcde"))
    pipeline = make_pipeline(SimpleImputer(), PCA(), RCA())
    grid = {"pca__n_components": [1, 3], "rca__shrinkage": [0.0, 0.9]}
    tuner = MetricLearnerCV([pipeline], param_grid=grid, **SMALL).fit(rows, y)
    whole = make_pipeline(*pipeline.named_steps.values(), KNeighborsClassifier(1))
    search = GridSearchCV(whole, grid, cv=FOLDS).fit(rows, y)
    keys = [f"param_{name}" for name in grid]
    both = named_lines(tuner).merge(
        pd.DataFrame(search.cv_results_).astype(dict.fromkeys(keys, object)), on=keys
    )
    assert len(both) == 4
    np.testing.assert_allclose(both.mean_test_score_x, both.mean_test_score_y)
    tuner = pickle.loads(pickle.dumps(tuner))
    assert (tuner.n_features_in_, tuner.metric_.n_features) == (5, 3)
    np.testing.assert_array_equal(tuner.components_, tuner.best_estimator_[-1].components_)
    mapped = tuner.best_estimator_.transform(rows)
    np.testing.assert_allclose(tuner.transform(rows), mapped)
    assert tuner.score(rows, y) == 1
    with pytest.warns(UserWarning, match="feature names"):
        distances = (
            tuner.pair_distance(rows.to_numpy()[[[0, 9]]])[0],
            tuner.get_metric()(*rows.to_numpy()[[0, 9]]),
        )
    np.testing.assert_allclose(distances, np.linalg.norm(mapped[0] - mapped[9]))


def test_a_grid_reaches_a_named_part_mines_once_a_fold_and_starts_each_c_from_the_last(monkeypatch):
    mined, starts, mine, solve = [], [], NearestTriplets.mine, DualCD.solve
    monkeypatch.setattr(NearestTriplets, "mine", lambda *given: mined.append(1) or mine(*given))
    monkeypatch.setattr(
        DualCD, "solve", lambda *given: starts.append(given[2] is not None) or solve(*given)
    )
    grid = {"loss__delta": [0.1, 2.0], "C": [1.0, 0.1]}
    tuner = MetricLearnerCV([MetricLearner(loss="huber_hinge")], param_grid=grid, **SMALL).fit(X, y)
    tried = named_lines(tuner)[["param_loss__delta", "param_C"]].to_numpy().tolist()
    assert tried == [[0.1, 0.1], [0.1, 1.0], [2.0, 0.1], [2.0, 1.0]]
    assert len(mined) == 3 + 1
    assert starts == [False, True] * 6 + [False]
    assert tuner.best_estimator_.loss.delta == tuner.best_params_["loss__delta"]


def test_each_parameter_goes_to_the_methods_that_have_it():
    grid = {"n_similar": [1, 3], "scale": ["global"]}
    tuner = MetricLearnerCV([TripletSVM(), ITML(C=0.1)], param_grid=grid, **SMALL).fit(X, y)
    lines = named_lines(tuner)[["param_method", "param_n_similar", "param_C", "param_scale"]]
    assert lines.to_numpy().tolist() == [
        ["triplet_svm", 1, 1.0, "global"],
        ["triplet_svm", 3, 1.0, "global"],
        ["itml", None, 0.1, "global"],
    ]
    with pytest.raises(
        ValueError, match=r"Unknown parameter 'n_simlar'\. Did you mean 'n_similar'"
    ):
        tuner.set_params(param_grid={"n_simlar": [1]}).fit(X, y)


def test_without_the_start_a_named_method_wins_even_if_it_is_worse_or_time_is_up():
    tuner = MetricLearnerCV([MMC(n_components=1)], **SMALL).fit(X, y)
    assert tuner.best_params_["method"] == "mmc"
    assert tuner.best_score_ < tuner.baseline_score_
    assert tuner.set_params(time_limit=1e-9).fit(X, y).best_params_["method"] == "mmc"
    assert (
        tuner.set_params(keep_start=True, time_limit=None).fit(X, y).best_params_["method"]
        == "euclidean"
    )
    with pytest.raises(ValueError, match=r"No candidate could be fitted.*n_components=9"):
        MetricLearnerCV([MMC(n_components=9)], **SMALL).fit(X, y)


def test_a_pipeline_is_tuned_on_constraints():
    tuner = MetricLearnerCV([make_pipeline(PCA(3), TripletSVM())], keep_start=False, cv=2)
    assert tuner.fit_constraints(X, reference_triplets()).transform(X).shape == (len(X), 3)
