"""Faiss, folds on Dask, tensors as plain input, and what is said when an extra is missing."""

import sys

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_digits

from cases import blobs, small_wine
from kcml_framework import MetricLearner, MetricLearnerCV, compare, hookimpl, register, unregister
from kcml_framework.compute.neighbors.search import class_neighbors
from kcml_plugins.losses import SquaredHinge
from kcml_plugins.methods import TripletSVM
from kcml_plugins.miners import ApproximateTriplets


@pytest.mark.parametrize(
    ("module", "learner", "extra"),
    [
        ("torch", TripletSVM(device="cuda"), "gpu"),
        ("distributed", TripletSVM(device="dask"), "cluster"),
        ("faiss", MetricLearner(miner="approximate_triplets"), "approximate"),
    ],
)
def test_a_missing_extra_names_its_install_command(module, learner, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        learner.fit(*blobs())


@pytest.mark.extras
def test_approximate_neighbours_become_exact_as_more_cells_are_probed():
    X, y = load_digits(return_X_y=True)
    X += np.random.RandomState(0).rand(*X.shape)
    exact = np.hstack(class_neighbors(X, y, 2, 2))
    few, usual, every = (
        np.mean(np.hstack(ApproximateTriplets(n_probes=count).neighbors(X, y)) == exact)
        for count in (1, 8, 1000)
    )
    assert few < usual < every
    assert usual > 0.9 and every > 0.999


@pytest.mark.extras
def test_approximate_lists_are_full_when_classes_lie_far_apart():
    y = np.append(np.arange(3000) % 2, 2)
    X = np.random.RandomState(0).randn(3001, 5) + 100 * y[:, None]
    similar, dissimilar = ApproximateTriplets(n_probes=1).neighbors(X, y)
    assert (similar[-1] == -1).all() and (similar[:-1] >= 0).all() and (dissimilar >= 0).all()
    assert (y[similar[:-1]] == y[:-1, None]).all() and (y[dissimilar] != y[:, None]).all()
    assert (similar != np.arange(3001)[:, None]).all()


@pytest.mark.extras
def test_a_dask_cluster_finds_outside_plugins_and_gives_the_serial_result():
    from dask.distributed import Client, LocalCluster

    class Outside(SquaredHinge):
        pass

    class Plugin:
        @hookimpl
        def kcml_losses(self):
            return {"outside": Outside}

    def run():
        methods = [MetricLearner(loss="outside"), "doublet_svm"]
        table = compare(methods, *small_wine(), cv=3, n_jobs=n_jobs)
        assert not table["failure"].any()
        tuned = MetricLearnerCV(methods, cv=3, n_jobs=n_jobs).fit(*small_wine())
        return table["fold_errors"].tolist(), tuned.cv_results_["mean_test_score"].tolist()

    register(Plugin)
    try:
        n_jobs = 1
        serial = run()
        n_jobs = -1
        settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
        with (
            LocalCluster(processes=True, host="127.0.0.1", **settings) as cluster,
            Client(cluster) as client,
            joblib.parallel_config(backend="dask"),
        ):
            assert run() == serial
            assert any(client.run(lambda: "kcml_plugins.hooks" in sys.modules).values())
    finally:
        unregister(Plugin)


@pytest.mark.extras
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_tensors_that_need_grad_are_read_as_their_values(dtype):
    import torch

    X, y = blobs()
    tensor = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    values = tensor.detach().float().numpy()
    learner = TripletSVM().fit(tensor, torch.tensor(y))
    assert np.array_equal(learner.transform(tensor), TripletSVM().fit(values, y).transform(values))
    assert learner.get_metric()(tensor[0], tensor[1]) == learner.get_metric()(*values[:2])
    assert np.array_equal(
        learner.pair_distance(tensor.reshape(15, 2, 4)),
        learner.pair_distance(values.reshape(15, 2, 4)),
    )
