"""The names of the kinds of array, and of argument, that every layer passes around."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.RandomState | None
#: A number of folds, a scikit-learn splitter, or the (train, test) row numbers themselves.
CV: TypeAlias = int | BaseCrossValidator | Iterable[Any] | None
#: The rows that identifiers stand for, or a function from identifiers to rows.
Preprocessor: TypeAlias = ArrayLike | Callable[[Any], ArrayLike] | None
PathLike = str | os.PathLike[str]

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])
