"""What the commands compute, Python computes from DataFrames in one call each."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import kcml_framework as kcml

WINE = load_wine(as_frame=True).frame.rename(columns={"target": "cultivar"})
WINE = WINE.assign(shelf=np.where(WINE.index % 3, "upper", "lower"))
OLD, NEW = WINE[WINE.index % 4 > 0], WINE[WINE.index % 4 == 0]


@pytest.fixture(scope="module")
def metric():
    return kcml.fit_table(OLD, label="cultivar").metric


def test_a_frame_and_its_file_give_the_same_metric(metric, tmp_path):
    OLD.to_csv(tmp_path / "old.csv", index=False)
    from_file = kcml.fit_table(tmp_path / "old.csv", "cultivar", hold_out=False).metric
    np.testing.assert_allclose(from_file.transform(NEW), metric.transform(NEW))
    assert len(kcml.describe(metric)["features"]) == 14


def test_predictions_and_neighbours_are_those_of_scikit_learn(metric):
    old, new = metric.transform(OLD), metric.transform(NEW)
    result, knn = kcml.predict_table(metric, NEW, OLD, k=1), KNeighborsClassifier(1)
    assert list(result.to_frame().predicted) == list(knn.fit(old, OLD.cultivar).predict(new))
    assert result.score == knn.score(new, NEW.cultivar)
    distances, rows = NearestNeighbors().fit(old).kneighbors(new, 3)
    found = kcml.find_neighbors(metric, NEW, OLD, k=3).to_frame()
    np.testing.assert_array_equal(found.neighbor, rows.ravel())
    np.testing.assert_allclose(found.distance, distances.ravel())


def test_a_column_of_noise_explains_less_than_the_best(metric):
    losses = kcml.explain_table(metric, NEW, OLD).to_frame().set_index("column").loss
    assert losses["shelf"] < 0.02 < losses.iloc[0]


def test_a_frame_is_compared():
    errors = kcml.compare_table(OLD, "cultivar", methods=["rca"]).table.error
    assert errors["rca"] < 0.1 < errors["euclidean"]
