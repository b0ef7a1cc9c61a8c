"""The command line's encoding of a table, as a scikit-learn transformer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kcml_framework.support.checks import Flag, check_parameters
from kcml_framework.support.types import Labels, Matrix
from kcml_framework.support.validation import check_rows
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.derived import with_derived
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.frames import as_frame
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import LISTS, ReadOptions, as_words
from kcml_framework.tables.training import read_training

_NAMES = ("date_order", "group", "time")


@dataclass(eq=False, repr=False, kw_only=True)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas, polars or Arrow table into features, as ``kcml fit`` does.

    A number stays in its own units, and its gaps get the training median. A date becomes days since
    1970. A category becomes 0/1 features; of more than 50, the rare ones are pooled. IDs are left
    out, and so is free text, with a warning. New tables are matched to the first by column name.

    Parameters
    ----------
    bend : bool, default=False
        Also give each number as ramps from 0 to 1 between about ten of its quantiles, so that a
        linear metric can bend its axis. From 5,000 rows there are twenty. Many numbers get fewer
        each, and over 100 get none.
    mark_gaps : bool, default=False
        Give a 0/1 feature to each number that has gaps.
    text : list of str, default=()
        The columns of free text to use. Each becomes the hashed TF-IDF of its runs of letters.
    categorical : list of str, default=()
        The columns to take as categories, though they look like numbers.
    drop : list of str, default=()
        The columns to leave out.
    keep : list of str, default=()
        The columns to use, though they look like IDs.
    missing : list of str, default=()
        The words or numbers that mark a gap, in place of the usual words.
    date_order : {"dmy", "mdy"}, default=None
        Whether the day or the month comes first in a date such as 03/04/2020.
    group : str, default=None
        The column whose rows a predictor holds out together, or ``"none"``. It is no feature. None
        takes one that is named like an ID, repeats, and has over 12 values.
    time : str, default=None
        The column of dates or numbers whose latest fifth a predictor also holds out, or ``"none"``.
        None takes the dates that reach latest.

    Attributes
    ----------
    encoding_ : Encoding
        What was done with each column. A model file stores this.
    notes_ : list of str
        The same, in sentences.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : array of shape (n_features,)
        Their names, if X had any.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [31, None, 45, 52], "plan": ["a", "b", "a", "c"]})
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['age', 'plan=a', 'plan=b', 'plan=c']
    """

    bend: Flag = False
    mark_gaps: Flag = False
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    missing: Sequence[str] = ()
    date_order: str | None = None
    group: str | None = None
    time: str | None = None

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Decide what each column is, and learn its categories, filling and quantiles.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The table, without its label.
        y : None, default=None
            Not used.

        Returns
        -------
        self
            The fitted encoder.
        """
        check_parameters(self)
        dataset = read_rows(self, X, options_of(self))
        rows = slice(None) if self.bend else None
        self.encoding_ = with_derived(dataset.encoding, dataset.cells, rows, self.mark_gaps)
        self.notes_ = dataset.tell()
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        """Return a table's features. A category that the fit never saw is a gap, with a warning.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            A table with the columns that give features, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The features, which are all finite.
        """
        check_is_fitted(self, "encoding_")
        return read_rows_as(self, X, self.encoding_).X

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Labels:
        """Return a name for each feature, such as ``plan=a``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Not used: the names come from the table.

        Returns
        -------
        ndarray of shape (n_features,)
            The names.
        """
        check_is_fitted(self, "encoding_")
        return np.array(self.encoding_.feature_names, object)

    def __sklearn_tags__(self) -> Any:
        return takes_tables(super().__sklearn_tags__())


def takes_tables(tags: Any) -> Any:
    """Return scikit-learn's tags, saying that X may have gaps or be sparse."""
    tags.input_tags.allow_nan = tags.input_tags.sparse = True
    return tags


def options_of(encoder: TableEncoder, given: ReadOptions | None = None) -> ReadOptions:
    """Return an encoder's settings as the reader's options, added to any that are ``given``."""
    given = given or ReadOptions()
    settings = {n: getattr(given, n) or getattr(encoder, n) for n in _NAMES}
    settings |= {n: getattr(given, n) + as_words(getattr(encoder, n)) for n in LISTS}
    return replace(given, **settings)


def read_rows(estimator: Any, X: Any, options: ReadOptions) -> Dataset:
    """Read the table that an estimator is fitted on, and record its columns there."""
    return read_training(_as_table(estimator, X, True), None, options, need_label=False)


def read_rows_as(estimator: Any, X: Any, encoding: Encoding, reset: bool = False) -> Dataset:
    """Read a table by an encoding, and warn of categories that it lacks."""
    dataset = read_for_model(_as_table(estimator, X, reset), encoding, ReadOptions())
    dataset.tell(filled=False)
    return dataset


def _as_table(estimator: Any, X: Any, reset: bool) -> TableLike:
    """Return a DataFrame as it is, since its columns go by name; and anything else as an array."""
    X = as_frame(X)
    if hasattr(X, "columns"):
        if reset:
            # scikit-learn refuses names that repeat, or that are not all text.
            distinct = X.columns.is_unique and X.columns.inferred_type == "string"
            validate_data(estimator, X if distinct else X.to_numpy()[:1], skip_check_array=True)
        return X
    X = np.array(X, object) if isinstance(X, list | tuple) else X
    settings = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
    X = validate_data(estimator, X, reset=reset, **settings)
    if sparse.issparse(X):
        return check_rows(X)
    with suppress(ValueError):  # Text stays text.
        return X.astype(np.float64)
    return X
