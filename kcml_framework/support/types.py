"""The names of the kinds of array, and of argument, that every layer passes around."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.RandomState | None
PathLike = str | os.PathLike[str]
