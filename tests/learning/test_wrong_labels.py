"""Leaving out rows whose labels are wrong, and only on evidence."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine

from cases import all_distances
from kcml_framework import DoubtfulLabelWarning, MetricLearnerCV, knn_error
from kcml_framework.compute.choice import backend_for
from kcml_framework.supervision import doubts
from kcml_plugins.methods import MultiTaskMetric, SemiSupervisedMetric, TripletSVM

pytestmark = pytest.mark.filterwarnings("error::kcml_framework.DoubtfulLabelWarning")


def clusters(n_rows, seed):
    """Eight classes that are apart in six of eight columns."""
    centres = 2.2 * np.random.RandomState(9).randn(8, 8) * (np.arange(8) < 6)
    y = np.arange(n_rows) % 8
    return centres[y] + np.random.RandomState(seed).randn(n_rows, 8), y


X, TRUTH = clusters(480, 0)
WRONG = np.arange(3, 480, 5)
y = TRUTH.copy()
y[WRONG] = (y[WRONG] + np.random.RandomState(1).randint(1, 8, len(WRONG))) % 8


def error(model):
    rows, labels = clusters(2000, 2)
    return knn_error(model.transform(X), y, model.transform(rows), labels, 9)


@pytest.mark.sampled
def test_wrong_labels_are_found_and_said(method):
    if method.__name__ == "Covariance":
        pytest.skip("It learns nothing from labels.")
    with pytest.warns(DoubtfulLabelWarning, match=r"of 480 rows.*doubtful_.*clean=False"):
        doubtful = (
            method(tol=0.05).fit(X, y).doubtful_
            if "Kernel" not in method.__name__
            else method().fit(X, y).doubtful_
        )
    found = np.isin(doubtful, WRONG)
    assert found.mean() > 0.85
    assert found.sum() > 0.9 * len(WRONG)


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
def test_cleaning_rescues_the_metric_and_keeps_the_proof():
    cleaned, plain = TripletSVM(clean=True).fit(X, y), TripletSVM(clean=False).fit(X, y)
    rows, labels = clusters(2000, 2)
    assert error(cleaned) < knn_error(X, y, rows, labels, 9) + 0.01 < error(plain) - 0.05
    assert cleaned.solution_.convex
    assert cleaned.solution_.gap <= cleaned.tol
    assert len(plain.doubtful_) == 0


def test_the_fit_is_that_of_the_other_rows_and_doubt_is_a_lost_vote(assert_near):
    fitted = TripletSVM(clean=True, scale="global", tol=1e-9).fit(X, y)
    votes = y[np.argsort(all_distances(X), axis=1)[:, 1:11]]
    counts = np.array([np.bincount(row, minlength=8) for row in votes])
    outvoted = 3 * counts[np.arange(len(y)), y] < counts.max(axis=1)
    np.testing.assert_array_equal(fitted.doubtful_, np.flatnonzero(outvoted))
    rest = TripletSVM(clean=False, scale="global", tol=1e-9).fit(X[~outvoted], y[~outvoted])
    assert_near(fitted.get_mahalanobis_matrix(), rest.get_mahalanobis_matrix(), 1e-3)


def honest_sets():
    random = np.random.RandomState(0)
    noise, two = random.randn(1500, 4), np.arange(1500) % 2
    yield from (load(return_X_y=True) for load in (load_iris, load_wine, load_digits))
    # Classes that overlap a little, a lot, and wholly; and a rare one that nothing predicts.
    yield from ((noise + apart * two[:, None], two) for apart in (1.0, 0.5, 0.0))
    yield noise, random.rand(1500) < 0.08
    many = np.arange(1500) % 10
    yield from ((noise + apart * random.randn(10, 4)[many], many) for apart in (1.5, 1.0, 0.6))


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
@pytest.mark.parametrize("data", list(honest_sets()))
def test_honest_labels_are_left_alone_even_where_classes_overlap(data):
    usual, plain = (TripletSVM(clean=clean, tol=0.1).fit(*data) for clean in ("auto", False))
    assert len(usual.doubtful_) == 0
    np.testing.assert_array_equal(usual.components_, plain.components_)


@pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
def test_nothing_is_cleaned_without_scaling():
    assert len(TripletSVM(scale=None).fit(X, y).doubtful_) == 0
    with pytest.warns(UserWarning, match="`clean=True` has no effect with `scale=None`"):
        assert len(TripletSVM(scale=None, clean=True).fit(X, y).doubtful_) == 0
    with pytest.raises(ValueError, match="Unknown clean 'yes'"):
        TripletSVM(clean="yes").fit(X, y)


def test_small_and_scattered_classes_are_not_wiped_out():
    labels = TRUTH.copy()
    labels[[0, 1, 2]], labels[10:18] = 8, 9
    doubtful = TripletSVM(clean=True).fit(X, labels).doubtful_
    assert not np.isin(labels[doubtful], (8, 9)).any()


@pytest.mark.parametrize("tuned", [False, True])
def test_the_numbers_are_the_users_when_some_rows_are_unlabelled(tuned):
    partial = np.where(np.arange(len(y)) % 7 == 0, -1, y)
    learner = SemiSupervisedMetric(clean=True)
    if tuned:
        learner = MetricLearnerCV([TripletSVM(clean=True)], unlabelled=-1, Cs=[1], ks=[1], cv=2)
        stretched = X * np.where(np.arange(8) < 6, 1, 3)
        learner.set_params(scales=["global"]).fit(stretched, partial)
        direct = learner.best_estimator_.doubtful_
        np.testing.assert_array_equal(learner.doubtful_, np.flatnonzero(partial >= 0)[direct])
    else:
        learner.fit(X, partial)
        assert np.isin(learner.doubtful_, WRONG).mean() > 0.85
    assert (partial[learner.doubtful_] >= 0).all()


def test_tasks_that_name_their_classes_differently_do_not_outvote_each_other():
    tasks = np.arange(len(y)) // 320
    assert len(MultiTaskMetric().fit(X, (TRUTH + 3 * tasks) % 8, tasks).doubtful_) == 0
    fitted = MultiTaskMetric(clean=True).fit(X, (y + 3 * tasks) % 8, tasks)
    assert np.isin(fitted.doubtful_, WRONG).mean() > 0.8


def test_a_sample_of_voters_finds_them_too(monkeypatch):
    monkeypatch.setattr(doubts, "_MOST_VOTERS", 250)
    doubtful = TripletSVM(clean=True).fit(X, y).doubtful_
    assert np.isin(WRONG, doubtful).mean() > 0.9
    assert np.isin(doubtful, WRONG).mean() > 0.8


def test_the_rows_that_a_common_seed_picks_are_not_the_sample():
    (rows, labels), random = clusters(10_000, 0), np.random.RandomState(0)
    redrawn = random.permutation(10_000)[:2000]
    labels[redrawn] = random.randint(8, size=2000)
    assert len(doubts.doubtful_rows(rows, labels, "auto", backend_for())) > 1500
