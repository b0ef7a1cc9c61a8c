"""Training rows and queries land in one space, or the query is refused."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from cases import reference_doublets, small_wine
from kcml_plugins.methods import MultiTaskMetric

X, y = small_wine()
TASKS = np.arange(len(y)) % 2
REFUSAL = r"different spaces.*transform\(X, tasks\)"


def with_neighbors(learner):
    return make_pipeline(learner, KNeighborsClassifier(1))


def assert_each_row_finds_itself(pipeline, **tasks):
    distances, _ = pipeline[-1].kneighbors(pipeline[:-1].transform(X, **tasks))
    np.testing.assert_allclose(distances, 0, atol=1e-6)


@pytest.mark.parametrize("tasks", [TASKS, np.zeros_like(TASKS)], ids=["two tasks", "one task"])
def test_a_pipeline_that_drops_the_tasks_of_its_queries_is_refused(tasks):
    pipeline = with_neighbors(MultiTaskMetric()).fit(X, y, multitaskmetric__tasks=tasks)
    with pytest.raises(ValueError, match=REFUSAL):
        pipeline.predict(X)


def test_metadata_routing_carries_the_tasks_of_the_queries():
    with config_context(enable_metadata_routing=True):
        learner = MultiTaskMetric().set_fit_request(tasks=True).set_transform_request(tasks=True)
        pipeline = with_neighbors(learner).fit(X, y, tasks=TASKS)
        assert_each_row_finds_itself(pipeline, tasks=TASKS)
        np.testing.assert_array_equal(pipeline.predict(X, tasks=TASKS), y)
        with pytest.raises(ValueError, match=REFUSAL):
            pipeline.predict(X)


def test_a_pipeline_without_tasks_uses_the_shared_metric():
    assert_each_row_finds_itself(with_neighbors(MultiTaskMetric()).fit(X, y))
    frozen = FrozenEstimator(MultiTaskMetric().fit(X, y, TASKS))
    assert_each_row_finds_itself(with_neighbors(frozen).fit(X, y))


def test_after_fit_transform_a_query_names_its_task():
    learner = MultiTaskMetric()
    mapped = learner.fit_transform(X, y, TASKS)
    np.testing.assert_array_equal(learner.transform(X, TASKS), mapped)
    np.testing.assert_allclose(learner.transform(X[1::2], 1), mapped[1::2])
    np.testing.assert_array_equal(learner.transform(X, "unseen"), learner.metric_.transform(X))
    with pytest.raises(ValueError, match=REFUSAL):
        learner.transform(X)


@pytest.mark.parametrize(
    "refit",
    [
        lambda learner: learner.fit(X, y, TASKS),
        lambda learner: learner.fit_transform(X, y),
        lambda learner: learner.fit_constraints(X, reference_doublets()),
    ],
)
def test_after_any_other_fit_the_shared_metric_is_the_default(refit):
    learner = MultiTaskMetric()
    learner.fit_transform(X, y, TASKS)
    refit(learner)
    np.testing.assert_allclose(learner.transform(X), X @ learner.components_.T)
