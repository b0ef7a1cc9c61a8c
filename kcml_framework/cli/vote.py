"""Predicting the labels of one table from those of another, under a saved model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.cli.models import Model, tell_notes
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.copies import copies_of
from kcml_framework.supervision.measurements import MeasurementsError
from kcml_framework.supervision.reading import supervision_of
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import Indices, Labels, Matrix
from kcml_framework.tables import Dataset
from kcml_framework.tables.cells import category_key, is_number, to_number

# More labels than this, most of them on one row each, may be measurements.
_FEW_CLASSES = 10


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
        source = data if alone or reference is None else reference
        known = model.read(source, False, documents=not alone)
        if known.labelled.sum() < 2:
            raise ValueError(
                f"{source} has no labels to predict from. Give a table that has them "
                "as --reference, and name their column with --label or --target."
            )
        if model.for_target and not model.numeric and _are_measurements(known):
            model.numeric = True
            known = model.read(source, False, documents=not alone)
            known.notes.append("The labels look like measurements, so they are a numeric target.")
        asked = known if alone else model.read(data)
        tell_notes(*{data: asked, source: known}.items())
        return cls(model, asked, known, min(k or model.k, int(known.labelled.sum()) - alone))

    @cached_property
    def known(self) -> Classes | Target:
        """The labels of the reference rows that have one."""
        assert self.reference.y is not None
        y = self.reference.y[self.reference.labelled]
        if self.model.numeric:
            return Target(np.asarray(y, np.float64))
        names, numbers = np.unique(y, return_inverse=True)
        if _are_fractions(names, len(y)):
            raise ValueError(
                f"The reference's labels look like measurements: its {len(y):,} rows have "
                f"{len(names):,} of them. To predict numbers, name their column with --target."
            )
        return Classes(numbers, names)

    @cached_property
    def _copies(self) -> Indices | None:
        return copies_of(self.reference.X[self.reference.labelled])

    @cached_property
    def _rows(self) -> Matrix:
        return self.model.documents(self.reference.X[self.reference.labelled])

    def arguments(
        self, X: Matrix, rows: Any = slice(None)
    ) -> tuple[Matrix, Matrix, int, Indices | None, Indices | None]:
        """Return what ``known`` predicts by, for features that stand for these rows of the data."""
        if self.data is not self.reference:
            return self.model.queries(X), self._rows, self.k, None, None
        present = self.reference.labelled
        own = np.where(present, present.cumsum() - 1, -1)[rows]
        return self.model.queries(X), self._rows, self.k, own, self._copies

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
        measure = f"{self.k}-NN {'R²' if self.model.numeric else 'accuracy'}"
        if self.data is not self.reference:
            return measure
        left_out = "each row" if self._copies is None else "each row and its copies"
        return f"{measure}, {left_out} left out of its own vote"


def _are_fractions(names: Labels, n_rows: int) -> bool:
    """Say whether many labels are numbers that are not all whole."""
    if len(names) <= max(n_rows / 2, _FEW_CLASSES) or names.dtype.kind in "iu":
        return False
    texts = names.astype(str)
    return all(map(is_number, texts)) and not all(each.lstrip("+-").isdecimal() for each in texts)


def _are_measurements(dataset: Dataset) -> bool:
    """Say whether ``kcml fit`` would take these labels for a numeric target."""
    assert dataset.y is not None
    X, y = dataset.X[dataset.labelled], dataset.y[dataset.labelled]
    if not all(map(is_number, np.unique(y).astype(str))):
        return False
    try:
        supervision_of(
            X, [to_number(each, ".") or to_number(each, ",") for each in y.astype(str)], ()
        )
    except ValueError as error:
        return isinstance(error, MeasurementsError)
    return False
