"""Choosing a metric learner's settings by cross-validation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state

from kcml_framework.evaluation.baselines import Euclidean, LinearDiscriminant
from kcml_framework.evaluation.candidates import Family, Trial, families, try_families
from kcml_framework.evaluation.jobs import run_jobs
from kcml_framework.learning.learner import Learner
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.scaling import silenced
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.model.backend import nearest_neighbors
from kcml_framework.supervision.classes import Classes, vote
from kcml_framework.supervision.folds import Fold, OpenFold
from kcml_framework.supervision.reading import classes_for
from kcml_framework.support.arrays import Indices, Labels, Matrix
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.progress import log, verbosity
from kcml_framework.support.warning import warn

_SCALES = ("standard", "global")
# Few rows give noisy scores and cheap fits, so their folds are drawn twice. Many rows get three
# folds, and very many a single held-out part of about the given size.
_FEW_ROWS = 300
_MANY_ROWS = 5000
_VERY_MANY_ROWS = 30_000
_HELD_OUT_ROWS = 10_000
_REPORTED = ("C", "scale", "n_similar", "n_dissimilar", "n_neighbors", "loss", "similar")

#: A candidate: its learner, and its trial on each fold.
_Tried = tuple[Learner, list[Trial]]


@parameters
class MetricLearnerCV(ClassifierMixin, MetricTransformer):
    """Choose the method, C, scale, neighbours mined and the k of k-NN inside the training data.

    Euclidean distance and linear discriminant analysis are always candidates. Each fold is mined
    once, and each fit starts from the one at the C before it.

    Parameters
    ----------
    methods : list of names or learners, optional
        By default those that the plugins offer for tuning, each with its own candidates. If one
        reads the label -1 as none, those rows are unlabelled for all, and are not scored.
    Cs : list of float, optional
        By default 0.1, 1 and 10; and 0.01 and 0.1 for the defaults that mine many neighbours.
    scales : list, optional
        By default whichever of ``"standard"`` and ``"global"`` gives Euclidean distance the better
        score; both, on a near-tie with up to 5,000 rows.
    n_neighbors : list of numbers or of (similar, dissimilar) pairs, optional
        How many neighbours to mine.
    ks : list of int
        The numbers of neighbours to try in k-NN.
    scoring : {"accuracy", "map_at_r"}
        k-NN accuracy, or MAP@R among each fold's held-out rows.
    cv : int or splitter, optional
        By default 5 folds (drawn twice below 300 rows), 3 above 5,000 rows, and one held-out part
        above 30,000; a held-out row is then classified by all other rows. With ``groups`` in
        :meth:`fit`, folds hold whole groups. With groups, or a ``cv`` of your own, only the
        training rows classify.
    normalize : bool
        Score, and transform to, centred rows of unit length.
    n_jobs : int, optional
        Folds to run at once, through joblib.
    random_state : int, RandomState or None
        Seeds the folds.
    verbose : int
        1 prints each stage, and shows bars on a terminal.

    Attributes
    ----------
    best_params_ : dict
        The winner's method, its settings and k.
    best_score_ : float
        Its mean score over the folds.
    best_estimator_ : Learner
        The winner, refitted on all rows.
    cv_results_ : dict of arrays
        Laid out like ``GridSearchCV``'s.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> MetricLearnerCV(Cs=[1.0], cv=3).fit(X, y).predict(X[:3])
    array([0, 0, 0])
    """

    methods: Sequence[Any] | None = None
    _: KW_ONLY
    Cs: Sequence[float] | None = None
    scales: Sequence[str | None] | None = None
    n_neighbors: Sequence[Any] | None = None
    ks: Sequence[int] = (1, 3, 5, 9, 15, 25)
    scoring: str = "accuracy"
    cv: Any = None
    normalize: bool = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    verbose: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Try the candidates, and refit the best on all rows."""
        learned = self._checked_families()
        rows = self.check_rows(X)
        known = classes_for([family.learner for family in learned], y, len(rows))
        known.refuse_measurements(rows)
        self.classes_, folds = known.names, self._folds(rows, known, groups)
        with verbosity(self.verbose):
            scales = _SCALES if self.scales is None else self.scales
            rows = silenced(rows, known.rate) if self.scales is None else rows
            baselines = [Family(Euclidean(), [None]), Family(LinearDiscriminant(), [None])]
            tried = self._try(baselines, scales, rows, known, folds)
            if self.scales is None:
                scales = self._promising_scales(tried, folds)
            tried += self._try(learned, scales, rows, known, folds)
            best = self._rank(tried).set_params(verbose=self.verbose)
            log(f"Chose {self.best_params_}, which scored {self.best_score_:.4f}")
            # Where they mean the same to it, the user's own labels let a warning name a class.
            plain = known.kind == "classes" and "partial" not in best.takes()
            self.best_estimator_ = best.fit(rows, y) if plain else known.fit(best, rows)
        self.solution_, metric = best.solution_, best.metric_
        self._rows = metric.transform(rows[known.known].astype(np.float64))
        self._labels = known.for_miner()
        tuning = {"chosen": self.best_params_, "scoring": self.scoring, "score": self.best_score_}
        self.set_metric(metric, **metric.provenance, tuning=tuning)
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Classify rows by their k nearest training rows; a tied vote goes to the nearest."""
        queries = self.fitted_metric().transform(self.check_rows(X, reset=False).astype(np.float64))
        k = min(self.best_params_["k"], len(self._rows))
        return self.classes_[vote(self._labels[nearest_neighbors(queries, self._rows, k)])]

    def _checked_families(self) -> list[Family]:
        check_choice("scoring", self.scoring, ("accuracy", "map_at_r"))
        for name in ("methods", "Cs", "scales", "n_neighbors", "ks"):
            values = getattr(self, name)
            listed = isinstance(values, list | tuple | range | np.ndarray)
            if not ((listed and len(values)) or (values is None and name != "ks")):
                raise ValueError(f"{name} must be a list with at least one entry, got {values!r}.")
        for k in self.ks:
            check_count("Each of ks", k)
        counts = None if self.n_neighbors is None else list(self.n_neighbors)
        learned = families(self.methods, self.Cs, counts, self.scoring == "map_at_r")
        for scale in _SCALES if self.scales is None else self.scales:
            for family in self._at_scale(learned, scale):
                for C in family.Cs:
                    family.member(C).validate()
        return learned

    def _folds(self, X: Matrix, known: Classes, groups: Any) -> list[Fold]:
        random, y = check_random_state(self.random_state), known.for_miner()
        if self.cv is not None:
            return known.folds(self.cv, X, groups, random)
        single = len(y) > _VERY_MANY_ROWS
        count = round(len(y) / _HELD_OUT_ROWS) if single else 3 if len(y) > _MANY_ROWS else 5
        most = np.bincount(y).max() if groups is None else _most_folds(y, np.asarray(groups))
        folds = []
        for _ in range(2 if len(y) < _FEW_ROWS else 1):
            folds += known.folds(max(min(count, int(most)), 2), X, groups, random)
        # Searching all other rows takes the luck of the split out of k-NN, and suits k to the
        # number of rows that `predict` will search.
        if groups is None:
            folds = [OpenFold(*fold) for fold in folds]
        return folds[:1] if single else folds

    def _at_scale(self, group: list[Family], scale: str | None) -> list[Family]:
        settings = {"scale": scale, "normalize": self.normalize}
        return [Family(clone(learner).set_params(**settings), Cs) for learner, Cs in group]

    def _try(
        self,
        group: list[Family],
        scales: Sequence[Any],
        X: Matrix,
        known: Classes,
        folds: list[Fold],
    ) -> list[_Tried]:
        groups = [self._at_scale(group, scale) for scale in scales]
        shared = (list(self.ks), self.scoring == "map_at_r")
        jobs = [(scaled, X, known, fold, *shared) for scaled in groups for fold in folds]
        results = list(run_jobs("Trying settings", try_families, jobs, self.n_jobs))
        return [
            (
                family.member(C),
                [fold[place][step] for fold in results[number * len(folds) :][: len(folds)]],
            )
            for number, scaled in enumerate(groups)
            for place, family in enumerate(scaled)
            for step, C in enumerate(family.Cs)
        ]

    def _scores(self, trials: list[Trial]) -> list[tuple[int, Matrix]]:
        """Return the candidate's rows of results: each k, with its score on every fold."""
        accuracies = np.array([trial.accuracies for trial in trials]).T
        if self.scoring == "accuracy":
            return list(zip(self.ks, accuracies, strict=True))
        k = self.ks[int(accuracies.mean(axis=1).argmax())]
        return [(k, np.array([trial.retrieval for trial in trials]))]

    def _promising_scales(self, tried: list[_Tried], folds: list[Fold]) -> list[str | None]:
        scores = {
            learner.scale: max(np.nan_to_num(split.mean()) for _, split in self._scores(trials))
            for learner, trials in tried
            if isinstance(learner, Euclidean)
        }
        best, n_rows = max(scores.values()), len(folds[0].train) + len(folds[0].test)
        allowance = np.sqrt(best * (1 - best) / n_rows)
        close = [scale for scale, score in scores.items() if score >= best - allowance]
        return close if n_rows <= _MANY_ROWS else [max(close, key=scores.__getitem__)]

    def _rank(self, tried: list[_Tried]) -> Learner:
        """Fill in the results, and return the best candidate; of equals, the simplest."""
        rows = [(*pair, k, split) for pair in tried for k, split in self._scores(pair[1])]
        splits = np.array([split for *_, split in rows])
        means = np.nan_to_num(splits.mean(axis=1), nan=-np.inf).round(12)
        failures = [trial.failure for _, trials in tried for trial in trials if trial.failure]
        if np.isinf(means).all():
            raise ValueError(f"No candidate could be scored on every fold: {failures[0]}")
        if failures:
            message = f"{len(failures)} fits failed and were passed over. The first: {failures[0]}"
            warn(message, FitFailedWarning)
        settings = [_settings(learner) | {"k": int(k)} for learner, _, k, _ in rows]
        self.cv_results_ = {
            "params": settings,
            **{
                f"param_{name}": np.array([each.get(name) for each in settings], object)
                for name in dict.fromkeys(name for each in settings for name in each)
            },
            **{f"split{number}_test_score": split for number, split in enumerate(splits.T)},
            "mean_test_score": splits.mean(axis=1),
            "std_test_score": splits.std(axis=1),
            "rank_test_score": rankdata(-means, "min").astype(int),
            "mean_fit_time": np.array([np.mean([t.seconds for t in row[1]]) for row in rows]),
            "converged": np.array([all(t.converged for t in row[1]) for row in rows]),
        }
        self.best_index_ = int(means.argmax())
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(splits[self.best_index_].mean())
        return rows[self.best_index_][0]


def _most_folds(y: Indices, groups: Labels) -> int:
    """Groups that are whole classes are held out two or more at a time, or none could be scored."""
    n_groups = len(np.unique(groups))
    return n_groups // 2 if n_groups == y.max() + 1 else n_groups


def _settings(learner: Learner) -> dict[str, Any]:
    values = learner.get_params()
    return {
        "method": learner.method_name(),
        **{name: values[name] for name in values if name.removeprefix("miner__") in _REPORTED},
    }
