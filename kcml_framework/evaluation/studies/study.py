"""Running a study, and saving each fold as it finishes."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from kcml_framework.evaluation.studies.data import LoadedData, load
from kcml_framework.evaluation.studies.fold import Protocol, Scorer, run_fold
from kcml_framework.evaluation.studies.identity import Identity
from kcml_framework.evaluation.studies.methods import seeded, study_methods, under
from kcml_framework.evaluation.studies.result import StudyResult
from kcml_framework.registry import run_jobs
from kcml_framework.supervision.matches import Matches
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.support.arrays import fingerprint
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.files import replacing
from kcml_framework.support.messages import announce, counted
from kcml_framework.support.progress import progress_bars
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
        its data, split or settings change, or the version or the code of anything in its method.
    n_jobs : int, default=None
        Folds to run at once, through joblib, and so on a Dask cluster if that is joblib's backend.
    random_state : int, default=0
        Seeds the folds, and each estimator that has no seed of its own.
    k : int, default=1
        The k of k-NN.
    inner_cv : int or splitter, default=3
        The folds of each training part on which a grid is tuned.
    preprocessor : transformer, default=None
        Fitted on each training part before each method.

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
    random_state: int = 0
    k: int = 1
    inner_cv: CV = 3
    preprocessor: Any = None

    def run(self) -> StudyResult:
        """Check everything, and then run each fold that is not saved yet.

        Returns
        -------
        StudyResult
            The folds, with the means, ranks and tests that follow from them.
        """
        self._validate()
        methods, datasets = study_methods(self.methods, self.random_state), self._loaded()
        scorer = self.scoring if callable(self.scoring) else None
        protocol = Protocol(scorer, self.k, self.inner_cv, self.random_state)
        rows, jobs = [], {}
        for dataset, data in datasets.items():
            splits = [fingerprint(fold.train, fold.test) for fold in data.folds]
            for name, method in methods.items():
                identity = Identity()
                used = protocol if method.grid else protocol[:2]
                inputs = [data.digest, data.scoring, data.preprocessor, method, used]
                described = json.dumps(identity.of(inputs)).encode()
                row = {"dataset": dataset, "method": name, "versions": identity.versions}
                for number, fold in enumerate(data.folds):
                    key = hashlib.sha256(described + splits[number]).hexdigest()[:32]
                    rows.append((key, row | {"fold": number}))
                    jobs[key] = key, data, fold, method, protocol
        results, first = self._results(jobs), next(iter(datasets.values()))
        notes = {name: data.notes for name, data in datasets.items()}
        measure = "1 - score" if scorer else first.supervision.error_name(first.scoring, self.k)
        return StudyResult.of([row | results[key] for key, row in rows], measure, notes)

    def _validate(self) -> None:
        for name in ("datasets", "methods"):
            if not (isinstance(given := getattr(self, name), Mapping) and given):
                raise ValueError(f"{name} must map at least one name to its entry.")
        if not callable(self.scoring):
            check_choice("scoring", self.scoring, (*SCORINGS, *Matches.scorings))
        check_count("k", self.k)
        check_count("random_state", self.random_state, least=0)
        for name in ("cv", "inner_cv"):
            if isinstance(given := getattr(self, name), int | float | str):
                check_count(name, given, least=2)

    def _loaded(self) -> dict[str, LoadedData]:
        loaded = {}
        for name, given in self.datasets.items():
            with under(f"datasets.{name}"):
                data = load(given, self.scoring, self.cv, self.preprocessor, self.random_state)
            steps = data.preprocessor
            loaded[str(name)] = data._replace(
                preprocessor=None if steps is None else seeded(steps, self.random_state)
            )
        return loaded

    def _results(self, jobs: dict[str, tuple[Any, ...]]) -> dict[str, dict[str, Any]]:
        """Return each job's result: as it was saved, or else from a run, which saves it."""
        saved = None if self.folder is None else Path(self.folder) / "folds"
        results = {}
        if saved:
            saved.mkdir(parents=True, exist_ok=True)
            for key in jobs:
                # A file that is missing or damaged is a fold still to run.
                with suppress(FileNotFoundError, ValueError):
                    results[key] = json.loads((saved / f"{key}.json").read_bytes())
        waiting = [job for key, job in jobs.items() if key not in results]
        announce(
            f"Running {len(waiting):,} of {counted(len(jobs), 'fold')}; {len(results):,} are saved."
        )
        with progress_bars():
            for key, result in run_jobs(
                "Running folds", run_fold, waiting, self.n_jobs, in_order=False
            ):
                results[key] = result
                if result.pop("final", True) and saved:
                    with replacing(saved / f"{key}.json") as stream:
                        stream.write(json.dumps(result).encode())
        return results
