"""A saved model, and the tables that it is used on."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli.options import Command
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.terminal import tell
from kcml_framework.learning.metric import Metric
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import Indices, Mask, Matrix, unit_rows
from kcml_framework.tables import Dataset, Encoding, ReadOptions, read_for_model
from kcml_framework.tables.cells import category_key, is_number
from kcml_framework.tables.errors import NoSuchColumnError

# For a model that was saved without one.
_USUAL_K = 5
# More labels than this, most of them on one row each, may be measurements.
_FEW_CLASSES = 10

k_option = click.option(
    "--k",
    type=click.IntRange(1),
    help=f"The neighbours that vote; by default the model's, or {_USUAL_K}.",
)
target_option = click.option(
    "--target", metavar="COLUMN", help="Like --label, for a column of numbers to predict."
)


def reference_option(meaning: str) -> Callable[[Command], Command]:
    """Add ``--reference``, the table among whose rows neighbours are sought."""
    return click.option("--reference", type=INPUT, help=meaning)


class Model:
    """A model file, with the options of one command for reading its tables."""

    def __init__(
        self, path: Path, reading: ReadOptions, label: str | None = None, target: str | None = None
    ) -> None:
        if label and target:
            raise click.UsageError("Cannot use --label with --target; give one or the other.")
        self.metric, self._reading, self._label = Metric.load(path), reading, label or target
        stored, made = self.metric.encoding, self.metric.provenance
        plain = Encoding.numeric(self.metric.feature_names or self.metric.n_features)
        self.encoding = plain if stored is None else Encoding.from_dict(stored)
        tuning = made.get("tuning") or {}
        self.k: int = made.get("k") or tuning.get("chosen", {}).get("k") or _USUAL_K
        self.numeric = bool(target) or made.get("supervision") == "target"

    def read(self, path: Path, may_lack_label: bool = True, named: bool = False) -> Dataset:
        """Read a table as the model's own was read, and say what was decided."""
        read = functools.partial(read_for_model, path, self.encoding, self._reading)
        try:
            dataset = read(self._label, self.numeric)
        except NoSuchColumnError:
            if not may_lack_label:
                raise
            dataset = read(None, self.numeric)
        tell(*(f"{path}: {note}" if named else note for note in dataset.notes))
        return dataset

    def queries(self, X: Matrix) -> Matrix:
        """Map rows that look for neighbours."""
        return self.metric.transform(X)

    def documents(self, X: Matrix) -> Matrix:
        """Map rows that may be found."""
        return self.metric.transform(X) if self.metric.side == "both" else unit_rows(X)


@dataclass(frozen=True, eq=False)
class Vote:
    """Predicts the labels of ``data`` from the labelled rows of ``reference``, or of itself."""

    model: Model
    data: Dataset
    reference: Dataset
    k: int

    @classmethod
    def of(cls, model: Model, data: Path, reference: Path | None, k: int | None) -> "Vote":
        """Read the two tables, or the one."""
        alone = reference is None or reference.samefile(data)
        asked = model.read(data, may_lack_label=not alone, named=not alone)
        known = asked if alone or not reference else model.read(reference, False, named=True)
        if labelled(known).sum() < 2:
            raise ValueError(
                f"{reference or data} has no labels to predict from. Give a table that has them "
                "as --reference, and name their column with --label or --target."
            )
        return cls(model, asked, known, min(k or model.k, int(labelled(known).sum()) - alone))

    @cached_property
    def known(self) -> Classes | Target:
        """The labels of the reference rows that have one."""
        assert self.reference.y is not None
        y = self.reference.y[labelled(self.reference)]
        if self.model.numeric:
            return Target(np.asarray(y, np.float64))
        names, numbers = np.unique(y, return_inverse=True)
        many = len(names) > max(len(y) / 2, _FEW_CLASSES)
        if many and names.dtype.kind not in "iu" and all(map(is_number, names.astype(str))):
            raise ValueError(
                f"The reference's labels look like measurements: its {len(y):,} rows have "
                f"{len(names):,} of them. To predict numbers, name their column with --target."
            )
        return Classes(numbers, names)

    @cached_property
    def _rows(self) -> Matrix:
        return self.model.documents(self.reference.X[labelled(self.reference)])

    def arguments(
        self, X: Matrix, rows: Any = slice(None)
    ) -> tuple[Matrix, Matrix, int, Indices | None]:
        """Return what ``known`` predicts by, for features that stand for these rows of the data."""
        own, present = None, labelled(self.reference)
        if self.data is self.reference:
            own = np.where(present, present.cumsum() - 1, -1)[rows]
        return self.model.queries(X), self._rows, self.k, own

    def score(self, predicted: Any, rows: Any) -> float:
        """Return the accuracy, or R², of predictions for these labelled rows of the data."""
        assert self.data.y is not None
        truth = self.data.y[rows]
        if self.model.numeric:
            return 1 - float(np.mean((predicted - truth) ** 2) / (truth.var() or np.nan))
        exact = any(each.exact for each in self.model.encoding.columns if each.role == "label")
        names, places = np.unique(
            np.append(predicted.astype(str), truth.astype(str)), return_inverse=True
        )
        keys = np.array([category_key(name, exact) for name in names])[places].reshape(2, -1)
        return float(np.mean(keys[0] == keys[1]))

    @property
    def measure(self) -> str:
        """What :meth:`score` measures, in words."""
        alone = ", each row left out of its own vote" * (self.data is self.reference)
        return f"{self.k}-NN {'R²' if self.model.numeric else 'accuracy'}{alone}"


def labelled(dataset: Dataset) -> Mask:
    """Say which rows have a label."""
    if dataset.y is None:
        return np.zeros(len(dataset.X), np.bool_)
    return np.asarray(
        ~np.isnan(dataset.y) if dataset.y.dtype.kind == "f" else dataset.y.astype(str) != ""
    )


def row_names(dataset: Dataset) -> tuple[str, Any]:
    """Return a heading and a name for each row: its ID, or else its number counted from 0."""
    if dataset.ids is None:
        return "row", np.flatnonzero(dataset.kept)
    return dataset.id_name, np.array(dataset.ids, object)
