"""What ``kcml compare`` runs on: the rows, their folds, and what is fitted before each method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables import Dataset, Encoding, ReadOptions, read_training
from kcml_framework.evaluation.report import write_report
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.registry import resolve
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.supervision.labels import check_classes, check_labels
from kcml_framework.support.progress import report_progress
from kcml_framework.support.warning import collected_warnings

DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Experiment:
    """A labelled table, split for scoring."""

    name: str
    dataset: Dataset
    y: NDArray[Any]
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
    ) -> "Experiment":
        """Read the file, or else take the wine data, and split its rows."""
        dataset = _wine() if data is None else read_training(data, label, reading)
        assert dataset.y is not None
        folds = _split(dataset, n_folds)
        most = min(dataset.X.shape[1], *(len(fold.train) for fold in folds))
        if pca and pca > most:
            raise ValueError(f"--pca {pca} is more than this data has. Give at most {most}.")
        return cls("wine" if data is None else data.name, dataset, dataset.y, folds, pca)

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
        return (
            f"{self.name}: {rows:,} rows, {features:,} features{reduced}, "
            f"{len(np.unique(self.y)):,} classes; {k}-NN error {scored}."
        )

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


def _split(dataset: Dataset, n_folds: int | None) -> list[Fold]:
    classes, labels = check_labels(dataset.y, len(dataset.X))
    check_classes(classes, labels)
    if n_folds is None and 0 < dataset.n_train < len(labels):
        return [Fold(*np.split(np.arange(len(labels)), [dataset.n_train]))]
    largest = int(np.bincount(labels).max())
    n_folds = n_folds or max(min(DEFAULT_FOLDS, largest), 2)
    if n_folds > largest:
        raise ValueError(
            f"{n_folds} folds need a class of at least {n_folds} rows, and the largest has "
            f"{largest}. Lower --folds, or check that --label names the column of classes."
        )
    return make_folds(n_folds, dataset.X, labels, None, 0)


def _wine() -> Dataset:
    from sklearn.datasets import load_wine

    wine = load_wine()
    encoding, kept = Encoding.numeric(wine.feature_names), np.ones(len(wine.data), dtype=np.bool_)
    return Dataset(
        wine.data, wine.data, wine.target_names[wine.target], 0, encoding, None, [], kept
    )
