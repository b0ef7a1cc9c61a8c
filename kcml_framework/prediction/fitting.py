"""From a table to a metric that takes such tables, with its score on held-out rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.evaluation.holdout import HeldOut, before_and_after
from kcml_framework.evaluation.report import write_model_report
from kcml_framework.metric.decision import check_precision
from kcml_framework.metric.metric import Metric
from kcml_framework.prediction.choosing import Choice
from kcml_framework.prediction.estimators import (
    MetricClassifier,
    MetricPredictor,
    MetricRegressor,
)
from kcml_framework.prediction.precision import pairs_to_hold_out, with_precision
from kcml_framework.prediction.report import write_predictor_report
from kcml_framework.prediction.votes import has_patterns
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Supervision, kinds_taken
from kcml_framework.supervision.copies import copies_to_hold_out
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.measurements import TAKEN_AS_TARGET
from kcml_framework.supervision.reading import classes_or_target, is_regression, supervision_of
from kcml_framework.support.files import files_among, refuse_inputs
from kcml_framework.support.messages import (
    announce,
    collected_warnings,
    counted,
)
from kcml_framework.support.types import Matrix, PathLike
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
    #: For a predictor, what its held-out rows showed.
    choice: Choice | None = None
    #: The files that were read, which no result will replace.
    inputs: tuple[Path, ...] = ()

    def doubtful(self) -> TableResult:
        """Return the name and the label of each row that was left out as wrongly labelled."""
        rows, dataset = getattr(self.learner, "doubtful_", []), self.dataset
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
        if self.choice:
            predictor = self.learner._predictor
            write_predictor_report(path, predictor, self.dataset, self.choice, title, self.summary)
            return
        X, notes = self.dataset.X[: self.supervision.n_rows], self.dataset.notes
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
        For pairs: set the threshold so that this share of the pairs it accepts are true matches. A
        third of the given pairs are held out for that.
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
    estimator = made_for("target" if target else tuples.purpose)
    numeric = bool(target) or is_regression(getattr(estimator, "scoring", None), estimator)
    numeric = numeric or isinstance(estimator, MetricRegressor)
    options, predicting = options or ReadOptions(), isinstance(estimator, MetricPredictor)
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
        *(data, label or target, options),
        need_label=not tuples.path,
        numeric=None if guessing and not tuples.path else numeric,
    )
    supervision = _supervision(dataset, tuples, estimator, guessing)
    if not numeric and is_regression(supervision.scorings[0]):
        dataset.notes.append(TAKEN_AS_TARGET)
        estimator = made_for("target")
    announce(*dataset.notes)

    inputs = files_among(data, tuples.path)
    if predicting:
        predictor = _fit_predictor(estimator, dataset, supervision, table_name(data))
        return replace(predictor, inputs=inputs)
    if precision:
        supervision, held = pairs_to_hold_out(supervision)
    fitted = supervision.final_fit(estimator, X := dataset.X[: supervision.n_rows])
    if not isinstance(metric := getattr(fitted, "metric_", None), Metric):
        raise ValueError(f"{estimator!r} gives no metric_ to save. Choose another method.")
    lines, scores = _fit_lines(metric.provenance, metric.n_features), dict[str, Any]()
    tested = hold_out and "tuning" not in metric.provenance
    if held_out := tested and _held_out(fitted, X, supervision):
        keeping = learner is None if keep_start is None else keep_start
        keeping = keeping and held_out.before.beats(held_out.after)
        lines += _held_out_lines(held_out, supervision, keeping)
        if keeping:
            fitted = supervision.fit(held_out.start, X * (metric.scaling != 0))
            metric = fitted.metric_
            held_out = held_out._replace(after=held_out.before, k=held_out.start_k)
        scores = {"held_out": {"before": held_out.before.value, "after": held_out.after.value}}
        scores |= {"k": held_out.k} if supervision.predicts else {}
    made = metric.provenance | {"data": table_name(data), "supervision": supervision.kind}
    made |= {"rows_digest": dataset.rows_digest(), **scores}
    if made.keys() & {"held_out", "tuning"}:
        lines += _context_lines(X, supervision, made)
    if precision and prevalence:
        metric, line = with_precision(metric, X, held, precision, prevalence)
        lines.append(line)
    names, encoding = tuple(dataset.feature_names), dataset.encoding.to_dict()
    metric = replace(metric, feature_names=names, encoding=encoding, provenance=made)
    return FittedTable(metric, fitted, lines, dataset, supervision, inputs=inputs)


def _fit_predictor(
    estimator: MetricPredictor, dataset: Dataset, supervision: Supervision, name: str
) -> FittedTable:
    if isinstance(estimator.learner, Metric):
        raise ValueError("That predictor has its metric already. Give the metric to predict_table.")
    # A file's official test rows get no weight.
    used = np.arange(len(dataset.X)) < supervision.n_rows
    weights = used * (1.0 if dataset.weights is None else dataset.weights)
    with estimator._working():
        choice = estimator._fit_dataset(dataset, np.asarray(dataset.y), weights, dataset.label_name)
    assert choice is not None
    metric, dataset, held_out = estimator.metric_, estimator._table, choice.held_out
    made: dict[str, Any] = metric.provenance | {"data": name, "rows_digest": dataset.rows_digest()}
    made["held_out"] = {"before": held_out.before.score, "after": held_out.after.score}
    vote = estimator._predictor.calibration
    setting = f"{'a ridge of ' if vote.kind == 'kernel' else 'k='}{vote.setting:g}"
    lines = [
        f"Fitted {made['method']} on {counted(made['n_rows'], 'row')} of "
        f"{counted(len(metric.column_names), 'column')}, for the {vote.kind} vote with {setting}."
    ]
    if vote.logged:
        lines.append("The target is modelled by its logarithm. Errors are in its own units.")
    if dataset.weights is not None or getattr(estimator, "class_weight", None):
        lines.append("The scores weigh the rows as the fit does.")
    if has_patterns(estimator._predictor.known):
        lines.append("Equal rows are taken as separate cases, and vote for each other.")
    metric = replace(metric, provenance=made)
    return FittedTable(metric, estimator, lines + held_out.lines(), dataset, supervision, choice)


def _supervision(dataset: Dataset, tuples: TupleFile, learner: Any, guessing: bool) -> Supervision:
    """Return what is known of the rows to learn from: all, or a file's official training part."""
    if (constraints := tuples.read(dataset)) is not None:
        return Given.of(constraints, len(dataset.X))
    X, y = dataset.X[: dataset.n_train or None], np.asarray(dataset.y)[: dataset.n_train or None]
    if len(X) < len(dataset.X):
        dataset.notes.append(f"Left out the file's {counted(len(dataset.X) - len(X), 'test row')}.")
    takes = {"target"} if dataset.numeric else kinds_taken(learner)
    return (classes_or_target if guessing else supervision_of)(X, y, takes)


