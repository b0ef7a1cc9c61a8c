"""The data sets of a study: arrays, files, or those that come with scikit-learn."""

from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import make_pipeline
from sklearn.utils import indexable

from kcml_framework.evaluation.studies.methods import seeded
from kcml_framework.search.inputs import SearchReader
from kcml_framework.supervision.base import Supervision
from kcml_framework.supervision.folds import Fold, later_fold
from kcml_framework.supervision.labels import MeasurementsError
from kcml_framework.supervision.reading import (
    is_regression,
    is_search,
    scoring_for,
    supervision_for,
    weighted,
)
from kcml_framework.supervision.search import stack_search
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.files import files_among, is_path
from kcml_framework.support.types import CV, Labels
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.formats import open_table
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")


@dataclass(frozen=True, eq=False)
class StudyData:
    """A data set of a :class:`Study`, with what a plain ``(X, y)`` or a file's name cannot say.

    Parameters
    ----------
    source : tuple, str, path or DataFrame
        ``(X, y)``; a file or a DataFrame; or the name of a set that comes with scikit-learn. For a
        search, ``(queries, documents)`` and perhaps the matches, as arrays or as files.
    label : str, default=None
        A table's column of classes or numbers. None takes the file's own labels, or the last
        column.
    tuples : TupleFile, default=None
        Pairs or triplets of a table's rows, to learn from in place of labels.
    options : ReadOptions, default=None
        How to read a table. Its ``weight`` column weighs the held-out rows in every score. If
        its ``time`` names a column, the latest fifth is the one test part.
    n_train : int, default=None
        Train on this many first rows, and test on the rest. None takes the file's official split,
        if it has one. 0 always cross-validates.
    groups : array-like of shape (n_samples,), default=None
        Rows of the same group are held out together, in the tuning too. None takes a table's own.
    unlabelled : label, default=None
        The label of the rows that have no class. They are not scored.
    preprocessor : transformer, default=None
        Fitted on each training part before each method. It replaces the study's own.
    """

    source: Any
    label: str | None = None
    tuples: TupleFile | None = None
    options: ReadOptions | None = None
    n_train: int | None = None
    groups: ArrayLike | None = None
    unlabelled: object = None
    preprocessor: Any = None


class LoadedData(NamedTuple):
    """A data set that is checked and split."""

    X: Any
    supervision: Supervision
    scoring: str
    folds: list[Fold]
    groups: Labels | None
    preprocessor: Any
    #: The same only for the same rows, supervision and groups.
    digest: str
    #: What it is, and what was decided in reading it.
    notes: list[str]


def load(
    given: object, scoring: object, cv: CV, preprocessor: Any, random_state: int, repeats: int
) -> LoadedData:
    """Read and check a data set, and draw its folds."""
    data = given if isinstance(given, StudyData) else StudyData(given)
    steps = preprocessor if data.preprocessor is None else data.preprocessor
    X, y, table = _read(data, scoring if isinstance(scoring, str) else "")
    notes = list(table.notes) if table else []
    if table and np.isnan(X).any():
        steps = gap_filler() if steps is None else make_pipeline(gap_filler(), steps)
        notes.append("Gaps are filled with the medians of each training part.")
    steps = None if steps is None else seeded(steps, random_state)
    X = indexable(from_tensor(X))[0]
    if not isinstance(scoring, str):
        # A callable does not say whether numbers are classes, so the numbers themselves must.
        scoring = "accuracy"
        try:
            supervision_for([], y, X, scoring, data.unlabelled)
        except MeasurementsError:
            scoring = "r2"
    scoring = scoring_for(y, scoring)
    supervision = supervision_for([], y, X, scoring, data.unlabelled)
    supervision = weighted(supervision, table.weights if table else None)
    groups = table.groups if table else None
    groups = groups if data.groups is None else np.asarray(data.groups)
    n_train = (table.n_train if table else 0) if data.n_train is None else data.n_train
    check_count("n_train", n_train, least=0)
    if n_train >= supervision.n_rows and data.n_train:
        raise ValueError(
            f"n_train={n_train} leaves none of the {supervision.n_rows:,} rows to test."
        )
    groups_to_split = None
    if 0 < n_train < supervision.n_rows and (data.n_train or isinstance(cv, Integral)):
        count = getattr(supervision, "n_queries", supervision.n_rows)
        cv = [(np.arange(n_train), np.arange(n_train, count))]
    elif (
        table
        and data.options
        and data.options.time
        and (later := later_fold(table.times, table.groups))
    ):
        cv = [tuple(later)]
    else:
        groups_to_split = groups
    seeds = range(random_state, random_state + (repeats if isinstance(cv, Integral) else 1))
    folds = [f for seed in seeds for f in supervision.folds(cv, X, groups_to_split, seed, scoring)]
    split = f"{len(folds)} folds" if len(folds) > 1 else "one split"
    notes.insert(0, f"{supervision.n_rows:,} rows; {supervision.describe()}; {split}.")
    digest = joblib.hash((X, supervision.among(np.arange(supervision.n_rows)), groups))
    return LoadedData(X, supervision, scoring, folds, groups, steps, digest, notes)


def files_of(given: object) -> tuple[Path, ...]:
    """Return the files that a data set is read from."""
    data = given if isinstance(given, StudyData) else StudyData(given)
    sources = data.source if isinstance(data.source, tuple) else (data.source,)
    return files_among(*sources, data.tuples and data.tuples.path)


def gap_filler() -> Any:
    """Return the step that fills a table's gaps with the medians of each training part."""
    from sklearn.impute import SimpleImputer

    return SimpleImputer(strategy="median", keep_empty_features=True)


def _read(data: StudyData, scoring: str) -> tuple[Any, Any, Dataset | None]:
    """Return the rows, what is known of them, and their table if they come from one."""
    source = data.source
    if isinstance(source, tuple) and is_search([], source[1], scoring):
        queries, documents, matches, relevance, weights, *_ = *source, None, None, None
        if is_path(queries):
            found = SearchReader().read(queries, documents, matches)
            queries = found.queries.X
            documents = found.documents.X
            matches = found.judged
        return *stack_search(queries, documents, matches, relevance, weights), None
    if isinstance(source, tuple):
        if len(source) != 2:
            raise ValueError(f"Give (X, y), and not {len(source)} arrays. StudyData takes groups.")
        return source[0], source[1], None
    if isinstance(source, str) and not Path(source).suffix and not Path(source).exists():
        from sklearn import datasets

        check_choice("bundled data set", source, BUNDLED)
        X, y = getattr(datasets, f"load_{source}")(return_X_y=True)
        return X, y, None
    tuples = data.tuples or TupleFile()
    options = data.options or ReadOptions()

    table = open_table(source, options)
    last = not (data.label or tuples.path or table.labels is not None)
    numeric = is_regression(scoring) if scoring else None
    dataset = read_training(
        table, "last" if last else data.label, options, need_label=False, numeric=numeric
    )
    if last:
        dataset.notes.append(f"The label is {dataset.label_name!r}.")
    return dataset.X_with_gaps, tuples.read(dataset) or dataset.y, dataset
