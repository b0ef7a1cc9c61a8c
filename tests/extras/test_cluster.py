"""One fit on a real Dask cluster of separate processes."""

import gc
import os
import pickle
import signal
import time
from dataclasses import replace

import joblib
import numpy as np
import pytest
from sklearn.base import clone

from cases import blobs, search
from kcml_framework import MetricLearner, MetricLearnerCV, Study, TooLargeError
from kcml_framework.compute import cluster
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.neighbors.search import search_classes
from kcml_plugins.methods import LMNN, NCA, DoubletSVM, SearchAdapter, TripletSVM
from kcml_plugins.regularizers import Frobenius, TraceBall

pytestmark = pytest.mark.extras

_random = np.random.RandomState(0)
Y = _random.randint(5, size=5000)
X = _random.randn(5000, 24) + _random.randn(5, 24)[Y] * np.linspace(1.5, 0, 24)
Q, D = search(4500)


def test_no_client_is_a_clear_error():
    with pytest.raises(ValueError, match=r"Create a dask\.distributed\.Client"):
        TripletSVM(device="dask").fit(*blobs())


@pytest.fixture(scope="class")
def client():
    from distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as workers, Client(workers) as client:
        yield client


async def started(dask_worker):
    await dask_worker.process.running.wait()


@pytest.fixture
def backend(client):
    client.wait_for_workers(2, timeout=60)
    # A nanny restarts only a worker that it has heard start, which is just after the scheduler has.
    client.run(started, nanny=True)
    return backend_for("dask")


@pytest.mark.usefixtures("backend")
class TestOnACluster:
    @pytest.mark.parametrize(
        ("learner", "data"),
        [
            (TripletSVM(), (X, Y)),
            (DoubletSVM(structure="diagonal"), (X, Y)),
            (LMNN(), (X, Y)),
            (NCA(tol=0.01), (X, Y)),
            (SearchAdapter(), (Q, D)),
            (SearchAdapter(side="query"), (Q, D)),
            (TripletSVM(), blobs()),
        ],
        ids=lambda value: repr(value) if hasattr(value, "fit") else len(value[0]),
    )
    def test_the_objective_is_that_of_one_machine(self, learner, data):
        here = learner.fit(*data).solution_
        there = clone(learner).set_params(device="dask").fit(*data).solution_
        assert there.converged and there.objective == here.objective

    def test_the_searches_find_what_one_machine_does(self, backend, client):
        from distributed import get_task_stream

        rows, numbers = np.round(X[:, :4]), np.arange(len(X))
        searches = {
            "class_neighbors": (rows, Y, 3, 2),
            "nearest_neighbors": (rows, rows, 3, numbers),
            "nearest_by_cosine": (Q, D, 4),
        }
        for name, arguments in searches.items():
            with get_task_stream(client) as stream:
                found = getattr(backend, name)(*arguments)
            np.testing.assert_equal(found, getattr(backend_for(), name)(*arguments))
            assert sum("on_worker" in str(task["key"]) for task in stream.data) == 2
        arguments = (X, Y, np.full(len(X), 20.0))
        found, expected = (
            each.close_pairs(*arguments, np.inf) for each in (backend, backend_for())
        )
        assert len(found) > 100 and sorted(map(tuple, found)) == sorted(map(tuple, expected))
        assert backend.close_pairs(*arguments, len(found) - 1) is None

    @pytest.mark.parametrize("count", [1, 2])
    def test_workers_that_die_in_a_search_cost_only_time(self, count, monkeypatch, tmp_path):
        def fatal(*arguments):
            mark = tmp_path / str(arguments[-1].number)
            if arguments[-1].number < count and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return search_classes(*arguments)

        monkeypatch.setattr(cluster, "search_classes", fatal)
        there, here = (TripletSVM(device=each).fit(X, Y).components_ for each in ("dask", None))
        assert len(list(tmp_path.iterdir())) == count
        np.testing.assert_array_equal(there, here)

    def test_rows_too_large_for_a_worker_are_refused(self, backend, monkeypatch):
        monkeypatch.setattr(cluster, "_COPIES_HELD", 1e13 / X.nbytes)
        with pytest.raises(TooLargeError, match="Every worker holds all 5,000 rows"):
            TripletSVM(device="dask").fit(X, Y)

    def test_a_learner_can_be_tuned_and_saved(self, backend):
        tuned = MetricLearnerCV([TripletSVM(device="dask")], cv=2).fit(*blobs())
        assert np.isfinite(tuned.cv_results_["mean_test_score"]).all()
        learner = pickle.loads(pickle.dumps(TripletSVM(device=backend).fit(*blobs())))
        assert learner.device == "dask" and learner.transform(blobs()[0]).shape == (30, 4)


def test_a_study_runs_its_folds_on_the_cluster(client, tmp_path):
    study = Study({"blobs": blobs()}, {"svm": (TripletSVM(), {"C": [0.1, 1.0]})}, cv=2)
    with joblib.parallel_config(backend="dask"):
        shared = replace(study, folder=tmp_path, n_jobs=2).run()
    assert shared.folds.gap.tolist() == pytest.approx(study.run().folds.gap.tolist())
    assert len(list(tmp_path.glob("folds/*.json"))) == 2


@pytest.mark.parametrize("device", ["dask", "cpu"])
def test_a_reducer_and_a_set_reach_the_same_optimum_on_each_backend(client, device):
    learner = MetricLearner(Frobenius(prior="identity") + TraceBall(3), reducer="top_share", C=10)
    native = learner.fit(X, Y).solution_
    other = learner.set_params(device=device).fit(X, Y).solution_
    assert other.converged
    assert other.objective == pytest.approx(native.objective, rel=1e-3)


def test_an_adaptive_cluster_starts_a_worker_and_a_fit_leaves_nothing_there():
    from distributed import Client, LocalCluster

    settings = {"n_workers": 0, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as machines, Client(machines) as client:
        machines.adapt(minimum=0, maximum=1, interval="200ms", wait_count=100)
        gc.disable()
        try:
            assert (fitted := TripletSVM(device="dask").fit(X, Y)).solution_.converged
            for _ in range(100):
                if not (
                    left := sum(client.run(lambda dask_worker: len(dask_worker.data)).values())
                ):
                    break
                time.sleep(0.1)
        finally:
            gc.enable()
        assert (left, fitted.device) == (0, "dask")
