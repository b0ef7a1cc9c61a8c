"""Running a study, and saving each fold as it finishes."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from kcml_framework.evaluation.baselines import legend_of
from kcml_framework.evaluation.studies.data import LoadedData, files_of, load
from kcml_framework.evaluation.studies.fold import Protocol, Scorer, run_fold
from kcml_framework.evaluation.studies.identity import Identity
from kcml_framework.evaluation.studies.methods import study_methods, under
from kcml_framework.evaluation.studies.result import StudyResult
from kcml_framework.registry import run_jobs
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.matches import Matches
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.support.arrays import fingerprint
from kcml_framework.support.checks import (
    Count,
    at_least,
    check_choice,
    check_count,
    check_parameters,
)
from kcml_framework.support.files import replacing
from kcml_framework.support.messages import counted
from kcml_framework.support.progress import announce, progress_bars
from kcml_framework.support.types import CV, PathLike


@dataclass(eq=False)
class Study:
    """Compare methods over several data sets, as the experiments of a paper do.

    Every method gets the same folds. Preprocessing and tuning see only each fold's training part.

    Parameters
    ----------
    datasets : dict
        Maps a name to ``(X, y)``, a file, the name of a set that comes with scikit-learn, or a
        :class:`StudyData`. ``y`` is whatever :class:`MetricLearnerCV` takes, constraints included.
        With a search's scoring it is ``(queries, documents)``, and perhaps their matches.
    methods : dict
        Maps a name to a scikit-learn transformer or a registered name, or to
        ``(estimator, param_grid)``. It may also map to a dict of settings, as in a study file,
        whose lists expand into an ablation.
    cv : int or splitter, default=5
        A number of folds, or any scikit-learn splitter. Given a number, a file with an official
        split uses that.
    scoring : str or callable, default="accuracy"
        Any scoring of :class:`MetricLearnerCV`; or ``scoring(estimator, X_test, y_test)``, where
        higher is better, and the estimator has ``transform`` and a k-NN ``predict``. The error is 1
        less the score, or the equal error rate.
    folder : str or path, default=None
        Where each fold is saved as it finishes, and found by a later run. A fold is run again if
        it failed, or if its data, split or settings change, or any code or value in its method.
    n_jobs : int, default=None
        Folds to run at once, through joblib, and so on a Dask cluster if that is joblib's backend.
    random_state : int, default=0
        Seeds the folds, and each estimator or splitter that has no seed of its own.
    k : int, default=1
        The k of k-NN.
    inner_cv : int or splitter, default=3
        The folds of each training part on which a grid is tuned.
    preprocessor : transformer, default=None
        Fitted on each training part before each method.
    repeats : int, default=1
        How many times a number of folds is drawn, each time with the next seed. An official split
        is used once.
    versus : str, default=None
        A method that the tables, the page and the summary show against the rest, as in
        :meth:`StudyResult.versus`.

    Examples
    --------
    >>> methods = {"euclidean": "euclidean", "svm": ("triplet_svm", {"C": [0.1, 1]})}
    >>> Study({"iris": "iris", "wine": "wine"}, methods, cv=3).run().errors.shape
    (2, 2)
    """

    datasets: Mapping[str, Any]
    methods: Mapping[str, Any]
    _: KW_ONLY
    cv: CV = 5
    scoring: str | Scorer = "accuracy"
    folder: PathLike | None = None
    n_jobs: int | None = None
    random_state: Annotated[int, at_least(0)] = 0
    k: Count = 1
    inner_cv: CV = 3
    preprocessor: Any = None
    repeats: Count = 1
    versus: str | None = None

    def run(self) -> StudyResult:
        """Check everything, and then run each fold that is not saved yet.

        Returns
        -------
        StudyResult
            The folds, with the means, ranks and tests that follow from them.
        """
        self._validate()
        methods = study_methods(self.methods, self.random_state)
        datasets = self._loaded()
        if self.versus is not None:
            with under("versus"):
                check_choice("method", self.versus, list(methods))
        scorer = self.scoring if callable(self.scoring) else None
        protocol = Protocol(scorer, self.k, self.inner_cv, self.random_state)
        rows = []
        jobs = []
        for dataset, data in datasets.items():
            tested = np.concatenate([fold.test for fold in data.folds])
            repeats = len(tested) / len(np.unique(tested))
            for name, method in methods.items():
                identity = Identity()
                used = protocol if method.grid else protocol[:2]
                digest = identity.of([data.digest, data.scoring, data.preprocessor, method, used])
                row = {"dataset": dataset, "method": name, "versions": identity.versions}
                for number, fold in enumerate(data.folds):
                    rows.append(row | {"fold": number, "repeats": repeats})
                    jobs.append((self._saved_as(digest, fold), data, fold, method, protocol))
        first = next(iter(datasets.values()))
        return StudyResult.of(
            [row | result for row, result in zip(rows, _results(jobs, self.n_jobs), strict=True)],
            "1 - score" if scorer else first.supervision.error_name(first.scoring, self.k),
            {name: data.notes for name, data in datasets.items()},
            legend=[line for name in methods for line in legend_of(name, methods[name].estimator)],
            inputs=self.inputs,
            subject=self.versus,
        )

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that the data sets are read from."""
        return tuple(path for given in self.datasets.values() for path in files_of(given))

    def _saved_as(self, digest: bytes | None, fold: Fold) -> Path | None:
        if self.folder is None or digest is None:
            return None
        name = hashlib.sha256(digest + fingerprint(fold.train, fold.test)).hexdigest()
        return Path(self.folder, "folds", f"{name[:32]}.json")

    def _validate(self) -> None:
        for name in ("datasets", "methods"):
            given = getattr(self, name)
            if not (isinstance(given, Mapping) and given):
                raise ValueError(f"{name} must map at least one name to its entry.")
        if not callable(self.scoring):
            check_choice("scoring", self.scoring, (*SCORINGS, *Matches.scorings))
        check_parameters(self)
        if self.repeats > 1 and not isinstance(self.cv, Integral):
            raise ValueError("`repeats` needs a number as `cv`. A splitter must repeat by itself.")
        for name in ("cv", "inner_cv"):
            given = getattr(self, name)
            if isinstance(given, int | float | str):
                check_count(name, given, least=2)

    def _loaded(self) -> dict[str, LoadedData]:
        loaded = {}
        for name, given in self.datasets.items():
            with under(f"datasets.{name}"):
                loaded[str(name)] = load(
                    given, self.scoring, self.cv, self.preprocessor, self.random_state, self.repeats
                )
        return loaded


def _results(jobs: list[tuple[Any, ...]], n_jobs: int | None) -> list[dict[str, Any]]:
    """Return each job's result: as its file has it, or else from a run, which saves it there."""
    results = [_saved(path) if path else {} for path, *_ in jobs]
    waiting = [(place, job[1:]) for place, job in enumerate(jobs) if not results[place]]
    total = counted(len(jobs), "fold")
    announce(f"Running {len(waiting):,} of {total}; {len(jobs) - len(waiting):,} are saved.")
    with progress_bars():
        for place, result in run_jobs("Running folds", run_fold, waiting, n_jobs, in_order=False):
            results[place] = result
            path = jobs[place][0]
            if result.pop("whole") and path:
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as stream:
                    stream.write(json.dumps(result | {"check": _check(path, result)}).encode())
    return results


def _saved(path: Path) -> dict[str, Any]:
    """Return the fold in this file, or nothing if it is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        result = dict(json.loads(path.read_bytes()))
        if result.pop("check", None) == _check(path, result):
            return result
    return {}


def _check(path: Path, result: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([path.name, result]).encode())
