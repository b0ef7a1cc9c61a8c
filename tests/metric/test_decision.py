"""Thresholds, against a search over every possible one."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, fbeta_score

from kcml_framework.metric.decision import best_threshold, fit_decision
from kcml_plugins.methods import TripletSVM


def rates(accepted, similar, weights):
    return [np.average(accepted[kind], weights=weights[kind]) for kind in (similar, ~similar)]


def merit(accepted, similar, weights, strategy, beta=1.0, min_rate=None, max_rate=None):
    """What each strategy maximises, and then what breaks its ties."""
    if strategy == "accuracy":
        return (round(accuracy_score(similar, accepted, sample_weight=weights), 10),)
    if strategy == "f_beta":
        return (round(fbeta_score(similar, accepted, beta=beta, sample_weight=weights), 10),)
    true, false = np.round(rates(accepted, similar, weights), 10)
    if strategy == "max_tnr":
        return true >= min_rate, -false, true
    return false <= round(1 - min_rate if max_rate is None else max_rate, 10), true, -false


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": "accuracy"},
        *({"strategy": "f_beta", "beta": beta} for beta in (0.3, 2.0)),
        *({"strategy": "false_accept_rate", "max_rate": rate} for rate in (0, 0.25, 1)),
        *({"strategy": "max_tpr", "min_rate": rate} for rate in (0, 0.7, 1)),
        *({"strategy": "max_tnr", "min_rate": rate} for rate in (0, 0.7, 1)),
    ],
    ids=str,
)
@pytest.mark.parametrize("unit", [None, 1e-4, 1e3])
def test_the_threshold_is_the_best_and_falls_between_distinct_values(settings, unit):
    for seed in range(4):
        random, similar = np.random.RandomState(seed), np.arange(40) % 2 == 0
        values = random.randint(6, size=40) + 2.0 * ~similar
        weights = np.ones(40) if unit is None else unit * random.rand(40)
        threshold = best_threshold(values, similar, weights, **settings)
        best = max(merit(values <= edge, similar, weights, **settings) for edge in range(-1, 8))
        assert merit(values <= threshold, similar, weights, **settings) == best
        assert threshold not in values


def test_values_that_differ_by_rounding_are_tied():
    values, similar = np.array([0.1, 0.3, 0.1 + 0.2, 0.9]), np.array([True, True, False, False])
    assert best_threshold(values, similar, np.ones(4)) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "acuracy"}, "Did you mean 'accuracy'"),
        ({"strategy": "max_tpr"}, "needs min_rate"),
        ({"strategy": "max_tnr", "min_rate": "0.5"}, "needs min_rate"),
        ({"strategy": "false_accept_rate", "max_rate": 5}, "needs max_rate"),
        ({"max_rate": 0.1}, "goes with strategy='false_accept_rate'"),
        ({"strategy": "f_beta", "beta": -1}, "beta"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        best_threshold(np.arange(2.0), np.array([True, False]), np.ones(2), **settings)


@pytest.mark.parametrize("lightest", [1.0, 1e-300])
def test_probabilities_recover_the_law_that_made_the_labels(lightest):
    random = np.random.RandomState(0)
    values = 4 * random.rand(30_000)
    similar = random.rand(30_000) < 1 / (1 + np.exp(2 * values - 3))
    decision = fit_decision("distance", values, similar, np.append(lightest, np.ones(29_999)))
    assert (decision.slope, decision.intercept) == pytest.approx((-2, 3), rel=0.05)


@pytest.mark.parametrize("normalize", [False, True])
def test_the_distances_of_many_pairs_are_those_of_their_mapped_rows(normalize):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 40)), np.arange(200) % 2
    metric = TripletSVM(normalize=normalize).fit(X + y[:, None], y).metric_
    pairs = random.normal(size=(10_000, 2, 40))
    first, second = map(metric.transform, pairs.swapaxes(0, 1))
    np.testing.assert_allclose(metric.pair_distance(pairs), np.linalg.norm(first - second, axis=1))
