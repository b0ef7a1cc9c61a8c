"""The limits on BLAS, and what the pool's workers see."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.threads import parallel_map, thread_count, threads

PATIENCE = 60


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def run_python(code):
    """Run in a process of its own, so that a deadlock or a stuck limit harms no other test."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr


OVERLAPPING_FITS = """
from concurrent.futures import ThreadPoolExecutor
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.threads import threads

def on(thread, function, *arguments):
    return thread.submit(function, *arguments).result()

threads, fits = [ThreadPoolExecutor(1) for _ in range(2)], [threads(2), threads(2)]
before = [limits(), *(on(thread, limits) for thread in threads)]
for thread, fit in zip(threads, fits):
    on(thread, fit.__enter__)
# The first to start is the first to end, and its thread lives on.
for thread, fit in zip(threads, fits):
    assert on(thread, limits) <= {1}, "a fit is not limited"
    for seen in on(thread, lambda: list(parallel_map(limits, range(4)))):
        assert seen <= {1}, "a worker is not limited"
    on(thread, fit.__exit__, None, None, None)
after = [limits(), *(on(thread, limits) for thread in threads)]
assert after == before, (before, after)
"""

INSTALLED_BLAS = """
from threadpoolctl import threadpool_info

def limits(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
"""

# Stands in for MKL, by attaching to a library that NumPy always loads.
BLAS_WITH_A_LIMIT_FOR_EACH_THREAD = """
import threading, threadpoolctl

own = threading.local()

def limits(_=None):
    return {getattr(own, "limit", 4)}

class PerThread(threadpoolctl.LibController):
    user_api, internal_api, filename_prefixes = "blas", "per_thread", ("_multiarray_umath",)
    check_symbols = ("PyInit__multiarray_umath",)

    def get_num_threads(self):
        return limits().pop()

    def set_num_threads(self, num_threads):
        own.limit = num_threads

    def get_version(self):
        return None

threadpoolctl.register(PerThread)
"""


@pytest.mark.parametrize(
    "blas", [INSTALLED_BLAS, BLAS_WITH_A_LIMIT_FOR_EACH_THREAD], ids=["installed", "per thread"]
)
@pytest.mark.sampled
def test_overlapping_fits_are_limited_and_leave_every_thread_as_it_was(blas):
    run_python(blas + OVERLAPPING_FITS)


def test_a_limit_that_the_caller_set_comes_back_even_after_an_error():
    before = blas_threads()
    with threadpool_limits(2, "blas"):
        chosen = blas_threads()
        with pytest.raises(KeyboardInterrupt), threads(2):
            assert set().union(blas_threads(), *parallel_map(blas_threads, range(4))) <= {1}
            raise KeyboardInterrupt
        assert blas_threads() == chosen
    assert blas_threads() == before


def test_no_thread_outlives_the_fits():
    def fit(_):
        with threads(2):
            return sum(parallel_map(abs, range(4)))

    before = set(threading.enumerate())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fit, range(16))) == [6] * 16
    assert set(threading.enumerate()) <= before


def test_workers_see_the_settings_of_the_fit(capsys):
    def work(_):
        log("from a worker")
        return thread_count()

    with threads(37), verbosity(1):
        assert list(parallel_map(work, range(3))) == [37] * 3
    assert capsys.readouterr().err.count("from a worker") == 3


def test_each_item_starts_from_the_context_of_its_call():
    setting = ContextVar("setting", default="unset")

    def work(_):
        seen = setting.get()
        setting.set("changed by a worker")
        return seen

    with threads(2):
        for value in ("first", "second"):
            setting.set(value)
            assert list(parallel_map(work, range(6))) == [value] * 6
            assert setting.get() == value


def test_a_worker_can_call_parallel_map():
    run_python("""
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.threads import threads
from kcml_framework.support.threads import thread_count

def work(n_jobs):
    with threads(n_jobs):
        return list(parallel_map(lambda _: thread_count(), range(4)))

with threads(3):
    assert list(parallel_map(work, [None] * 6 + [2])) == [[3] * 4] * 6 + [[2] * 4]
""")
