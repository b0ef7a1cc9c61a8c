"""From a table to a metric that takes such tables, with its score on held-out rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.evaluation.report import write_model_report
from kcml_framework.metric.decision import check_precision
from kcml_framework.metric.metric import Metric, row_checksums
from kcml_framework.prediction.estimators import (
    MetricClassifier,
    MetricPredictor,
    MetricRegressor,
)
from kcml_framework.prediction.metric_fit import MetricFit
from kcml_framework.prediction.report import write_predictor_report
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Supervision, kinds_taken
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.labels import TAKEN_AS_TARGET
from kcml_framework.supervision.reading import is_regression, supervision_of
from kcml_framework.supervision.twins import with_twins_known
from kcml_framework.support.checks import ConflictError
from kcml_framework.support.files import files_among, refuse_inputs
from kcml_framework.support.messages import (
    COLUMN_NAMES,
    counted,
)
from kcml_framework.support.objects import set_within
from kcml_framework.support.types import PathLike
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.encoder import options_of
from kcml_framework.tables.formats import TableLike, table_name
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training
from kcml_framework.tables.writing import TableResult


@dataclass(frozen=True, eq=False)
class FittedTable:
    """What :func:`fit_table` gives."""

    #: The metric, with the table's encoding and the k that served best. It is ready to save.
    metric: Metric
    #: The fitted estimator.
    learner: Any
    #: Sentences on the fit and on its held-out score.
    summary: list[str]
    #: The table as it was read, with the notes on what was decided.
    dataset: Dataset
    #: What is known about the rows that were learned from, which are the table's first.
    supervision: Supervision
    #: The files that were read, which no result will replace.
    inputs: tuple[Path, ...] = ()

    def doubtful(self) -> TableResult:
        """Return the name and the label of each row that was left out as wrongly labelled."""
        rows = getattr(self.learner, "doubtful_", [])
        dataset = self.dataset
        columns = (dataset.row_names(), *dataset.label_column())
        return TableResult(
            [(heading, cells[rows]) for heading, cells in columns], inputs=self.inputs
        )

    def write_report(self, path: PathLike, title: str = "Metric learning") -> None:
        """Write the summary, and pictures of the metric, into one page.

        A predictor's page has its held-out scores, its errors, its calibration, the columns that
        matter and a few explained cases.

        Parameters
        ----------
        path : str or path
            The HTML file.
        title : str, default="Metric learning"
            The page's heading.
        """
        refuse_inputs(path, self.inputs)
        fitted = self.learner
        if isinstance(fitted, MetricPredictor) and fitted._held_out:
            write_predictor_report(path, fitted._predictor, fitted._held_out, title, self.summary)
            return
        X = self.dataset.X[: self.supervision.n_rows]
        notes = self.dataset.notes
        write_model_report(path, self.metric, X, self.supervision, title, self.summary, notes)


def fit_table(
    data: TableLike,
    label: str | None = None,
    *,
    target: str | None = None,
    tuples: TupleFile | None = None,
    learner: Any = None,
    guess_target: bool | None = None,
    hold_out: bool = True,
    keep_start: bool | None = None,
    precision: float | None = None,
    prevalence: float | None = None,
    options: ReadOptions | None = None,
) -> FittedTable:
    """Learn a metric from a raw table and score it on held-out rows, as ``kcml fit`` does.

    Parameters
    ----------
    data : str, path or DataFrame
        The table.
    label : str, default=None
        The column of classes: a name, a number counted from 1, ``"first"`` or ``"last"``.
    target : str, default=None
        Like ``label``, for a column of numbers to predict.
    tuples : TupleFile, default=None
        Pairs or triplets of the rows, to learn from in place of labels.
    learner : str, estimator or callable, default=None
        The method. A function is given ``"classes"``, ``"target"``, ``"pairs"`` or ``"triplets"``,
        and returns the estimator. None takes the usual method for each. ``"auto"``, a
        :class:`MetricClassifier` or a :class:`MetricRegressor` learns a predictor, as ``--auto``
        does.
    guess_target : bool, default=None
        Whether labels that look like measurements become a numeric target. None allows that unless
        a ``learner`` other than ``"auto"`` is given.
    hold_out : bool, default=True
        Whether to score held-out rows, and choose k on them. It costs further fits.
    keep_start : bool, default=None
        Whether the starting distance takes the place of a metric that held-out rows show to be
        worse. None does so unless a ``learner`` is given.
    precision : float, default=None
        For pairs: set the threshold so that this share of the pairs it accepts are true matches.
    prevalence : float, default=None
        With ``precision``: the share of all pairs of the table's rows that are true matches.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    FittedTable
        Its ``metric`` takes such tables and can be saved, and its ``summary`` gives the scores.
    """

    def made_for(purpose: str) -> Any:
        if callable(learner):
            return learner(purpose)
        if learner == "auto":
            return MetricRegressor() if purpose == "target" else MetricClassifier()
        return resolve("method", preset(purpose)[0] if learner is None else learner)

    tuples = tuples or TupleFile()
    if target and (label or tuples.path):
        raise ConflictError("Give `target` alone, and not with `label`, `pairs` or `triplets`.")
    estimator = made_for("target" if target else tuples.purpose)
    numeric = bool(target) or is_regression(getattr(estimator, "scoring", None), estimator)
    numeric = numeric or isinstance(estimator, MetricRegressor)
    options = options or ReadOptions()
    predicting = isinstance(estimator, MetricPredictor)
    if predicting and estimator.encoder:
        options = options_of(estimator.encoder, options)
    if predicting and tuples.path:
        raise ValueError("A predictor learns from `label` or `target`, and not from tuples.")
    if options.weight and not predicting:
        raise ValueError("`weight` is for a predictor, which `MetricClassifier` learns.")
    if (precision, prevalence) != (None, None):
        check_precision(precision, prevalence)
        if not tuples.pairs:
            raise ValueError("`precision` sets a threshold for `pairs`. Give those.")
    guessing = (learner in (None, "auto") if guess_target is None else guess_target) and not numeric
    dataset = read_training(
        data,
        label or target,
        options,
        need_label=not tuples.path,
        numeric=None if guessing and not tuples.path else numeric,
    )
    supervision = _supervision(dataset, tuples, estimator)
    if not numeric and is_regression(supervision.scorings[0]):
        dataset.notes.append(TAKEN_AS_TARGET)
        estimator = made_for("target")
    dataset.tell()
    names = tuple(dataset.encoding.feature_names)
    inputs = files_among(data, tuples.path)
    if predicting:
        fitted = estimator
        metric, lines = _fit_predictor(fitted, dataset, supervision.n_rows)
    else:
        rows = dataset.among(np.arange(supervision.n_rows))
        keeping = learner is None if keep_start is None else keep_start
        with set_within(COLUMN_NAMES, names):
            job = MetricFit(estimator, rows, supervision)
            if hold_out or precision:
                job.hold_out(keeping, precision, prevalence)
        fitted = job.fitted
        lines = job.lines
        made = job.metric.provenance | {"supervision": supervision.kind} | job.scores
        made["rows_seen"] = row_checksums(rows.X)
        metric = replace(
            job.metric, feature_names=names, encoding=dataset.encoding.to_dict(), provenance=made
        )
    metric = replace(metric, provenance=metric.provenance | {"data": table_name(data)})
    return FittedTable(metric, fitted, lines, dataset, supervision, inputs)


def _fit_predictor(estimator: Any, dataset: Dataset, n_rows: int) -> tuple[Metric, list[str]]:
    if isinstance(estimator.learner, Metric):
        raise ValueError("That predictor has its metric already. Give the metric to predict_table.")
    # A file's official test rows get no weight.
    weights = (np.arange(len(dataset)) < n_rows) * (
        1.0 if dataset.weights is None else dataset.weights
    )
    metric = estimator.fit(dataset, dataset.y, weights).metric_
    predictor = estimator._predictor
    vote = predictor.calibration
    made = metric.provenance
    lines = [
        f"Predicts {dataset.label_name} from {counted(len(metric.column_names), 'column')}, by the "
        f"most similar of {made['n_rows']:,} rows.",
        *estimator._held_out.lines(dataset.held_out_rows, dataset.later_rows),
    ]
    if vote.logged:
        lines.append("The target is modelled by its logarithm. Errors are in its own units.")
    if dataset.weights is not None or getattr(estimator, "class_weight", None):
        lines.append("The scores weigh the rows as the fit does.")
    if predictor.known.has_patterns:
        lines.append("Equal rows are taken as separate cases, and vote for each other.")
    setting = f"{'a ridge of ' if vote.kind == 'kernel' else 'k='}{vote.setting:g}"
    return metric, [
        *lines,
        f"The metric is {made['method']}, for the {vote.kind} vote with {setting}.",
    ]


def _supervision(dataset: Dataset, tuples: TupleFile, learner: Any) -> Supervision:
    """Return what is known of the rows to learn from: all, or a file's official training part."""
    constraints = tuples.read(dataset)
    if constraints is not None:
        return with_twins_known(Given.of(constraints, len(dataset)), dataset.X)
    X = dataset.X[: dataset.n_train or None]
    y = np.asarray(dataset.y)[: dataset.n_train or None]
    if len(X) < len(dataset):
        dataset.notes.append(f"Left out the file's {counted(len(dataset) - len(X), 'test row')}.")
    takes = {"target"} if dataset.numeric else kinds_taken(learner)
    supervision = supervision_of(X, y, takes)
    return supervision if getattr(learner, "scale", "auto") is None else supervision.clipped()
