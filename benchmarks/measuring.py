"""Timing and peak memory. Each case runs in a process of its own, so that its peak is its own."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from kcml_framework.extend import Matrix
from kcml_framework.support.arrays import blocks

Result = TypeVar("Result")


def timed(function: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """Return the median seconds of some calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds)), result


def best_of(repeats: int, function: Callable[[], Result]) -> tuple[float, Result]:
    """Return the least seconds of some calls, and that call's result."""
    return min((timed(function) for _ in range(repeats)), key=lambda run: run[0])


def peak_gb() -> float:
    """Return the most memory that this process has held."""
    if sys.platform == "linux":
        # The figure that getrusage gives there starts from the parent process's.
        with open("/proc/self/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def bare_product_seconds(X: Matrix, repeats: int = 2) -> float:
    """Time all of X·Xᵀ in float32 on all cores, at its best over two block sizes."""
    rows = X.astype(np.float32)
    # A second copy keeps NumPy from taking its shortcut for symmetric products on the diagonal.
    others = rows.copy()

    def multiply(size: int) -> None:
        buffer = np.empty(size * size, np.float32)
        for first in blocks(len(rows), size):
            for second in blocks(len(rows), size):
                left, right = rows[first], others[second]
                np.matmul(
                    left, right.T, out=buffer[: len(left) * len(right)].reshape(len(left), -1)
                )

    return min(best_of(repeats, lambda size=size: multiply(size))[0] for size in (1024, 2048))


def second_core_gain(X: Matrix) -> str:
    """Say what a second thread gains the bare product: a virtual machine's cores may be shared."""
    seconds = []
    for count in (1, 2):
        with threadpool_limits(count):
            seconds.append(bare_product_seconds(X))
    return f"X·Xᵀ gains {seconds[0] / seconds[1]:.2f} ×"


def in_process(command: list[Any], timeout: float | None = None, **settings: Any) -> Any:
    """Run a command, and return the JSON that it prints last."""
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=timeout,
        **settings,
    )
    return json.loads(done.stdout.splitlines()[-1])
