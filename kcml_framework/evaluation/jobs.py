"""Running many fits through joblib."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed

from kcml_framework.registry import carrying_plugins
from kcml_framework.support.progress import report_progress

Result = TypeVar("Result")


def run_jobs(
    description: str,
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
) -> Iterator[Result]:
    """Call ``function`` on each job's arguments through joblib, with a progress bar."""
    calls = (delayed(carrying_plugins(function))(*job) for job in jobs)
    try:
        runner = Parallel(n_jobs, return_as="generator")
    except ValueError:  # Some backends can only return all results at once.
        runner = Parallel(n_jobs)
    return report_progress(description, runner(calls), len(jobs))
