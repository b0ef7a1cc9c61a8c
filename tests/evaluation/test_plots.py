import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from kcml_framework import Euclidean, Metric
from kcml_framework.evaluation import plots
from kcml_framework.model.solution import Step
from kcml_plugins.methods import DoubletSVM

y = np.repeat([0, 1, 2], 10)
X = np.random.RandomState(0).randn(30, 4) + np.outer(y, [3, 0, 0, 0])


@pytest.fixture(autouse=True)
def every_figure_draws():
    pyplot.switch_backend("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=30)
    pyplot.close("all")


@pytest.fixture(scope="module")
def learner():
    return DoubletSVM(scale="standard").fit(X, y)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("n_components", [1, 2])
def test_the_after_picture_keeps_the_learned_distances(n_components):
    fitted = DoubletSVM(n_components=n_components).fit(X, y)
    names = np.array([r"$\bad$", "_b", "c"])
    after = plots.plot_before_after(fitted, X, names[y]).axes[1]
    points = np.concatenate([group.get_offsets() for group in after.collections])
    assert_allclose(np.sort(pdist(points)), np.sort(pdist(fitted.transform(X))), atol=1e-9)
    assert legend(after) == names.tolist()


def test_the_heat_map_does_not_depend_on_units(learner):
    rescaled = DoubletSVM(scale="standard").fit(X * [1e6, 1, 1e-6, 1], y)
    drawn = plots.plot_matrix(rescaled.metric_, [r"$\bad$", "b", "c", "d"]).images[0].get_array()
    scaling = learner.metric_.scaling
    expected = learner.get_mahalanobis_matrix() / np.outer(scaling, scaling)
    assert_allclose(drawn, expected, atol=1e-6)
    with pytest.raises(ValueError, match="one name for each"):
        plots.plot_matrix(learner, ["a"])


def test_of_many_features_the_heaviest_are_drawn():
    weights = np.geomspace(1e-3, 1e20, 200)
    ax = plots.plot_matrix(Metric(np.diag(np.sqrt(weights)), np.ones(200), np.zeros(200)))
    assert_allclose(np.diag(ax.images[0].get_array()), weights[-30:])
    assert ax.get_yticklabels()[0].get_text() == "column 171"


def test_the_heat_map_of_wide_data_includes_what_lies_outside_the_span():
    metric = Euclidean().fit(np.random.RandomState(0).randn(6, 12), [0, 1] * 3).metric_
    assert metric.span is not None
    assert_allclose(plots.plot_matrix(metric).images[0].get_array(), np.eye(12), atol=1e-9)
    assert_allclose(metric.scaled_diagonal(), 1)


def test_each_kind_of_pair_has_its_own_histogram(learner):
    rows = np.random.RandomState(0).randint(30, size=(200, 2))
    similar = y[rows[:, 0]] == y[rows[:, 1]]
    ax = plots.plot_pair_distances(learner, X[rows], np.where(similar, 1, -1))
    for bars, chosen in zip(ax.containers, (similar, ~similar), strict=True):
        mean = sum(bar.get_height() * bar.get_center()[0] for bar in bars)
        assert abs(mean - learner.pair_distance(X[rows[chosen]]).mean()) < bars[0].get_width() / 2
    assert ax.lines[0].get_xdata()[0] == learner.metric_.decision.threshold


def test_convergence_shows_gaps_or_else_the_fall_of_the_objective(learner):
    steps = (Step(1, 0, 6.0, None), Step(2, 0, 3.0, None), Step(3, 0, 2.0, None))
    unproven = replace(learner.solution_, history=steps, objective=2.0)
    ax = plots.plot_convergence({"svm": learner, "other": unproven})
    assert_allclose(ax.lines[0].get_ydata(), [step.gap for step in learner.solution_.history])
    assert_allclose(ax.lines[1].get_ydata(), [2, 0.5])
    assert legend(ax) == ["svm", "other (no proof)"]
    assert not plots.plot_convergence(replace(unproven, history=())).lines


def test_error_against_time_leaves_out_failures():
    columns = {"error": [0.25, np.nan], "error_std": np.nan, "fit_seconds": [2.0, np.nan]}
    own = pyplot.figure().subplots()
    assert plots.plot_error_vs_time(pd.DataFrame(columns, ["good", "failed"]), own) is own
    assert (own.lines[0].get_xydata().tolist(), legend(own)) == ([[2, 25]], ["good"])
