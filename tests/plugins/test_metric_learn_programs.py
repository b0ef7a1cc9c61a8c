"""What programs for metric-learn do beside calling its estimators."""

import importlib
import pickle

import numpy as np
import pytest
from sklearn.base import TransformerMixin, clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from kcml_framework import SmallClassWarning
from kcml_plugins import metric_learn
from kcml_plugins.metric_learn import ITML, LMNN, MMC, NCA, Constraints
from kcml_plugins.metric_learn.base_metric import (
    BaseMetricLearner,
    MahalanobisMixin,
    _PairsClassifierMixin,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
X, y = load_iris(return_X_y=True)
PAIRS = np.random.RandomState(0).randint(len(X), size=(200, 2))
SIGNS = np.where(y[PAIRS[:, 0]] == y[PAIRS[:, 1]], 1, -1)


@pytest.mark.parametrize("name", [name for name in metric_learn.__all__ if name[0].isupper()])
def test_each_class_is_in_the_module_of_its_name(name):
    module = importlib.import_module(f"kcml_plugins.metric_learn.{name.split('_')[0].lower()}")
    assert getattr(module, name) is getattr(metric_learn, name)
    assert name == "Constraints" or issubclass(getattr(module, name), MahalanobisMixin)


def test_a_distance_of_ones_own_extends_the_base():
    class Manhattan(BaseMetricLearner):
        def pair_distance(self, pairs):
            points = self._prepare_inputs(pairs, type_of_inputs="tuples")
            return np.abs(points[:, 0] - points[:, 1]).sum(axis=1)

        def get_metric(self):
            return lambda u, v: np.abs(u - v).sum()

    scores = clone(Manhattan(preprocessor=X)).pair_score(PAIRS)
    np.testing.assert_allclose(-scores, np.abs(X[PAIRS[:, 0]] - X[PAIRS[:, 1]]).sum(axis=1))


def test_a_learner_of_ones_own_need_only_assign_its_map():
    class Halving(MahalanobisMixin, _PairsClassifierMixin, TransformerMixin):
        def fit(self, pairs, y):
            pairs, y = self._prepare_inputs(pairs, y, type_of_inputs="tuples")
            self.components_ = np.eye(self.n_features_in_) / 2
            return self.calibrate_threshold(pairs, y)

    learner = Halving(X).fit(PAIRS, SIGNS)
    np.testing.assert_allclose(learner.transform([0, 1]), X[:2] / 2)
    assert np.mean(learner.predict(PAIRS) == SIGNS) > 0.8


def test_of_an_old_name_and_a_new_one_the_last_set_wins():
    learner = LMNN(k=5)
    assert (learner.n_neighbors, clone(learner).n_neighbors) == (5, 5)
    assert learner.set_params(n_neighbors=9).fit(X, y).learner_.n_neighbors == 9
    assert learner.set_params(k=2).fit(X, y).learner_.n_neighbors == 2
    assert metric_learn.LFDA(k=4).k == 4
    pipeline = make_pipeline(LMNN(k=5), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"lmnn__n_neighbors": [1]}, cv=2).fit(X, y)
    assert search.best_estimator_[0].learner_.n_neighbors == 1


def test_a_value_pickled_under_an_old_name_still_counts():
    vars(learner := LMNN())["k"] = 5
    assert clone(pickle.loads(pickle.dumps(learner))).n_neighbors == 5


def test_a_beta_of_zero_takes_every_pair_that_costs_no_precision():
    calibration = {"strategy": "f_beta", "beta": 0}
    learner = ITML().fit(X[PAIRS], SIGNS, calibration_params=calibration)
    distances = learner.pair_distance(X[PAIRS])
    sure = distances < distances[SIGNS < 0].min()
    np.testing.assert_array_equal(learner.predict(X[PAIRS]) == 1, sure)


def test_no_regularization_is_the_limit_of_a_little():
    none, little = (LMNN(regularization=each).fit(X, y) for each in (0, 1e-4))
    matrices = [each.get_mahalanobis_matrix() for each in (none, little)]
    np.testing.assert_allclose(*matrices, atol=0.02 * matrices[1].max())


@pytest.mark.parametrize(
    ("learner", "labels", "reason"),
    [(LMNN(regularization=1), y, "the optimum is M = 0"), (NCA(), 0 * y, "only one class")],
)
def test_what_has_nothing_to_learn_is_refused(learner, labels, reason):
    with pytest.raises(ValueError, match=reason):
        learner.fit(X, labels)


def test_too_few_neighbours_for_triplets_are_reported():
    with pytest.warns(SmallClassWarning, match=r"Classes \[1, 2\]"):
        triplets = Constraints(y[::15]).generate_knntriplets(X[::15], 3, 2)
    assert len(triplets) == 2 * (4 * 3 + 6 * 2)


@pytest.mark.parametrize("c", [0.5, 4.0])
def test_a_diagonal_mmc_has_the_size_that_the_docs_give(c):
    learner = MMC(diagonal=True, diagonal_c=c).fit(X[PAIRS], SIGNS)
    assert np.sum(learner.pair_distance(X[PAIRS[SIGNS > 0]]) ** 2) == pytest.approx(c / 2, rel=0.01)