def _fit_lines(made: dict[str, Any], n_features: int) -> list[str]:
    rows = f"{counted(made['n_rows'], 'row')} of " if "n_rows" in made else ""
    state = "" if made.get("converged", True) else ", without converging"
    gap = "" if made.get("gap") is None else f" (gap {made['gap']:.1e})"
    size = f"{rows}{counted(n_features, 'feature')}"
    lines = [f"Fitted {made.get('method', 'a metric')} on {size}{state}{gap}."]
    if tuning := made.get("tuning"):
        chosen = ", ".join(f"{name}={value}" for name, value in tuning["chosen"].items())
        kept = ", and nothing beat it" if tuning["score"] == tuning["start"] else ""
        spread = f" (± {tuning['spread']:.2%} from fold to fold)" if "spread" in tuning else ""
        lines.append(
            f"Chose {chosen}; its cross-validated {tuning['scoring']} is {tuning['score']:.2%}"
            f"{spread}. That is the best of {tuning['n_tried']:,} settings, so it is flattered: "
            "expect less on new rows."
        )
        lines.append(f"The starting distance scores {tuning['start']:.2%}{kept}.")
    return lines


def _context_lines(X: Matrix, supervision: Supervision, made: dict[str, Any]) -> list[str]:
    """Return what a reader needs beside the held-out scores, to judge them."""
    lines, scoring = [], made.get("tuning", {}).get("scoring", supervision.scorings[0])
    if (trivial := supervision.trivial_score()) is not None and scoring == supervision.scorings[0]:
        lines.append(f"{supervision.trivial_guess} scores {trivial:.2%}.")
    with collected_warnings():
        copies = copies_to_hold_out(X, None)
    if copies is not None:
        distinct = f"{len(np.unique(copies)):,} of the {len(X):,} rows are distinct"
        lines.append(f"Only {distinct}; each was held out together with its copies.")
    return lines


def _held_out(learner: Any, X: Matrix, supervision: Supervision) -> HeldOut | None:
    try:
        return before_and_after(learner, X, supervision)
    except (ValueError, MemoryError) as fault:
        announce(f"No rows could be held out. {fault}")
        return None


def _held_out_lines(held_out: HeldOut, supervision: Supervision, keeps_start: bool) -> list[str]:
    before, after, k, count, *_ = held_out
    measure = f"k-NN {supervision.score_name}" if supervision.predicts else supervision.measure
    gain, error = after.over(before)
    cases = counted(count, "held-out row" if supervision.predicts else "held-out constraint")
    with_k = f", with k={k}" if supervision.predicts else ""
    lines = [
        f"On {cases}, the {measure} went from {before.value:.2%} to {after.value:.2%} "
        f"({100 * gain:+.1f} ± {100 * error:.1f} points){with_k}."
    ]
    if not after.beats(before):
        verdict = "That is a loss" if before.beats(after) else "That is within the noise"
        verdict += ", so the starting distance is saved in its place" * keeps_start
        lines.append(f"{verdict}. {supervision.tuning()} tries other methods, and keeps the best.")
    return lines
