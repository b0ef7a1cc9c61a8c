"""Reading tables as a metric's own was read, and mapping or scoring their rows."""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from kcml_framework.metric.metric import Metric, has_seen
from kcml_framework.supervision.labels import TAKEN_AS_TARGET
from kcml_framework.support.arrays import LARGE_BLOCK, blocks, on_sphere
from kcml_framework.support.checks import ConflictError, check_choice
from kcml_framework.support.files import files_among, is_path
from kcml_framework.support.messages import counted
from kcml_framework.support.progress import announce
from kcml_framework.support.types import Matrix, PathLike
from kcml_framework.tables.constraints import read_pairs
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import NoSuchColumnError
from kcml_framework.tables.formats import TableLike, table_name
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import holds_measurements
from kcml_framework.tables.writing import TableResult, write_table

#: For a metric that records no k of its own.
USUAL_K = 5


class ModelTables:
    """A metric, and the options with which one call reads its tables."""

    # One of two tables may lack the column that ``label`` names. If both do, it is misspelled.
    _may_lack_label = False

    def __init__(
        self,
        model: Metric | PathLike,
        options: ReadOptions | None,
        label: str | None = None,
        target: str | None = None,
    ) -> None:
        if label and target:
            raise ConflictError("Give `label` or `target`, and not both.")
        self.metric = metric = model if isinstance(model, Metric) else Metric.load(model)
        self._options = options or ReadOptions()
        self._label = label or target
        self.encoding = metric.table_encoding()
        self._for_target = metric.provenance.get("supervision") == "target"
        #: Whether the labels are numbers to predict.
        self.numeric = bool(target) or (self._for_target and not label)
        self.notes: list[str] = []
        #: The files that have been read.
        self.inputs = files_among(model)

    def read(self, data: TableLike, documents: bool = False) -> Dataset:
        """Read one table, as the metric's own was read or as its ``documents`` were."""
        dataset = self._read(data, documents)
        self.notes += dataset.tell()
        return dataset

    def read_both(
        self, data: TableLike, reference: TableLike | None, labelled: bool = False
    ) -> tuple[Dataset, Dataset]:
        """Read the rows that search and the rows that are searched, which may be the same."""
        files = all(is_path(each) for each in (data, reference))
        alone = reference is None or reference is data or (files and Path(data).samefile(reference))
        source = data if alone else reference
        self._may_lack_label = not alone
        searched = self._read(source, not alone, labelled)
        # The column that a fit took as classes holds classes, whatever they look like.
        in_doubt = self._for_target or searched.label_name != self.encoding.name_of("label")
        in_doubt = in_doubt and labelled and not self.numeric
        if in_doubt and holds_measurements(searched, self._for_target):
            if not self._for_target:
                raise ValueError(
                    "The reference's labels look like measurements. To predict numbers, name their "
                    "column with `target`."
                )
            self.numeric = True
            searched = self._read(source, not alone, labelled)
            searched.notes.append(TAKEN_AS_TARGET)
        if alone:
            self.notes += searched.tell()
            return searched, searched
        asked = self._read(data)
        for table, dataset in ((data, asked), (source, searched)):
            self.notes += dataset.tell(f"{table_name(table)}: ")
        return asked, searched

    def caveats(self, dataset: Dataset) -> list[str]:
        """Return what to say beside a score on these rows, if the metric was fitted on some."""
        same_file = dataset.digest and dataset.digest == self.encoding.digest
        if not (same_file or has_seen(self.metric.provenance, dataset.X)):
            return []
        after = (self.metric.provenance.get("held_out") or {}).get("after")
        fair = f"Held-out rows scored {after:.2%} in the fit." if after else "Score new rows."
        return [f"The metric has seen these rows in training, which flatters that score. {fair}"]

    def documents(self, X: Matrix) -> Matrix:
        """Map the rows that are searched."""
        if self.metric.side == "both":
            return self.metric.transform(X)
        rows = on_sphere(self.metric.transform_documents(X))
        announce(*(notes := note_of_zeros(int(rows[:, -1].sum()))))
        self.notes += notes
        return rows

    def queries(self, X: Matrix) -> Matrix:
        """Map the rows that search."""
        rows = self.metric.transform(X)
        return rows if self.metric.side == "both" else np.pad(rows, ((0, 0), (0, 1)))

    def _read(self, data: TableLike, documents: bool = False, labelled: bool = False) -> Dataset:
        self.inputs += files_among(data)
        own = self.metric.provenance.get("documents_encoding") if documents else None
        encoding = Encoding.from_dict(own) if own else self.encoding
        if (
            documents
            and not own
            and self.metric.side == "query"
            and self.metric.n_outputs != self.metric.n_features
        ):
            encoding = Encoding.numeric(self.metric.n_outputs)
        try:
            dataset = read_for_model(data, encoding, self._options, self._label, self.numeric)
        except NoSuchColumnError:
            if labelled or not self._may_lack_label:
                raise
            self._may_lack_label = False
            return read_for_model(data, encoding, self._options, None, self.numeric)
        if labelled and dataset.labelled.sum() < 2:
            raise no_labels(data, "predict from. Give a table that has them as `reference`")
        return dataset


