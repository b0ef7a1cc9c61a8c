"""A threshold for a precision holds among all pairs, where true matches are rare."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from kcml_framework import PairClassifier, TupleFile, fit_table


def twins(count, seed=0):
    random = np.random.RandomState(seed)
    X = np.tile(random.randn(count, 6), (2, 1)) + 0.15 * random.randn(2 * count, 6)
    return X, np.column_stack([np.arange(count), count + np.arange(count)])


def precision_and_recall(metric, X):
    first, second = np.triu_indices(len(X), 1)
    accepted, true = (
        pdist(metric.transform(X)) <= metric.decision.threshold,
        second - first == len(X) // 2,
    )
    return true[accepted].mean(), accepted[true].mean()


def test_labelled_pairs_set_it():
    X, matches = twins(500)
    strangers = np.random.RandomState(0).randint(500, size=(200_000, 2))
    pairs = np.vstack([matches, strangers[strangers[:, 0] != strangers[:, 1]]])
    y = np.arange(len(pairs)) < 500
    model = PairClassifier().fit(X[pairs[300:700]], y[300:700])
    assert precision_and_recall(model.metric_, X)[0] < 0.5
    settings = {"strategy": "precision", "min_rate": 0.8, "prevalence": 1 / 999}
    precision, recall = precision_and_recall(
        model.calibrate_threshold(X[pairs], y, **settings).metric_, X
    )
    assert (precision, recall > 0.5) == (pytest.approx(0.8, abs=0.05), True)
    with pytest.raises(ValueError, match="many dissimilar ones"):
        model.calibrate_threshold(X[pairs[:1000]], y[:1000], **settings)
    with pytest.raises(ValueError, match="prevalence"):
        model.calibrate_threshold(X[pairs], y, "precision", 0.8)


@pytest.mark.parametrize("sampled", [False, True])
def test_a_table_sets_it_by_its_own_pairs(tmp_path, monkeypatch, sampled):
    if sampled:
        monkeypatch.setattr("kcml_framework.prediction.precision._MOST_PAIRS", 450_000)
    X, matches = twins(500)
    pd.DataFrame(matches).assign(verdict="same").to_csv(
        tmp_path / "pairs.csv", index=False, header=False
    )
    tuples, table = TupleFile(pairs=tmp_path / "pairs.csv"), pd.DataFrame(X).add_prefix("x")
    fitted = fit_table(table, tuples=tuples, precision=0.8, prevalence=1 / 999, hold_out=False)
    precision, recall = precision_and_recall(fitted.metric, X)
    assert (precision, recall > 0.5) == (pytest.approx(0.8, abs=0.08), True)
