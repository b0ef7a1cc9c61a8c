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
from kcml_framework import Loss, MetricLearner, MetricLearnerCV, Study, TooLargeError
from kcml_framework.compute import cluster, shards, workers
from kcml_framework.extend import backend_for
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


def kill(client, count):
    for pid in list(client.run(os.getpid).values())[:count]:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.usefixtures("backend")
class TestOnACluster:
    @pytest.mark.parametrize(
        ("learner", "data"),
        [
            (TripletSVM(), (X, Y)),
            (DoubletSVM(structure="diagonal"), (X, Y)),
            (LMNN(), (X, Y)),
            (SearchAdapter(), (Q, D)),
            (SearchAdapter(side="query"), (Q, D)),
            (TripletSVM(), blobs()),
        ],
        ids=lambda value: repr(value) if hasattr(value, "fit") else len(value[0]),
    )
    def test_the_objective_is_that_of_one_machine(self, learner, data):
        here = learner.fit(*data).solution_
        there = clone(learner).set_params(device="dask").fit(*data).solution_
        assert there.converged and (here.gap is None) == (there.gap is None)
        assert there.objective == pytest.approx(here.objective, rel=min(learner.tol, 0.01))

    @pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    def test_nca_takes_the_steps_of_one_machine_and_converges(self):
        # Rounding grows from step to step, and can lead the two to different local minima.
        here, there = (
            NCA(max_iter=5, device=device).fit(X, Y).solution_ for device in (None, "dask")
        )
        assert there.objective == pytest.approx(here.objective, rel=NCA().tol)
        whole = NCA(device="dask").fit(X, Y).solution_
        assert whole.converged and whole.objective < there.objective

    def test_the_searches_find_what_one_machine_does(self, backend):
        rows, numbers = np.round(X[:, :4]), np.arange(len(X))
        searches = {
            "class_neighbors": (rows, Y, 3, 2),
            "nearest_neighbors": (rows, rows, 3, numbers),
            "nearest_by_cosine": (Q, D, 4),
        }
        for name, arguments in searches.items():
            before = backend.workers.bytes_moved
            found, expected = (getattr(each, name)(*arguments) for each in (backend, backend_for()))
            np.testing.assert_equal(found, expected)
            assert backend.workers.bytes_moved > before
        arguments = (X, Y, np.full(len(X), 20.0))
        found, expected = (
            each.close_pairs(*arguments, np.inf) for each in (backend, backend_for())
        )
        assert len(found) > 100 and sorted(map(tuple, found)) == sorted(map(tuple, expected))
        assert backend.close_pairs(*arguments, len(found) - 1) is None

    @pytest.mark.parametrize(
        ("learner", "data"),
        [(TripletSVM(clean=True), (X, Y)), (LMNN(), (X, Y)), (SearchAdapter(), (Q, D))],
        ids=["TripletSVM", "LMNN", "SearchAdapter"],
    )
    def test_rows_travel_once_and_a_step_moves_only_matrices(
        self, learner, data, backend, monkeypatch
    ):
        size, tables, steps = data[0].shape[1], [], []
        order, forces = workers._WorkerHandle._order, shards.ShardedEvaluator.forces

        def watched_order(hand, job):
            if isinstance(job, np.ndarray) and job.shape[1:] == (size,) and len(job) > size:
                tables.append(hand.address)
            return order(hand, job)

        def watched_forces(site, *point):
            before, loaded = backend.workers.bytes_moved, site._losses
            found = forces(site, *point)
            if loaded is getattr(site, "seen", None):
                steps.append(backend.workers.bytes_moved - before)
            site.seen = loaded
            return found

        monkeypatch.setattr(workers._WorkerHandle, "_order", watched_order)
        monkeypatch.setattr(shards.ShardedEvaluator, "forces", watched_forces)
        learner.set_params(device=backend).fit(*data)
        assert len(tables) == len(set(tables)) == 2
        # To and from each of two workers: M, its factor and the gradient, and the names of jobs.
        assert len(steps) > 5 and max(steps) < 2 * (3 * 8 * size**2 + 2000)

    @pytest.mark.parametrize(("method", "count"), [(TripletSVM, 1), (LMNN, 1), (TripletSVM, 2)])
    def test_killed_workers_cost_only_time(self, method, count, client, monkeypatch):
        expected = method().fit(X, Y).solution_.objective
        workers, calls, forces = set(client.nthreads()), [], shards.ShardedEvaluator.forces

        def fatal(site, *point):
            calls.append(point)
            if len(calls) == 15:
                kill(client, count)
            return forces(site, *point)

        monkeypatch.setattr(shards.ShardedEvaluator, "forces", fatal)
        solution = method(device="dask").fit(X, Y).solution_
        assert len(workers - set(client.nthreads())) == count
        assert solution.converged and solution.objective == pytest.approx(expected, rel=1e-3)

    def test_a_worker_may_die_in_the_middle_of_a_job(self, backend, tmp_path):
        def die_once(number):
            if number and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                time.sleep(0.2)
                os.kill(os.getpid(), signal.SIGKILL)
            return number + 1

        backend.workers.refresh()
        assert backend.workers.run([workers.Job(die_once, 0), workers.Job(die_once, 1)]) == [1, 2]
        assert (tmp_path / "died").exists()

    def test_a_plugin_that_fails_on_a_worker_is_heard(self):
        home = os.getpid()

        class Homesick(Loss):
            def value(self, scores, targets):
                if os.getpid() != home:
                    raise ZeroDivisionError("far from home")
                return np.maximum(targets - scores, 0) ** 2

            def derivative(self, scores, targets):
                return -2 * np.maximum(targets - scores, 0)

        with pytest.raises(ZeroDivisionError, match="far from home"):
            MetricLearner(loss=Homesick(), device="dask").fit(*blobs())

    def test_rows_too_large_for_a_worker_are_refused(self, backend, monkeypatch):
        monkeypatch.setattr(cluster, "_COPIES_HELD", backend.workers.least_memory() / X.nbytes + 1)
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
                    left := sum(
                        client.run(lambda dask_worker: len(dask_worker.state.actors)).values()
                    )
                ):
                    break
                time.sleep(0.1)
        finally:
            gc.enable()
        assert (left, fitted.device) == (0, "dask")