def note_of_zeros(count: int) -> list[str]:
    """Return a note on so many documents of zeros, if there are any."""
    note = f"Found {counted(count, 'document')} of zeros, whose cosine with every query is 0."
    return [f"{note} Embed them again."] if count else []


def no_labels(data: TableLike, purpose: str) -> ValueError:
    """Return the error for a table that needs labels for this purpose."""
    remedy = "Name their column with `label` or `target`."
    return ValueError(f"{table_name(data)} has no labels to {purpose}. {remedy}")


def transform_table(
    model: Metric | PathLike,
    data: TableLike,
    output: PathLike,
    *,
    normalize: bool | None = None,
    rows: str | None = None,
    options: ReadOptions | None = None,
) -> Matrix:
    """Map a table's rows and write them with their IDs and labels, as ``kcml transform`` does.

    Parameters
    ----------
    model : Metric, str or path
        A metric, or its file.
    data : str, path or DataFrame
        The table.
    output : str or path
        The file to write, whose suffix names the format.
    normalize : bool, default=None
        Whether to centre the output and scale it to unit length, for a cosine index. None takes the
        setting of the fit.
    rows : {"queries", "documents"}, default=None
        What the table holds. A metric that maps only queries must be told.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    ndarray of shape (n_samples, n_outputs)
        The mapped rows.
    """
    check_choice("rows", rows, (None, "queries", "documents"))
    tables = ModelTables(model, options)
    if tables.metric.side == "query" and rows != "queries":
        raise ValueError(
            f"The model maps queries only, and documents stay as they are. If {table_name(data)} "
            'holds queries, say so with `rows="queries"`.'
        )
    dataset = tables.read(data, documents=rows == "documents")
    mapped = tables.metric.transform(dataset.X, normalize)
    columns = [*([] if dataset.ids is None else [dataset.row_names()]), *dataset.label_column()]
    columns += [(f"component_{number}", cells) for number, cells in enumerate(mapped.T, 1)]
    write_table(output, TableResult(columns).to_frame(), tables.inputs, mapped)
    return mapped


def score_pairs(
    model: Metric | PathLike,
    data: TableLike,
    pairs: PathLike,
    *,
    rows_by: str | None = None,
    constraints_header: bool | None = None,
    options: ReadOptions | None = None,
) -> TableResult:
    """Measure and judge pairs of rows of a table, as ``kcml score`` does.

    Parameters
    ----------
    model : Metric, str or path
        A metric, or its file.
    data : str, path or DataFrame
        The table.
    pairs : str or path
        A file with lines of two rows, and perhaps ``same`` or ``different``.
    rows_by : {"number", "id"}, default=None
        See :class:`TupleFile`.
    constraints_header : bool, default=None
        See :class:`TupleFile`.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    TableResult
        Each pair's ``distance`` and, if the metric has a threshold, its ``probability`` and
        ``decision``. If the file gives verdicts, ``score`` is the accuracy.
    """
    tables = ModelTables(model, options)
    dataset = tables.read(data)
    metric = tables.metric
    decision = metric.decision
    told = len(dataset.notes)
    ends, similar = read_pairs(pairs, dataset, constraints_header, rows_by, need_verdicts=False)
    announce(*dataset.notes[told:])
    parts = blocks(len(ends), LARGE_BLOCK // metric.n_features)
    distances, statistics = (
        np.concatenate([measure(dataset.X[ends[part]]) for part in parts])
        for measure in (metric.pair_distance, metric.pair_statistic)
    )
    first, second = dataset.row_names()[1][ends.T]
    columns = [("first", first), ("second", second), ("distance", distances)]
    scores = []
    summary = []
    accuracy = None
    if decision:
        alike = statistics <= decision.threshold
        columns.append(("probability", decision.probability(statistics)))
        columns.append(("decision", np.where(alike, "same", "different")))
        if len(similar):
            accuracy = float(np.mean(alike == similar))
            scores.append(f"accuracy {accuracy:.2%}")
        summary.append(
            f"The decision is 'same' at a probability of {decision.cut:.4g} or "
            f"{'more' if decision.slope < 0 else 'less'}, where the model's threshold lies."
        )
    else:
        announce("The model has no threshold, so there are only distances. Fit on pairs for one.")
    if len(similar):
        columns.append(("given", np.where(similar, "same", "different")))
    if 0 < similar.sum() < len(similar):
        scores.append(f"ROC AUC {roc_auc_score(similar, -statistics):.2%}")
    if scores:
        line = f"On {counted(len(ends), 'pair')}: {', '.join(scores)}."
        summary[:0] = [line, *tables.caveats(dataset)]
    return TableResult(
        columns, summary, dataset.notes, accuracy, tables.inputs + files_among(pairs)
    )
