"""A fit stops at its time limit with a true gap. The clock here counts how often it is read."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from cases import all_distances, search
from kcml_framework import MetricLearner, SlowFitWarning
from kcml_framework.support import progress
from kcml_plugins.methods import ITML, LMNN, NCA, DoubletSVM, SearchAdapter, TripletSVM

pytestmark = pytest.mark.filterwarnings("ignore::kcml_framework.NoGainWarning")
Y = np.arange(300) % 3
X = np.random.RandomState(0).randn(300, 8) + 1.5 * np.eye(3, 8)[Y]
CONVEX = [
    *(TripletSVM(solver=each) for each in ("dual_cd", "lbfgs", "interior_point")),
    *(DoubletSVM(), ITML(C=1), LMNN(), MetricLearner(reducer="max", C=100)),
]


@pytest.fixture
def ticking(monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=itertools.count().__next__))


@pytest.mark.parametrize("learner", CONVEX, ids=repr)
@pytest.mark.usefixtures("ticking")
def test_the_gap_at_the_limit_is_true(learner):
    best = learner.set_params(tol=1e-6, time_limit=1e9).fit(X, Y).solution_
    for limit in (1e-9, 8):
        with pytest.warns(ConvergenceWarning, match="time limit"):
            stopped = learner.set_params(time_limit=limit).fit(X, Y).solution_
        assert not stopped.converged
        assert 0 < stopped.n_iter < best.n_iter
        assert 0 < (stopped.objective - best.objective) / stopped.objective <= stopped.gap
        assert np.isfinite(learner.transform(X)).all()


@pytest.mark.parametrize(
    ("learner", "data"),
    [(NCA(), (X, Y)), (SearchAdapter(), search(300)), (LMNN(n_components=2), (X, Y))],
    ids=["NCA", "SearchAdapter", "low rank"],
)
@pytest.mark.usefixtures("ticking")
def test_a_fit_with_no_proof_stops_too(learner, data):
    whole = learner.set_params(time_limit=1e9).fit(*data).n_iter_
    with pytest.warns(ConvergenceWarning, match="time limit"):
        assert learner.set_params(time_limit=1e-9).fit(*data).n_iter_ < whole


def test_a_limit_that_is_not_reached_changes_nothing():
    limited, free = (TripletSVM(time_limit=each).fit(X, Y) for each in (1e6, None))
    np.testing.assert_array_equal(limited.components_, free.components_)
    with pytest.raises(ValueError, match="time_limit"):
        TripletSVM(time_limit=0).fit(X, Y)


def test_a_slow_fit_says_so_once_and_one_that_only_compiled_does_not(monkeypatch, recwarn):
    for times, count in (
        (itertools.count(0, 5), 1),
        (itertools.chain([0], itertools.repeat(99)), 0),
    ):
        recwarn.clear()
        monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=times.__next__))
        LMNN(tol=1e-6).fit(X, Y)
        assert sum(each.category is SlowFitWarning for each in recwarn) == count


@pytest.mark.usefixtures("ticking")
def test_lmnn_that_is_cut_short_on_heavy_tails_is_better_than_zero_and_lists_no_more(monkeypatch):
    monkeypatch.delattr("kcml_plugins.miners.impostors.ImpostorTriplets.pieces")
    labels = np.arange(600) % 3
    rows = np.random.RandomState(0).standard_cauchy((600, 15))
    with pytest.warns(ConvergenceWarning, match="time limit"):
        solution = LMNN(scale=None, time_limit=1e-9).fit(rows, labels).solution_
    mates = np.where(labels[:, None] == labels, all_distances(rows), np.inf)
    distances = all_distances(rows, solution.M)
    near = np.take_along_axis(distances, np.argsort(mates, axis=1)[:, 1:4], axis=1)
    far = np.where(labels[:, None] == labels, np.inf, distances)
    objective = near.sum() + np.maximum(1 + near[:, :, None] - far[:, None], 0).sum()
    assert solution.objective == pytest.approx(objective)
    assert objective < 600 * 3 * 400
