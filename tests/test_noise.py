"""Noise in, no gain out: wherever a held-out score is given, with and without repeated rows."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from kcml_framework import (
    Doublets,
    Metric,
    MetricClassifier,
    MetricLearnerCV,
    Quadruplets,
    Triplets,
    compare,
    fit_table,
)
from kcml_framework.cli import main
from kcml_plugins.methods import MLKR, PriorSVM, SearchAdapter, TripletSVM

SEEDS, MOST_CLAIMS = range(20), 2
N_ROWS, N_COLUMNS = 60, 20
SLOW = pytest.mark.exhaustive
pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.parametrize("n_repeats", [pytest.param(0, marks=SLOW), N_ROWS]),
]


def first_quick(cases):
    """Leave all cases but the first to `make test-rest`, since each takes twenty seeds."""
    rest = (each if isinstance(each, tuple) else (each,) for each in cases[1:])
    return [cases[0], *(pytest.param(*each, marks=SLOW) for each in rest)]


class Noise:
    """Random rows with random supervision. Row ``N_ROWS + i`` repeats row i and all said of it."""

    def __init__(self, seed, n_repeats):
        self.random, self.repeated = np.random.RandomState(seed), bool(n_repeats)
        self.rows = np.append(np.arange(N_ROWS), np.arange(n_repeats))
        self.X, self.documents = self.random.randn(2, N_ROWS, N_COLUMNS)[:, self.rows]
        self.classes = self.random.permutation(np.arange(N_ROWS) % 2)[self.rows]
        self.target = self.random.randn(N_ROWS)[self.rows]

    def tuples(self, width):
        """Return row numbers, and a verdict on each. A repeat names the copies of its rows."""
        indices = np.argsort(self.random.rand(90, N_ROWS))[:, :width]
        similar = np.arange(90) % 2
        if self.repeated:
            return np.vstack([indices, indices + N_ROWS]), np.tile(similar, 2)
        return indices, similar

    def supervision(self, kind):
        if kind in ("classes", "target"):
            return getattr(self, kind)
        if kind == "partial":
            return np.where(self.rows % 3 == 0, -1, self.classes)
        if kind == "pairs":
            indices, similar = self.tuples(2)
            return Doublets(indices, similar > 0)
        return Triplets(self.tuples(3)[0]) if kind == "triplets" else Quadruplets(self.tuples(4)[0])


@pytest.fixture
def kcml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


def save(noise, y=None):
    table = pd.DataFrame(noise.X).add_prefix("x")
    (table if y is None else table.assign(y=y)).to_csv("noise.csv", index=False)


@pytest.mark.parametrize("kind", first_quick(["pairs", "classes", "target", "triplets"]))
def test_fit_claims_no_gain(kcml, kind, n_repeats):
    claims, scores = 0, []
    for seed in SEEDS:
        noise = Noise(seed, n_repeats)
        if kind in ("classes", "target"):
            save(noise, noise.supervision(kind))
            option = "--label y" if kind == "classes" else "--target y"
        else:
            save(noise)
            lines = np.column_stack(noise.tuples(2)) if kind == "pairs" else noise.tuples(3)[0]
            np.savetxt("tuples.csv", lines, "%d", ",")
            option = f"--{kind} tuples.csv --no-constraints-header"
        output = kcml(f"fit noise.csv {option} -o model.npz")
        claims += "within the noise" not in output and "That is a loss" not in output
        scores.append(Metric.load("model.npz").provenance["held_out"]["after"])
    assert claims <= MOST_CLAIMS
    # The best of six values of k is a little above chance.
    assert np.mean(scores) < (0.02 if kind == "target" else 0.6)


def test_adapt_claims_no_gain(kcml, n_repeats):
    claims = 0
    for seed in SEEDS:
        noise = Noise(seed, n_repeats)
        np.save("q.npy", noise.X)
        np.save("d.npy", noise.documents)
        claims += "changes no ranking" not in kcml("adapt q.npy d.npy -o model.npz")
    assert claims <= MOST_CLAIMS


def test_a_score_on_new_rows_is_at_chance_and_one_on_seen_rows_says_so(kcml, n_repeats):
    save(noise := Noise(0, n_repeats), noise.classes)
    np.savetxt("pairs.csv", np.column_stack(noise.tuples(2)), "%d", ",")
    kcml("fit noise.csv --label y --no-hold-out -o model.npz")
    for line in ("predict", "explain --repeats 2", "score --pairs pairs.csv"):
        assert "has seen these rows" in kcml(f"{line} model.npz noise.csv -o out.csv")
    accuracies = []
    for seed in SEEDS[1:]:
        save(noise := Noise(seed, n_repeats), noise.classes)
        assert "has seen" not in kcml("predict model.npz noise.csv --k 1 -o out.csv")
        accuracies.append(np.mean(pd.read_csv("out.csv").eval("predicted == y")))
    assert np.mean(accuracies) < 0.55


@SLOW
def test_tuning_says_that_its_score_is_flattered(kcml, n_repeats):
    save(noise := Noise(0, n_repeats), noise.classes)
    output = kcml("fit noise.csv --label y --tune -o model.npz")
    assert "flattered" in output and "from fold to fold" in output
    assert "Always naming the largest class scores 50.00%" in output
    assert Metric.load("model.npz").provenance["tuning"]["score"] < 0.8
    assert "flattered" in MetricLearnerCV.__doc__.split("best_score_ :")[1].split(" : ")[0]


CASES = [
    ("classes", "accuracy", TripletSVM()),
    ("classes", "map_at_r", TripletSVM()),
    ("classes", "roc_auc", TripletSVM()),
    ("classes", "eer", TripletSVM()),
    ("target", "r2", MLKR()),
    ("pairs", "accuracy", PriorSVM()),
    ("triplets", "accuracy", PriorSVM()),
    ("quadruplets", "accuracy", PriorSVM()),
]


def is_gain(gains):
    """Say whether a reader would take these gains, one for each fold, for a real one."""
    return np.mean(gains) > 2 * np.std(gains, ddof=1)


@pytest.mark.parametrize(("kind", "scoring", "method"), first_quick(CASES[::-1]))
def test_compare_shows_no_gain(kind, scoring, method, n_repeats):
    gains = []
    for seed in SEEDS:
        noise = Noise(seed, n_repeats)
        table = compare({"learned": method}, noise.X, noise.supervision(kind), scoring=scoring)
        gains.append(np.subtract(*table.fold_errors[["euclidean (standardised)", "learned"]]))
    assert sum(map(is_gain, gains)) <= MOST_CLAIMS
    assert np.mean(gains) < 3 * np.mean(gains, axis=1).std() / np.sqrt(len(SEEDS))


@pytest.mark.parametrize(
    ("kind", "scoring", "method"),
    first_quick(
        [
            *CASES[4:6],
            CASES[0],
            ("partial", "accuracy", TripletSVM()),
            ("", "ndcg", SearchAdapter()),
        ]
    ),
)
def test_no_line_of_the_tuner_gains(kind, scoring, method, n_repeats):
    settings = {"Cs": [1.0], "ks": [1], "scales": ["global"], "try_cosine": False}
    unlabelled, gains, starts = -1 if kind == "partial" else None, [], []
    for seed in SEEDS:
        noise = Noise(seed, n_repeats)
        tuner = MetricLearnerCV([method], scoring=scoring, unlabelled=unlabelled, **settings)
        results = tuner.fit(
            noise.X, noise.supervision(kind) if kind else noise.documents
        ).cv_results_
        splits = np.array([scores for name, scores in results.items() if name.startswith("split")])
        gains.append(splits[:, 1] - splits[:, 0])
        starts.append(tuner.baseline_score_)
    assert sum(map(is_gain, gains)) <= MOST_CLAIMS
    assert np.mean(gains) < 3 * np.mean(gains, axis=1).std() / np.sqrt(len(SEEDS))
    assert np.mean(starts) < 0.56


@pytest.mark.parametrize("kind", first_quick(["classes", "target"]))
def test_a_predictor_claims_no_gain(kind, n_repeats):
    claims = []
    for seed in SEEDS:
        noise = Noise(seed, n_repeats)
        table = pd.DataFrame(noise.X[:, :8]).add_prefix("x").assign(y=noise.supervision(kind))
        summary = " ".join(fit_table(table, "y", learner="auto").summary)
        gain, error = map(float, re.search(r"(\S+) ± (\S+) points", summary).groups())
        claims.append((gain > 2 * error, "not clearly better than ignoring" not in summary))
    assert np.sum(claims, axis=0).max() <= MOST_CLAIMS


def patterns(random):
    return pd.DataFrame(random.choice(["yes", "no"], (600, 7))).add_prefix("q"), {}


def weighted_patterns(random):
    return patterns(random)[0], {"sample_weight": random.randint(1, 6, 600)}


def people(random):
    who = np.arange(120).repeat(5)
    rows = random.randn(120, 4)[who] + 0.02 * random.randn(600, 4)
    return pd.DataFrame(rows).add_prefix("x").assign(person_id=who), {}


def dated(random):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600), "D")
    return pd.DataFrame({"x": random.randn(600), "day": days}), {}


@pytest.mark.parametrize(
    ("table", "class_weight"),
    [(patterns, "balanced"), (weighted_patterns, None), (people, None), (dated, None)],
)
def test_a_predictor_tells_no_noise_apart_in_any_kind_of_table(table, class_weight, n_repeats):
    """Labels come in runs for a person, and over the days, where they foretell nothing."""
    areas = []
    for seed in range(3) if n_repeats else range(3, 12):
        X, settings = table(random := np.random.RandomState(seed))
        y = (random.rand(600) < 0.3)[np.arange(600) // (5 if table in (people, dated) else 1)]
        areas.append(
            MetricClassifier(class_weight=class_weight)
            .fit(X, y, **settings)
            .held_out_["AUC"]
            .iloc[-1]
        )
    assert np.mean(areas) < 0.56
