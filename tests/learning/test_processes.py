"""Fits repeat exactly, in other processes and on other threads, and can be interrupted."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import numpy as np
import pytest

from cases import METHODS, blobs
from kcml_plugins.methods import DoubletSVM, FrobMetric, TripletSVM

REFIT = """
import pickle, sys
learners, X, y = pickle.load(sys.stdin.buffer)
pickle.dump([learner.fit(X, y).components_ for learner in learners], sys.stdout.buffer)
"""
# Each line that is printed says that a solver has started on a fit that it cannot finish.
ENDLESS = """
import logging, signal, sys
import numpy as np
from kcml_plugins.methods import FrobMetric, TripletSVM

class Announce(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith("iteration"):
            logger.removeHandler(self)
            print("solving", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
logger = logging.getLogger("kcml")
logger.setLevel(logging.DEBUG)
X, y = np.random.RandomState(0).randn(2000, 40), np.arange(2000) % 2
for solver in sys.argv[1:]:
    method = TripletSVM if solver == "lbfgs" else FrobMetric
    logger.addHandler(Announce())
    try:
        method(solver=solver, C=1e3, tol=1e-15, max_iter=10**9).fit(X, y)
        print("finished", flush=True)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


def test_the_same_fit_twice_is_identical(learner):
    first = learner.fit(*blobs()).components_
    np.testing.assert_array_equal(learner.fit(*blobs()).components_, first)


def test_another_process_gives_identical_components():
    X, y = blobs()
    y = np.array(["pear", "fig", "apple"])[y]
    learners = [method() for method in METHODS.values()]
    learners += [TripletSVM(solver="lbfgs"), DoubletSVM(solver="libsvm")]
    learners += [FrobMetric(solver="factored"), FrobMetric(solver="interior_point")]
    child = subprocess.run(
        [sys.executable, "-c", REFIT],
        input=pickle.dumps((learners, X, y)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONHASHSEED": "123"},
        check=True,
    )
    for learner, components in zip(learners, pickle.loads(child.stdout), strict=True):
        np.testing.assert_array_equal(learner.fit(X, y).components_, components, repr(learner))


def test_more_threads_mine_the_same_constraints(method):
    random = np.random.RandomState(0)
    # Whole numbers, so that many distances are tied.
    X, y = random.randint(5, size=(3000, 5)).astype(float), random.randint(3, size=3000)
    mined = []
    for n_jobs in (1, 4):
        with (learner := method(n_jobs=n_jobs))._working():
            constraints = learner._prepare(X, y).constraints
        mined.append(getattr(constraints, "fixed", constraints).indices)
    np.testing.assert_array_equal(*mined)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_more_threads_give_identical_components(method, monkeypatch):
    random, submit, handed_out = np.random.RandomState(0), ThreadPoolExecutor.submit, []
    monkeypatch.setattr(
        ThreadPoolExecutor, "submit", lambda *given: handed_out.append(1) or submit(*given)
    )
    y = random.randint(3, size=1300)
    X = random.randn(len(y), 12) + 2 * np.eye(3, 12)[y]
    one, four = (method(n_jobs=n_jobs, max_iter=20).fit(X, y).components_ for n_jobs in (1, 4))
    assert handed_out
    np.testing.assert_array_equal(one, four)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_each_native_solver():
    solvers = ["dual_cd", "factored", "lbfgs", "interior_point"]
    command = [sys.executable, "-c", ENDLESS, *solvers]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        deadline = Timer(300, child.kill)
        deadline.start()
        try:
            for solver in solvers:
                assert child.stdout.readline() == "solving\n", solver
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "interrupted\n", solver
        finally:
            deadline.cancel()
            child.kill()
