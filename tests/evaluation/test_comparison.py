"""compare(), and the baselines that it always includes."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from cases import blobs, small_wine
from kcml_framework import LinearDiscriminant, compare
from kcml_plugins.methods import ITML, FrobMetric, TripletSVM

X, y = small_wine()
BASELINES = ["euclidean", "euclidean (standardised)", "lda"]
FOLDS = KFold(3, shuffle=True, random_state=0)


def errors(*steps, rows=X):
    return 1 - cross_val_score(make_pipeline(*steps, KNeighborsClassifier(1)), rows, y, cv=FOLDS)


def test_errors_equal_those_of_scikit_learns_cross_validation():
    table = compare(["triplet_svm", PCA(2)], X, y, cv=FOLDS)
    assert list(table.index) == [*BASELINES, "triplet_svm", "PCA"]
    for name, steps in [("euclidean", []), ("triplet_svm", [TripletSVM()]), ("PCA", [PCA(2)])]:
        row, expected = table.loc[name], errors(*steps)
        np.testing.assert_allclose(row.fold_errors, expected)
        assert (row.error, row.error_std) == pytest.approx((expected.mean(), expected.std(ddof=1)))
    assert table.converged.all()
    assert 0 <= table.gap["triplet_svm"] <= 1e-3


def test_the_discriminant_gives_scikit_learns_distances():
    ours, theirs = (
        pdist(each.fit_transform(X, y))
        for each in (LinearDiscriminant(), LinearDiscriminantAnalysis())
    )
    np.testing.assert_allclose(ours / ours.mean(), theirs / theirs.mean(), atol=1e-3)


def test_a_method_that_fails_or_warns_loses_nothing():
    methods = {
        "broken": ITML(solver="dual_cd"),
        "hurried": FrobMetric(max_iter=1, tol=1e-9),
        "sound": "triplet_svm",
    }
    table = compare(methods, X, y, cv=FOLDS)
    assert "cannot solve" in table.failure["broken"]
    assert list(table.index[table.error.isna()]) == ["broken"]
    assert "Raise `max_iter`" in table.warning["hurried"]
    assert not table.converged["hurried"]
    np.testing.assert_allclose(table.fold_errors["sound"], errors(TripletSVM()))


def test_baselines_are_always_there_and_no_name_hides_another():
    assert list(compare([], X, y, cv=2).index) == BASELINES
    assert list(compare([PCA(1), PCA(2)], X, y, cv=2).index[3:]) == ["PCA", "PCA (2)"]
    assert list(compare({"lda": PCA(1)}, X, y, cv=2).index) == [*BASELINES, "lda (2)"]


def test_groups_keep_near_copies_of_a_row_on_one_side():
    rows = np.random.RandomState(0).randn(40, 3).repeat(4, axis=0) + 1e-6 * np.arange(160)[:, None]
    groups = np.arange(160) // 4
    assert compare([], rows, groups % 2).error["euclidean"] < 0.05
    assert compare([], rows, groups % 2, groups=groups).error["euclidean"] > 0.3


def test_held_out_classes_are_scored_among_themselves():
    labels = np.arange(40) // 5
    rows = np.random.RandomState(0).randn(40, 2) + 100 * labels[:, None]
    assert compare([], rows, labels, groups=labels, cv=2).error["euclidean"] == 0


def test_the_preprocessor_is_fitted_on_each_training_part():
    rows = np.where(np.random.RandomState(0).rand(*X.shape) < 0.2, np.nan, X)
    table = compare([], pd.DataFrame(rows), y, cv=FOLDS, preprocessor=SimpleImputer())
    np.testing.assert_allclose(table.fold_errors["euclidean"], errors(SimpleImputer(), rows=rows))


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        (["lmn"], {}, "Did you mean 'lmnn'"),
        ([], {"k": 0}, "`k` must be"),
        ([], {"cv": 1}, "`cv` must be"),
        ([], {"groups": [1, 2]}, "lengths must be the same"),
    ],
)
def test_mistakes_in_the_call_are_refused(methods, settings, message):
    with pytest.raises(ValueError, match=message):
        compare(methods, *blobs(), **settings)
