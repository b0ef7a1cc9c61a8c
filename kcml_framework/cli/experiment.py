"""What ``kcml compare`` runs on: the rows, their folds, and what is fitted before each method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.cli.tuples import TupleOptions
from kcml_framework.evaluation.report import write_report
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.model.constraints import Constraints, Doublets
from kcml_framework.registry import resolve
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.folds import Fold
from kcml_framework.supervision.reading import supervision_for
from kcml_framework.supervision.scoring import SCORINGS
from kcml_framework.supervision.target import Target
from kcml_framework.support.progress import report_progress
from kcml_framework.support.warning import collected_warnings
from kcml_framework.tables import Dataset, Encoding, ReadOptions, read_training

DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Experiment:
    """A table with its supervision, split for scoring."""

    name: str
    dataset: Dataset
    #: The labels, the target or the constraints.
    y: Any
    scoring: str
    folds: list[Fold]
    #: The number of principal components that the methods see, if not the features themselves.
    pca: int | None

    @classmethod
    def prepare(
        cls,
        data: Path | None,
        label: str | None,
        reading: ReadOptions,
        n_folds: int | None,
        pca: int | None,
        tuples: TupleOptions,
        scoring: str,
    ) -> "Experiment":
        """Read the file, or else take the wine data, and split its rows."""
        wanted = {"need_label": not tuples.path, "numeric": scoring in Target.scorings}
        dataset = _wine() if data is None else read_training(data, label, reading, **wanted)
        y = tuples.read(dataset) if tuples.path else dataset.y
        folds = _split(dataset, supervision_for([], y, len(dataset.X), scoring), n_folds, scoring)
        most = min(dataset.X.shape[1], *(len(fold.train) for fold in folds))
        if pca and pca > most:
            raise ValueError(f"--pca {pca} is more than this data has. Give at most {most}.")
        return cls("wine" if data is None else data.name, dataset, y, scoring, folds, pca)

    def make_preprocessor(self) -> Any:
        """Return the filling of gaps and the PCA, which must see training rows only; or None."""
        steps = []
        if np.isnan(self.dataset.X_with_gaps).any():
            from sklearn.impute import SimpleImputer

            steps.append(SimpleImputer(strategy="median", keep_empty_features=True))
        if self.pca:
            from sklearn.decomposition import PCA

            steps.append(PCA(self.pca, random_state=0))
        if not steps:
            return None
        from sklearn.pipeline import make_pipeline

        return make_pipeline(*steps)

    def notes(self) -> list[str]:
        """Return the reader's decisions, with this command's own way of filling gaps."""
        notes = [note for note in self.dataset.notes if not note.startswith("Filled ")]
        gaps = np.isnan(self.dataset.X_with_gaps).any(axis=1).sum()
        if gaps:
            notes.append(
                f"Filled the gaps in {gaps} of the rows with the medians of each training part."
            )
        return notes

    def summary(self, k: int) -> str:
        """Say what was measured, and on what."""
        rows, features = self.dataset.X.shape
        reduced = f" (PCA to {self.pca})" if self.pca else ""
        scored = (
            f"over {len(self.folds)} folds"
            if len(self.folds) > 1
            else f"on the file's {len(self.folds[0].test):,} test rows"
        )
        error = f"{k}-NN {SCORINGS[self.scoring]}"
        if isinstance(self.y, Constraints):
            known = f"{len(self.y):,} {'pairs' if isinstance(self.y, Doublets) else 'triplets'}"
            error = "share in the wrong order"
        elif self.scoring in Target.scorings:
            known = "a numeric target"
        else:
            known = f"{len(np.unique(self.y)):,} classes"
        if self.scoring not in ("accuracy", *Target.scorings):
            error = SCORINGS[self.scoring]
        size = f"{rows:,} rows, {features:,} features{reduced}"
        return f"{self.name}: {size}, {known}; {error} {scored}."

    def write_report(self, path: Path, table: Any, methods: list[str], k: int) -> None:
        """Fit the methods on the first fold again, and picture them on its held-out rows."""
        X, (train, test) = self.dataset.X_with_gaps, self.folds[0]
        if (preprocessor := self.make_preprocessor()) is not None:
            X = preprocessor.fit(X[train]).transform(X)
        working = [name for name in methods if not table.loc[name, "failure"]]
        fitted = {}
        # The table already holds the warnings of these same fits.
        with collected_warnings():
            for name in report_progress("Fitting for the report", working, len(working)):
                if isinstance(learner := resolve("method", name), MetricTransformer):
                    fitted[name] = learner.fit(X[train], self.y[train])
        components = [f"PC {number + 1}" for number in range(self.pca or 0)]
        write_report(
            path,
            table,
            fitted,
            X[test],
            self.y[test],
            feature_names=components or self.dataset.feature_names,
            title=f"Metric learning on {self.name}",
            summary=self.summary(k),
            notes=self.notes(),
        )


def _split(dataset: Dataset, known: Supervision, n_folds: int | None, scoring: str) -> list[Fold]:
    if n_folds is None and 0 < dataset.n_train < known.n_rows and known.kind != "constraints":
        return [Fold(np.arange(dataset.n_train), np.arange(dataset.n_train, known.n_rows))]
    most = known.most_folds(None, scoring)
    n_folds = n_folds or max(min(DEFAULT_FOLDS, most), 2)
    if n_folds > known.most_folds(None) and isinstance(known, Classes):
        raise ValueError(
            f"{n_folds} folds need a class of at least {n_folds} rows, and the largest has "
            f"{np.bincount(known.for_miner()).max()}. Lower --folds, or check that --label "
            "names the column of classes."
        )
    return known.folds(n_folds, dataset.X, None, 0, scoring)


def _wine() -> Dataset:
    from sklearn.datasets import load_wine

    wine = load_wine()
    encoding, kept = Encoding.numeric(wine.feature_names), np.ones(len(wine.data), dtype=np.bool_)
    return Dataset(
        wine.data, wine.data, wine.target_names[wine.target], 0, encoding, None, [], kept
    )
