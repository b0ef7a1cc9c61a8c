"""Filling a table's gaps inside each fold, from its training rows only."""

from typing import Any

from kcml_framework.tables.dataset import Dataset


def gap_filler() -> Any:
    """Return the step that fills a table's gaps with the medians of each training part."""
    from sklearn.impute import SimpleImputer

    return SimpleImputer(strategy="median", keep_empty_features=True)


def notes_before_filling(dataset: Dataset) -> list[str]:
    """Return the reader's notes that hold for ``X_with_gaps``, which it has not filled."""
    return [note for note in dataset.notes if getattr(note, "kind", "") != "filled"]


def count_rows(X: Any) -> int:
    """Return the number of rows of an array, a sparse matrix, a DataFrame or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
