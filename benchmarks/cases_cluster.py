"""Speed cases on a Dask cluster. They need the cluster extra."""

import functools
from typing import Any

from cases_scale import Cells, proof, warm_fit
from kcml_framework.extend import Indices, Matrix
from kcml_plugins.methods import LMNN, TripletSVM
from measuring import second_core_gain, timed


def two_workers(learner: Any, X: Matrix, y: Indices, *test: Any) -> Cells:
    """Fit on two one-thread workers and on one. This process, at its defaults, shares the cores."""
    from distributed import Client, LocalCluster

    seconds = []
    for count in (1, 2):
        settings = {"n_workers": count, "threads_per_worker": 1, "dashboard_address": None}
        with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster):
            first = warm_fit(learner.set_params(device="dask"), X, y)
            seconds.append(min(first, timed(lambda: learner.fit(X, y))[0]))
    notes = f"{proof(learner)}; {second_core_gain(X[:25_000])}; two threads and no cluster: "
    notes += f"{warm_fit(learner.set_params(device=None), X, y):.3g} s"
    one, two = seconds
    return f"{two:.3g} s", f"one worker: {one:.3g} s", f"{one / two:.2f} × faster", notes


CASES = {
    "two-workers-triplet_svm": (functools.partial(two_workers, TripletSVM()), "mnist"),
    "two-workers-lmnn": (functools.partial(two_workers, LMNN(tol=0.01)), "mnist"),
}
