"""Labels that are not classes, rows without one, and folds that can be scored."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.decomposition import TruncatedSVD
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cases import blobs, reference_triplets
from kcml_framework import MetricLearnerCV, compare
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.target import Target
from kcml_plugins.methods import TripletSVM

FITS = [TripletSVM().fit, MetricLearnerCV().fit, lambda X, y: compare(["triplet_svm"], X, y)]


@pytest.mark.parametrize("fit", FITS)
def test_a_measurement_in_whole_numbers_is_not_taken_for_classes(fit):
    with pytest.raises(ValueError, match=r"looks continuous.*MLKR"):
        fit(*load_diabetes(return_X_y=True))


@pytest.mark.filterwarnings("ignore::kcml_framework.SmallClassWarning")
def test_many_small_classes_with_arbitrary_numbers_are_classes():
    random = np.random.RandomState(0)
    y = random.randint(150, size=300)
    X = random.randn(150, 4)[y] + 0.1 * random.randn(300, 4)
    assert TripletSVM().fit(X, random.permutation(1000)[y]).solution_.converged


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "spell",
    [
        lambda y: np.eye(3)[y],
        lambda y: [{k, 5} for k in y],
        lambda y: sparse.csr_array(np.eye(3)[y]),
    ],
)
def test_several_labels_for_a_row_are_refused(fit, spell):
    X, y = blobs()
    with pytest.raises(ValueError, match="multi-label"):
        fit(X, spell(y))


def partly_labelled():
    X, y = load_wine(return_X_y=True)
    return X, y, np.where(np.arange(len(y)) % 3, -1, y)


def test_the_tuner_leaves_unlabelled_rows_unlabelled():
    X, y, partial = partly_labelled()
    model = MetricLearnerCV(["semi_supervised"], Cs=[1.0]).fit(X, partial)
    assert model.classes_.tolist() == [0, 1, 2]
    assert np.mean(model.predict(X) == y) > 0.9
    assert model.best_score_ > 0.9


def test_compare_does_not_score_unlabelled_rows():
    X, _, partial = partly_labelled()
    with pytest.warns(UserWarning, match="unlabelled for every method"):
        table = compare(["semi_supervised", "triplet_svm"], X, partial)
    assert (table.loc[["semi_supervised", "triplet_svm", "lda"], "error"] < 0.15).all()


def test_one_class_at_a_time_cannot_be_held_out():
    X, y = blobs()
    with pytest.raises(ValueError, match="no neighbour can be right or wrong"):
        compare([], X, y, cv=LeaveOneGroupOut(), groups=y)


def test_no_cv_means_the_usual_stratified_folds():
    X, y = load_iris(return_X_y=True)
    assert (
        compare([], X, y, cv=None)["fold_errors"].tolist()
        == compare([], X, y)["fold_errors"].tolist()
    )


def test_the_preprocessor_gets_the_table_as_it_was_given():
    X, y = blobs()
    frame = pd.DataFrame(
        {"noise": X[:, 1], "word": np.array(["a", "b", "c"])[y]}, index=np.arange(30)[::-1]
    )
    columns = make_column_transformer((StandardScaler(), ["noise"]), (OneHotEncoder(), ["word"]))
    cases = [
        (frame, columns),
        (frame[["word"]], OneHotEncoder()),
        (sparse.coo_array(np.eye(3, 4)[y]), TruncatedSVD(3, random_state=0)),
    ]
    for table, preprocessor in cases:
        assert (
            compare(["triplet_svm"], table, y, preprocessor=preprocessor).loc[
                "triplet_svm", "error"
            ]
            == 0
        )


def test_a_method_for_a_target_is_not_compared_on_class_numbers():
    assert "numeric target" in compare(["mlkr"], *blobs()).loc["mlkr", "failure"]


def test_no_training_constraint_names_a_held_out_row():
    given, tested = Given(reference_triplets(), 60), 0
    for fold in given.folds(3, None, None, 0):
        trained = fold.train[given.among(fold.train).constraints.indices]
        assert trained.size
        assert not np.isin(trained, fold.test).any()
        tested += len(given.tested(fold))
    assert tested == len(given.constraints)


def test_a_target_is_scored_as_distance_weighted_regression():
    from sklearn.neighbors import KNeighborsRegressor

    X, y = load_diabetes(return_X_y=True)
    fold = Target(y).folds(4, X, None, 0)[0]
    guesses = (
        KNeighborsRegressor(7, weights="distance")
        .fit(X[fold.train], y[fold.train])
        .predict(X[fold.test])
    )
    expected = 1 - np.mean((guesses - y[fold.test]) ** 2) / y.var()
    assert Target(y).held_out(X, fold, [7])[0].value == pytest.approx(expected)
