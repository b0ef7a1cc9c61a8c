"""The published methods gain at their defaults, or say what would."""

import re
import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits

from cases import reference_doublets, small_wine
from kcml_framework import (
    Doublets,
    Euclidean,
    MetricLearner,
    MetricLearnerCV,
    NoGainWarning,
    Triplets,
    knn_error,
)
from kcml_framework.supervision.classes import draw_pairs
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.methods import ITML, LDML, MCML, SEAML, DoubletSVM, FrobMetric, PriorSVM
from kcml_plugins.reducers import TopShare


def patches(count, seed, size=6, spread=0.25):
    """Classes of many small patches. Column 0 parts them at large, and the others nearby."""
    layout, random = np.random.RandomState(0), np.random.RandomState(seed)
    centres, classes = layout.randn(60, size), np.arange(60) % 3
    centres[:, 0] = 0.3 * centres[:, 0] + 0.7 * classes
    own = random.randint(60, size=count)
    noise = spread * random.randn(count, size)
    return np.column_stack([centres[own] + noise, 1.2 * random.randn(count, size // 3)]), classes[
        own
    ]


(X, y), (NEW, TRUTH) = patches(900, 1), patches(3000, 2)


def error_of(learner):
    return knn_error(learner.transform(X), y, learner.transform(NEW), TRUTH)


EUCLIDEAN = error_of(Euclidean().fit(X, y))


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("method", [ITML, SEAML])
@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
def test_the_default_c_gains_where_one_does_worse(method):
    (rows, labels), (new, truth) = patches(1500, 1, 12, 0.6), patches(3000, 2, 12, 0.6)
    plain, default, one = (
        knn_error(each.fit(rows, labels).transform(rows), labels, each.transform(new), truth)
        for each in (Euclidean(), method(), method(C=1))
    )
    assert default < min(plain, one)


@pytest.mark.parametrize("count", [200, 5000])
def test_itmls_c_goes_by_the_features_that_vary_and_the_weight_of_the_pairs(count):
    pairs = draw_pairs(y, count, np.random.RandomState(0))
    doubled = Doublets(pairs.indices, pairs.similar, weights=np.full(count, 2))
    padded = np.column_stack([X, np.ones(len(X))])
    found = ITML().fit_constraints(padded, doubled).components_
    expected = ITML(C=2 * 8 / max(2 * count, 1000)).fit_constraints(padded, doubled).components_
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("method", [LDML, MCML])
def test_the_line_that_the_warning_gives_gains(method):
    with pytest.warns(NoGainWarning) as caught:
        assert error_of(method().fit(X, y)) > EUCLIDEAN
    advised = dict(re.findall(r'`(prior|miner)="(\w+)"`', str(caught[0].message)))
    with warnings.catch_warnings(action="error"):
        assert error_of(method(**advised).fit(X, y)) < EUCLIDEAN


@pytest.mark.parametrize("reducer", ["mean", "top_share", "log_sum_exp"])
def test_the_default_c_suits_the_reducer(reducer):
    with warnings.catch_warnings(action="error"):
        learner = MetricLearner(reducer=reducer).fit(X, y)
    assert error_of(learner) < 0.8 * EUCLIDEAN
    named = TopShare(0.5) if reducer == "top_share" else reducer
    expected = MetricLearner(reducer=named, C=4 * len(y)).fit(X, y).solution_.objective
    assert learner.solution_.objective == pytest.approx(expected, rel=2e-3)


def test_for_a_sum_it_is_one_and_the_tuner_tries_it():
    rows, labels = small_wine()
    auto, one = (MetricLearner(C=C).fit(rows, labels).components_ for C in ("auto", 1))
    np.testing.assert_array_equal(auto, one)
    for method in (ITML(), MetricLearner(reducer="top_share")):
        tuned = MetricLearnerCV([method], cv=2).fit(rows, labels)
        assert "auto" in tuned.cv_results_["param_C"].tolist()


def test_seaml_poses_one_problem_wherever_the_origin_is():
    rows, labels = load_digits(return_X_y=True)
    rows, labels = rows[:200, 18:30] // 4, labels[:200]
    pairs = draw_pairs(labels, 400, np.random.RandomState(0))
    first, second = (SEAML(tol=1e-7).fit_constraints(rows + t, pairs) for t in (0, 0.1))
    assert first.solution_.objective == pytest.approx(second.solution_.objective, rel=1e-6)


def test_seaml_takes_a_repeated_pair_as_one_of_twice_the_weight():
    rows, pairs = small_wine()[0] ** 3, reference_doublets()
    weights = 1 + (np.arange(len(pairs)) < 40)
    heavier = Doublets(pairs.indices, pairs.similar, weights=weights)
    first, second = (
        SEAML(tol=1e-7).fit_constraints(rows, each).solution_.objective
        for each in (heavier, pairs.joined(pairs[:40]))
    )
    assert first == pytest.approx(second, rel=1e-6)


@pytest.mark.parametrize(
    ("method", "count"), [(FrobMetric, 60), (FrobMetric, 260), (DoubletSVM, 60)]
)
def test_few_constraints_that_cost_most_directions_are_warned_of(method, count):
    random = np.random.RandomState(0)
    centres = unit_rows(random.randn(count, 64))
    rows = unit_rows(np.vstack([centres, centres]) + 0.08 * random.randn(2 * count, 64))
    own = np.arange(count)
    triplets = np.column_stack([own, count + own, count + np.roll(own, 1)])
    pairs = Doublets(np.vstack([triplets[:, :2], triplets[:, ::2]]), np.arange(2 * count) < count)
    given = pairs if method is DoubletSVM else Triplets(triplets)
    with pytest.warns(NoGainWarning, match="without most directions.*PriorSVM"):
        method().fit_constraints(rows, given)
    with warnings.catch_warnings(action="error"):
        PriorSVM().fit_constraints(rows, given)
