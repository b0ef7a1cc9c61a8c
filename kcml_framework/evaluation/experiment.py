"""Comparing methods on a table: its folds, and what is fitted before each method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.evaluation.baselines import BASELINES, check_method_name, legend_of
from kcml_framework.evaluation.comparison import compare
from kcml_framework.evaluation.report import write_report
from kcml_framework.evaluation.studies.data import gap_filler
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.registry import preset, registered, resolve
from kcml_framework.supervision.base import Supervision, kinds_taken
from kcml_framework.supervision.folds import Fold, later_fold
from kcml_framework.supervision.held_out import draw_folds
from kcml_framework.supervision.reading import is_regression, supervision_for, weighted
from kcml_framework.support.checks import check_count
from kcml_framework.support.files import files_among, refuse_inputs
from kcml_framework.support.messages import COLUMN_NAMES, collected_warnings
from kcml_framework.support.objects import set_within
from kcml_framework.support.progress import report_progress
from kcml_framework.support.types import Matrix, PathLike
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.formats import TableLike, table_name
from kcml_framework.tables.options import ReadOptions, as_words
from kcml_framework.tables.training import read_training


@dataclass(frozen=True, eq=False)
class ComparedTable:
    """What :func:`compare_table` gives."""

    #: The DataFrame of :func:`compare`.
    table: Any
    #: A sentence on what was measured, and on what.
    summary: str
    #: What was decided in reading the table.
    notes: list[str]
    #: The data's name and size, and the settings.
    facts: dict[str, Any]
    dataset: Dataset
    first_fold: Fold
    inputs: tuple[Path, ...] = ()

    @property
    def methods(self) -> list[str]:
        """The names of the methods that ran without failing, less the baselines."""
        return [
            name for name in self.table.index[self.table["failure"] == ""] if name not in BASELINES
        ]

    def write_report(self, path: PathLike) -> None:
        """Fit the methods on the first fold again, and picture them on its held-out rows.

        Parameters
        ----------
        path : str or path
            The HTML file. The pictures need class labels.
        """
        refuse_inputs(path, self.inputs)
        X = self.dataset.X_with_gaps
        y = np.asarray(self.dataset.y)
        train, test = self.first_fold
        preprocessor = _preprocessor(X, self.facts["pca"])
        if preprocessor is not None:
            X = preprocessor.fit(X[train]).transform(X)
        fitted = {}
        # The table already holds the warnings of these same fits.
        with collected_warnings():
            for name in report_progress("Fitting for the report", self.methods, len(self.methods)):
                learner = resolve("method", name)
                if isinstance(learner, MetricTransformer):
                    fitted[name] = learner.fit(X[train], y[train])
        components = [f"PC {number + 1}" for number in range(self.facts["pca"] or 0)]
        write_report(
            path,
            self.table,
            fitted,
            X[test],
            y[test],
            feature_names=components or self.dataset.encoding.feature_names,
            title=f"Metric learning on {self.facts['data']}",
            summary=self.summary,
            notes=self.notes,
        )


def compare_table(
    data: TableLike | None = None,
    label: str | None = None,
    *,
    tuples: TupleFile | None = None,
    methods: Sequence[str] = (),
    scoring: str = "accuracy",
    k: int = 1,
    folds: int | None = None,
    pca: int | None = None,
    n_jobs: int | None = None,
    options: ReadOptions | None = None,
) -> ComparedTable:
    """Compare methods on held-out rows of a raw table, as ``kcml compare`` does.

    Parameters
    ----------
    data : str, path or DataFrame, default=None
        The table. None takes scikit-learn's wine data.
    label : str, default=None
        The column of classes: a name, a number counted from 1, ``"first"`` or ``"last"``.
    tuples : TupleFile, default=None
        Pairs or triplets of the rows, to learn from in place of labels.
    methods : str or list of str, default=()
        Registered names, or ``"all"``. By default, a few that suit the supervision.
    scoring : str, default="accuracy"
        As for :func:`compare`. ``"r2"`` takes the label as a number.
    k : int, default=1
        The k of k-NN.
    folds : int, default=None
        How many folds. None takes the file's official split if it has one, and otherwise 5.
    pca : int, default=None
        First reduce each training part to this many dimensions.
    n_jobs : int, default=None
        Fits to run at once.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    ComparedTable
        Its ``table`` is that of :func:`compare`, with the table's groups held out whole. If it
        has a time, ``later_error`` is that of its latest fifth.
    """
    check_count("pca", pca, optional=True)
    tuples = tuples or TupleFile()
    numeric = is_regression(scoring)
    kind = "constraints" if tuples.path else "target" if numeric else "classes"
    usual = "demo" if data is None else "compare" if kind == "classes" else f"compare_{kind}"
    names = _method_names(as_words(methods or preset(usual)), kind)
    source, label = (_wine(), label or "cultivar") if data is None else (data, label)
    options = options or ReadOptions()
    dataset = read_training(source, label, options, need_label=not tuples.path, numeric=numeric)
    X = dataset.X_with_gaps
    y = tuples.read(dataset) or np.asarray(dataset.y)
    supervision = weighted(supervision_for([], y, X, scoring), dataset.weights)
    splits = _split(dataset, supervision, folds, scoring)
    fewest = min(len(fold.train) for fold in splits)
    if pca and pca > (most := min(X.shape[1], fewest)):
        raise ValueError(f"`pca={pca}` is more than this data has. Give at most {most}.")
    if k > fewest:
        raise ValueError(f"`k={k}` is more than the {fewest} rows to train on. Lower it.")
    if gaps := np.isnan(X).any(axis=1).sum():
        dataset.notes.append(
            f"Filled the gaps in {gaps} of the rows with the medians of each training part."
        )
    notes = dataset.tell(filled=False)
    settings = {"k": k, "scoring": scoring, "preprocessor": _preprocessor(X, pca), "n_jobs": n_jobs}
    run = partial(compare, {name: name for name in names}, X, supervision, **settings)
    with set_within(COLUMN_NAMES, () if pca else dataset.encoding.feature_names):
        table = run(cv=splits)
        if later := supervision.predicts and later_fold(dataset.times, dataset.groups):
            table["later_error"] = run(cv=[later])["error"]
    name = "wine" if data is None else table_name(data)
    reduced = f" (PCA to {pca})" if pca else ""
    where = f"over {len(splits)} folds of {dataset.held_out_rows}"
    where = f"on the file's {len(splits[0].test):,} test rows" if len(splits) == 1 else where
    where += f", and later on the {dataset.later_rows}" if later else ""
    summary = (
        f"{name}: {len(X):,} rows, {X.shape[1]:,} features{reduced}, {supervision.describe()}; "
        f"{supervision.error_name(scoring, k)} "
        f"{where}. "
        f"{legend_of('euclidean', BASELINES['euclidean'])[0]}"
    )
    facts = {
        "data": name,
        "n_rows": len(X),
        "n_features": X.shape[1],
        "pca": pca,
        "k": k,
        "scoring": scoring,
        "n_folds": len(splits),
    }
    return ComparedTable(table, summary, notes, facts, dataset, splits[0], files_among(data))


def _method_names(given: Sequence[str], kind: str) -> list[str]:
    if given == ("all",):
        takes = {name: kinds_taken(resolve("method", name)) for name in registered("method")}
        return [name for name in takes if kind in (takes[name] or {"classes"})]
    for name in given:
        check_method_name(name)
    return [name for name in given if name not in BASELINES]


def _preprocessor(X: Matrix, pca: int | None) -> Any:
    """Return the filling of gaps and the PCA, which must see training rows only; or None."""
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline

    steps = [gap_filler()] if np.isnan(X).any() else []
    steps += [PCA(pca, random_state=0)] if pca else []
    return make_pipeline(*steps) if steps else None


def _split(
    dataset: Dataset, supervision: Supervision, n_folds: int | None, scoring: str
) -> list[Fold]:
    if n_folds is None and 0 < dataset.n_train < supervision.n_rows and supervision.predicts:
        return [Fold(np.arange(dataset.n_train), np.arange(dataset.n_train, supervision.n_rows))]
    supervision.check_folds(n_folds or 2)
    if n_folds is None:
        return draw_folds(supervision, dataset.X, groups=dataset.groups, scoring=scoring)
    return supervision.folds(n_folds, dataset.X, dataset.groups, 0, scoring)


def _wine() -> Any:
    from sklearn.datasets import load_wine

    wine = load_wine(as_frame=True)
    return wine.data.assign(cultivar=wine.target_names[wine.target])
