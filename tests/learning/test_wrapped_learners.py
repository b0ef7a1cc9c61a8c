"""What takes a learner uses all of its map, or refuses it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kcml_framework import (
    MetricClassifier,
    MetricLearner,
    MetricLearnerCV,
    PairClassifier,
    TripletClassifier,
    adapt_embeddings,
    fit_table,
    search_scores,
)
from kcml_framework.evaluation.plots import plot_before_after
from kcml_plugins.methods import RCA

X, y = load_wine(return_X_y=True)
ENDS = np.random.RandomState(0).randint(len(X), size=(200, 3))
SIMILAR = y[ENDS[:, 0]] == y[ENDS[:, 1]]

USES = {
    "pairs": lambda learner: PairClassifier(learner).fit(X[ENDS[:, :2]], SIMILAR),
    "triplets": lambda learner: TripletClassifier(learner).fit(X[ENDS[SIMILAR]]),
    "predictor": lambda learner: MetricClassifier(learner).fit(X, y),
    "table": lambda learner: fit_table(
        pd.DataFrame(X).add_prefix("x").assign(y=y), "y", learner=learner
    ),
    "plot": lambda learner: plot_before_after(learner.fit(X, y), X, y),
}


@pytest.mark.parametrize("use", USES)
def test_the_last_step_of_a_tuned_pipeline_is_not_taken_for_the_whole(use):
    tuner = MetricLearnerCV([make_pipeline(StandardScaler(), RCA())], cv=2)
    with pytest.raises(ValueError, match="no metric_ of the rows themselves"):
        USES[use](tuner)


@pytest.mark.parametrize("learner", [MetricLearnerCV(), MetricLearner(space="cosine")])
def test_a_raw_decision_is_refused_where_no_matrix_is_solved_for(learner):
    with pytest.raises(ValueError, match="a cosine or MetricLearnerCV"):
        PairClassifier(learner, decision="raw").fit(X[ENDS[:, :2]], SIMILAR)


def test_a_composition_adapts_embeddings():
    random = np.random.RandomState(0)
    meaning = random.randn(200, 4)
    queries, documents = (np.hstack([meaning, 2 * random.randn(200, 4)]) for _ in range(2))
    learner = MetricLearner(loss="softmax", miner="match_lists", space="cosine", C=0.1)
    metric = adapt_embeddings(queries, documents, learner=learner).metric
    assert search_scores(queries, documents).ndcg < 0.3
    assert search_scores(metric.transform(queries), metric.transform(documents)).ndcg > 0.7
    with pytest.raises(ValueError, match="must be one method"):
        adapt_embeddings(queries, documents, learner=MetricLearnerCV())
