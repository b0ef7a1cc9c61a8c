"""Predicting the labels of one table from those of another, under a saved model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.cli.models import Model
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import Indices, Mask, Matrix
from kcml_framework.tables import Dataset
from kcml_framework.tables.cells import category_key, is_number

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
