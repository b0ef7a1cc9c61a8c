"""A saved model, and the tables that it is used on."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli.options import Command
from kcml_framework.cli.paths import INPUT
from kcml_framework.cli.terminal import tell
from kcml_framework.metric.metric import Metric
from kcml_framework.support.arrays import Matrix, unit_rows
from kcml_framework.tables import Dataset, Encoding, ReadOptions, read_for_model
from kcml_framework.tables.errors import NoSuchColumnError

# For a model that was saved without one.
_USUAL_K = 5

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
        self.for_target = made.get("supervision") == "target"
        #: Whether the labels are numbers to predict. ``--label`` means classes.
        self.numeric = bool(target) or (self.for_target and not label)

    def read(self, path: Path, may_lack_label: bool = True, documents: bool = False) -> Dataset:
        """Read a table as the model's own was read, or as its ``documents`` were."""
        own = self.metric.provenance.get("documents_encoding") if documents else None
        encoding = Encoding.from_dict(own) if own else self.encoding
        read = functools.partial(read_for_model, path, encoding, self._reading)
        try:
            return read(self._label, self.numeric)
        except NoSuchColumnError:
            if not may_lack_label:
                raise
            return read(None, self.numeric)

    def caveats(self, dataset: Dataset) -> list[str]:
        """Return what to say beside a score on these rows, if the metric was fitted on them."""
        made = self.metric.provenance
        same_file = dataset.digest and dataset.digest == self.encoding.digest
        if not (same_file or made.get("rows_digest") == dataset.rows_digest()):
            return []
        after = (made.get("held_out") or {}).get("after")
        fair = f"Held-out rows scored {after:.2%} in the fit" if after else "Score new rows"
        return [
            f"The metric has seen these rows in training, which may flatter that score. {fair}."
        ]

    def queries(self, X: Matrix) -> Matrix:
        """Map rows that look for neighbours."""
        return self.metric.transform(X)

    def documents(self, X: Matrix) -> Matrix:
        """Map rows that may be found."""
        return self.metric.transform(X) if self.metric.side == "both" else unit_rows(X)


def tell_notes(*read: tuple[Path, Dataset]) -> None:
    """Say what was decided in reading each table; of several, after its name."""
    for path, dataset in read:
        tell(*(f"{path}: {note}" if len(read) > 1 else note for note in dataset.notes))


def row_names(dataset: Dataset) -> tuple[str, Any]:
    """Return a heading and a name for each row: its ID, or else its number counted from 0."""
    if dataset.ids is None:
        return "row", np.flatnonzero(dataset.kept)
    return dataset.id_name, np.array(dataset.ids, object)
