"""The steps before a learner, which are fitted on training rows only."""

import copy
from typing import Any, cast

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.supervision.base import Supervision
from kcml_framework.support.messages import note_of
from kcml_framework.support.types import Indices, Matrix
from kcml_framework.support.validation import check_rows
from kcml_framework.tables.dataset import Dataset


def split_pipeline(method: Any) -> tuple[Pipeline | None, Any]:
    """Return the steps of a pipeline before its last, if there are any, and the last."""
    if not isinstance(method, Pipeline):
        return None, method
    return method[:-1] if len(method) > 1 else None, method[-1]


def preprocessed(
    steps: Any, X: Any, supervision: Supervision, train: Indices
) -> tuple[Any, Matrix]:
    """Fit a copy of the steps on the training rows. Return it, and all the rows as it maps them."""
    if steps is None:
        return None, X
    # Only labels or a target can supervise a step, and only their rows.
    numbers, y = supervision.among(train).arguments(cast(Any, train), ())
    fitted = clone(steps).fit(_safe_indexing(X, numbers), y if supervision.predicts else None)
    rows = transformed(fitted, X)
    return fitted, check_rows(rows) if sparse.issparse(rows) else np.asarray(rows)


def transformed(fitted: Any, X: Any) -> Any:
    """Map rows, and leave them as they are. Other libraries' transformers may work in place."""
    return fitted.transform(X if isinstance(fitted, MetricTransformer) else copy.deepcopy(X))


def gap_filler() -> Any:
    """Return the step that fills a table's gaps with the medians of each training part."""
    from sklearn.impute import SimpleImputer

    return SimpleImputer(strategy="median", keep_empty_features=True)


def notes_before_filling(dataset: Dataset) -> list[str]:
    """Return the reader's notes that hold for ``X_with_gaps``, which it has not filled."""
    return [note for note in dataset.notes if note_of(note).kind != "filled"]


def count_rows(X: Any) -> int:
    """Return the number of rows of an array, a sparse matrix, a DataFrame or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
